from datetime import UTC

import numpy as np
import pytest
from support import call, event, instant

from abplatform.analysis.sessions.lanes import overlap_of
from abplatform.analysis.sessions.session import Session
from abplatform.render.sessions.picture import MOST_LANES, picture_of

SECOND = 1 / 3600


def session_of(lab, events):
    lab.send(*(each | {"session": "s"} for each in events))
    with lab.database.read() as connection:
        return Session.load(connection, "u", "s")


def step(second, tokens=9000, **fields):
    return call(hours=1 + second * SECOND, model="claude-sonnet-4-5", input_tokens=tokens, **fields)


def test_days_of_silence_take_little_of_the_axis(lab):
    session = session_of(lab, [step(day * 86_400 + n * 30) for day in (0, 1, 5) for n in range(11)])
    picture = picture_of(session, session.rows, UTC)
    assert [pause.width < 2 for pause in picture.pauses] == [True, True]
    assert picture.axis.place(np.array([instant(25) + 150e6])) == pytest.approx(50)
    assert [tick.day for tick in picture.ticks] == ["Sep 1", "", "Sep 2", "Sep 6", ""]


def test_each_incident_is_marked_once_at_its_event(lab):
    def signal(second, name, value=1):
        return event("signal", hours=1 + second * SECOND, name=name, value=value)

    events = [
        step(0, 20_000, cache_write_tokens=20_000),
        step(10, 90_000, cache_read_tokens=20_000, cache_write_tokens=70_000),
        step(20, 91_000, cache_read_tokens=0, cache_write_tokens=91_000),
        signal(25, "compaction"),
        step(30, 25_000, cache_read_tokens=0, cache_write_tokens=25_000),
        *(signal(50, "command_rerun"), signal(60, "output_reopened", 0), signal(70, "interrupt")),
        event("tool_call", hours=1 + 100 * SECOND, ok=False),
    ]
    session = session_of(lab, events)
    marks = picture_of(session, session.rows, UTC).marks
    assert {kind: [mark.x for mark in each] for kind, each in marks.items()} == {
        "lost_cache": [20],
        "compaction": [30],
        "recovery": [50],
        "interrupt": [70],
        "failure": [100],
    }


@pytest.mark.parametrize(("at_once", "alone"), [(1, 200), (4, 0), (200, 0)])
def test_many_subagents_share_as_many_lanes_as_ran_at_once(lab, at_once, alone):
    calls = (step(30 * (n // at_once), thread=f"main/{n}", duration_ms=29_000) for n in range(200))
    session = session_of(lab, calls)
    assert overlap_of(session.lanes) == (200, at_once, alone)
    assert len(picture_of(session, session.rows, UTC).lane_names) == min(at_once, MOST_LANES)


def test_without_threads_the_tool_calls_give_the_lanes(lab):
    ends = (600, 610, 1210)
    session = session_of(
        lab,
        [event("tool_call", hours=1 + end * SECOND, kind="subagent", duration_ms=600_000) for end in ends],
    )
    assert overlap_of(session.lanes) == (3, 2, 1)
    assert [round(bar.width) for bar in picture_of(session, session.rows, UTC).subagents] == [50] * 3


def test_a_subagent_that_is_resumed_later_did_not_run_beside_those_between(lab):
    calls = (step(second, thread=f"main/{name}") for second, name in ((0, "a"), (900, "b"), (1800, "a")))
    assert overlap_of(session_of(lab, calls).lanes) == (2, 1, 2)
