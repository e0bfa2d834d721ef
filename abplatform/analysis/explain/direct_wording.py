"""A direct saving as sentences say it."""

from collections.abc import Mapping

from abplatform.analysis.direct_saving import DirectSaving
from abplatform.analysis.explained import Check, check
from abplatform.analysis.wording import counted, estimated_dollars, interval, listed, percent, signed_percent

WORTH_NAMING = 0.2  # of the saving, for a cause of its loss
NEARLY_ALL = 0.99


def fine_percent(share: float) -> str:
    """A direct saving is known closely enough for one more decimal."""
    return (
        f"{100 * abs(share):.2f}".rstrip("0").rstrip(".") + "%" if 0 < abs(share) < 0.0195 else percent(share)
    )


def saving_checks(direct: DirectSaving | None, *, with_whole: bool = True) -> list[Check]:
    """Reasons that explain a verdict, and never change it."""
    if direct is None:
        return []
    clauses = [*direct_sentences(direct, with_whole=with_whole), *filter(None, [direct.lost])]
    return [check("saving", None, clause) for clause in clauses]


def direct_sentences(direct: DirectSaving, *, with_whole: bool = True) -> list[str]:
    if direct.share is None:
        return [
            "Its direct saving is unknown, because the calls that carry the tokens have no known rates.",
            "Add their model to prices.yaml.",
        ]
    figures = [interval(direct.low, direct.high, fine_percent)] * (direct.low is not None)
    if direct.dollars_per_month:
        figures.append(f"{estimated_dollars(direct.dollars_per_month)} a month")
    verb = "would remove" if direct.is_forecast else "removes"
    clauses = [f"It {verb} {fine_percent(direct.share)} of cost directly"]
    clauses[0] += f" ({', '.join(figures)})" * bool(figures)
    gives_back = max(direct.recoveries or 0, 0)
    if direct.recoveries is not None:
        clauses.append(f"Recoveries give back {fine_percent(gives_back) if gives_back else 'nothing'}")
    if direct.cancelling_calls:
        rest = "the rest" if gives_back else "that"
        clauses.append(f"It would take {fine_percent(direct.cancelling_calls)} more calls to cancel {rest}")
    if with_whole and direct.whole is not None:
        ends = interval(direct.whole_low, direct.whole_high)
        clauses.append(f"The measured whole is {signed_percent(direct.whole)} ({ends})")
    elif with_whole:
        clauses.append("The whole is not measured yet")
    return [". ".join(clauses) + ".", *_limits(direct)]


def _limits(direct: DirectSaving) -> list[str]:
    limits = [f"This forecast rests on {counted(direct.days, 'day')} of usage."] if direct.days else []
    if direct.covered < NEARLY_ALL:
        limits.append(f"Clients that report this saving have {percent(direct.covered)} of the cost.")
    if direct.applied is not None and direct.applied < NEARLY_ALL:
        limits.append(f"The variant applied only {percent(direct.applied)} of the savings that it reported.")
    if direct.unpriced > 1 - NEARLY_ALL:
        limits.append(f"It leaves out {percent(direct.unpriced)} of the tokens, which have no known rates.")
    return limits


def lost_clause(direct: DirectSaving, calls: float | None, parts: Mapping[str, float]) -> str:
    share = direct.share or 0
    least, causes = WORTH_NAMING * share, []
    if (direct.recoveries or 0) > least:
        causes.append(f"recoveries give back {fine_percent(direct.recoveries or 0)}")
    if calls and calls > least:
        causes.append(f"the variant makes {fine_percent(calls)} more model calls in all")
    name, rise = max(parts.items(), key=lambda part: part[1], default=("", 0))
    if rise > least:
        causes.append(f"{fine_percent(rise)} more of the cost goes on {name[:1].lower()}{name[1:]}")
    how_much = "the" if (direct.whole or 0) > -share / 2 else "part of the"
    why = f": {listed(causes)}" if causes else ", and the data does not show why"
    return f"{how_much} direct saving of {fine_percent(share)} is being lost{why}"
