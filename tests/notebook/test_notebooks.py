import subprocess
import sys
from datetime import date

import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from support import ROOT, call, event, on_both_databases

import abplatform
from abplatform.errors import InputError


@pytest.fixture
def filled(lab):
    lab.define(hypothesis="<b>x</b>", variants="[control, <i>new]")
    for variant, cost in (("control", 10), ("<i>new", 8)):
        lab.enrol(
            variant,
            60,
            lambda user, n, cost=cost: [
                call(user, -5, credits=3),
                call(user, session="s", credits=cost + n % 3),
                event("task", user),
            ],
        )
    return lab


@on_both_databases
def test_open_gives_the_same_results_and_frames_and_writes_nothing(filled, url):
    store = abplatform.open(url)
    results = store.results("test")
    units, sessions, events = (
        store.units("test"),
        store.sessions(),
        store.events(user="control-0-1", since=date(2025, 9, 1)),
    )
    with filled.database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM rollups").scalar() == 0
    assert results.model_dump() == filled.results().model_dump()
    assert results.scorecard().loc[("<i>new", "credits_per_user_day"), "value"] == 9
    assert units.groupby("variant")["credits_per_task_numerator"].sum().to_dict() == {
        "control": 660,
        "<i>new": 540,
    }
    assert set(units["credits_per_user_day_numerator_before"]) == {3}
    assert (len(sessions), sessions["credits"].sum()) == (120, 1200)
    assert (events["credits"].sum(), set(events["time"])) == (11, {pd.Timestamp("2025-09-01T01:00Z")})


def test_jupyter_shows_results_as_html_and_figures_have_their_numbers(filled):
    store = abplatform.open()
    results = store.results("test")
    html = DisplayFormatter().format(results)[0]["text/html"]
    assert ("&lt;i&gt;new" in html, "<i>" in html, "Why cost moved" in html) == (True, False, True)
    assert results.effect_figure().data[2].y == pytest.approx([-2 / 11])
    assert results.why_figure().data[0].x == pytest.approx([0, 0, -2 / 11, -2 / 11])
    assert store.side_by_side("credits_per_task").data[0].y == ("test<br>&lt;i&gt;new",)


def test_a_database_that_is_not_there_is_not_created(tmp_path):
    with pytest.raises(InputError, match="no such database"):
        abplatform.open("sqlite:///typo.db")
    assert not (tmp_path / "typo.db").exists()


def test_a_frame_of_totals_with_gaps_and_mistakes():
    frame = pd.DataFrame(
        {"who": [1, 2, 3], "arm": ["a", "b", "b"], "spend": [1.0, 2.0, 4.0], "happy": [True, None, False]}
    )
    options = {"columns": {"user": "who", "credits": "spend"}, "cost_unit": "usd", "variants": ["a", "b"]}
    metrics = (
        abplatform.from_frame(frame.set_index("who"), signals={"satisfaction": "happy"}, **options)
        .results()
        .variants["b"]
        .metrics
    )
    assert (metrics["credits_per_user_day"].value, metrics["satisfaction"].value) == (300, 0)
    with pytest.raises(InputError, match="<frame>:1: credits: must be greater"):
        abplatform.from_frame(frame.assign(spend=[1, -2, 3]), **options)
    with pytest.raises(InputError, match='Did you mean "rollout"'):
        abplatform.from_frame(frame, rolout="5%", **options)


@pytest.mark.parametrize(("name", "saving"), [("explore", 2 / 11), ("own_data", 0.2)])
def test_the_example_notebooks_run(filled, name, saving):
    script = f"from {name} import app; results = app.run()[1]['results']; print(next(iter(results.treatments.values())).metrics[results.primary].effect)"
    effect = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=ROOT / "dashboards/notebooks")
    assert float(effect) == pytest.approx(-saving, abs=0.07)
