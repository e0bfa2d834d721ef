"""The list of experiments: what needs attention comes first."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from abplatform import clock
from abplatform.analysis.results import Results
from abplatform.errors import InputError
from abplatform.render.scorecard import Tone
from abplatform.render.side_by_side import Point, effects, points_of

SHOWN = {
    "": "All",
    "attention": "Needs attention",
    "running": "Running",
    "over": "Over",
    "draft": "Not started",
}
_GROUPS = {
    "running": "running",
    "stopped": "over",
    "ended": "over",
    "shipped": "over",
    "scheduled": "draft",
    "draft": "draft",
}
STOP_IS_NEWS_FOR = 7 * clock.DAY


class Listed(NamedTuple):
    results: Results
    attention: tuple[str, Tone] | None
    days_left: int | None


def listed(experiments: Sequence[Results], *, show: str, words: str, now: int) -> list[Listed]:
    rows = []
    for results in experiments:
        attention = _attention(results, now)
        text = f"{results.experiment} {results.hypothesis} {results.owner}".casefold()
        is_shown = show in ("", _GROUPS[results.state]) or (show == "attention" and attention)
        if is_shown and all(word in text for word in words.casefold().split()):
            left = (
                results.end
                and results.state == "running"
                and math.ceil((clock.to_instant(results.end) - now) / clock.DAY)
            )
            rows.append(Listed(results, attention, left or None))
    tones, states = ["bad", "warn", "good", None], list(_GROUPS)
    return sorted(
        rows,
        key=lambda row: (tones.index(row.attention and row.attention[1]), states.index(row.results.state)),
    )


def _attention(results: Results, now: int) -> tuple[str, Tone] | None:
    variants = results.treatments.values()
    live = {variant.verdict for variant in variants if not variant.stopped}
    if any(
        variant.stop and now - clock.to_instant(variant.stop.at) < STOP_IS_NEWS_FOR for variant in variants
    ):
        return "A variant was stopped", "bad"
    if results.state == "running":
        if live & {"invalid", "do_not_ship"}:
            return ("Its data cannot be trusted" if "invalid" in live else "It is doing harm"), "bad"
        if not all(check.ok for check in results.health) or (results.ramp and results.ramp.held_because):
            return (
                "A health check fails"
                if not all(check.ok for check in results.health)
                else "Its ramp is held"
            ), "warn"
    return ("Ready to ship", "good") if "ship" in live and results.state != "shipped" else None


def side_by_side_json(experiments: Sequence[Results], metric: str) -> str | None:
    with suppress(InputError):
        simulated = any(results.simulated for results in experiments)
        return _drawn(points_of(experiments, metric), simulated)
    return None


@lru_cache(maxsize=8)  # drawing takes longer than all the rest of the page
def _drawn(points: tuple[Point, ...], simulated: bool) -> str | None:
    return effects(points, simulated=simulated).to_json() if points else None
