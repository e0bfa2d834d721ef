"""A unit takes part only where every arm can be applied, and is then given its own."""

import json
import re
import sys
import tomllib
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from support import arm_of

from abplatform.client.connection import Connection
from abplatform.client.launcher import launch
from abplatform.render.results.notes import acted_note, scope_notes
from abplatform.server.app import create_app
from abplatform.server.services import Services

USERS = {arm: [f"u{n}" for n in range(99) if arm_of(f"u{n}") == arm] for arm in ("control", "new")}
LEAN = {"profile": "lean"}
DROP = {"mcp_servers": {"drop": ["github"]}}
HOOKS = {"hooks": [{"on": "after_tool", "run": [sys.executable]}]}


@pytest.fixture
def http(lab, home, monkeypatch):
    """The real server, in this process."""

    def open_(connection, path, *, timeout, body=None):
        headers = {"Authorization": f"Bearer {connection.key}", "Content-Type": "application/json"}
        answer = client.request("POST" if body else "GET", path, content=body, headers=headers)
        if answer.is_error:
            raise OSError(answer.text)
        return BytesIO(answer.content)

    monkeypatch.setenv("ABPLATFORM_URL", "http://testserver")
    monkeypatch.setenv("ABPLATFORM_KEY", lab.key("client"))
    monkeypatch.setattr(launch, "SERVER_SECONDS", 30)
    monkeypatch.setattr(Connection, "open", open_)
    with TestClient(create_app(Services(lab.database))) as client:
        yield client


@pytest.fixture
def define(lab, http):
    def define(value, control=None, **keys):
        lab.define(variants=json.dumps({"control": {"value": control}, "new": {"value": value}}), **keys)
        http.app.state.services.flag_cache.refresh()

    return define


@pytest.fixture
def start(monkeypatch):
    def start(*command, arm="new", number=0):
        monkeypatch.setenv("ABPLATFORM_USER", USERS[arm][number])
        return launch._prepare(command, dry_run=False)

    return start


def file_of(launched, flag):
    (path,) = (word.partition("=")[2] for word in launched.arguments if word.startswith(f"{flag}="))
    return Path(path)


def settings_of(launched):
    return json.loads(file_of(launched, "--settings").read_text())


def config_of(launched):
    words = launched.arguments
    return tomllib.loads("\n".join(value for flag, value in pairwise(words) if flag == "-c"))


def own_args(*words, agent="claude"):
    return {agent: {"args": words}}


OBSTACLES = [
    ("claude", {"claude": {"model": "haiku", "env": {"NODE_OPTIONS": "-r"}}}, None, "knob_not_allowed"),
    ("claude", own_args("--dangerously-skip-permissions", "--model", "haiku"), None, "knob_not_allowed"),
    ("claude", own_args("mcp"), None, "knob_not_allowed"),
    ("claude", {"env": {"ANTHROPIC_MODEL": "a b"}}, None, "bad_value"),
    ("claude", own_args("--max-turns"), None, "bad_value"),
    ("codex", own_args("-c", "notify=x", "-m", "o3", agent="codex"), None, "knob_not_allowed"),
    ("gemini", {"gemini": {"model": "flash", "effort": "low"}}, None, "knob_not_allowed"),
    ("claude", own_args("--settings", "absent.json"), None, "file_missing"),
    ("codex", own_args("-c", "mcp_servers.docs.enabled=false", agent="codex"), None, "mcp_server_missing"),
    ("claude", {"profile": "absent"}, None, "profile_missing"),
    *((agent, LEAN, DROP, "mcp_server_missing") for agent in ("claude", "codex", "copilot", "gemini")),
    ("claude", LEAN, {"mcp_servers": {"add": {"a": {"command": "no-such-program"}}}}, "program_missing"),
    ("claude", LEAN, {"hooks": [{"on": "stop", "run": ["no-such-program"]}]}, "program_missing"),
    ("claude", LEAN, {"hooks": [{"on": "never"}]}, "profile_invalid"),
    ("claude --bare", LEAN, HOOKS, "user_setting"),
    ("gemini -e none", LEAN, HOOKS, "user_setting"),
    ("codex -c developer_instructions=x", LEAN, {"instructions": {"add": "profile.json"}}, "user_setting"),
    ("copilot", LEAN, {"instructions": {"replace": "profile.json"}}, "profile_lacks_agent"),
    ("gemini", LEAN, {"gemini": {"settings": {"a": 1}}}, "profile_lacks_agent"),
]


