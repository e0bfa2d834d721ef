"""What a reader must know about a run, in the same words in the terminal and on the page."""

from zoneinfo import ZoneInfo

from abplatform import clock
from abplatform.analysis.results import Results
from abplatform.analysis.wording import counted, listed, percent
from abplatform.render.results.scorecard import noun
from abplatform.units import Unit


def rollout_note(results: Results) -> str:
    note = f"Rollout: {percent(results.rollout)}." if results.rollout < 1 else ""
    if (step := results.ramp) is None:
        return note
    due = clock.describe(clock.to_instant(step.due), ZoneInfo(results.time_zone))
    when = f"is held: {step.held_because}" if step.held_because else f"is due {due}"
    return f"{note} The ramp to {percent(step.rollout)} {when}."


def model_note(results: Results) -> str:
    """How far each arm really used the model that its variant names."""
    shares = [
        f"{percent(model.share_of_calls)} in {name} ({' or '.join(model.names)})"
        for name, arm in results.variants.items()
        if (model := arm.intended_model) and model.share_of_calls is not None
    ]
    return f"Calls on the intended model: {listed(shares)}." if shares else ""


def acted_note(results: Results) -> str:
    """How far each arm really got the profile that its variant names."""
    shares = [
        f"{percent(acted.share_of_units)} of {noun(results)}s in {name} "
        f"({' or '.join(acted.profiles)}, {counted(acted.times, 'time')})"
        for name, arm in results.variants.items()
        if (acted := arm.acted) and acted.share_of_units is not None
    ]
    return f"The profile acted for {listed(shares)}." if shares else ""


def _contents_note(results: Results) -> str:
    notes = [
        f"Laptops had {len(units)} different contents of the profile {name}: "
        + listed([f"{digest} for {counted(count, noun(results))}" for digest, count in [*units.items()][:3]])
        + ", among others" * (len(units) > 3)
        + "."
        for name, units in results.profiles.items()
        if len(units) > 1
    ]
    return " ".join([*notes, "Split by profiles to compare them."]) if notes else ""


def _range_note(results: Results) -> str:
    if not results.exploratory:
        return ""
    return f"Exploratory: only usage {results.exploratory} counts. The verdict comes from the whole run."


def scope_notes(results: Results) -> list[str]:
    """What a reader must know of the data before reading any figure."""
    notes = (_range_note(results), exclusion_note(results), _price_note(results), _contents_note(results))
    return [note for note in notes if note]


def exclusion_note(results: Results) -> str:
    note = f"Left out: {results.excluded.summary if results.excluded else 'nothing'}."
    if planned := results.excluded_as_planned:
        return f"{note} That was edited once there was data. The plan left out {planned.summary}."
    return note if results.excluded else ""


def decision_notes(results: Results, *, with_verdict: bool = True) -> list[str]:
    notes, conclusion = [], results.conclusion.strip()
    if decision := results.decision:
        when = clock.describe(clock.to_instant(decision.at), ZoneInfo(results.time_zone))
        against = (
            ", against the verdict" if decision.verdict else ", with no verdict"
        ) * decision.against_verdict
        verdict = f" {decision.summary}" * with_verdict
        notes.append(f"{decision.variant} was shipped on {when} by {decision.by}{against}.{verdict}")
        notes += [f"Reason: {decision.reason}"] * (decision.reason not in ("", conclusion))
    return notes + [f"Conclusion: {conclusion}"] * bool(conclusion)


def _price_note(results: Results) -> str:
    if not results.price_changes:
        return ""
    zone = ZoneInfo(results.time_zone)
    changes = listed(
        f"on {change.at.astimezone(zone):%Y-%m-%d} ({', '.join(change.models)})"
        for change in results.price_changes
    )
    return (
        f"Prices changed {changes}: changes and dollars use the latest prices, while values match the bill."
    )


def method_note(results: Results) -> str:
    kind = "for one look at the planned end" if results.final_look else "and hold however often you look"
    others = "" if Unit(results.unit).is_whole_user else f" and their other {noun(results)}s"
    return (
        f"Each arm's value is its plain average. The change also allows for users' earlier usage{others}, "
        f"so it can differ from the gap between the values, even in sign. Intervals are 95%, {kind}."
    )
