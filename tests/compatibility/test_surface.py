from tests.compatibility import surface


def test_all_that_was_released_still_holds():
    assert sorted(surface.released() - surface.current()) == []


def test_all_that_is_public_is_on_the_list():
    assert sorted(surface.current() - surface.released()) == [], "Run: python -m tests.compatibility.surface"