def test_where_one_arm_cannot_be_applied_nobody_is_enrolled_and_both_start_unchanged(
    lab, home, define, start, monkeypatch
):
    reported = []
    monkeypatch.setattr(launch, "report_obstacles", lambda *_, found, **__: reported.append(found["test"]))
    monkeypatch.setenv("ABPLATFORM_ALLOW", "--settings,mcp_servers.docs.enabled")
    for run, (line, value, profile, cause) in enumerate(OBSTACLES, 1):
        command = line.split()
        define(value, control={command[0]: {"model": "the-controls"}}, run=run)
        home.install(profile or {})
        control, new = (start(*command, arm=arm) for arm in USERS)
        assert control.arguments == new.arguments, line
        assert "the-controls" not in str(control), line
        assert "variant" not in new.environment["OTEL_RESOURCE_ATTRIBUTES"]
        assert [(each.cause, each.variant) for each in reported[-2:]] == [(cause, "new")] * 2, value
        assert sum(lab.units().values()) == 0


def test_the_status_page_says_why_until_the_profile_is_installed(lab, http, home, define, start):
    def status():
        return http.get("/status", headers=lab.bearer("admin")).text

    define(LEAN)
    assert "not taking part, as the profile lean is not installed" in start("claude").notes[0]
    assert "is not installed" in status()
    home.install(HOOKS)
    start("claude")
    assert ("is not installed" in status(), lab.units()["new"]) == (False, 1)


def test_the_owner_can_allow_more_and_another_agents_knob_at_the_top_is_passed_over(
    define, start, monkeypatch
):
    define({"env": {"COPILOT_MODEL": "mini"}, "claude": {"effort": "low", "args": ["--name", "a b"]}})
    monkeypatch.setenv("ABPLATFORM_ALLOW", "--name")
    launched = start("claude")
    assert launched.arguments[1:] == ["--name=a b", "--effort", "low"]
    assert not {"COPILOT_MODEL", "CLAUDE_CODE_EFFORT_LEVEL"} & launched.environment.keys()  # it beats /effort
    assert start("claude", "--effort", "high").arguments[1:] == ["--name=a b", "--effort", "high"]


def test_the_users_own_settings_are_merged_in_and_win(home, define, start):
    define(LEAN)
    home.write(".claude.json", {"projects": {str(home.project): {"mcpServers": {"github": {}}}}})
    home.install(DROP | HOOKS | {"claude": {"settings": {"model": "haiku", "verbose": True}}})
    theirs = {"model": "opus", "hooks": {"Stop": ["theirs"]}, "deniedMcpServers": [{"serverName": "x"}]}
    for given in (["--settings", str(home.write("own.json", theirs))], [f"--settings={json.dumps(theirs)}"]):
        launched = start("claude", *given, "--", "--settings")
        settings = settings_of(launched)
        assert (settings["model"], settings["verbose"], settings["hooks"]["Stop"][0]) == (
            "opus",
            True,
            "theirs",
        )
        assert [each["serverName"] for each in settings["deniedMcpServers"]] == ["x", "github"]
        assert launched.arguments[1:] == ["--", "--settings"]
        assert file_of(launched, "--settings").stat().st_mode & 0o077 == 0


def test_resource_attributes_in_claudes_settings_are_joined_to_ours(home, define, start):
    define({"claude": {"model": "haiku"}})
    home.write(".claude/settings.json", {"env": {"OTEL_RESOURCE_ATTRIBUTES": "team=a,abplatform.user=old"}})
    launched = start("claude")
    ours = launched.environment["OTEL_RESOURCE_ATTRIBUTES"]
    assert settings_of(launched)["env"] == {"OTEL_RESOURCE_ATTRIBUTES": f"team=a,{ours}"}


