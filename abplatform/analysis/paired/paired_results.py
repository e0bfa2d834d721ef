"""Compare variants on the same benchmark tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from abplatform import clock
from abplatform.analysis.comparison import ALPHA
from abplatform.analysis.metric_result import MetricResult
from abplatform.analysis.paired.paired_direct import direct_of
from abplatform.analysis.paired.paired_records import (
    BenchInfo,
    FailedCheck,
    MovedTask,
    PairedArm,
    PairedResults,
    PairedVariant,
)
from abplatform.analysis.paired.paired_verdict import PairedVerdict, RunCounts
from abplatform.config.trials import Rules, Trial
from abplatform.errors import InputError, quote, unknown
from abplatform.stats.paired import PairedTest, ratio_of_ratios
from abplatform.stats.ratio import Estimate
from abplatform.store.runs.benches import Bench

TASKS_NAMED = 5
Tasks = dict[tuple[str, str], list[Trial]]  # by group and task


def compare(
    trials: Sequence[Trial], rules: Rules, *, by: str | None = None, trigger: str | None = None
) -> PairedResults:
    """With `by`, each group is compared by itself too. With `trigger`, only tasks where it fired count."""
    names = list(dict.fromkeys(trial.variant for trial in trials))
    if rules.control not in names:
        raise InputError(f"--control: {unknown('variant', rules.control, names)}")
    if len(names) < 2:
        raise InputError(f"Every run is of {quote(rules.control)}, so there is nothing to compare it with.")
    if trigger:
        trials = _where_it_fired(trials, trigger, rules.control)
    groups: dict[str, list[Trial]] = {}
    for trial in trials if by else ():
        groups.setdefault(trial.group, []).append(trial)
    parts = {name: _compared(members, rules) for name, members in groups.items()}
    return _compared(trials, rules, parts).model_copy(update={"by": by, "groups": parts, "trigger": trigger})


def of_bench(bench: Bench, *, trigger: str | None = None) -> PairedResults | None:
    """None until there is something to compare."""
    variants = {trial.variant for trial in bench.trials}
    if len(variants) < 2 or bench.rules.control not in variants:
        return None
    info = BenchInfo(
        started=clock.to_datetime(bench.started_at),
        runs=len(bench.trials),
        planned=bench.planned,
        credits=bench.credits,
    )
    results = compare(bench.trials, bench.rules, trigger=trigger)
    return results.model_copy(update={"bench": info, "simulated": bench.simulated})


def _where_it_fired(trials: Sequence[Trial], trigger: str, control: str) -> list[Trial]:
    """In any arm: choosing by one arm's runs would pick those in which that arm was unlucky."""
    fired = [trial for trial in trials if trigger in trial.signals]
    if not any(trial.variant == control for trial in fired):
        raise InputError(
            f"--trigger: {quote(trigger)} never fired in {quote(control)}. "
            "Both arms must record where the change would act."
        )
    tasks = {(trial.group, trial.task) for trial in fired}
    return [trial for trial in trials if (trial.group, trial.task) in tasks]


def _compared(
    trials: Iterable[Trial], rules: Rules, groups: dict[str, PairedResults] | None = None
) -> PairedResults:
    arms: dict[str, Tasks] = {rules.control: {}}
    invalid = defaultdict[str, list[str]](list)
    for trial in trials:
        tasks, key = arms.setdefault(trial.variant, {}), (trial.group, trial.task)
        if trial.invalid:
            invalid[trial.variant].append(f"{_name(key)}: {trial.invalid}")
        else:
            tasks.setdefault(key, []).append(trial)
    control = arms.pop(rules.control)
    paired = {key: runs for key, runs in control.items() if any(key in arm for arm in arms.values())}
    plain = {name: MetricResult(value=found.value) for name, found in _metrics(paired, paired).items()}
    variants = {
        rules.control: PairedArm(
            units=len(paired), metrics=plain, crashes=_crashes(control), invalid=invalid[rules.control]
        )
    }
    for name, arm in arms.items():
        harmed = [
            group
            for group, part in (groups or {}).items()
            if name in part.treatments and part.treatments[name].verdict == "do_not_ship"
        ]
        variants[name] = _variant(
            control,
            arm,
            rules,
            alpha=ALPHA / len(arms),
            harmed_groups=harmed,
            invalid=invalid[name],
            invalid_in_control=len(invalid[rules.control]),
        )
    return PairedResults(control=rules.control, margin=rules.success_margin, variants=variants)


