"""A report of the bill as flat tables, for CSV files and data frames."""

from dataclasses import asdict, fields
from typing import Literal, NamedTuple

from abplatform.analysis.ledger.opportunities import Opportunity
from abplatform.analysis.ledger.report import WasteReport
from abplatform.ledger.causes import PARTS

TableName = Literal["parts", "details", "splits", "opportunities"]
_FIGURES = ["credits", "share", "tokens"]


class FlatTable(NamedTuple):
    columns: list[str]
    rows: list[dict[str, object]]


def waste_table(report: WasteReport, name: TableName) -> FlatTable:
    """The credits of `parts` add up to the bill, as do those of `details`, and of `splits` for each `by`."""
    rows: list[dict[str, object]]
    if name == "parts":
        columns = ["part", *_FIGURES]
        rows = [{"part": part} | asdict(each) for part, each in report.parts.items()]
    elif name == "details":
        columns = ["part", "detail", *_FIGURES]
        rows = [
            {"part": part, "detail": detail} | asdict(each)
            for part, whole in report.parts.items()
            for detail, each in (whole.details or {"": whole}).items()
        ]
    elif name == "splits":
        columns = ["by", "name", "credits", "calls", "unpriced_calls", *PARTS]
        rows = [
            {"by": by, "name": label} | asdict(each) | each.parts
            for by, splits in report.splits.items()
            for label, each in splits.items()
        ]
    else:
        columns = [field.name for field in fields(Opportunity)]
        rows = list(map(asdict, report.opportunities.ranked))
    return FlatTable(columns, [{column: row[column] for column in columns} for row in rows])
