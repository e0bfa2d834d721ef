import json
from random import Random

import pytest
from support import call, event, exposure, instant, on_both_databases

from abplatform.monitor import kill_switch
from abplatform.store.runs import history


def work(cost=1.0, *, success=0.85, seconds=60, days=2, hours=0, spread=0.2, tasks=3, gap=0.0, model=None):
    """Each user's events, varying by user in a way that the user's name fixes."""

    def usage_of(user, n):
        random = Random(user)
        for day in range(days + n % 2):
            for task in range(tasks):
                when = hours + 24 * day + 1 + task * gap
                credits = cost * random.lognormvariate(0, spread)
                yield call(
                    user, when, **({"model": model, "input_tokens": 10} if model else {"credits": credits})
                )
                if success is not None:
                    duration = 1000 * seconds * random.uniform(0.8, 1.2)
                    yield event("task", user, when, ok=random.random() < success, duration_ms=duration)

    return usage_of


def compare(lab, variant, control=None, users=300):
    lab.enrol("control", users, control or work())
    lab.enrol("new", users, variant)
    return lab.results().variants["new"]


def stopped(lab):
    return [finding.message for finding in lab.check() if finding.kind == "stopped"]


def test_a_saving_inside_every_margin_ships(lab):
    lab.define(min_days=0)
    new = compare(lab, work(0.8), users=700)
    primary = new.metrics["credits_per_user_day"]
    assert (new.verdict, primary.direction) == ("ship", "better")
    assert primary.low < -0.2 < primary.high < 0
    assert new.summary.startswith(
        f"Ship: cost per user-day is {-primary.effect:.0%} lower ({primary.low:.0%} to"
    )
    assert "quality" not in new.summary
    assert (new.trend[-1].effect, new.trend[-1].low) == (primary.effect, primary.low)
    assert stopped(lab) == []


def test_no_significant_harm_is_not_enough_to_ship(lab):
    lab.define(min_days=0, guardrails="{task_success_rate: 1%}")
    new = compare(lab, work(0.8))
    assert (new.verdict, new.metrics["task_success_rate"].guardrail) == ("continue", "open")
    assert "task success rate is not shown to be inside its margin" in new.summary


@pytest.mark.parametrize(("users", "status"), [(79, "open"), (80, "inside")])
def test_a_proportion_needs_four_over_its_margin_units(lab, users, status):
    lab.define()
    assert (
        compare(lab, work(success=1), work(success=1), users).metrics["task_success_rate"].guardrail == status
    )


def test_defaults_that_control_never_reports_are_dropped_and_the_verdict_says_so(lab):
    lab.define(min_days=0)
    new = compare(lab, work(0.8, success=None), work(success=None))
    assert new.verdict == "ship"
    assert "quality not measured" in new.summary
    assert "task_success_rate" not in new.metrics


def test_a_guardrail_that_cannot_be_computed_is_unknown_and_blocks_ship(lab):
    lab.define(min_days=0, guardrails="{edit_failure_rate: 10%}")
    new = compare(lab, work(0.8), users=700)
    edits = new.metrics["edit_failure_rate"]
    assert (new.verdict, edits.guardrail, edits.value, edits.effect) == ("continue", "unknown", None, None)
    assert new.metrics["credits_per_user_day"].direction == "better"


def test_no_harm_ships_without_a_saving(lab):
    lab.define(min_days=0, goal="no_harm")
    new = compare(lab, work(), users=700)
    assert (new.verdict, "no saving is claimed" in new.summary) == ("ship", True)


def test_a_primary_that_is_worse_is_not_shipped_and_not_stopped_inside_its_margin(lab):
    lab.define(guardrails="{credits_per_user_day: 50%}")
    assert compare(lab, work(1.2)).verdict == "do_not_ship"
    assert stopped(lab) == []


def test_the_planned_end_gets_a_single_look_unless_the_plan_was_edited(lab):
    def width():
        metric = lab.results().variants["new"].metrics["credits_per_user_day"]
        return metric.high - metric.low

    lab.define(end="2025-09-08")
    new = compare(lab, work(0.99), users=100)
    assert new.verdict == "inconclusive"
    as_planned = width()
    lab.define(end="2025-09-08", owner="us")
    assert width() == as_planned
    lab.define(end="2025-09-07")
    lab.define(end="2025-09-08")
    assert width() > 1.5 * as_planned


