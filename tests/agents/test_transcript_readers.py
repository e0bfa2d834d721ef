import json
import re
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared
from transcripts import (
    BEGAN,
    CAPTURES,
    STORIES,
    Claude,
    Codex,
    Copilot,
    Gemini,
    activities_of,
    named,
    tools,
    write,
)

from abplatform import clock
from abplatform.agents.hooks import REPLACED_MARK
from abplatform.agents.transcripts.files import Cursor, Transcript, candidates, merged, read, recognise
from abplatform.event_checks import parse_event

each_agent = pytest.mark.parametrize("story", STORIES)


@pytest.mark.parametrize("agent", CAPTURES)
def test_a_capture_gives_what_really_happened(agent):
    folder = shared(f"transcripts/{agent}")
    truth = json.loads((folder / "truth.json").read_text())
    readings = [read(recognise(path)) for path in candidates(folder)]
    found = [activity for reading in readings for activity in reading.activities]
    assert found == merged(found), "a fork's copies are left to the conversation that made them"
    assert sum(reading.rows.skipped for reading in readings) == 0

    calls = sorted((each for each in found if each.type == "model_call"), key=lambda each: each.tokens)
    assert [
        (call.model, *call.tokens[:3], call.tokens[3] or 0, call.name == "compaction", "/" in call.thread)
        for call in calls
    ] == [
        (
            c["model"],
            c["input_total"],
            c["output_total"],
            c["cache_read"],
            c["cache_write"],
            c["role"] == "compaction",
            c["role"] == "sub",
        )
        for c in truth["calls"]
        if c["in_transcript"]
    ]
    tasks = [each for each in found if each.type == "task"]
    assert (
        len({task.task for task in tasks if 0 < task.duration_ms < 30_000})
        == len(tasks)
        == truth["human_prompts"]
    )
    assert {each.session for each in found} == {task.session for task in tasks}
    assert Counter(named(found, "signal")) == {
        "interrupt": truth["interrupted_prompts"],
        "compaction": truth["compactions"],
        "command_rerun": truth["repeated_commands_without_edit"],
        "exploration_repeated": truth["repeated_reads_unchanged"],
    }
    outcomes = {"ok": True, "failed": False, "interrupted": None}
    assert Counter(
        ("read" if each.command == "read" else each.kind or "other", each.ok) for each in tools(found)
    ) == Counter((call["kind"], outcomes[call["outcome"]]) for call in truth["tool_calls"])
    # The truth also counts reminders that the client adds, and paths as they were before they were rewritten.
    [long] = [
        call["result_chars_sent_to_model"] for call in truth["tool_calls"] if "seq" in str(call["args"])
    ]
    assert max(each.result_chars or 0 for each in tools(found)) == pytest.approx(long, abs=130)


@pytest.mark.parametrize("agent", CAPTURES)
def test_a_capture_read_as_it_grows_gives_the_same(agent, tmp_path):
    for path in candidates(shared(f"transcripts/{agent}")):
        whole, content = read(recognise(path)), path.read_bytes()
        growing = Transcript(tmp_path.joinpath(*path.parts[-3:]), type(whole.reader))
        growing.path.parent.mkdir(parents=True, exist_ok=True)
        cursor, found, bytes_read = None, [], 0
        for end in (*range(0, len(content), 997), len(content)):
            growing.path.write_bytes(content[:end])
            reading = read(growing, cursor)
            saved = json.dumps(reading.cursor)
            assert "CANARY" not in saved and "/home" not in saved and reading.rows.skipped == 0
            cursor, found, bytes_read = (
                Cursor(*json.loads(saved)),
                found + reading.activities,
                bytes_read + reading.bytes_read,
            )
        assert merged(found) == whole.activities
        assert bytes_read == len(content)


