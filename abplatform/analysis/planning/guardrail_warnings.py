"""What `apply` says about guardrails that could never let a variant ship."""

from dataclasses import replace

from abplatform import clock
from abplatform.analysis.planning.forecast import Forecast, Goal, spans_of, spans_to_forecast
from abplatform.analysis.wording import counted, percent
from abplatform.config.run import Run
from abplatform.store.db.database import Database
from abplatform.store.queries.past_usage import PastUsage
from abplatform.store.queries.usual_days import usual_span

DAYS_WITHOUT_AN_END = 14
HARD_BELOW = 0.5


def guardrail_warnings(database: Database, run: Run) -> list[str]:
    """The guardrails that usage like the stored usage could not measure, or would hardly ever settle."""
    starts_at, ends_at = usual_span(database, run.wait)
    if ends_at - starts_at < 7 * clock.DAY or not run.plan.margins:
        return []
    plan, days = run.plan, DAYS_WITHOUT_AN_END
    if run.starts_at and run.ends_at:
        days = max(round((run.ends_at - run.starts_at) / clock.DAY), 1)
    history_days = round((ends_at - starts_at) / clock.DAY)
    spans = spans_to_forecast(plan.unit, spans_of(min(days, history_days)), history_days)
    final_rollout = max([run.rollout, *(step.rollout for step in plan.ramp)])
    metrics = [run.metrics[name] for name in (plan.primary, *plan.margins)]
    forecast = Forecast(
        PastUsage(database, run, metrics, ends_at=ends_at, days=spans[-1]),
        replace(run, plan=plan.model_copy(update={"rollout": final_rollout}), ramped_to=0),
        plan.primary,
        spans,
    )
    warnings, past = [], forecast.longest
    for metric, margin in plan.margins.items():
        if reason := past.why_unknown(metric):
            then = (
                "it will block `ship`" if metric in past.snapshot.margins else "this default will be dropped"
            )
            warnings.append(f"{metric} cannot be measured ({reason}), so {then}.")
        elif (chance := forecast.chance(Goal(None, 0, {metric: margin}), days)) < HARD_BELOW:
            warnings.append(
                f"{metric} may have too little data to allow a `ship`. "
                f"After {counted(days, 'day')} of usage like yours, a variant that leaves it unchanged "
                f"would pass this guardrail of {percent(margin)} in only {percent(chance)} of runs. "
                f"{_if_improved(forecast, metric, days)}"
                "Run for longer, widen the margin, or compare designs with `abplatform power`."
            )
    return warnings


def _if_improved(forecast: Forecast, metric: str, days: int) -> str:
    """The primary is not meant to stay unchanged, so it matters more how far it must move."""
    plan = forecast.run.plan
    if metric != plan.primary or plan.goal != "improve":
        return ""
    said = "This guardrail stays on the bill, whatever the `judge`. " * (plan.judge != "bill")
    effect = forecast.smallest_effect(Goal(plan.judge, 0, {metric: plan.margins[metric]}), days)
    return f"{said}To ship in that time, it must improve by about {percent(effect)}. " if effect else said