def test_an_inconclusive_end_says_how_many_more_users_would_settle_it(lab):
    lab.define(end="2025-09-08")
    new = compare(lab, work(0.5, success=1), work(success=1), users=40)
    assert new.verdict == "inconclusive"
    assert "about 80 more users would settle it" in new.summary


@pytest.mark.parametrize(("other_saving", "verdict"), [(0, "inconclusive"), (2, "ship")])
def test_the_primary_is_corrected_across_variants_by_holm(lab, other_saving, verdict):
    def two_costs(saving):
        return lambda user, n: [call(user, credits=(9 if n % 2 else 11) - saving)]

    # z is 2.1: past 1.96, and short of the 2.24 that the better of two needs.
    lab.define(min_days=0, end="2025-09-08", variants="[control, new, other]")
    for name, saving in (("control", 0), ("new", 0.3), ("other", other_saving)):
        lab.enrol(name, 100, two_costs(saving))
    assert lab.results().variants["new"].metrics["credits_per_user_day"].high < 0
    assert lab.results().variants["new"].verdict == verdict


def test_a_slower_variant_does_not_ship_on_cost_per_active_hour(lab):
    lab.define(min_days=0, primary="credits_per_active_hour")
    new = compare(lab, work(1.01, gap=0.05), work(gap=0.01), users=700)
    assert new.metrics["credits_per_active_hour"].direction == "better"
    assert new.verdict == "continue"
    assert "active hours per user is 100% higher, while cost per task is" in new.summary


def test_a_variant_that_drives_users_away_does_not_ship(lab):
    lab.define(min_days=0)
    new = compare(lab, work(tasks=2), users=900)
    assert (new.metrics["credits_per_user_day"].direction, new.verdict) == ("better", "continue")
    assert "tasks per user-day is 33% lower, so any saving may be lost use" in new.summary


def test_unpriced_calls_are_never_a_saving(lab):
    lab.define(min_days=0)
    new = compare(lab, lambda user, n: work(model="nobody-knows" if n % 2 else None)(user, n))
    cost = new.metrics["credits_per_user_day"]
    assert (new.verdict, cost.value, cost.effect, new.trend) == ("continue", None, None, [])
    assert not lab.health()["unpriced_calls"].ok
    assert [(finding.kind, finding.is_new) for finding in lab.check() + lab.check()] == [
        ("alert", True),
        ("alert", False),
    ]


def test_unpriced_calls_in_control_stop_nothing(lab):
    lab.define()
    compare(lab, work(), lambda user, n: work(model="nobody-knows" if n % 2 else None)(user, n))
    assert stopped(lab) == []


def test_one_users_unpriced_calls_do_not_switch_the_cost_guardrail_off(lab):
    lab.define()
    compare(lab, work(2), users=60)
    lab.send(*(call("control-0-0", model="nobody-knows") for _ in range(500)))
    assert len(stopped(lab)) == 1


@pytest.mark.parametrize("users", [60, 400])
def test_usage_that_goes_missing_for_half_a_variant_is_invalid(lab, users):
    lab.define()
    assert compare(lab, lambda user, n: work(0.5)(user, n) if n % 2 else [], users=users).verdict == "invalid"
    assert "Those with usage" in lab.health()["sample_ratio"].message


def test_an_empty_arm_is_a_sample_ratio_alarm_that_leaves_the_kill_switch_on(lab):
    lab.define(variants="[control, new, empty]")
    assert compare(lab, work(3), users=90).verdict == "invalid"
    assert "the arms did not fill as planned either" in stopped(lab)[0]
    assert lab.results().variants["new"].verdict == "invalid"


def test_one_user_an_arm_gives_reasons_valid_json_and_no_stop(lab):
    lab.define()
    cost = compare(lab, work(100), users=1).metrics["credits_per_user_day"]
    assert (cost.effect, cost.low, cost.reason) == (
        None,
        None,
        "needs 10 users in each arm with a value above 0",
    )
    json.dumps(lab.results().model_dump(mode="json"), allow_nan=False)
    assert stopped(lab) == []


