"""The planner's answer, as the terminal and the page both show it."""

import shlex
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from abplatform.analysis.planning.changes import Variants
from abplatform.analysis.planning.designs import (
    DEFAULT_EFFECT,
    USUAL_DAYS,
    Design,
    Recommendation,
    days_in_words,
)
from abplatform.analysis.planning.new_experiment import Written
from abplatform.analysis.planning.power import Power
from abplatform.analysis.wording import listed, percent
from abplatform.config.fields import format_percent
from abplatform.render.sections import Section, power_sections
from abplatform.render.terminal import sections_report

_HELD_BACK = {
    "primary": "the primary, {}",
    "guardrail": "the guardrail on {}",
    "units": "too few units for {}",
    "min_days": "min_days",
}
_PROFILE_NEEDS = {
    "short-instructions": "commit a shorter AGENTS.short.md to each project that takes part, ",
    "one-server-less": "name the MCP servers to leave out in its profile.json, ",
}


def next_steps(written: Written, variants: Variants | None) -> str:
    apply = "run `abplatform apply`"
    if variants is None:
        return f"Next: fill in its hypothesis and variants, then {apply}."
    if variants.agent is None:
        return f"Next: make your harness follow the flag {written.path.stem}, then {apply}."
    launcher = (
        f"It reaches the laptops where `abplatform setup` has run, each time that {variants.agent} starts."
    )
    if written.profile is None:
        return f"Next: {apply}. {launcher}"
    return (
        f"Its profile is in {written.profile}.\nNext: {_PROFILE_NEEDS.get(written.profile.name, '')}"
        f"copy that profile into ~/.config/abplatform/profiles on each laptop, then {apply}. {launcher}"
    )


def planned_command(start: str, power: Power, metric: str) -> str:
    """With the options that give the same plan."""
    options = ["--effect", format_percent(power.effect or DEFAULT_EFFECT)]
    options += ["--share", format_percent(power.share)] * (power.share != 0.5)
    return f"{start} {shlex.join(options + ['--metric', metric] * bool(metric))}"


def recommendation_report(advice: Recommendation | None, *, simulated: bool) -> Iterator[RenderableType]:
    yield from sections_report([], simulated=simulated)
    if advice is None:
        return
    yield Text.assemble(("Recommendation. ", "bold"), advice.summary)
    yield Text(advice.design.assumption)
    yield from (Text(f"- {way_out}") for way_out in advice.ways_out)
    yield Text()


def planner_sections(power: Power) -> Iterator[Section]:
    if power.recommendation:
        yield _designs(power, power.recommendation)
    yield from power_sections(power)


def _designs(power: Power, advice: Recommendation) -> Section:
    margins = {name: margin for design in power.designs for name, margin in design.guardrails.items()}
    note = "These are the days until 80% of runs ship. The range holds 90% of resamples of your users."
    if margins:
        note += f" The margins are {listed(f'{percent(m)} on {name}' for name, m in margins.items())}."
    if power.history_days < 7:
        note += " With less than a week of usage, the truth can be far outside the range."
    header = (
        "Unit",
        "Judge",
        "Time to ship",
        "Held back by",
        f"Can ship in {USUAL_DAYS} days",
    )
    rows = [_row(design, is_chosen=design == advice.design) for design in power.designs]
    return Section(f"Designs, for a true improvement of {percent(advice.effect)}", note, header, rows)


def _row(design: Design, *, is_chosen: bool) -> list[str]:
    names = [f"{design.unit}{' (chosen)' * is_chosen}", design.judge.replace("_", " ")]
    if not design.held_back_by:
        return [*names, "unknown", design.reason or "", ""]
    held_back = _HELD_BACK[design.held_back_by].format(design.held_back_metric)
    smallest = f"{percent(design.smallest_shipped)} or more" if design.smallest_shipped else "nothing"
    return [*names, days_in_words(design), held_back, smallest]
