"""Usage as plain text for the terminal."""

from collections.abc import Sequence

from abplatform.analysis.wording import dollars_and_cents
from abplatform.render import SIMULATED
from abplatform.render.aligned import Column, aligned_columns, aligned_rows
from abplatform.store.queries.usage import LABELS, Grouping, Usage, fields_of

IN_DOLLARS = {
    "cost": "credits",
    "per_user-day": "credits_per_user_day",
    "per_active_hour": "credits_per_active_hour",
}
INCOMPLETE = (
    "Incomplete credits are known from transcripts alone, which leave out calls such as titles and "
    "compactions, so the true cost is higher."
)


def usage_report(rows: Sequence[Usage], by: Grouping | None, *, simulated: bool) -> str:
    def cells(name: str) -> list[str]:
        if field := IN_DOLLARS.get(name):
            return [dollars_and_cents(getattr(row, field)) for row in rows]
        return [_cell(getattr(row, name)) for row in rows]

    is_incomplete = any(row.incomplete_credits for row in rows)
    names = [name for name in fields_of(by) if is_incomplete or name != "incomplete_credits"]
    # The two ratios are given where the Usage page has them: for each day, and for the total.
    after_credits = names.index("credits") + 1
    names[after_credits:after_credits] = IN_DOLLARS if by in (None, "day") else ["cost"]
    if not rows:
        lines = ["No usage is stored."]
    elif by:
        shown = (name for name in names if not name.endswith("_tokens"))
        lines = aligned_columns(Column([_heading(name), *cells(name)], name in LABELS) for name in shown)
    else:
        lines = aligned_rows((_heading(name), cells(name)[0]) for name in names)
    lines += [INCOMPLETE] * is_incomplete
    return "\n".join([SIMULATED, *lines] if simulated else lines)


def _heading(name: str) -> str:
    return name.replace("user_days", "user-days").replace("_", " ").capitalize()


def _cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or "unknown"
    return f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"
