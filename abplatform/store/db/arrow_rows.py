"""Hand an Arrow table to the database. Only imports do, which spares other processes the weight of Arrow."""

import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json
from sqlalchemy import BigInteger, Boolean, Connection, Double, Integer, SmallInteger, Table

from abplatform.store.db.dialects import binary_copy, quoted, values_lists
from abplatform.telemetry.tables.arrays import whole

MAX_PARAMETERS = 32_000  # SQLite allows 32,766
_COPY_HEADER, _COPY_END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_COPY_TYPES: dict[type, str] = {
    BigInteger: ">i8",
    Integer: ">i4",
    SmallInteger: ">i2",
    Double: ">f8",
    Boolean: "?",
}


class KeyTakenError(Exception):
    """The transaction must be rolled back."""


class Insertion:
    """Rows whose keys should all be free. Making one does all the work that needs no connection."""

    def __init__(self, table: Table, rows: pa.Table, *, is_sqlite: bool) -> None:
        given = {name: whole(rows[name]) for name in rows.column_names if rows[name].null_count < len(rows)}
        self._table, self._constants = table, {}
        if is_sqlite:  # which is sent a column that holds one value only once for each statement
            self._constants = {n: c[0].as_py() for n, c in list(given.items())[1:] if _is_constant(c)}
        self._varying = [name for name in given if name not in self._constants]
        if not given:
            return
        if is_sqlite:
            self._statements = list(
                _values(pa.table(given).select(self._varying), [*self._constants.values()])
            )
        else:
            self._binary = _binary_rows(table, given)

    def run(self, connection: Connection) -> None:
        if not self._varying:  # there are no rows
            return
        driver, errors = connection.connection.driver_connection, connection.dialect.loaded_dbapi
        try:
            if isinstance(driver, sqlite3.Connection):
                # OR FAIL spares SQLite the journal with which it could undo one statement.
                into = (
                    f"INSERT OR FAIL INTO {self._table.name} ({quoted([*self._constants, *self._varying])})"
                )
                for values, parameters in self._statements:
                    driver.execute(
                        f"{into} SELECT {'?, ' * len(self._constants)}* FROM ({values})", parameters
                    )
                return
            with binary_copy(connection, self._table, self._varying) as copy:
                for part in (_COPY_HEADER, memoryview(self._binary), _COPY_END):
                    copy.write(part)
        except (errors.IntegrityError, errors.InternalError) as error:  # the second is Citus's word for it
            raise KeyTakenError from error


def select_for_each(connection: Connection, asked: pa.Table, query: str) -> list[tuple[Any, ...]]:
    """Run a query that reads `asked`: columns of text, and `n`, each row's place."""
    names = quoted(asked.column_names)
    cursor: Any = connection.connection.cursor()
    if connection.dialect.name == "sqlite":
        statements = _values(asked.append_column("n", pa.array(np.arange(len(asked)))), [])
    else:
        # PostgreSQL expects 100 rows of a JSON array, so it uses the index and never scans the whole table.
        arrays = ", ".join(["json_array_elements_text(%s::json)"] * asked.num_columns)
        source = f"SELECT {names}, ordinality - 1 FROM ROWS FROM ({arrays}) WITH ORDINALITY AS sent({names})"
        statements = iter([(source, [to_json(_objects(whole(c)).tolist()).decode() for c in asked.columns])])
    found = []
    for source, parameters in statements:
        found += cursor.execute(f"WITH asked({names}, n) AS ({source}) {query}", parameters).fetchall()
    return found


def _binary_rows(table: Table, columns: dict[str, pa.Array]) -> pa.Buffer:
    """As COPY takes them: the number of fields, then each one's size, which is -1 for null, and its bytes."""

    def as_bytes(numbers: Any, kind: str) -> pa.Array:
        data = pa.py_buffer(packed := numbers.astype(kind))
        return pa.Array.from_buffers(pa.binary(packed.itemsize), len(packed), [None, data]).cast(pa.binary())

    parts = [len(columns).to_bytes(2)]
    for name, column in columns.items():
        if kind := _COPY_TYPES.get(type(table.c[name].type)):
            known = column.fill_null(pa.scalar(False).cast(column.type)).to_numpy(zero_copy_only=False)
            fields = as_bytes(known, kind)
            fields = pc.if_else(column.is_valid(), fields, None) if column.null_count else fields
        else:
            fields = column.cast(pa.binary())
        parts += [as_bytes(pc.binary_length(fields).fill_null(-1).to_numpy(), ">i4"), fields]
    rows = pc.binary_join_element_wise(*parts, b"", null_handling="replace")
    return rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()]


def _is_constant(column: pa.Array) -> bool:
    is_likely = not column.null_count and column[0] == column[len(column) // 2] == column[-1]
    return is_likely and bool(pc.all(pc.equal(column, column[0])).as_py())


def _values(rows: pa.Table, first: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """VALUES clauses for SQLite, and their parameters."""
    cells = np.empty((len(rows), rows.num_columns), object)
    for n, column in enumerate(rows.columns):
        cells[:, n] = _objects(whole(column))
    width = rows.num_columns
    for clause, parameters in values_lists(cells.ravel().tolist(), width, MAX_PARAMETERS // width):
        yield f"VALUES {clause}", first + parameters


def _objects(column: pa.Array) -> Any:
    """SQLite stores NaN as null, and its driver binds that many times faster than None."""
    if column.type != pa.string():
        return (column.cast(pa.int8()) if column.type == pa.bool_() else column).to_numpy(
            zero_copy_only=False
        )
    encoded = column.dictionary_encode()
    texts = np.append(encoded.dictionary.to_numpy(zero_copy_only=False), np.nan)
    return texts[encoded.indices.fill_null(-1).to_numpy()]
