"""What an import read, so that a wrong guess is seen at once, and where each credit of the file went."""

from collections.abc import Iterator
from pathlib import Path

from abplatform.errors import quote
from abplatform.store.imports.importer import Imported
from abplatform.store.imports.transcripts import ImportedTranscripts
from abplatform.telemetry.tables.layout import DERIVED_SUFFIX
from abplatform.text import counted

HALF_A_HUNDREDTH = 0.005
MAX_NAMED_FILES = 5


def account(imported: Imported) -> Iterator[str]:
    reading, counts = imported.reading, imported.counts
    layout, export = reading.layout, reading.export
    known_as = f", as {export.name}" if export.name else ""
    yield f"Read {counted(reading.rows, 'row')} of {reading.table.name}{known_as}."
    notes = {"time": f" (in {'UTC' if export.times_are_utc else imported.time_zone} unless it has an offset)"}
    if layout.cost_unit != "credits":
        notes["credits"] = f" ({layout.cost_unit}, at {layout.credits_per_unit:g} credits each)"
    for name, column in reading.columns.items():
        shown = column.removesuffix(DERIVED_SUFFIX.format(name))
        yield f"  {name}: column {quote(shown)}{notes.get(name, '')}"
    yield from (f"  {name}: always {quote(value)}" for name, value in layout.constants.items())
    yield from (f"  signal {name}: column {quote(reading.names(at))}" for name, at in layout.signals.items())
    if reading.unused_columns:
        yield f"  not read: {', '.join(map(quote, reading.unused_columns))}"
    if reading.bad_rows:
        yield f"Skipped {counted(reading.bad_rows, 'bad row')}."
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in reading.types.items()) or "none"
    cost = f", reporting {reading.reported_credits:,.2f} credits" if "credits" in layout.fields else ""
    known = imported.events - counts.new_events
    yield f"Events: {kinds}{cost}. New: {counts.new_events:,}. Already stored: {known:,}."
    if imported.forgotten_events:
        yield f"Left out {counted(imported.forgotten_events, 'event')} from before a user was forgotten."
    if reading.daily_events:
        daily = counted(reading.daily_events, "is a daily total", "are daily totals")
        yield f"{daily}, so hours, sessions and calls are unknown."
    if counts.replaced_events:
        yield f"Replaced {counted(counts.replaced_events, 'event')} of earlier imports."
    if imported.alike_users:
        yield f"{' and '.join(map(quote, imported.alike_users))} look alike, but count as two users."
    if imported.kept_events:
        yield (
            f"Kept {counted(imported.kept_events, 'event')} of the earlier import that other files hold. "
            "If those files were also read wrongly, import them with --replace."
        )
    if counts.exposed_units:
        yield f"Exposed units: {counts.exposed_units:,}."
    elif "variant" in layout.fields:
        yield "Exposed units: 0. Rows enrol only with --experiment, from when its latest run began."
    yield from _reconciliation(imported)


def _reconciliation(imported: Imported) -> Iterator[str]:
    reading, counts, tally = imported.reading, imported.counts, imported.reading.tally
    causes = [
        (tally.credits_by_cause[cause], f"in {counted(rows, 'row')} {cause}")
        for cause, rows in tally.rows_by_cause.items()
    ]
    if "credits" in reading.layout.fields:
        unexplained = tally.credits - reading.reported_credits - sum(credits for credits, _ in causes)
        others = [
            (imported.repeated_credits, "already stored, or repeated in the file"),
            (imported.forgotten_credits, "of forgotten users"),
            (unexplained, "not accounted for"),
        ]
        causes += [(credits, cause) for credits, cause in others if abs(credits) >= HALF_A_HUNDREDTH]
        yield f"The file's cost adds up to {tally.credits:,.2f} credits:"
        lines = [(f"{credits:,.2f}", cause) for credits, cause in [(counts.credits, "stored now"), *causes]]
        yield from (f"  {amount:>{max(len(each) for each, _ in lines)}} {cause}" for amount, cause in lines)
    else:
        yield "The file reports no cost."
        yield from (f"  Left out {cause.removeprefix('in ')}." for _, cause in causes)
    for column, amount in tally.other_money.items():
        yield f"The column {quote(column)} holds another {amount:,.2f}, which --map credits leaves out."
    if counts.priced_credits:
        yield f"New usage with no cost was priced from its tokens, at {counts.priced_credits:,.2f} credits."
    if counts.unpriced_events:
        yield f"New events whose cost is unknown: {counts.unpriced_events:,}. They never count as 0."


def transcripts_account(imported: ImportedTranscripts, user: str, others: list[Path]) -> Iterator[str]:
    files = ", ".join(f"{count:,} of {client}" for client, count in imported.files.items())
    yield f"Transcripts read for the user {quote(user)}: {files}."
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in imported.events.items()) or "none"
    yield f"Events: {kinds}. Those that were already stored count once."
    skipped = sum(rows.skipped for rows in imported.skipped.values())
    yield f"Rows: {imported.rows:,}. Skipped as unknown or damaged: {skipped:,}."
    for path, rows in list(imported.skipped.items())[:MAX_NAMED_FILES]:
        counts = f"{rows.unknown:,} unknown and {rows.unreadable:,} damaged"
        yield f"  {path}: {counts}, the first at line {rows.first_skipped:,}"
    if others:
        yield f"Files that are not transcripts, and were not read: {len(others):,}."
        yield from (f"  {path}" for path in others[:MAX_NAMED_FILES])
    if imported.forgotten_events:
        yield f"Left out {counted(imported.forgotten_events, 'event')} from before the user was forgotten."
    if imported.replaced_events:
        yield f"Replaced {counted(imported.replaced_events, 'event')} of earlier imports."