def _variant(
    control: Tasks,
    arm: Tasks,
    rules: Rules,
    *,
    alpha: float,
    harmed_groups: list[str],
    invalid: list[str],
    invalid_in_control: int,
) -> PairedVariant:
    paired = {key: runs for key, runs in arm.items() if key in control}
    costs, failed = _means(control, paired, "credits"), _failed_checks(control, paired)
    runs = [trial for key in paired for trial in (*control[key], *paired[key])]
    always_failed = all(trial.success == 0 for each in paired.values() for trial in each)
    cost = _test(costs.values())
    direct = direct_of(
        [control[key] for key in costs],
        [paired[key] for key in costs],
        cost.estimate(ALPHA),
        is_only_treatment=len(rules.values) == 2,
    )
    verdict = PairedVerdict(
        cost,
        _test(_means(control, paired, "success").values()),
        rules,
        alpha,
        regressions=[check for check in failed if check.is_regression],
        unknown_costs=sum(trial.credits is None for trial in runs),
        unknown_outcomes=sum(trial.success is None for trial in runs),
        harmed_groups=harmed_groups,
        solved_only_by_control=sum(trial.success == 1 for trial in runs) if always_failed else 0,
        control_runs=RunCounts(sum(map(len, control.values())), invalid_in_control),
        variant_runs=RunCounts(sum(map(len, arm.values())), len(invalid)),
        direct=direct,
    )
    moved = sorted(costs.items(), key=lambda item: -abs(item[1][1] - item[1][0]))[:TASKS_NAMED]
    metrics, explained = _metrics(control, paired), verdict.decide()
    metrics["task_success_rate"] = metrics["task_success_rate"].model_copy(
        update={"guardrail": verdict.guardrail}
    )
    return PairedVariant(
        units=len(paired),
        metrics=metrics,
        crashes=_crashes(arm),
        invalid=invalid,
        **dict(explained),
        direct=direct,
        tasks_needed=verdict.tasks_needed if explained.verdict == "inconclusive" else {},
        moved_most=[
            MovedTask(task=_name(key), control=old, variant=new) for key, (old, new) in moved if old != new
        ],
        unpaired=sorted(map(_name, control.keys() ^ arm.keys())),
        failed_checks=failed,
    )


def _means(control: Tasks, arm: Tasks, field: str) -> dict[tuple[str, str], tuple[float, float]]:
    """Repeats are averaged, so that a task is one observation. It needs a known value in both arms."""
    known = {
        key: [
            [value for trial in side[key] if (value := getattr(trial, field)) is not None]
            for side in (control, arm)
        ]
        for key in arm
    }
    return {key: (fmean(old), fmean(new)) for key, (old, new) in known.items() if old and new}


def _test(pairs: Iterable[tuple[float, float]]) -> PairedTest:
    return PairedTest(*np.array(list(pairs), dtype=float).reshape(-1, 2).T)


def _metrics(control: Tasks, arm: Tasks) -> dict[str, MetricResult]:
    costs, outcomes = _means(control, arm, "credits"), _means(control, arm, "success")
    both = [key for key in costs if key in outcomes]
    cost, success = _test(costs.values()), _test(outcomes.values())
    spent, solved = _test(costs[key] for key in both), _test(outcomes[key] for key in both)
    return {
        "cost_per_task": _result(cost, None, cost.estimate(ALPHA), better=-1),
        "task_success_rate": _result(success, None, success.estimate(ALPHA), better=1),
        "cost_per_solved_task": _result(spent, solved, ratio_of_ratios(spent, solved, ALPHA), better=-1),
    }


def _result(above: PairedTest, below: PairedTest | None, estimate: Estimate, *, better: int) -> MetricResult:
    if not len(above.control):
        return MetricResult(value=None, reason="no task has it recorded in both arms")
    fields: dict[str, object] = {}
    for prefix, side in (("", "variant"), ("control_", "control")):
        y, x = (
            float(getattr(above, side).sum()),
            float(getattr(below, side).sum() if below else len(above.control)),
        )
        fields |= {f"{prefix}value": y / x if x else None, f"{prefix}numerator": y, f"{prefix}denominator": x}
    moved = 1 if (estimate.low or 0) > 0 else -1 if (estimate.high or 0) < 0 else 0
    direction = None if not moved else "better" if moved == better else "worse"
    return MetricResult.model_validate(fields | vars(estimate) | {"direction": direction})


def _failed_checks(control: Tasks, arm: Tasks) -> list[FailedCheck]:
    found = []
    for key, runs in arm.items():
        in_control, failures = (
            Counter(check.expected for trial in side for check in trial.checks if not check.ok)
            for side in (control[key], runs)
        )
        values = {check.expected: check.value for trial in runs for check in trial.checks if not check.ok}
        found += [
            FailedCheck(
                task=_name(key),
                expected=expected,
                value=values[expected],
                failures=count,
                control_failures=in_control[expected],
                runs=len(runs),
                # An agent is not deterministic, so one failure among several repeats decides nothing.
                is_regression=count > len(runs) / 2 and in_control[expected] <= len(control[key]) / 2,
            )
            for expected, count in failures.items()
        ]
    return found


def _crashes(arm: Tasks) -> list[str]:
    return [f"{_name(key)}: {trial.crash}" for key, runs in arm.items() for trial in runs if trial.crash]


def _name(key: tuple[str, str]) -> str:
    return "/".join(filter(None, key))
