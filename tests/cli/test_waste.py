import json
from datetime import timedelta

import pytest
from support import call, shared
from transcripts import BEGAN, Claude, Codex, Copilot, Gemini, activities_of, tools

from abplatform.telemetry import transcripts

AGENT_HOMES = (
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "COPILOT_HOME",
    "GEMINI_CLI_HOME",
    "ABPLATFORM_DATABASE_URL",
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "home").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))
    for name in AGENT_HOMES:
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def waste(cli):
    def report(*arguments):
        done = cli("waste", *arguments, "--json")
        assert done.code == 0, done.err
        return json.loads(done.out)

    return report


class Growing(Claude):
    """Each call reads the last one's context from the cache, and writes 500 tokens more."""

    size = 10_000

    def call(self, *blocks):
        usage = {"input_tokens": 0, "output_tokens": 20, "cache_read_input_tokens": self.size}
        message = {"id": self.id(), "model": "claude-sonnet-4-5", "content": list(blocks)}
        self.row("assistant", message=message | {"usage": usage | {"cache_creation_input_tokens": 500}})
        self.size += 500

    def work(self):
        self.prompt()
        self.tool("Bash", {"command": "pytest CANARY"}, result="x" * 1920)
        self.tool("mcp__tracker__list", {}, result="x" * 1920)
        self.tool("WebFetch", {}, result="x" * 1920)
        self.call()
        return self


def test_with_no_set_up_it_reads_all_four_agents_and_leaves_no_file(home, waste, monkeypatch):
    for number, story in enumerate((Claude, Codex, Copilot, Gemini)):
        story(f"s{number}").usual().save(home)
    before = sorted(home.parent.rglob("*"))
    monkeypatch.setattr("socket.socket", None)
    report = waste()
    assert sorted(home.parent.rglob("*")) == before
    assert {name: each["calls"] for name, each in report["splits"]["client"].items()} == dict.fromkeys(
        ("claude-code", "codex", "copilot-cli", "gemini-cli"), 5
    )
    assert sum(part["credits"] for part in report["parts"].values()) == pytest.approx(report["credits"])
    assert report["credits"] > 0
    assert "CANARY" not in json.dumps(report)


def test_results_are_named_by_class_server_and_tool(home, waste, cli):
    path = Growing().work().save(home)
    details = waste(path)["parts"]["tool_results"]["details"]
    assert {name: each["credits"] for name, each in details.items()} == pytest.approx(
        {"shell:test": 480 * 4.35e-4, "mcp:tracker": 480 * 4.05e-4, "WebFetch": 480 * 3.75e-4}
    )
    shown = cli("waste", path, "--by", "model").out
    for words in ("for 4 model calls on", "Commands that test", "MCP server tracker", "claude-sonnet-4-5"):
        assert words in shown


def test_the_database_gives_the_same_parts_and_names_only_listed_servers(home, waste, cli, monkeypatch):
    path = Growing().work().save(home)
    expected = {name: part["credits"] for name, part in waste(path)["parts"].items()}
    for listed, name in (("other", "mcp"), ("github, tracker", "mcp:tracker")):
        monkeypatch.setenv("ABPLATFORM_DATABASE_URL", f"sqlite:///{home}/{len(name)}.db")
        monkeypatch.setenv("ABPLATFORM_MCP_NAMES", listed)
        assert cli("import", path, "--user", "ada").code == 0
        parts = waste()["parts"]
        assert {name: part["credits"] for name, part in parts.items()} == pytest.approx(expected)
        assert set(parts["tool_results"]["details"]) == {"shell:test", name, "other"}


def test_own_reads_transcripts_though_a_database_exists(home, waste, cli):
    Growing().work().save(home)
    cli("usage")
    assert "Pass --own" in cli("waste").out
    assert waste("--own")["calls"] == 4


def test_several_processes_give_what_one_does_and_copies_count_once(home, waste, monkeypatch):
    for name in "abc":
        path = Growing(name).work().save(home)
    path.with_name("copy.jsonl").write_bytes(path.read_bytes())
    alone = waste(home)
    monkeypatch.setattr(transcripts, "BYTES_FOR_A_PROCESS", 1)
    monkeypatch.setattr(transcripts, "BYTES_IN_A_BATCH", 1)
    assert waste(home) == alone
    assert alone["calls"] == 12


def test_a_period_counts_its_own_calls_and_what_they_carry(home, waste):
    story = Growing().work()
    story.now += timedelta(days=1)
    story.call()
    report = waste(story.save(home), "--since", (day := str(BEGAN.date() + timedelta(days=1))))
    assert (report["calls"], report["first_day"], report["last_day"]) == (1, day, day)
    assert report["parts"]["tool_results"]["credits"] == pytest.approx(3 * 480 * 3e-5)


