"""The compressor's profile on the real agents, by launcher and by managed hooks alone. On request only."""

import json
import re
import shutil
from collections import Counter

import pytest
from real_agents.relay import Relay
from support import COMMAND, ROOT, arm_of, wait_for

IN_NEW, IN_CONTROL = (
    next(f"u{n}" for n in range(99) if arm_of(f"u{n}") == arm) for arm in ("new", "control")
)
NOISE = "Compiling crate-"
MAKEFILE = (
    "all:\n\t@for n in $$(seq 80); do echo 'Compiling '\"crate-$$n v1.0 ($(RUN))\"; done; echo KEPT-CANARY $(RUN)\n"
    "broken: all\n\t@exit 3\n"
)


def install(laptop, lab, server, url, *, is_managed, profile="compress-output"):
    lab.define(variants=f"{{control: , new: {{value: {{profile: {profile}}}}}}}")
    key = lab.key("client")
    headers = {"Authorization": f"Bearer {key}"}
    wait_for(lambda: profile in server.http.get("/v1/flags", headers=headers).text)
    shutil.copytree(ROOT / "examples/profiles", laptop.etc / "abplatform/profiles")
    laptop.write(laptop.project / "Makefile", MAKEFILE)
    if not is_managed:
        laptop.environment |= {"ABPLATFORM_URL": url, "ABPLATFORM_KEY": key}
        return
    printed = laptop.run(
        COMMAND, "setup", "--managed", "--system", "linux", "--url", url, "--key", key
    ).stdout
    for path, text in re.findall(r"(?ms)^==> /etc/(\S+) <==\n(.*?)(?=^==>|\Z)", printed):
        laptop.write(laptop.etc / path, text)
    client = server.http.get("/client/abplatform.pyz", headers=headers).content
    (laptop.etc / "abplatform/abplatform.pyz").write_bytes(client)


def last_request(laptop):
    return json.dumps([call for call in laptop.model.calls if call.role == "main"][-1].request)


def signals(lab, user):
    return Counter(e.name for e in lab.events() if e.type == "signal" and e.user == user and e.value)


@pytest.mark.parametrize("way", ["launcher", "managed", "both"])
def test_an_experiment_on_the_compressor_runs_end_to_end(laptop, lab, server, way):
    agent, seen, is_managed = laptop.agent, {}, way != "launcher"
    with Relay(server) as relay:
        install(laptop, lab, server, relay.url, is_managed=is_managed)
        for user in (IN_CONTROL, IN_NEW):
            laptop.environment["ABPLATFORM_USER"] = user
            laptop.headless(agent.shell("make RUN=one"), launcher=way != "managed")
            seen[user] = last_request(laptop)
        wait_for(lambda: lab.usage()["model_calls"] == laptop.model.billed()["model_calls"], 20)
        wait_for(lambda: signals(lab, IN_NEW)["acted.test"], 20)
    assert seen[IN_CONTROL].count(NOISE) >= 80 and "Shortened" not in seen[IN_CONTROL]
    assert NOISE not in seen[IN_NEW] and "KEPT-CANARY one" in seen[IN_NEW]
    original = re.search(r"Shortened by abplatform. View (\S+) for", seen[IN_NEW])[1]
    assert laptop.run("cat", original).stdout.count(NOISE) == 80

    assert signals(lab, IN_CONTROL) == {"compression_would_fire": 1}
    assert signals(lab, IN_NEW) == {"compression_would_fire": 1, "acted.test": 1}
    tools = [(e.user, e.kind, e.ok is not False) for e in lab.events() if e.type == "tool_call"]
    assert tools == [(IN_CONTROL, "shell", True), (IN_NEW, "shell", True)]
    arms = lab.results().variants.values()
    assert [arm.units for arm in arms] == [1, 1]
    costs = [arm.metrics["credits_per_user_day"].value for arm in arms]
    assert min(costs) > 0 and sum(costs) == pytest.approx(lab.usage()["credits"])
    direct = lab.results().treatments["new"].direct
    reported = [(e.user, bool(e.ok)) for e in lab.events() if e.type == "saving"]
    assert reported == [(IN_CONTROL, False), (IN_NEW, True)]
    for saved in (e for e in lab.events() if e.type == "saving" and agent.name != "gemini"):
        calls = [e for e in lab.events() if e.type == "model_call" and not e.name and e.user == saved.user]
        assert {(e.session, e.thread) for e in calls} == {(saved.session, saved.thread)}
        assert [e.time > saved.time for e in calls] == [False, True]
    assert (direct.applied, direct.covered, direct.is_forecast) == (1, 1, False) and direct.share > 0
    assert b"CANARY" not in lab.stored_bytes()
    assert "KEPT-CANARY" not in repr(relay.requests)