@each_agent
def test_each_agent_tells_the_same_story(story, tmp_path):
    found = activities_of(story().usual().save(tmp_path))
    assert [each.tokens[:3] for each in found if each.type == "model_call"] == [(1000, 50, 800)] * 5
    assert [(each.kind, each.ok, each.command, each.repeat) for each in tools(found)] == [
        ("shell", False, "test", False),
        ("shell", False, "test", True),
        ("edit", False, None, False),
    ]
    assert named(found, "signal") == ["command_rerun", "interrupt"]
    assert len([each for each in found if each.type == "task" and each.duration_ms >= 2000]) == 2
    assert {(each.session, each.thread) for each in found} == {("s1", "s1")}
    events = [each.as_event("ada") for each in found]
    assert "CANARY" not in json.dumps(events)
    assert len({parse_event(event, now=clock.now()).id for event in events}) == len(found)


@pytest.mark.parametrize("story", [Claude, Codex, Gemini])
def test_a_sub_agent_has_its_own_thread_in_its_parents_session_and_no_task(story, tmp_path):
    found = activities_of(story("child", parent="s1").usual().save(tmp_path))
    assert {(each.session, each.thread) for each in found} == {("s1", "s1/child")}
    assert (named(found, "task"), named(found, "signal"), len(named(found, "model_call"))) == (
        [],
        ["command_rerun"],
        5,
    )


@each_agent
def test_unknown_and_damaged_rows_are_counted_and_a_half_written_one_waits(story, tmp_path):
    told = story().usual()
    path = told.save(tmp_path)
    before = activities_of(path)
    with path.open("a") as file:
        file.write('{"type":"hologram","payload":{},"data":{}}\n\n[1]\n{"type":\n{"type":"assis')
    reading = read(recognise(path))
    assert reading.activities == before
    assert (reading.rows.read, reading.rows.unknown, reading.rows.unreadable) == (len(told.rows) + 3, 2, 1)
    assert (reading.rows.first_skipped, reading.offset) == (len(told.rows) + 1, path.stat().st_size - 14)


@each_agent
@pytest.mark.parametrize("drifted", [r'"prompt\1":1', r'"input\1":null'])
def test_tokens_that_cannot_be_found_are_unknown_rows_and_not_free_calls(story, drifted, tmp_path):
    path = story().usual().save(tmp_path)
    path.write_text(re.sub(r'"input(\w*)":\d+', drifted, path.read_text()))
    reading = read(recognise(path))
    assert reading.rows.unknown >= 5
    assert not any(each.tokens.input_tokens is not None for each in reading.activities)


@each_agent
def test_a_file_saved_on_windows_gives_the_same(story, tmp_path):
    told = story().usual()
    before = activities_of(path := told.save(tmp_path))
    path.write_bytes("\r\n".join(map(json.dumps, told.rows)).encode("utf-8-sig"))
    assert activities_of(path) == before


@each_agent
@settings(max_examples=40)
@given(data=st.data())
def test_no_odd_value_stops_a_reader_or_lets_content_out(story, tmp_path, data):
    told = story().usual()
    transcript = recognise(told.save(tmp_path))
    holder = data.draw(st.sampled_from(told.rows))
    while isinstance(inner := holder[name := data.draw(st.sampled_from(sorted(holder)))], dict) and inner:
        holder = inner
    holder[name] = data.draw(st.sampled_from([None, -1, 1e400, "CANARY x", ["CANARY x"], {"a": "CANARY x"}]))
    told.save(tmp_path)
    assert "CANARY" not in json.dumps([each.as_event("ada") for each in read(transcript).activities])


def test_a_file_that_was_written_anew_is_read_from_its_start(tmp_path):
    transcript = recognise(Claude().usual().save(tmp_path))
    cursor = read(transcript).cursor
    write(transcript.path, Claude("s2").usual().usual().rows)
    assert len(named(read(transcript, cursor).activities, "model_call")) == 10


def test_only_prompts_that_the_model_got_are_tasks_where_rows_name_no_origin(tmp_path):
    told = Claude()
    told.prompt("<command-name>/model</command-name>")
    told.prompt("<local-command-stdout>Set</local-command-stdout>")
    told.prompt("<bash-input>ls</bash-input>")
    told.prompt("<task-notification>done</task-notification>")
    told.call()
    told.prompt("<command-name>/review</command-name>", promptId="review")
    told.prompt("Review the changes", isMeta=True)
    told.call()
    told.prompt("<command-name>/exit</command-name>")
    told.call(model="<synthetic>")
    found = activities_of(told.save(tmp_path))
    assert [each.task for each in found if each.type == "task"] == ["review"]
    assert len(named(found, "model_call")) == 2


