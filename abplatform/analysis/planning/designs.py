"""The designs side by side, the one to choose, and what would help where none can finish."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel, computed_field

from abplatform.analysis.planning.aa_splits import WANTED_POWER
from abplatform.analysis.planning.forecast import Forecast, Goal, Hurdle
from abplatform.analysis.wording import counted, in_sentence, listed, percent
from abplatform.config.experiment import Judge
from abplatform.stats.sequential import Floats
from abplatform.units import Unit

DEFAULT_EFFECT = 0.05  # the upper end of what a change to an agent's prompts or tools usually saves
DAY_COUNTS = np.arange(1, 366)
USUAL_DAYS = 28
LONGEST_PLAN = 84  # over more than a quarter, models and prices change under the experiment
SHORT_ENOUGH = 14  # no design is worth a further assumption to finish sooner than this
WORTH_AN_ASSUMPTION = 2  # times faster
RANGE = (0.05, 0.95)
_MARGINS = [n / 100 for n in range(1, 51)]
_TEAM_TIMES = np.geomspace(1, 10_000, 400).tolist()

# From the fewest assumptions to the most.
DESIGNS: tuple[tuple[Unit, Judge], ...] = (
    (Unit.USER, "bill"),
    (Unit.DAY, "bill"),
    (Unit.USER, "average_user"),
    (Unit.DAY, "average_user"),
    (Unit.SESSION, "bill"),
    (Unit.SESSION, "average_user"),
)
_UNIT_ASSUMES = {
    Unit.USER: "Each user keeps one variant. This assumes only that one user does not affect another.",
    Unit.DAY: "Users get a random variant each day. This assumes that one day does not affect the next.",
    Unit.SESSION: (
        "Each session gets a random variant. This assumes that one session does not affect the next, "
        "and it cannot measure cost per user-day."
    ),
}
_AVERAGE_USER_ASSUMES = (
    "The average user can save while the bill does not, so a guardrail still watches the bill."
)
_BENCHMARK = "Test it offline, which needs no users. `abplatform bench` runs both variants on the same tasks."


class Design(BaseModel):
    """Days are those until 80% of runs ship at their planned end. None means more than a year."""

    unit: Unit
    judge: Judge
    metric: str
    assumption: str
    days: int | None = None
    days_low: int | None = None
    days_high: int | None = None
    held_back_by: Literal["primary", "guardrail", "units", "min_days"] | None = None
    held_back_metric: str | None = None
    smallest_shipped: float | None = None  # the smallest improvement that ships in four weeks
    guardrails: dict[str, float] = {}
    reason: str | None = None  # why the stored usage says nothing about this design


class Recommendation(BaseModel):
    design: Design  # where none can finish, the one that comes nearest
    effect: float
    can_finish: bool
    days: int  # to plan for
    headline: str  # whether the team can confirm it, how soon, and with which design
    timing: str
    ways_out: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        return f"{self.headline} {self.timing}"


def assumption_of(unit: Unit, judge: Judge) -> str:
    return _UNIT_ASSUMES[unit] + f" {_AVERAGE_USER_ASSUMES}" * (judge == "average_user")


def name_of(design: Design) -> str:
    return f"{design.unit} units, judged by the {design.judge.replace('_', ' ')}"


def days_in_words(design: Design) -> str:
    if design.days_low is None:
        return "over a year"
    if design.days is None:
        return f"over a year ({counted(design.days_low, 'day')} at best)"
    if design.days_low == design.days_high:
        return counted(design.days, "day")
    return f"{counted(design.days, 'day')} ({design.days_low} to {design.days_high or 'over a year'})"


def first_days(chances: Mapping[Hurdle, Floats]) -> Floats:
    """For the team and each resample, the first of `DAY_COUNTS` that is enough, or infinity."""
    is_enough = np.prod(list(chances.values()), axis=0) >= WANTED_POWER
    return np.where(is_enough.any(axis=1), DAY_COUNTS[is_enough.argmax(axis=1)], math.inf)


def whole_days(days: float) -> int | None:
    return math.ceil(days) if math.isfinite(days) else None


def design_of(forecast: Forecast, judge: Judge, effect: float, *, only_days: bool = False) -> Design:
    plan, goal = forecast.run.plan, Goal(judge, effect, forecast.longest.snapshot.margins)
    needed = first_days(forecast.hurdles(goal, DAY_COUNTS))
    days = np.maximum(needed, plan.min_days)
    low, high = np.quantile(days[1:] if len(days) > 1 else days, RANGE, method="nearest")
    chances = forecast.chances(goal, whole_days(days[0]) or int(DAY_COUNTS[-1]))
    hardest = min(chances, key=chances.__getitem__)
    is_early = needed[0] < plan.min_days
    return Design(
        unit=plan.unit,
        judge=judge,
        metric=forecast.primary,
        assumption=assumption_of(plan.unit, judge),
        days=whole_days(days[0]),
        days_low=whole_days(min(low, days[0])),
        days_high=whole_days(max(high, days[0])),
        held_back_by="min_days" if is_early else hardest.kind,
        held_back_metric=None if is_early else hardest.metric,
        smallest_shipped=None if only_days else forecast.smallest_effect(goal, USUAL_DAYS),
        guardrails=dict(goal.margins),
    )


def design_in_time(designs: list[Design]) -> Design | None:
    """The one to choose, of those that can finish."""
    can_finish = [design for design in designs if design.days and design.days <= LONGEST_PLAN]
    return _simplest(can_finish, lambda each: each.days or math.inf, SHORT_ENOUGH) if can_finish else None


def recommend(
    designs: list[Design], forecasts: Mapping[Unit, Forecast], effect: float, history_days: int
) -> Recommendation | None:
    if not (known := [design for design in designs if not design.reason]):
        return None
    in_time = design_in_time(known)
    # A design that lacks the units for an estimate would show this team nothing at all.
    nearest = [design for design in known if design.held_back_by != "units"] or known
    design = in_time or _simplest(nearest, lambda each: _team_times(forecasts[each.unit], each, effect), 0)
    run = forecasts[design.unit].run
    change = f"an improvement of {percent(effect)} in {in_sentence(run, design.metric)}"
    if design.metric == design.unit.cost_metric:
        change = f"a saving of {percent(effect)}"
    doubt = f" This rests on only {counted(history_days, 'day')} of usage, and may be far off."
    days, ways_out = LONGEST_PLAN, []
    if in_time and design.days:
        # The slow end of the range, since an `end` that is moved later loses the single look.
        days = min(7 * math.ceil((design.days_high or LONGEST_PLAN) / 7), LONGEST_PLAN)
        headline = (
            f"Your team can confirm {change} in about {counted(design.days, 'day')}, with {name_of(design)}."
        )
        timing = f"{_range_of(design)}Plan for {days} days."
    else:
        headline = f"Your team is unlikely to confirm {change} within {LONGEST_PLAN} days."
        timing = f"With {name_of(design)}, it would take {days_in_words(design)}."
        ways_out = [*_ways_out(forecasts[design.unit], design, effect), _BENCHMARK]
    return Recommendation(
        design=design,
        effect=effect,
        can_finish=bool(in_time),
        days=days,
        headline=headline,
        timing=timing + doubt * (history_days < 7),
        ways_out=ways_out,
    )


def default_advice(unit: Unit, metric: str, effect: float | None) -> Recommendation:
    reason = f"no stored usage measures {metric}"
    design = Design(
        unit=unit, judge="bill", metric=metric, assumption=assumption_of(unit, "bill"), reason=reason
    )
    return Recommendation(
        design=design,
        effect=effect or DEFAULT_EFFECT,
        can_finish=False,
        days=USUAL_DAYS,
        headline="The planner has no usage to work from, so it cannot say how long a test needs.",
        timing=f"This is the default: {name_of(design)}, for {USUAL_DAYS} days.",
        ways_out=[f"Send or import usage that measures {metric}. `abplatform import` reads most exports."],
    )


def _range_of(design: Design) -> str:
    if design.days_low == design.days_high:
        return ""
    if design.days_high is None:
        return f"It could take anything from {counted(design.days_low or 1, 'day')} to over a year. "
    return f"It could take {design.days_low} to {design.days_high} days. "


def _simplest(designs: list[Design], cost: Callable[[Design], float], cheap_enough: float) -> Design:
    costs = [cost(design) for design in designs]
    limit = max(WORTH_AN_ASSUMPTION * min(costs), cheap_enough)
    if math.isinf(limit):
        return min(designs, key=lambda design: design.unit is not Unit.DAY)
    return next(design for design, each in zip(designs, costs, strict=True) if each <= limit)


def _least(values: list[float], is_enough: Callable[[float], bool]) -> float:
    return [*values, math.inf][bisect_left(values, True, key=is_enough)]


def _team_times(forecast: Forecast, design: Design, effect: float) -> float:
    def ships(times: float) -> bool:
        return (
            forecast.chance(Goal(design.judge, effect, design.guardrails, times), LONGEST_PLAN)
            >= WANTED_POWER
        )

    return _least(_TEAM_TIMES, ships)


def _ways_out(forecast: Forecast, design: Design, effect: float) -> Iterator[str]:
    goal, in_time = Goal(design.judge, effect, design.guardrails), f"in {LONGEST_PLAN} days"
    if math.isfinite(times := _team_times(forecast, design, effect)):
        users = round(len(forecast.users) * forecast.scale)
        more = float(f"{math.ceil(users * (times - 1)):.2g}")
        yield f"Find more users. It could finish {in_time} with about {more:,.0f} more than your {users:,}."
    if larger := forecast.smallest_effect(goal, LONGEST_PLAN):
        yield (
            f"Test a larger change, or several at once. An improvement of {percent(larger)} "
            f"could be confirmed {in_time}."
        )
    no_harm = forecast.run.plan.model_copy(update={"goal": "no_harm", "primary": design.metric})
    margins = {design.metric: no_harm.margins[design.metric], **goal.margins}
    if wider := _wider_margins(forecast, goal):
        yield (
            f"Accept more risk. It could finish {in_time} with {_in_words(wider)}, "
            "which the kill switch would use too."
        )
    elif (wider := _wider_margins(forecast, Goal(None, effect, margins))) is not None:
        settings = f" and {_in_words(wider)}" if wider else ""
        yield (
            f"Check only that it does no harm. With the goal no_harm{settings}, it could ship {in_time}, "
            "though you would not learn whether it helps."
        )


def _wider_margins(forecast: Forecast, goal: Goal) -> dict[str, float] | None:
    """Widens the guardrail that is furthest from passing, a point at a time. None if that is not enough."""
    wider: dict[str, float] = {}
    while math.prod((chances := forecast.chances(goal, LONGEST_PLAN)).values()) < WANTED_POWER:
        open_ = [each for each in chances if each.kind != "primary" and each.metric in goal.margins]
        metric = min(open_, key=chances.__getitem__).metric if open_ else None
        if metric is None or goal.margins[metric] >= _MARGINS[-1]:
            return None
        wider[metric] = next(margin for margin in _MARGINS if margin > goal.margins[metric])
        goal = goal._replace(margins={**goal.margins, **wider})
    return wider


def _in_words(margins: Mapping[str, float]) -> str:
    return listed(f"a margin of {percent(margin)} on {metric}" for metric, margin in margins.items())
