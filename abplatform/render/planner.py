"""The planner's answer, as the terminal and the page both show it."""

import shlex
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from abplatform.analysis.planning.changes import Variants, new_command
from abplatform.analysis.planning.designs import USUAL_DAYS, Design, Recommendation, days_in_words
from abplatform.analysis.planning.new_experiment import NewFile
from abplatform.analysis.planning.power import Horizon, Power, UnitPower
from abplatform.analysis.wording import counted, listed, percent
from abplatform.config.fields import format_percent
from abplatform.render.results.sections import Section
from abplatform.render.terminal import sections_report

WAYS_OUT = "What would help"
_TOO_LITTLE = "too little data"
_HELD_BACK = {
    "primary": "noise in {}",
    "guardrail": "the guardrail on {}",
    "units": "too few units for {}",
    "min_days": "the shortest run allowed",
}
_PROFILE_NEEDS = {
    "short-instructions": "Commit a shorter AGENTS.short.md to each project that takes part. ",
    "one-server-less": "Name the MCP servers to leave out in the profile's profile.json. ",
}


def preparation(key: str, variants: Variants | None) -> str:
    """What is left to do before the experiment can start."""
    if variants is None:
        return "Fill in the file's hypothesis and the values of its variants."
    if variants.agent is None:
        return f"Make your harness follow the flag {key}."
    launcher = f"Each laptop needs `abplatform setup` once, so that {variants.agent} starts with its variant."
    if variants.profile is None:
        return launcher
    return (
        f"{_PROFILE_NEEDS.get(variants.profile, '')}Copy the folder profiles/{variants.profile} into "
        f"~/.config/abplatform/profiles on each laptop. {launcher}"
    )


def planned_command(new: NewFile) -> str:
    """The command that writes this very file."""
    wish, variants, key = new.wish, new.wish.variants, new.path.stem
    options = ["--effect", format_percent(new.advice.effect)]
    options += ["--share", format_percent(wish.share)] * (wish.share != 0.5)
    options += ["--metric", wish.metric] if wish.metric else []
    options += ["--draft"] * wish.is_draft
    if variants is None:
        return shlex.join(["abplatform", "new", key, *options])
    start = new_command(variants.change, variants.agent, variants.to)
    return f"{start} {shlex.join(options + [key] * (key != variants.change))}"


def recommendation_report(advice: Recommendation | None, *, simulated: bool) -> Iterator[RenderableType]:
    yield from sections_report([], simulated=simulated)
    if advice is None:
        return
    yield Text(advice.headline, "bold")
    yield from (Text(advice.timing), Text(advice.design.assumption))
    if advice.ways_out:
        yield Text(f"\n{WAYS_OUT}", "bold")
        yield from (Text(f"- {way_out}") for way_out in advice.ways_out)
    yield Text()


def planner_sections(power: Power) -> Iterator[Section]:
    if power.recommendation:
        yield _designs(power, power.recommendation)
    for unit, found in power.units.items():
        if not found.reason:
            yield _test_alone(unit, found, power.effect)
        elif not power.recommendation:
            yield Section(f"{unit.capitalize()} units", f"They cannot be planned, since {found.reason}.")


def _designs(power: Power, advice: Recommendation) -> Section:
    margins = {name: margin for design in power.designs for name, margin in design.guardrails.items()}
    notes = ["Given this much time, such a change would ship four times in five."]
    if margins:
        each = listed(f"{percent(margin)} on {name}" for name, margin in margins.items())
        notes.append(f"The guardrails allow a harm of {each}.")
    notes += (
        f"{unit.capitalize()} units are left out, since {found.reason}."
        for unit, found in power.units.items()
        if found.reason
    )
    header = ("Unit", "Judge", "Time needed", "Held back by", f"Can confirm in {USUAL_DAYS} days")
    rows = [_row(each, is_chosen=each == advice.design) for each in power.designs if each.held_back_by]
    return Section(
        f"All designs, for an improvement of {percent(advice.effect)}", " ".join(notes), header, rows
    )


def _row(design: Design, *, is_chosen: bool) -> list[str]:
    return [
        f"{design.unit}{' (chosen)' * is_chosen}",
        design.judge.replace("_", " "),
        days_in_words(design),
        _HELD_BACK[design.held_back_by or "primary"].format(design.held_back_metric),
        f"{percent(design.smallest_shipped)} or more" if design.smallest_shipped else _TOO_LITTLE,
    ]


def _test_alone(unit: str, found: UnitPower, effect: float | None) -> Section:
    title = f"{unit.capitalize()} units, on {found.metric} alone"
    if not (horizons := [each for each in found.horizons if each.smallest_effect or each.harm_stopped]):
        longest = counted(found.horizons[-1].weeks, "week") if found.horizons else "a month"
        return Section(title, f"Even {longest} would give too little data to find an improvement or a harm.")

    def row(each: Horizon) -> list[str]:
        sizes = [each.smallest_effect, *([each.chance_of_finding] if effect else []), each.harm_stopped]
        return [
            counted(each.weeks, "week") + " (extrapolated)" * each.extrapolated,
            "" if each.units is None else f"{each.units:,}",
            *(_TOO_LITTLE if size is None else percent(size) for size in sizes),
        ]

    chance = [f"Chance of finding {percent(effect)}"] if effect else []
    header = ["Run", "Units", "Smallest improvement found", *chance, "Smallest harm stopped"]
    note = "These sizes are found, or stopped by the kill switch, in four runs out of five."
    return Section(title, note, header, list(map(row, horizons)))
