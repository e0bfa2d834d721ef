"""The designs side by side, the one to choose, and what would help where none can finish."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel

from abplatform.analysis.planning.aa_splits import WANTED_POWER
from abplatform.analysis.planning.forecast import Forecast, Goal, Hurdle
from abplatform.analysis.wording import counted, listed, percent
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
    Unit.USER: "User units assume only that one user does not affect another.",
    Unit.DAY: "Day units assume that one day does not affect the next.",
    Unit.SESSION: (
        "Session units assume that one session does not affect the next. "
        "They cannot measure cost per user-day."
    ),
}
_AVERAGE_USER_ASSUMES = (
    "The average user can save while the bill does not, so a guardrail still watches the bill."
)
_BENCHMARK = "An offline benchmark needs no users: `abplatform bench` runs both variants on the same tasks."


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
    summary: str
    ways_out: list[str] = []


def assumption_of(unit: Unit, judge: Judge) -> str:
    return _UNIT_ASSUMES[unit] + f" {_AVERAGE_USER_ASSUMES}" * (judge == "average_user")


def name_of(design: Design) -> str:
    return f"{design.unit} units, judged by the {design.judge.replace('_', ' ')}"


def days_in_words(design: Design) -> str:
    if design.days_low is None:
        return "over a year"
    if design.days is None:
        return f"over a year ({design.days_low} days at best)"
    if design.days_low == design.days_high:
        return counted(design.days, "day")
    return f"{counted(design.days, 'day')} ({design.days_low} to {design.days_high or 'over a year'})"


def first_days(chances: Mapping[Hurdle, Floats]) -> Floats:
    """For the team and each resample, the first of `DAY_COUNTS` that is enough, or infinity."""
    is_enough = np.prod(list(chances.values()), axis=0) >= WANTED_POWER
    return np.where(is_enough.any(axis=1), DAY_COUNTS[is_enough.argmax(axis=1)], math.inf)


def whole_days(days: float) -> int | None:
    return math.ceil(days) if math.isfinite(days) else None


def design_of(forecast: Forecast, judge: Judge, effect: float) -> Design:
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
        smallest_shipped=forecast.smallest_effect(goal, USUAL_DAYS),
        guardrails=dict(goal.margins),
    )


def design_in_time(designs: list[Design]) -> Design | None:
    """The one to choose, of those that can finish."""
    can_finish = [design for design in designs if design.days and design.days <= LONGEST_PLAN]
    return _simplest(can_finish, lambda each: each.days or math.inf, SHORT_ENOUGH) if can_finish else None


def recommend(
    designs: list[Design], forecasts: Mapping[Unit, Forecast], effect: float
) -> Recommendation | None:
    if not (known := [design for design in designs if not design.reason]):
        return None
    if design := design_in_time(known):
        # The slow end of the range, since an `end` that is moved later loses the single look.
        days = min(7 * math.ceil((design.days_high or LONGEST_PLAN) / 7), LONGEST_PLAN)
        summary = (
            f"Use {name_of(design)}, and plan for {days} days. A true improvement of {percent(effect)} "
            f"in {design.metric} needs {days_in_words(design)} to ship."
        )
        return Recommendation(design=design, effect=effect, can_finish=True, days=days, summary=summary)

    # A design that lacks the units for an estimate would show this team nothing at all.
    known = [design for design in known if design.held_back_by != "units"] or known
    design = _simplest(known, lambda each: _team_times(forecasts[each.unit], each, effect), 0)
    summary = (
        f"No design is likely to ship a true improvement of {percent(effect)} within {LONGEST_PLAN} days. "
        f"The best choice is {name_of(design)}, which needs {days_in_words(design)}."
    )
    ways_out = [*_ways_out(forecasts[design.unit], design, effect), _BENCHMARK]
    return Recommendation(
        design=design, effect=effect, can_finish=False, days=LONGEST_PLAN, summary=summary, ways_out=ways_out
    )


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
        yield f"It would ship {in_time} with about {more:,.0f} more active users than your {users:,}."
    if larger := forecast.smallest_effect(goal, LONGEST_PLAN):
        yield f"A larger improvement, of {percent(larger)} or more, would ship {in_time}."
    no_harm = forecast.run.plan.model_copy(update={"goal": "no_harm", "primary": design.metric})
    margins = {design.metric: no_harm.margins[design.metric], **goal.margins}
    if wider := _wider_margins(forecast, goal):
        yield f"It would ship {in_time} with {_in_words(wider)}. The kill switch uses those margins too."
    elif (wider := _wider_margins(forecast, Goal(None, effect, margins))) is not None:
        settings = f" and {_in_words(wider)}" if wider else ""
        yield (
            f"With the goal no_harm{settings}, it would ship {in_time}. "
            "That limits the harm, and does not show an improvement."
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