def test_every_arm_gets_the_same_hook_and_tool_calls_wait_for_it_only_if_some_arm_needs_that(
    home, define, start
):
    assert "PostToolUse" not in settings_of(start("claude"))["hooks"]
    define(LEAN)
    home.install(HOOKS)
    control, new = (settings_of(start("claude", arm=arm)) for arm in USERS)
    assert (control, "PostToolUse" in new["hooks"]) == (new, True)
    assert settings_of(start("claude", "-c", arm="control")) == new


@pytest.mark.parametrize(
    "toml",
    [
        '[mcp_servers.github]\ncommand = "x"',
        '[mcp_servers."github"] # ours\n  url="x"\n[mcp_servers.github.env]\nenabled = false',
        '[mcp_servers]\ngithub = {command = "x"}',
        'mcp_servers.github.command = "x"',
    ],
)
def test_codex_drops_a_server_however_it_is_defined_and_keeps_off_its_shared_server(
    home, define, start, toml
):
    define(LEAN)
    text = 'with "quotes", \\, é, 😀\nand a second line'
    home.install(DROP | {"instructions": {"add": "more.md"}}, {"more.md": text})
    home.write(".codex/config.toml", toml)
    config = config_of(start("codex"))
    assert (config["mcp_servers"], config["developer_instructions"]) == ({"github": {"enabled": False}}, text)
    assert config["features"] == {"daemon_auto_start": False}
    for absent in (f"notes = '''\n{toml}\n'''", '[mcp_servers.github]\ncommand = "x"\nenabled = false # off'):
        home.write(".codex/config.toml", absent)
        assert "mcp_servers" not in config_of(start("codex"))


def test_gemini_gets_back_no_server_that_its_settings_exclude(home, define, start):
    define(LEAN)
    home.install(DROP)
    home.write("etc/settings.json", {"mcp": {"excluded": ["banned"]}})
    for servers, kept in ((["github", "banned", "docs"], "docs"), (["github"], "(none)")):
        home.write(".gemini/settings.json", {"mcpServers": {name: {} for name in servers}})
        assert start("gemini").arguments == [f"--allowed-mcp-server-names={kept}"]


