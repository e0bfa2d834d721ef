import json

import numpy as np
import pytest
from scipy.stats import binom, ttest_rel
from support import shared

from abplatform.stats.paired import PairedTest, ratio_of_ratios

COLUMNS = ("--variant", "arm", "--control", "old", "--cost", "cost", "--success", "ok")


@pytest.fixture
def compare(cli, tmp_path):
    def run(rows, *options, header="task,arm,cost,ok", raw=False):
        text = (
            rows if isinstance(rows, str) else "\n".join([header, *(",".join(map(str, row)) for row in rows)])
        )
        (tmp_path / "runs.csv").write_text(text, encoding="utf-8")
        done = cli("compare", "runs.csv", *COLUMNS, *options, *["--json"] * (not raw))
        return done if raw else json.loads(done.out)

    return run


def runs(tasks, cost=1.0, solved=lambda n: True, **extra):
    return [
        (
            f"t{n}",
            arm,
            (10 + n % 7) * (1 if arm == "old" else cost + 0.01 * (n % 3 - 1)),
            arm == "old" or solved(n),
            *extra.values(),
        )
        for n in range(tasks)
        for arm in ("old", "new")
    ]


@pytest.mark.parametrize(
    ("group", "effect", "tasks"), [("swebench_verified", -0.091, 50), ("terminal_bench_2", 0.179, 89)]
)
def test_rtk_on_real_benchmarks_is_not_shown_to_change_cost(cli, group, effect, tasks):
    folder = shared("data/rtk_claude_code")
    options = "--variant arm --control baseline --cost cost_usd --success solved --by benchmark --json"
    rtk = json.loads(cli("compare", folder / "runs.csv", *options.split()).out)["groups"][group]["variants"][
        "rtk"
    ]
    expected = json.loads((folder / "expected.json").read_text())["computed_independently"][
        "paired_vs_baseline"
    ][f"{group}/rtk"]
    cost = rtk["metrics"]["cost_per_task"]
    assert (round(cost["effect"], 3), rtk["units"], rtk["verdict"]) == (effect, tasks, "inconclusive")
    assert cost["low"] < 0 < cost["high"]
    assert cost["value"] == pytest.approx(100 * expected["mean_cost_treatment"])
    assert rtk["metrics"]["task_success_rate"]["numerator"] == expected["solved_treatment"]
    assert f"{rtk['tasks_needed']['cost_per_task']:,} tasks would settle cost" in rtk["summary"]


def pairs(seed, tasks, effect=1.0):
    random = np.random.default_rng(seed)
    size, ease = random.lognormal(0, 0.9, tasks), random.beta(2, 1, tasks)
    cost = PairedTest(*(size * random.lognormal(0, 0.4, tasks) * scale for scale in (1, effect)))
    return cost, PairedTest(*(1.0 * (random.random(tasks) < ease) for _ in range(2)))


def test_an_intervals_ends_are_where_scipys_paired_t_test_rejects():
    cost, _ = pairs(0, 40, 0.8)
    found = cost.estimate(0.025)
    for end in (found.low, found.high):
        assert ttest_rel(cost.variant, (1 + end) * cost.control).pvalue == pytest.approx(0.05)


def test_intervals_cover_the_truth():
    covered = np.zeros(3)
    for cost, success in (pairs(seed, 50, 0.8) for seed in range(1000)):
        found = (cost.estimate(0.025), success.estimate(0.025), ratio_of_ratios(cost, success, 0.025))
        covered += [
            each.low <= truth <= each.high for each, truth in zip(found, (-0.2, 0, -0.2), strict=True)
        ]
    assert covered.min() >= binom.ppf(0.001, 1000, 0.95)


def test_that_many_tasks_do_settle_it():
    needed = pairs(0, 200_000, 0.9)[0].tasks_needed(1, 0.025)
    tests = [pairs(seed, needed, 0.9)[0] for seed in range(500)]
    assert np.mean([test.t() < -test.boundary(0.025) for test in tests]) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize(
    ("rows", "verdict", "words"),
    [
        (runs(80, 0.9), "ship", "10% lower"),
        (runs(79, 0.9), "inconclusive", "80 tasks would settle success"),
        (runs(20, 1.1), "do_not_ship", "9.9% higher"),
        (runs(80, 0.5, lambda n: n % 2 == 0), "do_not_ship", "success is 50% lower"),
        (3 * runs(2, 0.5, lambda n: False), "do_not_ship", "it solved nothing, where control solved 6 runs"),
        (runs(2, 0.5), "inconclusive", "no interval"),
        ([*runs(80, 0.9), ("t0", "new", "", False)], "inconclusive", "the cost of 1 run is unknown"),
        ([("t", "old", 1, True), ("t", "new", "", True)], "invalid", "no task has a known cost"),
    ],
)
def test_the_verdict(compare, rows, verdict, words):
    new = compare(rows)["variants"]["new"]
    assert new["verdict"] == verdict
    assert words in new["summary"]


