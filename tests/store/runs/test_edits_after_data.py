"""An edit to what decides, once there is data, is in plain sight and costs the planned end's interval."""

import csv
import io

import pytest
from fastapi.testclient import TestClient
from support import both, call, exposure, instant, on_both_databases, steady

import abplatform
from abplatform import clock
from abplatform.monitor.retention import apply_retention
from abplatform.server.app import create_app
from abplatform.server.services import Services

END = {"end": "2025-09-02"}
COST = "credits_per_user_day"


def with_bots(lab, **keys):
    """People cost 30 in control and 15 in the variant, where two bots cost 946 and 976."""
    lab.define(now=instant(0), **END, **keys)
    both(lab, control=steady(10), variant=steady(5))
    for user, cost in (("ci-1", 946), ("ci-2", 976)):
        lab.send(exposure(user, "new"), call(user, credits=cost))


@on_both_databases
def test_results_are_shown_both_ways_until_the_plan_is_restored(lab, cli):
    with_bots(lab, exclude="{users: [ci-1, nobody]}")
    lab.define(**END, exclude="{users: [nobody, ci-1]}")
    planned = lab.results()
    assert (planned.final_look, planned.variants["new"].as_planned) == (True, None)
    assert (
        planned.excluded.summary
        == "the user ci-1 (`exclude` also lists nobody, but no such user was exposed)"
    )

    lab.define(**END, exclude="{days: [2025-09-09]}")
    lab.define(**END, exclude="{users: [ci-1, ci-2]}")
    results = lab.results()
    new = results.variants["new"]
    assert (results.final_look, new.verdict, new.metrics[COST].value) == (False, "ship", 15)
    assert (new.as_planned.units, new.as_planned.metrics[COST].value) == (61, pytest.approx(1876 / 61))
    assert new.as_planned.verdict != "ship"
    assert results.excluded_as_planned.users == ["nobody", "ci-1"]
    assert "exclude from [the day 2025-09-09] to [the users ci-1, ci-2]" in cli("history", "test").out

    lab.define(**END, exclude="{users: [ci-1, nobody]}")
    assert (lab.results().final_look, lab.results().variants["new"].as_planned) == (False, None)


def test_every_surface_shows_both_ways(lab, cli, url):
    with_bots(lab)
    lab.define(**END, exclude="{users: [ci-1, ci-2], where: {actor: [bot, <i>]}}")
    http = TestClient(create_app(Services(lab.database)), headers=lab.bearer("viewer"))
    results = abplatform.open(url).results("test")
    pages = [http.get(f"/experiments/test{path}").text for path in ("", "/report.html")]
    for text in (*pages, results._repr_html_(), cli("results", "test").out):
        assert "Left out: the users ci-1, ci-2; exposures and events where actor is bot or" in text
        assert "was edited" in text and "$0.455" in text and "$0.150" in text
    assert not any("bot or <i>" in text for text in pages)
    assert "+52% before" in http.get("/").text
    assert "$0.455" in cli("side-by-side").out
    rows = csv.DictReader(io.StringIO(http.get("/experiments/test/scorecard.csv").text))
    row = next(row for row in rows if (row["variant"], row["metric"]) == ("new", COST))
    assert float(row["as_planned_value"]) == results.scorecard().loc["new", COST]["as_planned_value"]
    assert float(row["as_planned_value"]) == pytest.approx(2822 / 62)


@pytest.mark.parametrize(
    ("edit", "wait", "forfeits"),
    [
        ({"min_days": 2}, {}, True),
        ({"guardrails": "{deciding: watch, satisfaction: watch}"}, {}, True),
        ({"guardrails": "{deciding: watch, satisfaction: off}"}, {}, True),
        ({}, {"deciding": "wait: 7d"}, True),
        ({}, {"shown": "wait: 7d"}, False),
        ({"conclusion": "Done.", "guardrails": "{deciding: watch, task_success_rate: 5%}"}, {}, False),
    ],
    ids=str,
)
def test_only_an_edit_that_decides_forfeits_the_planned_end(lab, edit, wait, forfeits):
    def define(edit, wait):
        metric = "{{numerator: {{count: events, where: {{type: signal, name: revert}}}}, denominator: tasks, better: lower, {}}}"
        lab.write(
            "metrics.yaml", "\n".join(f"{n}: {metric.format(wait.get(n, ''))}" for n in ("deciding", "shown"))
        )
        return lab.define(**END | {"guardrails": "{deciding: watch}", "metrics": "[shown]"} | edit)

    define({}, {})
    lab.send(exposure("u", "new"))
    assert define(edit, wait).plan_edited == forfeits
    assert lab.results().metrics["shown"].wait_days == (7 if "shown" in wait else None)


def test_targeting_a_run_with_exposures_points_to_exclude(lab):
    lab.define()
    lab.write("test.yaml", (lab.folder / "test.yaml").read_text() + "targeting: {actor: [person]}\n")
    assert "exclude" not in lab.apply(check=True).outcomes["test"]
    lab.send(exposure("u", "new"))
    said = lab.apply().outcomes["test"]
    assert "only affects later exposures" in said and "use `exclude`" in said


def test_exclude_cannot_change_once_the_events_are_gone(lab):
    with_bots(lab)
    apply_retention(lab.database, 14, now=clock.now())
    assert "exclude: retention has deleted" in lab.errors_of(**END, exclude="{users: [ci-1]}")