def test_no_failures_in_either_arm_gives_a_reason_and_no_stop(lab):
    lab.define(guardrails="{edit_failure_rate: 10%}")

    def edits(user, n):
        return [event("tool_call", user, name="edit", ok=True)]

    rate = compare(lab, edits, edits, users=100).metrics["edit_failure_rate"]
    assert (rate.value, rate.effect, bool(rate.reason)) == (0, None, True)
    assert stopped(lab) == []


@on_both_databases
def test_a_variant_whose_every_task_fails_is_stopped_with_its_evidence(lab):
    lab.define()
    compare(lab, work(success=0), work(success=1), users=30)
    assert "task success rate" in stopped(lab)[0]
    new = lab.results().variants["new"]
    assert (new.stopped, new.verdict, new.stop.by) == (True, "do_not_ship", "kill switch")
    assert (new.stop.evidence["value"], new.stop.evidence["control_value"]) == (0, 1)
    assert new.stop.evidence["alpha_per_test"] == pytest.approx(0.05 / 6)
    assert "likely too large" in new.summary
    assert lab.check() == []


def test_one_user_with_a_flood_of_successes_does_not_hide_a_fall(lab):
    lab.define()
    compare(lab, work(success=0.765), users=1500)
    lab.send(*(event("task", "new-0-0", ok=True) for _ in range(20_000)))
    assert lab.value("task_success_rate") > lab.value("task_success_rate", "control")
    assert "task success rate" in stopped(lab)[0]


def test_on_harm_alert_records_once_and_stops_nothing(lab):
    lab.define(on_harm="alert")
    assert compare(lab, work(2), users=60).verdict == "do_not_ship"
    assert [finding.kind for finding in lab.check() + lab.check()] == ["alert", "alert"]
    with lab.database.read() as connection:
        assert [entry.kind for entry in history.entries(connection, lab.run())] == ["applied", "harm"]
    assert lab.run().stops == {}


@on_both_databases
def test_a_stop_freezes_its_comparison_while_the_others_go_on(lab):
    lab.define(variants="[control, new, other]")
    for name in ("control", "new", "other"):
        lab.enrol(name, 40, work())
    lab.stop("new", now=instant(24 * 3 + 0.5))
    before = lab.results()
    for name in ("control", "other"):
        lab.enrol(name, 300, work(5, hours=24 * 3), hours=24 * 3 + 0.75)
    lab.send(call("new-0-0", 24 * 3 + 1, credits=900), call("control-0-0", 24 * 3 + 1, credits=900))
    after = lab.results()
    assert after.variants["new"].metrics == before.variants["new"].metrics
    assert (after.variants["new"].units, after.variants["new"].verdict) == (40, "inconclusive")
    assert (after.variants["control"].units, after.variants["other"].units) == (340, 340)
    assert [check.check for check in after.health if not check.ok] == ["machine_accounts"]  # those two


def test_a_user_seen_in_two_variants_counts_under_the_first(lab):
    lab.define()
    lab.send(exposure("u", "control", 2), exposure("u", "new", 1), call("u", 3, credits=5))
    assert [arm.units for arm in lab.results().variants.values()] == [0, 1]
    assert not lab.health()["two_variants"].ok


def test_exposures_to_an_unknown_variant_are_rejected_and_shown(lab):
    lab.define()
    assert lab.rejections([exposure("u", "neww")]) == {0: 'unknown variant "neww". Did you mean "new"?'}
    assert "neww" in lab.health()["unknown_variants"].message
    assert not lab.health()["unknown_variants"].ok


def test_usage_before_exposure_is_history_that_corrects_a_chance_imbalance(lab):
    def habit(scale):
        def usage_of(user, n):
            level = scale * (1 + n % 10)
            return [
                call(user, -5, credits=level),
                call(user, 1, credits=level * Random(user).uniform(0.95, 1.05)),
            ]

        return usage_of

    lab.define()
    cost = compare(lab, habit(1.2), habit(1), users=200).metrics["credits_per_user_day"]
    assert (cost.value, cost.control_value) == pytest.approx((6.6, 5.5), rel=0.01)
    assert cost.effect == pytest.approx(0, abs=0.02)


