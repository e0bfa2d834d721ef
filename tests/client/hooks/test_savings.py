"""A hook that shortens a result reports what it saves, in every arm where it may run."""

import pytest
from support import call

from abplatform import clock

HALVING = "def answer(call):\n    return {'output': call['output'][: len(call['output']) // 2]}\n"


def savings(machine):
    return [(each.get("variant"), each["applied"], each["tokens"]) for each in machine.sent("saving")]


def halving(machine, *signals):
    hooks = [{"on": "after_tool", "module": "{profile}/hook.py", "signal": signal} for signal in signals]
    machine.add_profile("test", {"hooks": hooks}, **{"hook.py": HALVING})


def test_both_arms_report_what_the_model_is_spared(machine):
    halving(machine, "halved", "halved")
    machine.define("test")
    shown = machine.hook("after_tool")["hookSpecificOutput"]["updatedToolOutput"]["stdout"]
    machine.be("control")
    assert machine.hook("after_tool", session="s2") == {}
    spared = round((len(machine.noise) - len(shown)) / 4)
    assert sorted(savings(machine)) == [("new", False, spared), ("new", True, spared)]
    assert spared > len(machine.noise) / 8


def test_a_hook_with_no_signal_reports_only_where_it_is_applied(machine):
    halving(machine, "halved", "")
    machine.define("test")
    machine.hook("after_tool")
    machine.be("control")
    machine.hook("after_tool", session="s2")
    assert [each[:2] for each in savings(machine)] == [("new", True)]


def test_nothing_is_saved_by_a_longer_output_or_after_a_stop(machine):
    halving(machine, "halved")
    machine.define("test")
    assert machine.hook("after_tool", output="short")
    machine.lab.stop()
    machine.refresh()
    machine.hook("after_tool")
    assert savings(machine) == []


@pytest.mark.parametrize(
    ("keys", "reports"),
    [({}, True), ({"targeting": "{surface: [editor]}"}, False), ({"profile": "compress-output"}, False)],
)
def test_a_draft_with_its_profiles_name_gets_savings_and_changes_nothing(machine, keys, reports):
    halving(machine, "halved")
    machine.define(**{"profile": "test", "start": None} | keys)
    assert machine.hook("prompt") == machine.hook("after_tool") == {}
    assert [each[:2] for each in savings(machine)] == [(None, False)] * reports
    assert machine.signals() == machine.sent("exposure") == []


def test_a_saving_joins_its_launch_with_the_thread_and_clock_of_the_agents_calls(machine):
    machine.define()
    machine.set(session="launch", launched="claude-code")
    machine.set(variants='{"test": {"variant": "new", "run": 1, "enrolled": true}}')
    machine.hook("after_tool", agent_id="a1")
    (sent,) = machine.sent("saving")
    stamp = clock.to_datetime(clock.now() - clock.SECOND * 30).isoformat()
    claim = {"type": "session", "user": machine.user, "session": "s1", "launch": "launch", "time": stamp}
    machine.lab.send(claim | {"clock_offset_ms": -60_000})
    transcripts = {"client": sent["client"], "reporter": "transcript", "session": "s1", "thread": "s1/a1"}
    machine.lab.send(call(machine.user, time=sent["time"], **transcripts))
    placed = {(e.session, e.thread, e.time) for e in machine.lab.events() if e.type != "signal"}
    ((session, thread, time),) = placed
    assert (session, thread) == ("launch", "s1/a1") and time < clock.now() - clock.MINUTE
