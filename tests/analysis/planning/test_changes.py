import json
import shutil

import pytest

from abplatform.agents.settings import profile_in, settings_in
from abplatform.agents.stock import AGENTS
from abplatform.analysis.planning.changes import CHANGES
from abplatform.client.profiles.loading import load_profile

TO = {"earlier-compaction": ["--to", "100000"], "cheaper-subagents": ["--to", "small-1"]}


@pytest.mark.parametrize("agent", AGENTS)
def test_each_change_sets_a_known_knob_or_writes_a_profile_that_loads(lab, cli, agent, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "AGENTS.short.md").write_text("Be brief.")
    names = [name for name, change in CHANGES.items() if change.suits(agent)]
    for name in names:
        assert cli("new", "--change", name, "--agent", agent, *TO.get(name, ())).code == 0
    assert cli("apply").code == 0
    shutil.copytree(lab.folder / "profiles", tmp_path / "home/.config/abplatform/profiles")
    for name in names:
        control, value = lab.run(name).plan.values.values()
        knobs, profile = settings_in(value, AGENTS[agent]), profile_in(value, AGENTS[agent])
        assert control == {} and bool(knobs) != bool(profile)
        assert all(AGENTS[agent].spellings_of(knob.name) and knob.value for knob in knobs)
        if profile:
            loaded = load_profile(profile, AGENTS[agent])
            assert loaded.hooks or any(loaded.changes)
            assert all((loaded.folder / hook["module"].split("/")[1]).exists() for hook in loaded.hooks)


def test_a_harness_gets_plain_values_under_a_key_that_is_free(lab, cli):
    lab.define("compress-output")
    (lab.folder / "compress-output.yaml").rename(lab.folder / "compress-output-2.yaml")
    for name in CHANGES:
        assert "Make your harness follow" in cli("new", "--change", name, *TO.get(name, ())).out
    assert cli("apply").code == 0
    keys = ("compress-output-3", "earlier-compaction", "batch-background")
    assert [list(lab.run(key).plan.values.values()) for key in keys] == [
        ["off", "selective"],
        [{}, {"compact_at_tokens": 100_000}],
        [False, True],
    ]


def test_a_teams_own_copy_of_a_profile_is_kept(lab, cli):
    (own := lab.folder / "profiles/no-polling").mkdir(parents=True)
    (own / "profile.json").write_text(json.dumps({"description": "ours"}))
    assert (
        str(own.relative_to(lab.root)) in cli("new", "--change", "batch-background", "--agent", "codex").out
    )
    assert [json.loads(path.read_text()) for path in own.iterdir()] == [{"description": "ours"}]


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("", "Give the experiment a key"),
        ("lean --agent claude", "need --change"),
        ("--change longer-cach", "longer-cache"),
        ("--change longer-cache --agent cursor", "cursor"),
        ("--change longer-cache --agent codex", "no setting"),
        ("--change longer-cache --to 5", "takes no value"),
        ("--change earlier-compaction", "needs --to"),
        ("--change earlier-compaction --to soon", "a number of tokens"),
        ("--change earlier-compaction --agent claude --to 50000", "67,000"),
        ("--change cheaper-subagents --to a;b", "a model"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(lab, cli, words, problem):
    done = cli("new", *words.split())
    assert (done.code, problem in done.err, list(lab.folder.iterdir())) == (1, True, [])
