"""Numbers and names as sentences say them."""

import math
import re
from collections.abc import Callable, Iterable

from abplatform import clock
from abplatform.config.run import Run
from abplatform.events import CREDITS_PER_DOLLAR
from abplatform.stats.ratio import Estimate
from abplatform.text import counted as counted

AFTER_A_STOP = "Fix the variant, then raise `run` in the experiment's file to test it again."
NAME_IN_A_HEADLINE = 36  # characters, so that a long name leaves room for the figure


def label(run: Run, metric: str) -> str:
    return run.metrics[metric].label or metric.replace("_", " ").capitalize()


def in_sentence(run: Run, metric: str) -> str:
    text = label(run, metric)
    return text if text[1:2].isupper() else text[0].lower() + text[1:]


def in_headline(run: Run, metric: str) -> str:
    return clipped(in_sentence(run, metric), NAME_IN_A_HEADLINE)


def clipped(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def sentence(clause: str) -> str:
    return clause[:1].upper() + clause[1:].removesuffix(".") + "."


def percent(share: float) -> str:
    size = abs(share) * 100
    return f"{size:,.0f}%" if size >= 9.95 else f"{size:.1f}".removesuffix(".0") + "%"


def signed_percent(change: float) -> str:
    size = percent(change)
    return size if size == "0%" else ("+" if change > 0 else "-") + size


def interval(low: float | None, high: float | None, show: Callable[[float], str] = signed_percent) -> str:
    if low is not None and high is not None:
        return f"{show(low)} to {show(high)}"
    if low is not None:
        return f"from {show(low)}, no upper end yet"
    return "no interval yet" if high is None else f"up to {show(high)}, no lower end yet"


def higher_or_lower(effect: float) -> str:
    size = percent(effect)
    return "unchanged" if size == "0%" else f"{size} {'higher' if effect > 0 else 'lower'}"


def change(subject: str, estimate: Estimate, *, with_interval: bool = True) -> str:
    if estimate.effect is None:
        return f"{subject} has no estimate ({estimate.reason})"
    ends = f" ({interval(estimate.low, estimate.high)})" * with_interval
    return f"{subject} is {higher_or_lower(estimate.effect)}{ends}"


def gist(subject: str, estimate: Estimate) -> str:
    """A change as a headline says it."""
    if estimate.effect is None:
        return f"{subject} has no estimate"
    return change(subject, estimate, with_interval=False)


def between(subject: str, estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return f"there is too little data to put a range on {subject}"
    return f"{subject} is between {higher_or_lower(estimate.low)} and {higher_or_lower(estimate.high)}"


def figure(value: float | None, *, is_proportion: bool = False) -> str:
    if value is None:
        return "unknown"
    if is_proportion:
        return f"{value:.1%}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.2f}" if abs(value) >= 1 else f"{value:.3g}"


def duration(span: float) -> str:
    name, size = ("day", clock.DAY) if span >= 2 * clock.DAY else ("hour", clock.HOUR)
    count = round(span / size)
    return name if count == 1 else f"{count} {name}s"


def dollars(credits: float) -> str:
    amount = abs(credits) / CREDITS_PER_DOLLAR
    return "-" * (credits <= -0.5) + (f"${amount:,.0f}" if amount >= 100 else f"${amount:.2f}")


def estimated_dollars(amount: float) -> str:
    """For every projection, such as a month's saving: with no sign, and at most three significant digits."""
    size = abs(amount)
    if size and size < 9.995:
        return f"${size:.2f}"
    return f"${size if size < 1000 else float(f'{size:.3g}'):,.0f}"


def dollars_and_cents(credits: float | None) -> str:
    """For what was spent, in tables whose rows must add up."""
    if credits is None:
        return "unknown"
    amount = credits / CREDITS_PER_DOLLAR
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def price(credits: float | None) -> str:
    """In dollars, with enough digits to tell two small amounts apart."""
    if credits is None:
        return "unknown"
    size = abs(credits) / CREDITS_PER_DOLLAR
    small = round(float(f"{size:.3g}"), 8)
    digits = 0 if size >= 1000 else 2 - math.floor(math.log10(small)) if 0 < small < 1 else 2
    return f"{'-' * (credits < 0)}${size:,.{digits}f}"


def value_of(run: Run, metric: str, value: float) -> str:
    """As the scorecard shows it."""
    defined = run.metrics[metric]
    return price(value) if defined.is_cost else figure(value, is_proportion=defined.is_proportion)


def around_dollars(text: str) -> list[str]:
    """What comes before a sentence's first amount, the amount, and the rest, so that it can stand out."""
    return re.split(
        r"((?:between \$\S+ \w+ and )?\$[\d,.]*\d(?: more| less)?(?: a month| a day)?)", text, maxsplit=1
    )


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