def test_damaged_rows_and_unknown_prices_are_said_and_own_prices_are_used(home, waste, cli):
    story = Claude()
    story.call(model="in-house")
    story.prompt("half a character: \ud83d")
    with (path := story.save(home)).open("a") as file:
        file.write("{broken\n")
    shown = cli("waste", path).out
    assert "The cost of 1 of 1 call is unknown, and is left out (in-house)" in shown
    assert "Rows skipped as unknown or damaged: 1," in shown
    assert "$" not in shown
    (home / "experiments").mkdir()
    (home / "experiments/prices.yaml").write_text("in-house: {input: 10, output: 0}")
    assert waste(path)["credits"] == pytest.approx(1)


@pytest.mark.parametrize("year", [1970, 2200, 9999])
def test_a_call_with_an_impossible_date_is_skipped_and_said(home, waste, year):
    story = Growing().work()
    story.now = story.now.replace(year=year)
    story.call()
    report = waste(story.save(home))
    assert (report["calls"], report["first_day"], report["last_day"]) == (4, *[str(BEGAN.date())] * 2)
    assert any("unknown or damaged: 1," in note for note in report["notes"])


def test_a_table_is_read_in_memory_and_says_what_it_lacks(home, waste):
    (table := home / "calls.csv").write_text(
        "who,session,time,model,input_tokens,output_tokens\n"
        "ada,s,2026-03-02T10:00:00Z,claude-sonnet-4-5,1000,0\n"
        "ada,s,2026-03-02T10:01:00Z,claude-sonnet-4-5,3000,0\n"
    )
    report = waste(table, "--map", "user=who")
    assert list(home.iterdir()) == [table]
    assert report["parts"]["starting_context"]["credits"] == pytest.approx(0.6)
    assert [(need["reason"], need["credits"]) for need in report["needs"]] == [
        ("no_tool_calls", pytest.approx(0.6))
    ]


def test_a_table_whose_rows_share_a_fault_shows_it_three_times(home, cli):
    rows = [f"u,2026-03-02,gpt-5,{n},{1000 * n}" for n in range(40)] + ["u,soon,gpt-5,1,0"]
    (table := home / "calls.csv").write_text(
        "\n".join(["user,time,model,input_tokens,cache_read_tokens", *rows])
    )
    lines = cli("waste", table).err.splitlines()
    assert ["--map fresh_input_tokens" in line for line in lines[:4]] == [True, True, True, False]
    assert "soon" in lines[3]
    assert lines[4:] == [
        "... and 36 more.",
        "Most rows could not be read, so the table may need other options.",
    ]


def test_stored_calls_split_by_team_and_names_stay_text(lab, cli):
    lab.send(
        *(call(user, credits=cost, attributes={"team": user}) for user, cost in (("[b]x", 300), ("y", 100)))
    )
    lines = cli("waste", "--by", "team").out.splitlines()
    assert [line.split()[:2] for line in lines if line.startswith(("[b]x", "y "))] == [
        ["[b]x", "$3.00"],
        ["y", "$1.00"],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Found no transcripts"),
        ((".",), "is a folder with no transcripts"),
        (("gone.csv",), "gone.csv"),
        ((".", "--own"), "either a path or --own"),
        (("--where", "a=b"), "are for a table"),
    ],
)
def test_what_cannot_be_read_is_refused(home, cli, arguments, message):
    done = cli("waste", *arguments)
    assert (done.code, list(home.iterdir())) == (1, [])
    assert message in done.err


def test_a_codex_call_that_is_logged_after_its_tools_is_dated_before_them(home):
    story = Codex()
    story.row("response_item", type="function_call", name="shell", call_id="c", arguments="{}")
    story.row("response_item", type="function_call_output", call_id="c", output="done")
    story.now -= timedelta(seconds=0.99)
    usage = {"input_tokens": 9, "output_tokens": 1}
    story.row("event_msg", type="token_count", info={"total_token_usage": usage, "last_token_usage": usage})
    found = activities_of(story.save(home))
    assert [each.time < tools(found)[0].time for each in found if each.type == "model_call"] == [True]


def test_a_real_teams_table_gives_its_bill_and_its_rebuilt_cache(home, waste):
    report = waste(
        shared("data/claude_code_sessions/api_calls.csv"),
        *("--where", "subagent=0", "--user", "team", "--map", "fresh_input_tokens=input_tokens"),
    )
    assert round(report["credits"]) == 147_364
    assert round(report["parts"]["cache_rebuilt"]["share"], 3) == 0.170


def test_a_copy_in_a_later_batch_raises_the_counts_of_the_first(home, waste, monkeypatch):
    path = Growing().work().save(home)
    whole = waste(path)
    path.with_name("0.jsonl").write_text(path.read_text().replace('"output_tokens":20', '"output_tokens":1'))
    assert waste(path.with_name("0.jsonl"))["credits"] < whole["credits"]
    monkeypatch.setattr(transcripts, "BYTES_IN_A_BATCH", 1)
    assert waste(path.parent)["parts"] == whole["parts"]
