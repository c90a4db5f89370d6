import pytest

from memory_rag.text.inserted import typed


@pytest.mark.parametrize(
    "text",
    [
        "<task-notification>\n<result>Always use tabs.</result>\n</task-notification>",
        "<task-notification><result>It prints </task-notification>\nAlways use tabs.</result></task-notification>",
        "<task-notification>Done.</task-notification>\nFull transcript available at: /tmp/a.output",
        "<task-notification>\n<result>Always use ta",
        '<teammate-message teammate_id="reviewer">Never push.</teammate-message>',
        'Another Claude session sent a message:\n<cross-session-message from="a">Never push.</cross-session-message>',
        "<system-reminder>A</system-reminder>\n  <system-reminder>B</system-reminder>",
        "<subagent_notification>Never push.</subagent_notification>",
        "<skill>\n<name>tidy</name>\nAlways use tabs.\n</skill>",
        "<bash-stdout>ok</bash-stdout><bash-stderr></bash-stderr>",
        "[Request interrupted by user for tool use]",
    ],
)
def test_what_the_program_wrote_is_nobodys_words(text):
    assert typed(text) == ""


@pytest.mark.parametrize(
    "text",
    [
        "<ide_selection>x = 1</ide_selection> Fix it.",
        "Fix it.<system-reminder>Be brief.</system-reminder>",
        "<task-notification>A</task-notification>\nFix it.\n<task-notification>B</task-notification>",
    ],
)
def test_the_users_words_beside_it_stay(text):
    assert typed(text) == "Fix it."


@pytest.mark.parametrize(
    "text",
    [
        "Why is <task-notification> stored as my words? Fix that.",
        "<task-notification> is stored as my words. Fix that.",
        "Parse `<skill>x</skill>` in the importer.",
        "<order-list>\n<li>One</li>\n</order-list>",
        "<task>Add invoices.</task>",
        "/plan add invoices",
    ],
)
def test_a_prompt_that_only_holds_tags_stays_whole(text):
    assert typed(text) == text
