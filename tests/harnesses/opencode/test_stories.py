"""The fixtures, through the reader and the policy."""

import pytest

from ctxdoctor.harnesses.registry import find_policy
from ctxdoctor.model.events import REPLY_KINDS, Compaction, Item, Request
from ctxdoctor.model.figures import Settings
from ctxdoctor.model.policy import Meter
from fixtures.__main__ import LOGS
from fixtures.writers.opencode import DATA, FIXTURES

STORE = f"{DATA}/opencode.db.zst"


def until_refused(session):
    """Each request with the max_tokens that OpenCode's rules give it."""
    setup = session.events[0]
    policy, usage, added = find_policy(setup.policy, Settings(setup.config), setup.route), None, 0
    for event in session.events:
        if isinstance(event, Item) and event.kind not in REPLY_KINDS:
            added += policy.estimate(event)
        elif isinstance(event, Request):
            yield event, policy.max_tokens(Meter(usage.prompt, usage.output, added) if usage else Meter())
            usage, added = event.usage, 0
            if event.refused:
                return


@pytest.mark.parametrize(
    ("name", "window", "estimate", "counted", "asked", "recoveries"),
    [
        ("opencode-deepseek", 1_048_576, 799_021, 799_027, 249_555, 0),
        ("opencode-deepseek-recovered", 1_048_576, 799_021, 799_027, 249_555, 1),
        ("opencode-kimi", 262_144, 27_064, 27_143, 235_080, 1),
    ],
)
def test_the_rules_ask_for_what_the_provider_refused(read, name, window, estimate, counted, asked, recoveries):
    (session,) = read(LOGS / name / STORE)
    *accepted, (refused, max_tokens) = until_refused(session)
    assert all(request.usage.prompt + reserve <= window for request, reserve in accepted)
    assert max_tokens == asked == window - estimate
    assert (refused.error.window, refused.error.prompt, refused.error.reserve) == (window, counted, asked)
    assert [event.reason for event in session.events if isinstance(event, Compaction)] == ["recovery"] * recoveries


def test_a_subagent_is_a_session_of_its_own(read):
    main, subagent = (session.header for session in read(LOGS / "opencode-v1-healthy" / STORE))
    assert (main.role, subagent.role, subagent.parent) == ("main", "subagent", main.id)


@pytest.mark.parametrize("name", FIXTURES)
def test_the_saved_fixture_is_what_the_writer_writes(home, read, name):
    FIXTURES[name](home)
    written, saved = ([session.events[1:] for session in read(folder / STORE)] for folder in (home, LOGS / name))
    assert written == saved