def test_an_older_claude_fork_that_marks_no_copies_counts_once(tmp_path):
    first, fork = Claude().usual(), Claude("s2", began=BEGAN + timedelta(minutes=5))
    fork.rows = [row | {"sessionId": "s2"} for row in first.rows]
    fork.prompt()
    fork.call()
    found = activities_of(fork.save(tmp_path), first.save(tmp_path))
    assert Counter(each.type for each in found) == {"model_call": 6, "task": 3, "tool_call": 3, "signal": 2}


def test_an_older_codex_fork_that_copies_rows_under_new_times_counts_once(tmp_path):
    first, fork = Codex().usual(), Codex("s2", began=BEGAN + timedelta(minutes=5))
    meta = fork.rows[0]
    meta["payload"]["forked_from_id"], fork.calls = "s1", first.calls
    fork.rows = [meta, *(row | {"timestamp": meta["timestamp"]} for row in first.rows)]
    fork.prompt()
    fork.call()
    assert [(each.type, each.session) for each in activities_of(fork.save(tmp_path))] == [
        ("task", "s2"),
        ("model_call", "s2"),
    ]


def test_the_tools_inside_a_codex_script_count_and_the_script_does_not(tmp_path):
    told = Codex()
    told.row("response_item", type="custom_tool_call", name="exec", call_id="script", input="CANARY")
    item = {
        "type": "CommandExecution",
        "id": "inner",
        "command": ["sh", "-c", "make test"],
        "status": "failed",
    }
    told.row("event_msg", type="item_completed", item=item)
    told.row("response_item", type="custom_tool_call_output", call_id="script", output="12345")
    [call] = activities_of(told.save(tmp_path))
    assert (call.name, call.command, call.ok, call.result_chars) == ("exec_command", "test", False, 5)


@pytest.mark.parametrize("ok", [True, False])
def test_output_that_a_hook_replaced_keeps_its_commands_outcome(ok, tmp_path):
    codex, gemini, shortened = Codex(), Gemini(), f"\n{REPLACED_MARK} CANARY]"
    codex.row(
        "response_item", type="function_call", name="exec_command", call_id="c", arguments='{"cmd": "make"}'
    )
    codex.row("token_usage_record", usage={"input_tokens": 1, "output_tokens": 1})
    item = {"type": "CommandExecution", "id": "c", "status": "completed" if ok else "failed"}
    codex.row("event_msg", type="item_completed", turn_id="t", item=item)
    codex.row("response_item", type="function_call_output", call_id="c", output=shortened)
    gemini.tool(
        "run_shell_command", {"command": "make"}, "error", ("" if ok else "\nExit Code: 2") + shortened
    )
    assert [each.ok for each in tools(activities_of(codex.save(tmp_path), gemini.save(tmp_path)))] == [ok, ok]


def test_copilot_reports_its_own_credits_and_older_versions_calls_of_unknown_cost(tmp_path):
    told = Copilot()
    told.row("assistant.message", content="CANARY", outputTokens=12)
    told.call(copilotUsage={"totalNanoAiu": 2_500_000_000})
    assert [(each.tokens.input_tokens, each.credits) for each in activities_of(told.save(tmp_path))] == [
        (None, None),
        (1000, 2.5),
    ]


@pytest.mark.parametrize("cost", [-1, float("nan"), float("inf")])
def test_an_impossible_cost_makes_copilots_row_unknown(cost, tmp_path):
    told = Copilot()
    told.call(copilotUsage={"totalNanoAiu": cost})
    found = read(recognise(told.save(tmp_path)))
    assert (found.activities, found.rows.unknown) == ([], 1)


def test_geminis_older_whole_file_and_its_conversion_count_once(tmp_path):
    told = Gemini().usual()
    path = told.save(tmp_path)
    older = path.with_suffix(".json")
    older.write_text(
        json.dumps(
            told.rows[0] | {"messages": list({row["id"]: row for row in told.rows[1:]}.values())}, indent=2
        )
    )
    assert activities_of(older) == activities_of(path) == activities_of(older, path)
