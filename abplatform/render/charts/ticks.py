"""Where an axis has labels: at round values, and few enough to fit a phone."""

import math
from datetime import date, timedelta

from abplatform.analysis.wording import signed_percent
from abplatform.render.charts.records import Scale


def round_values(low: float, high: float, most: int, least_step: float) -> list[float]:
    rough = max((high - low) / most, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def changes(low: float, high: float, most: int) -> dict[float, str]:
    least_step = 0.01 if max(-low, high) > 0.09 else 0.001  # as fine as a percentage is written
    return {value: signed_percent(value) for value in round_values(low, high, most, least_step)}


def of_scale(scale: Scale) -> dict[float, str]:
    if scale.kind == "change":
        return changes(scale.bottom, scale.top, 6)
    if scale.kind == "count":
        return {value: f"{value:,.0f}" for value in round_values(scale.bottom, scale.top, 6, 1)}
    powers = range(math.floor(math.log10(scale.bottom)), math.ceil(math.log10(scale.top)) + 1)
    every = [(factor * 10.0**power, power) for power in powers for factor in (1, 2, 5)]
    inside = [(value, power) for value, power in every if scale.bottom <= value <= scale.top]
    if len(inside) > 8:
        inside = [(value, power) for value, power in inside if value == 10.0**power]
    return {
        value: f"${value:,.{0 if power >= 0 else max(2, -power)}f}"
        for value, power in inside[:: 1 + len(inside) // 9]
    }


def days_apart(days: int) -> int:
    return 1 + days // 4


def of_days(first: date, last: date) -> dict[date, str]:
    span = (last - first).days
    days = (first + timedelta(n) for n in range(0, span + 1, days_apart(span)))
    return {day: f"{day:%b} {day.day}" for day in days}