def test_repeats_are_averaged_and_unpaired_tasks_are_named_and_left_out(compare):
    rows = [
        ("a", "old", 10, 1),
        ("a", "new", 2, 1),
        ("a", "new", 4, 0),
        ("b", "old", 10, 1),
        ("b", "new", 11, 1),
    ]
    found = compare([*rows, ("c", "old", 900, 0), ("d", "new", 900, 0)])["variants"]
    assert [metric["value"] for metric in found["new"]["metrics"].values()] == pytest.approx(
        [7, 0.75, 14 / 1.5]
    )
    assert found["old"]["metrics"]["cost_per_task"]["value"] == 10
    assert found["new"]["unpaired"] == ["c", "d"]
    assert [task["task"] for task in found["new"]["moved_most"]] == ["a", "b"]


def test_harm_in_one_group_is_not_shipped_for_all(compare):
    found = compare(
        runs(200, 0.5, kind="review") + runs(20, 1.2, kind="cli"),
        "--by",
        "kind",
        header="task,arm,cost,ok,kind",
    )
    assert found["groups"]["review"]["variants"]["new"]["verdict"] == "ship"
    assert found["variants"]["new"]["headline"] == "Do not ship: it does harm on cli"


def test_a_trigger_keeps_whole_tasks_and_needs_control_to_log_it(compare):
    rows = [
        ("a", "old", 10, 1, 1),
        ("a", "new", 5, 1, 0),
        ("b", "old", 10, 1, 0),
        ("b", "new", 7, 1, 2),
        ("c", "old", 9, 1, 0),
        ("c", "new", 9, 1, ""),
    ]
    options, header = ("--trigger", "fired"), "task,arm,cost,ok,fired"
    assert compare(rows, *options, header=header)["variants"]["new"]["metrics"]["cost_per_task"][
        "effect"
    ] == pytest.approx(-0.4)
    assert 'never fired in "old"' in compare(rows[1:], *options, header=header, raw=True).err


def test_a_spreadsheets_file_gives_the_same(compare):
    saved = "\ufeffResults\r\n\r\nTask;ARM;Cost;OK\r\na;old;1,5;TRUE\r\n;;;\r\na;new;1.000,5;Failed\r\n"
    assert compare(saved) == compare([("a", "old", 1.5, 1), ("a", "new", 1000.5, 0)])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("a", "new", -1, 1), "runs.csv:3: cost: must be from 0"),
        (("a", "new", 1, 7), 'runs.csv:3: ok: "7" is not true, false or a share'),
        (("Total", "", 1, 1), "runs.csv:3: arm: is empty"),
        (("a", "Old", 1, 1), "differ only in letter case"),
        (("b", "old", 1, 1), "nothing to compare"),
    ],
)
def test_bad_rows_are_named(compare, row, message):
    assert message in compare([("a", "old", 1, 1), row], raw=True).err


def test_markup_stays_text_in_the_report(compare, tmp_path):
    shown = compare(
        [("<b>[red]", "old", 1, 1), ("<b>[red]", "<i>", 2, 1)], "--html", "report.html", raw=True
    ).out
    report = (tmp_path / "report.html").read_text()
    assert "<b>[red]" in shown
    assert ("&lt;b&gt;[red]" in report, "<i>" in report, "+100%" in report) == (True, False, True)


def test_harbor_jobs(cli, tmp_path):
    def trial(job, task, **fields):
        (folder := tmp_path / "jobs" / job / f"{task}__x").mkdir(parents=True)
        usual = {
            "task_name": task,
            "agent_info": {"name": "claude-code"},
            "verifier_result": {"rewards": {"reward": 1.0}},
        }
        (folder / "result.json").write_text(json.dumps(usual | fields))
        (folder.parent / "result.json").write_text('{"n_total_trials": 2}')

    trial("plain", "a", agent_result={"cost_usd": 1})
    trial("plain", "b", step_results=[{"agent_result": {"cost_usd": 1}}, {"agent_result": {"cost_usd": 2}}])
    trial("short", "a", agent_result={"cost_usd": 0.5})
    trial(
        "short",
        "b",
        agent_result={"cost_usd": 2.5},
        verifier_result=None,
        exception_info={"exception_type": "AgentTimeoutError"},
    )
    for paths in (["jobs"], ["jobs/plain", "jobs/short"]):
        found = json.loads(cli("compare", *paths, "--control", "plain", "--json").out)["variants"]["short"][
            "metrics"
        ]
        assert [(m["control_value"], m["value"]) for m in found.values()] == [
            (200, 150),
            (1, 0.5),
            (200, 300),
        ]
    assert 'differ by job "plain", "short"' in cli("compare", "jobs").err
    (tmp_path / "jobs/short/a__x/result.json").write_text('{"task_name": "a"')
    assert "a__x/result.json: not valid JSON" in cli("compare", "jobs").err
