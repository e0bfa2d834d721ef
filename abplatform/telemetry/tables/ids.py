"""Ids for rows that have none. A change to how they are made would count re-imported rows again."""

import re
import unicodedata
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform.event_checks import SMALLEST_NUMBER
from abplatform.events import Event, Grain
from abplatform.telemetry.tables.arrays import grouped, grouped_by, where, whole
from abplatform.telemetry.tables.by_column.reader import ROW
from abplatform.telemetry.tables.by_row.reader import NO_ID, ROUNDED_FIELDS

ALL_MODELS = "all"
DAILY_ID = re.compile(rf"day:[0-9a-f]{{24}}:(?P<model>[0-9a-f]{{24}}|{ALL_MODELS}):\d+")
DAY_ID_LENGTH = len("day::") + 24  # of the part that all totals of one day share
# An earlier release ignored the columns of the later fields, so they can have no part in an id.
_CONTENT_FIELDS = Event._fields[: Event._fields.index("thread")]
_DAY_FIELDS = ("user", "time", "type", "name", "client", "surface")


def identified(events: pa.Table) -> pa.Table:
    """The events as they are to be stored. Identical rows must all be in this one table."""
    ids = whole(events["id"])
    lacks_id, is_daily = where(pc.equal(ids, NO_ID)), where(pc.equal(events["grain"], Grain.DAILY.value))
    for chosen, make in ((lacks_id & is_daily, _daily_ids), (lacks_id & ~is_daily, _content_ids)):
        if chosen.all():
            ids = make(events)
        elif chosen.any():
            ids = pc.replace_with_mask(ids, pa.array(chosen), make(events.filter(chosen)))
    columns = {name: events[name] for name in events.column_names if name != ROW} | {"id": ids}
    for name in columns.keys() & ROUNDED_FIELDS:
        is_tiny = pc.less(pc.abs(columns[name]), SMALLEST_NUMBER)
        columns[name] = pc.if_else(is_tiny, 0.0, columns[name])
    return pa.table(columns)


def is_daily_id(ids: pa.Array) -> pa.Array:
    return pc.match_substring_regex(ids, f"^{DAILY_ID.pattern}$")


def alike_users(users: Iterable[str]) -> tuple[str, str] | None:
    """The first two that may be one person, typed in two ways."""
    spellings: dict[str, str] = {}
    for user in sorted(users):
        usual = unicodedata.normalize("NFKC", user).casefold().rstrip(".,;")
        if (first := spellings.setdefault(usual, user)) != user:
            return first, user
    return None


def _content_ids(events: pa.Table) -> pa.Array:
    """A row is known by its content, and its number among identical rows."""
    of_row = grouped(of_content := digests(events, _CONTENT_FIELDS)).of_row
    order, twins = np.argsort(of_row, kind="stable"), np.bincount(of_row)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.arange(len(order)) - np.repeat(np.cumsum(twins) - twins, twins)
    return pc.binary_join_element_wise("row", of_content, pa.array(numbers).cast(pa.string()), ":")


def _daily_ids(events: pa.Table) -> pa.Array:
    """A daily total is known by its day, its model and its row, so that a later export can find it."""
    models = ALL_MODELS
    if "model" in events.column_names:
        of_row, firsts = grouped_by(events, ["model"])
        of_model = digests(events.take(firsts), ["model"]).take(of_row)
        models = pc.if_else(whole(events["model"]).is_valid(), of_model, ALL_MODELS)
    rows = whole(events[ROW]).cast(pa.string())
    return pc.binary_join_element_wise("day", digests(events, _DAY_FIELDS), models, rows, ":")


def digests(events: pa.Table, names: Iterable[str]) -> pa.Array:
    """Of a line `name=value` for each field that is not null, in the order of their names."""
    parts = []
    for name in sorted(set(names) & set(events.column_names)):
        text, label = _spelled(whole(events[name])), f"\n{name}="
        parts += [pc.if_else(text.is_valid(), label, "") if text.null_count else label, text]
    lines = pc.binary_join_element_wise(*parts, "", null_handling="replace").view(pa.binary())
    fresh, found = blake2b(digest_size=12).copy, []  # copying is twice as quick as starting anew
    for text in pc.binary_slice(lines, 1, 1 << 30).to_numpy(zero_copy_only=False).tolist():
        (digest := fresh()).update(text)
        found.append(digest.digest())
    hexadecimal = pa.py_buffer(b"".join(found).hex().encode())
    return pa.Array.from_buffers(pa.binary(24), len(found), [None, hexadecimal]).cast(pa.string())


def _spelled(column: pa.Array) -> pa.Array:
    if column.type not in (pa.float64(), pa.bool_()):
        return column.cast(pa.string())
    encoded, spelling = column.dictionary_encode(), "%s" if column.type == pa.bool_() else "%.12g"
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False).tolist()
    return pa.array([spelling % value for value in distinct], pa.string()).take(encoded.indices)