def test_a_session_enters_the_tests_at_the_margin_an_hour_after_its_exposure(lab):
    run = lab.define(unit="session", primary="credits_per_session")
    for n in range(120):
        variant, credits = ("new", 2) if n % 2 else ("control", 1)
        lab.send(
            exposure(f"u{n % 3}", variant, session=f"s{n}"),
            call(f"u{n % 3}", 0.1, session=f"s{n}", credits=credits),
        )
    assert lab.value("credits_per_session") == 2
    assert [finding.kind for finding in kill_switch.check_run(lab.database, run, now=instant(0.9))] == [
        "fine"
    ]
    assert [finding.kind for finding in kill_switch.check_run(lab.database, run, now=instant(1))] == [
        "stopped"
    ]


def test_one_experiments_fault_does_not_keep_another_from_being_checked(lab, monkeypatch):
    lab.define("broken")
    lab.define()
    compare(lab, work(3), users=60)
    take = kill_switch.take_snapshot
    monkeypatch.setattr(
        kill_switch,
        "take_snapshot",
        lambda d, run, *a, **k: take(d, run, *a, **k) if run.key == "test" else 1 / 0,
    )
    assert [finding.kind for finding in lab.check()] == ["failed", "stopped"]


def test_within_a_minute_a_switch_looks_again_only_when_data_or_plan_has_changed(lab, monkeypatch):
    monkeypatch.setattr(kill_switch.clock, "now", lambda: instant(48))
    lab.define()
    switch = kill_switch.KillSwitch(lab.database)
    assert [len(switch.check()), len(switch.check())] == [1, 0]
    lab.send(exposure("u", "new"))
    assert [len(switch.check()), len(switch.check())] == [1, 0]
    lab.define(guardrails="{credits_per_user_day: 1%}")
    assert len(switch.check()) == 1


def test_calls_with_no_input_count_are_unpriced_and_with_no_output_count_block_ship(lab):
    def calls(**tokens):
        return lambda user, n: [
            call(user, model="gpt-4o", **{name: count + n for name, count in tokens.items()})
        ]

    lab.define(min_days=0)
    new = compare(lab, calls(input_tokens=9000), calls(input_tokens=9000, output_tokens=900), users=100)
    assert (new.metrics["credits_per_user_day"].direction, new.verdict) == ("better", "continue")
    assert "100% in control and 0% in new" in lab.health()["uncounted_cost"].message
    lab.send(call("new-0-0", model="gpt-4o", output_tokens=5))
    assert lab.usage()["unpriced_calls"] == 1


def test_cost_that_moves_to_a_client_with_no_tasks_is_not_a_saving_per_task(lab):
    def split(own, moved):
        return lambda user, n: [
            call(user, client="cli", credits=own + n % 2),
            call(user, client="worker", credits=moved),
            event("task", user, client="cli"),
        ]

    lab.define(min_days=0, primary="credits_per_task")
    new = compare(lab, split(7, 3.2), split(10, 0))
    assert (new.metrics["credits_per_task"].direction, new.verdict) == ("better", "continue")
    assert "some cost is not counted" in new.summary


@pytest.mark.parametrize(
    ("sessionless", "loses_tasks", "words"),
    [(0, False, "Ship:"), (13, False, "some cost is not counted"), (0, True, "may be lost use")],
)
def test_false_savings_per_session(lab, sessionless, loses_tasks, words):
    lab.define(min_days=0, unit="session", primary="credits_per_session")
    events = []
    for n in range(400):
        is_new, place = n % 2, {"user": f"u{n % 7}", "session": f"s{n}"}
        events += [
            exposure(variant="new" if is_new else "control", **place),
            call(credits=10 - 3 * is_new + n % 3, **place),
        ]
        events += [call(place["user"], credits=sessionless)] * is_new
        events += [event("task", **place)] * (not (loses_tasks and n % 4 == 1))
    lab.send(*events)
    assert words in lab.results().variants["new"].summary


def test_resending_one_stray_exposure_does_not_block_ship(lab):
    lab.define(min_days=0)
    lab.rejections([exposure("stray", "neww")] * 50)
    assert compare(lab, work(0.8, success=None), work(success=None)).verdict == "ship"
