"""The docs' examples run, and the reference leaves nothing out."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import typer
from support import ROOT, Server, call, event, exposure

import abplatform
from abplatform.analysis.metric_result import MetricResult
from abplatform.analysis.results import Results, VariantResult
from abplatform.cli.app import app
from abplatform.config.experiment import Experiment
from abplatform.config.metric import builtin_metrics
from abplatform.config.settings import Settings
from abplatform.config.tasks import read_tasks
from abplatform.event_checks import EVENT_FIELDS
from abplatform.offline.behaviour import check_names


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def shell(script, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.check_output(
        ["bash", "-ec", script], text=True, env=os.environ | {"PATH": path} | variables, timeout=120
    )


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("reference", [f"ABPLATFORM_{name.upper()}" for name in Settings.model_fields]),
        ("reference", typer.main.get_command(app).commands),
        ("reference", [*Results.model_fields, *VariantResult.model_fields, *MetricResult.model_fields]),
        ("experiments", Experiment.model_fields),
        ("metrics", builtin_metrics()),
        ("http", EVENT_FIELDS),
    ],
)
def test_every_name_is_documented(page, names):
    assert [name for name in names if f"`{name}`" not in text(f"docs/{page}.md")] == []


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", text(page)):
            headings = re.findall(r"^#+ (.*)", text(page.parent / target), re.MULTILINE) if anchor else []
            assert (page.parent / target).exists(), (page.name, target)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ]


def test_the_readme_lists_every_page():
    pages = [f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")]
    assert [page for page in pages if f"({page})" not in text("README.md")] == []


def test_the_example_files_apply_and_the_example_events_are_accepted(lab):
    lab.write("view-line-numbers.yaml", blocks("docs/experiments.md", "yaml")[0])
    for name in ("metrics", "prices"):
        (example,) = blocks(f"docs/{name}.md", "yaml")
        lab.write(f"{name}.yaml", example)
    assert lab.apply().errors == []
    lab.send(*json.loads(blocks("docs/http.md", "json")[0])["events"])
    cost = lab.results("view-line-numbers").variants["no-numbers"].metrics["credits_per_task"].value
    assert cost == pytest.approx((1000 * 2.4 + 17_000 * 0.24 + 160 * 12) / 1e4)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_quick_starts_first_experiment(tmp_path):
    set_up, use = (block for block in blocks("docs/quick-start.md", "sh") if "view-line-numbers" in block)
    shell(set_up.replace("abplatform serve", ""))
    with Server(tmp_path) as server:
        shown = shell(use.replace("localhost:8000", server.url))
    assert '"accepted":1' in shown
    assert re.search(r"Cost per user-day .* \$0\.0105", shown)


def test_the_quick_starts_stock_agent_experiment(lab, server):
    script = next(block for block in blocks("docs/quick-start.md", "sh") if "try-haiku" in block)
    # Waits for the server to see the file, where a reader would have paused.
    seen = "until abplatform results try-haiku >/dev/null 2>&1; do sleep 0.2; done; sleep 2"
    shown = shell(
        script.replace("http://localhost:8000", server.url).replace("sleep 2", seen), HOME=str(lab.root)
    )
    assert re.search(r"^claude .*--model (sonnet|haiku)$", shown, re.MULTILINE)


def test_the_python_guide(lab, server):
    lab.write(
        "view-line-numbers.yaml",
        "start: 2025-01-01\nvariants: {a: {value: {line_numbers: true}}, b: {value: {line_numbers: false}}}\nprimary: credits_per_task",
    )
    lab.apply()
    server.evaluate(lab.bearer("client"), "u", "unknown")
    stand_ins = "call_the_model = lambda view: {'model': 'gpt-4o', 'usage': {'prompt_tokens': 4000}}; apply_edit = tests_pass = lambda: True\n"
    environment = os.environ | {"ABPLATFORM_URL": server.url, "ABPLATFORM_KEY": lab.key("client")}
    subprocess.run(
        [sys.executable, "-c", stand_ins + blocks("docs/python.md", "python")[0]], env=environment, check=True
    )
    assert (lab.usage()["credits"], [event.type for event in lab.events()][-1]) == (1, "task")


def test_the_notebook_guides_model(lab, capsys):
    key = "view-line-numbers"
    lab.define(key, unit="day", judge="average_user")
    for day in range(4):
        places = [{"user": f"u{n}", "hours": 24 * day, "surface": ("cli", "app")[n % 2]} for n in range(40)]
        for n, place in enumerate(places):
            arm, cost = ("new", 9) if (n // 2 + day) % 2 else ("control", 10)
            used = call(credits=cost * (1 + n % 3) + day, **place), event("task", **place)
            lab.send(exposure(variant=arm, experiment=key, **place), *used)
    exec(blocks("docs/notebooks.md", "python")[1], {"store": abplatform.open()})
    effect, summary = capsys.readouterr().out.split("\n", 1)
    ours = lab.results(key).variants["new"].metrics["credits_per_user_day"].average_user
    assert float(effect) == pytest.approx(ours.effect, abs=1e-5)
    assert "variant:surface[" in summary and "cluster" in summary


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_guide_to_late_outcomes(lab, server, monkeypatch):
    page, now = "docs/late-outcomes.md", datetime.now(UTC)
    for name, example in zip(("metrics", "cheaper-model"), blocks(page, "yaml"), strict=True):
        lab.write(f"{name}.yaml", example)
    assert lab.apply().errors == []
    settings = {"ABPLATFORM_URL": server.url, "ABPLATFORM_KEY": lab.key("client"), "HOME": str(lab.root)}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)

    def ago(days):
        return (now - timedelta(days)).isoformat()

    shell("git init -q; git config user.name a; git config user.email a@example.com; touch f; git add f")
    # The harness did this work ten days ago.
    harness = f"""
import functools, subprocess, abplatform
session = abplatform.Client().session("ana@example.com")
session.task_done = functools.partial(session.task_done, time="{ago(10)}")
session.model_call = functools.partial(session.model_call, time="{ago(10)}", credits=30)
call_the_model = lambda: None
"""
    subprocess.run([sys.executable, "-c", harness + blocks(page, "python")[0]], check=True)
    lab.send(exposure("ana@example.com", "cheaper", experiment="cheaper-model"))
    for task, days in (("kept", 10), ("too-young", 3)):
        lab.send(
            event("task", "ana@example.com", task=task, time=ago(days)),
            event("signal", "ana@example.com", task=task, time=ago(days - 1), name="pr_merged"),
        )
    times = {"JUDGED_AT": ago(9.8), "JUDGED_AGAIN_AT": ago(9.5), "MERGED_AT": ago(8), "REVERTED_AT": ago(5)}
    shell("".join(blocks(page, "sh")), COMMIT="HEAD", **times)
    metrics = lab.results("cheaper-model").variants["cheaper"].metrics
    values = [metrics[name].value for name in ("judge_score", "revert_rate", "credits_per_user_day")]
    assert values == pytest.approx([0.2, 0.5, 15])


def test_the_example_tasks_files_are_valid(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "tasks.yaml").write_text(blocks("docs/offline.md", "yaml")[0])
    for path in (tmp_path / "tasks.yaml", ROOT / "examples/harness/tasks.yaml"):
        file = read_tasks(path)[0]
        check_names(file, builtin_metrics())
        assert "signals.command_rerun" in file.tasks["fix-the-bug"].expect
