"""Vendors' usage exports, known by their columns, and the options that read them."""

from dataclasses import replace
from typing import NamedTuple

from abplatform.telemetry.tables.layout import ImportOptions, plain
from abplatform.telemetry.tables.sources import Table


class Export(NamedTuple):
    client: str
    marks: tuple[str, ...]  # columns that only this export has
    options: ImportOptions


EXPORTS = (
    Export("copilot-export", ("Requests Used",), ImportOptions()),
    # The gross amount is what the usage is worth before the plan's allowance, for requests and credits alike.
    Export(
        "copilot-export",
        ("username", "sku", "unit_type", "gross_amount"),
        ImportOptions(
            {"credits": "gross_amount", "fresh_input_tokens": "input", "output_tokens": "output"}
            | {"cache_read_tokens": "cache_read", "cache_write_tokens": "cache_write"},
            where={"unit_type": ["ai-credits", "ai_credits", "ai credits", "credits", "requests"]},
            cost_unit="usd",
        ),
    ),
    Export(
        "copilot-export", ("aic_quantity",), ImportOptions({"credits": "aic_quantity"}, cost_unit="credits")
    ),
    # Its four token columns add up to its total, so "w/ Cache Write" is the tokens written.
    Export(
        "cursor-export",
        ("Input (w/ Cache Write)", "Input (w/o Cache Write)"),
        ImportOptions(
            {"fresh_input_tokens": "Input (w/o Cache Write)", "cache_write_tokens": "Input (w/ Cache Write)"}
            | {"cache_read_tokens": "Cache Read", "credits": "Cost", "kind": ""},
            cost_unit="usd",
            words_for_no_cost={"included": None, "free": 0.0},
        ),
    ),
    Export(
        "anthropic-export",
        ("usage_date_utc", "usage_input_tokens_no_cache"),
        ImportOptions(
            {"time": "usage_date_utc", "user": "api_key", "model": "model_version"}
            | {"fresh_input_tokens": "usage_input_tokens_no_cache", "output_tokens": "usage_output_tokens"}
            | {"cache_write_tokens": "usage_input_tokens_cache_write_5m+usage_input_tokens_cache_write_1h"}
            | {"cache_write_1h_tokens": "usage_input_tokens_cache_write_1h"}
            | {"cache_read_tokens": "usage_input_tokens_cache_read"},
            rows_are_totals=True,
        ),
    ),
)
MARKS = {plain(name) for export in EXPORTS for name in export.marks}


def options_for(table: Table, given: ImportOptions) -> ImportOptions:
    """What the user gave wins over what the export implies."""
    present = set(map(plain, table.columns))
    export = next((export for export in EXPORTS if present.issuperset(map(plain, export.marks))), None)
    if export is None:
        return given
    known, settled = export.options, {*given.columns, *given.constants}
    settled |= {"fresh_input_tokens"} if "input_tokens" in settled else set()
    columns = {
        name: column
        for name, column in known.columns.items()
        if name not in settled and (not column or present.issuperset(map(plain, column.split("+"))))
    }
    return replace(
        given,
        columns=columns | dict(given.columns),
        constants=({} if "client" in settled | present else {"client": export.client})
        | dict(given.constants),
        where={**known.where, **given.where},
        cost_unit=given.cost_unit or (known.cost_unit if "credits" in columns else None),
        words_for_no_cost=known.words_for_no_cost,
        rows_are_totals=known.rows_are_totals,
    )
