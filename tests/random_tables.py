"""Seeded usage tables in many spellings, most of whose cells are ordinary and a few of which are not."""

import csv
import json
import random
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
from pyarrow import parquet

# Around an experiment's start, and when clocks change in New York and, by half an hour, on Lord Howe Island.
MOMENTS = [datetime(2025, 9, 1), datetime(2025, 9, 14), datetime(2025, 11, 2, 2), datetime(2025, 10, 5, 2)]
ZONES = ["UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"]
TIME_SPELLINGS = [
    lambda t: t.isoformat() + "Z",
    lambda t: t.isoformat(" ", "seconds"),
    lambda t: t.isoformat("T", "milliseconds") + "+05:45",
    lambda t: t.isoformat("T", "microseconds") + "789",
    lambda t: f"{t:%d.%m.%Y %H:%M}",
    lambda t: f"{t:%d/%m/%Y %H:%M:%S,%f}",
    lambda t: f"{t.month}/{t.day}/{t:%y %I:%M:%S %p}",
    lambda t: f"{t:%a, %d %b %Y %H:%M:%S} GMT+2",
    lambda t: f"{t:%Y-%m-%dT%H}-03:30",
    lambda t: f"{t:%Y-%m-%d}",
    lambda t: f"{t:%Y-%m-%d} 00:00:00",
    lambda t: int(t.replace(tzinfo=UTC).timestamp() * 1000),
    lambda t: int(t.replace(tzinfo=UTC).timestamp() * 1e9),
    lambda t: t.replace(tzinfo=UTC).timestamp(),
]
TYPED_TIMES = [lambda t: t, lambda t: t.date(), lambda t: t.replace(tzinfo=timezone(timedelta(hours=5.5)))]
NUMBER_SPELLINGS = [
    lambda n: n,
    lambda n: n,
    lambda n: f"{n:,}",
    lambda n: f"{n:,}".translate(str.maketrans(",.", ".,")),
    lambda n: f"{n:,}".replace(",", "\N{NO-BREAK SPACE}"),
    lambda n: f"{n:.5E}",
]
ODD_TEXTS = [
    *(
        "",
        " ",
        "-",
        "NULL",
        "n/a",
        "None",
        "Total",
        " padded ",
        "e\u0301",
        "two words",
        "two\nlines",
        'a"b',
        "a,b;c",
    ),
    *(
        "\N{NO ENTRY}",
        "x" * 255,
        "x" * 257,
        "\ufeff",
        "\x1f",
        "\u2003a",
        "yes",
        "0",
        "-0",
        "-1",
        "+2",
        "1.",
        ".5",
    ),
    *("1e-13", "1e999", "NaN", "$3", "1,5", "2.5", "٣", "9" * 30, "1999-12-31T23:59:59Z", "2999-01-01 10:00"),
    *("2025-09-01 24:00", "2025-09-01 10:60", "2025-09-01 10:5", "2025-09-01 10:00:61", "10:30", "45901"),
]
ODD_NUMBERS = [0, -1, 0.5, -0.0, 1e-13, 10**13, 2**60 + 1, float("nan"), float("inf")]


class Case(NamedTuple):
    name: str
    zone: str
    unit: str
    experiment: str | None
    options: dict


def write_case(seed, folder, rows=80):
    draw = random.Random(seed)
    suffix = draw.choice(["csv", "csv", "jsonl", "parquet"])
    makers, options = _columns(draw, is_typed=suffix == "parquet")
    table = [{name: make(n) for name, make in makers.items()} for n in range(rows)]
    for row in table:
        if row.get("type", "model_call") != "model_call" and draw.random() < 0.9:
            row.update(
                {name: draw.choice([None, None, 0]) for name in row if "tokens" in name or "cost" in name}
            )
    for _ in range(draw.choice([0, 1, 3, 25])):
        row, name = draw.choice(table), draw.choice(list(makers))
        odd = (
            ODD_TEXTS
            if isinstance(row[name], str)
            else ODD_NUMBERS
            if type(row[name]) in (int, float)
            else []
        )
        row[name] = draw.choice([None, *odd, *(odd if suffix == "parquet" else [*ODD_TEXTS, True])])
    table += draw.choices(table, k=8)
    draw.shuffle(table)
    {"csv": _write_csv, "jsonl": _write_json, "parquet": _write_parquet}[suffix](
        draw, table, folder / f"{seed}.{suffix}"
    )
    experiment = "test" if "variant" in makers and (draw.random() < 0.8 or "date" not in makers) else None
    options["skip_bad_rows"] = draw.random() < 0.85
    return Case(
        f"{seed}.{suffix}", draw.choice(ZONES), ["user", "session", "day"][seed % 3], experiment, options
    )


