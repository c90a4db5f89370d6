from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_rag.language.dates import find_period


def period(text, now):
    return find_period(text, now)[0]


WEDNESDAY = datetime(2024, 3, 13, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("words", "start", "end"),
    [
        ("in May 2023", "2023-05-01", "2023-06-01"),
        ("on 8 May, 2023", "2023-05-08", "2023-05-09"),
        ("on May 8th", "2023-05-08", "2023-05-09"),
        ("on 10 may in Lyon", "2023-05-10", "2023-05-11"),
        ("10 May", "2023-05-10", "2023-05-11"),
        ("with Windows 10 may be in 2021", "2021-01-01", "2022-01-01"),
        ("2022-12-31", "2022-12-31", "2023-01-01"),
        ("in February", "2024-02-01", "2024-03-01"),
        ("in 2021", "2021-01-01", "2022-01-01"),
        ("yesterday", "2024-03-12", "2024-03-13"),
        ("between February and April", "2023-02-01", "2023-05-01"),
        ("from November to January", "2023-11-01", "2024-02-01"),
        ("between March and May 2022", "2022-03-01", "2022-06-01"),
        ("between 3 and 9 March", "2024-03-03", "2024-03-10"),
        ("from 2019 to 2021", "2019-01-01", "2022-01-01"),
        ("from Leeds to York in February", "2024-02-01", "2024-03-01"),
        *((words, "2024-03-12", "2024-03-13") for words in ("ayer", "hier", "gestern", "昨天")),
        *(
            (words, "2024-03-04", "2024-03-11")
            for words in ("semana pasada", "semaine dernière", "letzte Woche", "上周")
        ),
        ("last week", "2024-03-04", "2024-03-11"),
        ("last weekend", "2024-03-09", "2024-03-11"),
        ("last Friday", "2024-03-08", "2024-03-09"),
        ("last year", "2023-01-01", "2024-01-01"),
        ("in the past three days", "2024-03-10", "2024-03-14"),
    ],
)
def test_a_named_period_is_understood(words, start, end):
    assert [moment.date().isoformat() for moment in period(f"What did I do {words}?", WEDNESDAY)] == [start, end]


@pytest.mark.parametrize(
    "question",
    [
        "May I march in?",
        "What does error 2023 mean?",
        "The last word",
        "Why Windows 10 may crash",
        "Why Windows 10 May Crash",
        "keys in 2048 bits",
        "an essay of 2000 words",
        "in 1920x1080",
        "a score of 2099",
        "May 5 people attend?",
        "Which 3 may apply here?",
        "the last day to return it",
        "the last week of term",
        "is error 12 dec or hex",
    ],
)
def test_words_that_only_look_like_dates_name_no_period(question):
    assert period(question, WEDNESDAY) is None


@given(
    st.from_regex(r"(\d{1,4}[ -]){1,3}(feb|years ago|may 2023)?", fullmatch=True), st.datetimes(timezones=st.just(UTC))
)
def test_any_numbers_give_a_period_or_none(words, now):
    found = period(words, now)
    assert found is None or found[0] < found[1]


@given(st.dates(date(1900, 1, 1), date(2099, 12, 31)), st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%b %d, %Y"]))
def test_any_day_that_is_spelled_out_is_that_day(day, spelling):
    start, end = period(f"What happened on {day.strftime(spelling)}?", WEDNESDAY)
    assert (start.date(), end - start) == (day, timedelta(days=1))
