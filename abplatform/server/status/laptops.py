"""Problems that laptops and gateways have reported."""

from urllib.parse import quote as in_url

from abplatform.client.reports import CAUSES, Obstacle
from abplatform.errors import quote
from abplatform.server.status.record import Problem, moment, senders_of
from abplatform.store.laptops.gateways import FINISHING, Counted
from abplatform.store.laptops.reports import Hindered, HinderedRun, SkippedRows, skipped_share
from abplatform.text import counted

# Agents add a kind of row now and then, which is no sign that usage is being missed.
DRIFTED_SHARE, DRIFTED_ROWS = 0.02, 10
CAUSES_SHOWN = 8
FORMATS_SHOWN = 10


def of_run(run: HinderedRun) -> Problem:
    details = list(map(_cause, run.causes[:CAUSES_SHOWN]))
    if rarer := len(run.causes[CAUSES_SHOWN:]):
        details.append(f"This leaves out {counted(rarer, 'rarer cause')}.")
    return Problem(
        topic="laptops",
        level="attention",
        title=f"{run.experiment} cannot be applied on {counted(run.laptops, 'laptop')}.",
        details=details,
        fix="Install or allow what is missing on those laptops, or change the variant. "
        "On a laptop, `abplatform run --dry-run -- AGENT` shows what stands in the way.",
        count=run.laptops,
        senders=senders_of(run.senders),
        last_at=moment(run.last_at),
        link=f"/experiments/{in_url(run.experiment)}",
    )


def of_formats(formats: list[SkippedRows]) -> list[Problem]:
    problems = sorted(map(_of_format, formats), key=lambda each: each.level == "minor")
    if rest := problems[FORMATS_SHOWN:]:
        title = f"Transcript rows were also skipped in {counted(len(rest), 'other version')}."
        return [*problems[:FORMATS_SHOWN], Problem(topic="laptops", level=rest[0].level, title=title)]
    return problems


def _of_format(skipped: SkippedRows) -> Problem:
    counts, lost = skipped.counts, skipped.counts.unknown + skipped.counts.unreadable
    agent = f"{counts.agent or 'an unknown agent'} {counts.version or '(version unknown)'}"
    has_drifted = skipped_share(counts) >= DRIFTED_SHARE and lost >= DRIFTED_ROWS
    return Problem(
        topic="laptops",
        level="attention" if has_drifted else "minor",
        title=f"The transcripts of {agent} have changed their format, so some usage may be missing."
        if has_drifted
        else f"A few rows in the transcripts of {agent} were skipped.",
        details=[
            f"On {counted(skipped.laptops, 'laptop')}, {lost:,} of {counted(counts.read, 'row')} could not "
            f"be used: {counts.unknown:,} of an unknown kind, and {counts.unreadable:,} unreadable."
        ],
        fix="Upgrade abplatform on those laptops." * has_drifted,
        count=lost,
    )


def of_gateway(found: Counted) -> Problem:
    obstacle, (variant, why) = found.obstacle, _variant_and_why(found.obstacle)
    is_finishing = obstacle.cause in FINISHING
    whom = counted(found.number, "conversation" if is_finishing else "user")
    if is_finishing:
        what = f"kept {whom} on {variant} after it was stopped or ended, because {why}."
    elif obstacle.enrolled:
        what = f"could not always give {variant} to {whom}, because {why}. Their usage still counts for it."
    else:
        what = f"leaves {whom} out of every arm. It cannot apply {variant}, because {why}."
    return Problem(
        topic="laptops",
        level="minor" if is_finishing else "attention",
        title=f"In {found.experiment}, the gateway {what}",
        fix="" if is_finishing else "Change the gateway's configuration, or the variant.",
        count=found.number,
        link=f"/experiments/{in_url(found.experiment)}",
    )


def of_two_users(conversations: int) -> Problem:
    return Problem(
        topic="laptops",
        level="attention",
        title=f"In the last 7 days, {counted(conversations, 'conversation')} arrived under two user ids, "
        "and so may count twice.",
        fix="Give each laptop the user id that the gateway has for its key.",
        count=conversations,
    )


def _variant_and_why(obstacle: Obstacle) -> tuple[str, str]:
    why = CAUSES.get(obstacle.cause, CAUSES["other"]).format(
        name=obstacle.name and f" {quote(obstacle.name)}"
    )
    return f"the variant {quote(obstacle.variant)}" if obstacle.variant else "a variant", why


def _cause(hindered: Hindered) -> str:
    obstacle, agent = hindered.obstacle, hindered.agent or "an unknown agent"
    variant, why = _variant_and_why(obstacle)
    where = f"On {counted(hindered.laptops, 'laptop')}, {agent}"
    if obstacle.enrolled:
        return (
            f"{where} could not apply {variant} once assigned, because {why}. The usage still counts for it."
        )
    return f"{where} is left out of every arm: it cannot apply {variant}, because {why}."