def _columns(draw, *, is_typed):
    spell_time = draw.choice(TIME_SPELLINGS + TYPED_TIMES * 3 * is_typed)
    spell = draw.choice(NUMBER_SPELLINGS)
    spell_cost = draw.choice(
        [spell, spell, lambda n: f"${spell(n)}", *[lambda n: Decimal(repr(n))] * is_typed]
    )
    spell_user = draw.choice([int, "user-{}".format, "Zoë {}".format])

    # Without gaps, many rows have one shape, and so are never shown to the row reader.
    gaps, most_input = draw.choice([0, 0, 0.1]), draw.choice([5000, 400_000])

    def one_of(*cells):
        return lambda n: draw.choice([cell for cell in cells if gaps or cell is not None])

    def count(low, high):
        return lambda n: (
            spell(draw.randrange(low, high)) if draw.random() >= gaps else draw.choice([None, spell(0)])
        )

    def moment(n):
        return draw.choice(MOMENTS) + timedelta(microseconds=draw.randrange(-6 * 10**9, 6 * 10**9))

    makers = {"user": lambda n: spell_user(draw.randrange(9)), "date": lambda n: spell_time(moment(n))}
    options = {"columns": {}, "constants": {}, "signals": {}, "where": {}}
    optional = [
        {"id": lambda n: None if draw.random() < gaps else f"r{n}"},
        {"session": one_of("s1", "s2", "s3", None), "task": one_of(1, 2, None)},
        {"variant": one_of("control", "new", "NEW", None)},
        {"variant": one_of("control", "new"), "session": one_of("s1", "s2")},
        {"cost_usd": lambda n: spell_cost(round(draw.lognormvariate(0, 4), draw.choice([2, 7, 16])))},
        {
            "client": one_of("cli", "ide", None),
            "surface": one_of("a", None),
            "attributes.team": one_of("x", 'é"', None),
        },
        {"type": one_of("model_call", "model_call", "Task", "tool_call", "signal", "exposure")}
        | {"name": one_of("Edit", "grep", None), "value": one_of(spell(0.25), spell(-3), None)},
        {"ok": one_of(True, False, None), "duration_ms": count(0, 5000)},
        {"model": one_of("gemini-2.5-pro", "claude-sonnet-4-5", "deepseek-chat", "mine", "unknown", None)}
        | {
            draw.choice(["input_tokens", "fresh_input_tokens"]): count(1000, most_input),
            "output_tokens": count(0, 3000),
        }
        | {
            "cache_read_tokens": count(0, 2000),
            "cache_write_tokens": count(10, 600),
            "cache_write_1h_tokens": count(0, 99),
        },
        {
            "happy": one_of("yes", "0", "0.5", None),
            "hour": lambda n: f"{moment(n):%H:%M:%S}",
            "team": one_of("a", "A", "b"),
        },
    ]
    for columns in optional:
        makers |= columns if draw.random() < 0.45 else {}
    if "model" not in makers:
        makers.setdefault("cost_usd", count(0, 50))
    if "happy" in makers:
        options["signals"]["satisfaction"] = "happy"
        options["where"] = draw.choice([{}, {"team": ["a"]}])
        options["constants"] = draw.choice([{}, {"provider": "deepseek"}, {"client_version": " 1 "}])
        if draw.random() < 0.5:
            makers["date"], options["columns"]["time"] = lambda n: moment(n).date(), "date+hour"
    elif "variant" in makers and draw.random() < 0.2:
        del makers["date"]
    if "duration_ms" in makers and "cost_usd" in makers:
        options["columns"]["credits"] = "cost_usd+duration_ms"
    return makers, options


def _write_csv(draw, table, path):
    style = {"delimiter": draw.choice(",,;\t"), "lineterminator": draw.choice(["\n", "\r\n", "\r"])}
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), **style)
        writer.writerow(table[0])
        for row in table:
            cells = list(row.values())
            writer.writerow(cells)
            if draw.random() < 0.03:
                writer.writerow(
                    draw.choice([[], [" "] * len(cells), cells[:-1], [*cells, ""], [*cells, "x"]])
                )


def _write_json(draw, table, path):
    lines = []
    for row in table:
        record = {name: cell for name, cell in row.items() if cell is not None or draw.random() < 0.5}
        if "attributes.team" in record:
            record["attributes"] = {"team": record.pop("attributes.team")}
        lines.append(json.dumps(record, default=str, ensure_ascii=draw.random() < 0.5))
        if draw.random() < 0.03:
            lines.append(
                draw.choice(
                    ["", "{}", "[]", '{"user": null}', lines[-1] * 2, lines[-1][:-1], '{"late": [1]}']
                )
            )
    path.write_bytes(draw.choice(["\n", "\r\n"]).join(lines).encode())


def _write_parquet(draw, table, path):
    columns = {}
    for name in table[0]:
        cells = [row[name] for row in table]
        try:
            columns[name] = pa.array(cells)
        except (pa.ArrowException, OverflowError):
            columns[name] = pa.array([None if cell is None else str(cell) for cell in cells])
        if columns[name].type == pa.string() and draw.random() < 0.3:
            columns[name] = columns[name].dictionary_encode()
    parquet.write_table(pa.table(columns), path)