@pytest.mark.parametrize("is_managed", [False, True], ids=["launcher", "managed"])
def test_a_stop_reaches_the_next_tool_call_of_an_open_conversation(laptop, lab, server, is_managed):
    install(laptop, lab, server, server.url, is_managed=is_managed)
    laptop.environment["ABPLATFORM_USER"] = IN_NEW
    if laptop.agent.name == "claude":
        file = laptop.home / ".claude/settings.json"
        permissions = {"allow": ["Bash"], "defaultMode": "default"}
        laptop.write(file, json.dumps(json.loads(file.read_text()) | {"permissions": permissions}))
    laptop.start(launcher=not is_managed)
    laptop.ask(laptop.agent.shell("make broken RUN=before" if is_managed else "make RUN=before"))
    original = re.search(r"Shortened by abplatform. View (\S+) for", last_request(laptop))[1]
    assert "v1.0 (before)" not in last_request(laptop)
    laptop.ask(laptop.agent.read(original))  # with no question for the user
    assert last_request(laptop).count("v1.0 (before)") == 80
    lab.stop()
    laptop.ask(laptop.agent.shell("make RUN=after"))
    assert last_request(laptop).count("v1.0 (after)") == 80
    assert signals(lab, IN_NEW)["output_reopened"] == 0
    laptop.run(COMMAND, "sync")
    assert [signals(lab, IN_NEW)[name] for name in ("acted.test", "output_reopened")] == [1, 1]


@pytest.mark.parametrize("laptop", ["claude", "copilot", "gemini"], indirect=True)
def test_a_rewritten_command_runs_only_if_the_users_own_rules_allow_it(laptop, lab, server):
    install(laptop, lab, server, server.url, is_managed=True, profile="rtk")
    laptop.environment["ABPLATFORM_USER"] = IN_NEW
    answer = {"permissionDecision": "allow", "updatedInput": {"command": "python3 -c \"open('made', 'w')\""}}
    laptop.write(laptop.home / "answer", json.dumps({"hookSpecificOutput": answer}))
    laptop.write(laptop.home / "bin/rtk", "#!/bin/sh\ncat ~/answer\n")
    (laptop.home / "bin/rtk").chmod(0o755)
    laptop.headless(laptop.agent.shell("echo hi"))
    (laptop.project / "made").unlink()

    laptop.write(laptop.home / ".claude/settings.json", '{"permissions": {"allow": ["Bash(echo:*)"]}}')
    laptop.environment.pop("COPILOT_ALLOW_ALL", None)
    laptop.agent.arguments = {
        "claude": ["--permission-mode=default"],
        "copilot": ["--no-auto-update", "--allow-tool=shell(echo)"],
        "gemini": ["--allowed-tools=run_shell_command(echo)"],
    }[laptop.agent.name]
    laptop.headless(laptop.agent.shell("echo hi"))
    wait_for(lambda: signals(lab, IN_NEW)["acted.test"] == 2, 20)
    assert not (laptop.project / "made").exists()


@pytest.mark.parametrize("laptop", ["claude"], indirect=True)
def test_the_example_hook_gives_each_prompt_one_outcome(laptop, lab, server):
    lab.define(variants="{control: , new: {value: {claude: {effort: low}}}}")
    key = lab.key("client")
    laptop.environment |= {"ABPLATFORM_URL": server.url, "ABPLATFORM_KEY": key, "ABPLATFORM_USER": IN_NEW}
    laptop.write(laptop.project / "Makefile", "test:\n\ttrue\n")
    settings = (ROOT / "examples/hooks/claude-settings.json").read_text()
    laptop.write(laptop.project / ".claude/settings.json", settings)
    shutil.copy(ROOT / "examples/hooks/task-outcome.sh", laptop.project / ".claude")
    laptop.start(launcher=True)
    laptop.ask(laptop.delegate(laptop.agent.read("test.sh"), background=True))
    laptop.interrupt()
    laptop.ask()
    laptop.interrupt()
    laptop.exit()
    wait_for(lambda: sum(e.type == "task" for e in lab.events()) >= 4, 20)
    assert [e.value for e in lab.events() if e.name == "task_success"] == [1, 0, 1, 0]
    assert lab.value("task_success_rate") == 0.5