def test_a_failure_after_the_assignment_stays_in_its_arm(lab, home, define, start, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    define(LEAN)
    home.install({"instructions": {"add": "more.md"}}, {"more.md": "more"})
    with monkeypatch.context() as full:
        full.setattr(launch, "save_files", full_disk)
        launched = start("claude", "-p", "go")
    assert (launched.arguments, launched.warnings) == (
        ["-p", "go"],
        ["test is not applied: No space left on device"],
    )
    assert (lab.units()["new"], lab.results().variants["new"].acted.times) == (1, 0)

    home.install("broken")
    assert "abplatform.variant.test=new" in start("claude", "-c").environment["OTEL_RESOURCE_ATTRIBUTES"]


def test_a_shipped_profile_needs_no_other_arm_and_no_server(home, define, start, monkeypatch):
    define(LEAN, control={"profile": "removed-since"}, ship="new")
    home.install({"claude": {"settings": {"verbose": True}}})
    assert settings_of(start("claude"))["verbose"]
    monkeypatch.setenv("ABPLATFORM_KEY", "refused")
    assert settings_of(start("claude"))["verbose"]


def test_a_holdouts_arms_are_both_exposed_on_a_laptop_that_cannot_take_part(lab, define, start):
    lab.define("held", holdout=True, variants="[held_out, rest]")
    define(LEAN)
    for number in range(8):
        start("claude", number=number)
    assert (sum(lab.units("held").values()), sum(lab.units().values())) == (8, 0)


@pytest.mark.parametrize("unit", ["user", "session", "day"])
def test_results_say_how_often_the_profile_acted_and_that_its_contents_differed(
    lab, cli, home, define, start, unit
):
    define(LEAN, unit=unit, primary="credits_per_task")
    arms = []
    for number in range(24):
        home.install({"claude": {"args": ["--max-turns", 9 if number < 20 else 8]}})
        own = ["--max-turns", "5"] * (number % 2)
        told = start("claude", *own, arm=[*USERS][number // 2 % 2], number=number).environment
        arms.append(("test=new" in told["OTEL_RESOURCE_ATTRIBUTES"], not own))
    results, assigned, applied = lab.results(), sum(new for new, _ in arms), arms.count((True, True))
    acted = results.variants["new"].acted
    assert (acted.units, acted.times, acted.share_of_units) == (applied, applied, applied / assigned)
    assert (results.variants["control"].acted, [*results.profiles["lean"].values()]) == (None, [20, 4])
    split = json.loads(cli("results", "test", "--json", "--by", "profiles").out)["variants"]["new"]["splits"]
    assert unit != "user" or {part["name"] for part in split["profiles"]["segments"]} == {
        f"lean@{digest}" for digest in results.profiles["lean"]
    }
    cli("results", "test", "--html", "report.html")
    surfaces = " ".join(cli("results", "test").out.split()), Path("report.html").read_text()
    for note in (acted_note(results), *scope_notes(results)):
        assert "lean" in note
        assert all(note in surface for surface in surfaces)


def test_a_running_experiments_instructions_take_the_place_of_shipped_ones(lab, home, define, start):
    for name in ("lean", "earlier"):
        profile = {"instructions": {"replace": "text.md"}, "codex": {"settings": {"both": name, name: 1}}}
        home.install(profile, {"text.md": name}, name=name)
    lab.define("earlier", variants="{a: , b: {value: {profile: earlier}}}", ship="b")
    define(LEAN)
    control, new = (config_of(start("codex", arm=arm)) for arm in USERS)
    assert (control["developer_instructions"], control["both"]) == ("earlier", "earlier")
    assert [new[key] for key in ("developer_instructions", "both", "lean", "earlier")] == [
        "lean",
        "lean",
        1,
        1,
    ]

    lab.define("twin", variants="{a: {value: {profile: earlier}}, b: {value: {profile: earlier}}}")
    define(LEAN)
    assert "Put the two in one layer" in start("codex").warnings[0]


def test_the_status_page_looks_up_what_the_launcher_gives(lab, http, monkeypatch, capsys):
    variants = "{control: {}, new: {value: {claude: {model: haiku}, codex: {model: mini}}}}"
    for key, keys in {
        "users": {"targeting": "{surface: cli, client: claude-code}"},
        "days": {"unit": "day"},
        "sessions": {"unit": "session", "primary": "credits_per_session"},
        "layered": {"layer": "{name: models, share: [0%, 50%]}"},
        "plain": {},
    }.items():
        lab.define(key, variants=variants, **keys)
    lab.define("holdout", holdout="true", variants="{out: {weight: 1}, in: {weight: 3}}")
    http.app.state.services.flag_cache.refresh()
    viewer, reasons = lab.bearer("viewer"), set()
    row = r">(\w+)</a>(?: <small>in claude-code</small>)?</th>\s*<td><b>(\w+)</b></td>\s*<td>(.*)</td>"
    for user in ("bob@corp.example", "alice ", " Cy@Corp.example", *(f"u{n}" for n in range(7))):
        monkeypatch.setenv("ABPLATFORM_USER", user)
        launch.run(["claude"], dry_run=True)
        printed = capsys.readouterr().out
        launched = re.findall(r'^(\w+): "(\w+)" \((.*)\)$', printed, re.MULTILINE)
        asked = {"user": user, "session": re.search(r"ABPLATFORM_SESSION=(\w+)", printed)[1]}
        shown = re.findall(row, http.get("/status", params=asked, headers=viewer).text)
        assert (len(launched), set(launched)) == (5, {each for each in shown if each[0] != "holdout"})
        reasons |= {why for *_, why in launched}
    assert reasons == {"assigned", "in another part of the layer", "held out by holdout"}
    assert "each session is assigned afresh" in http.get("/status?user=alice", headers=viewer).text
