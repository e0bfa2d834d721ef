"""The few things that SQLite and PostgreSQL spell differently. All other SQL is written once."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from pydantic_core import to_json
from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    Boolean,
    ColumnElement,
    Connection,
    Double,
    Executable,
    FromClause,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    any_,
    bindparam,
    cast,
    column,
    delete,
    func,
    literal,
    literal_column,
    select,
    tuple_,
)

Row = Sequence[Any]
Columns = dict[str, Any]  # each one's SQL type
# Both are given the row that was to be inserted. Neither may hold a bound parameter, or differ
# between calls: the SQL is built once for each.
Updates = Callable[[Any], Mapping[str, ColumnElement[Any]]]
Condition = Callable[[Any], ColumnElement[bool]]
MAX_ROWS_PER_STATEMENT = 256
MAX_ROWS_PER_DOCUMENT = 1000  # while one is written as JSON, no other thread runs, and flags wait
MAX_STATEMENTS = 500
FETCH_WAIT_SECONDS = 1

_POSTGRES_TYPES = {
    Text: "text",
    Double: "float8",
    BigInteger: "int8",
    Integer: "int4",
    SmallInteger: "int2",
    Boolean: "bool",
    LargeBinary: "bytea",
}
_LOCK_SPACE = 0x6162
_ROWS = bindparam("rows", type_=Text)
_fetching = threading.Lock()
_upserts: dict[object, str] = {}


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def _insert(connection: Connection, table: Table) -> Any:
    """Only the dialect in use is imported, since each takes long."""
    return import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)


def write_rows(
    connection: Connection,
    table: Table,
    rows: Sequence[Row],
    *,
    columns: Sequence[str] = (),
    update: Updates | None = None,
    where: Condition | None = None,
) -> int:
    """Insert rows of some `columns`, by default of all, in the table's order. Return how many were written.

    A row whose key exists is left alone, or gets `update`. Keys must be distinct, and sorted so that
    two writers cannot deadlock.
    """
    if not rows:
        return 0
    names = tuple(columns or table.c.keys())
    key = (connection.dialect.name, table, names, update and update.__code__, where and where.__code__)
    if (statement := _upserts.get(key)) is None:
        if len(_upserts) >= MAX_STATEMENTS:
            _upserts.clear()
        statement = _upserts[key] = _upsert(connection, table, names, update, where)
    if _is_sqlite(connection):
        # SQLite stores NaN as null, and the driver binds it many times faster than None.
        values = [math.nan if value is None else value for row in rows for value in row]
        return _insert_values(connection, statement, values, len(names))
    # Counted by what comes back: Citus's own count includes the rows that were left alone.
    size = MAX_ROWS_PER_DOCUMENT
    documents = (_as_records(names, rows[at : at + size]) for at in range(0, len(rows), size))
    return sum(
        len(connection.exec_driver_sql(f"{statement} RETURNING 1", {"rows": each}).all())
        for each in documents
    )


def insert_new(connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]]) -> None:
    """The quickest way to add rows whose keys are known to be free. NaN stands for null."""
    if not any(columns.values()):
        return
    if _is_sqlite(connection):
        values: list[Any] = [None] * sum(map(len, columns.values()))
        for place, each in enumerate(columns.values()):
            values[place :: len(columns)] = each
        statement = f"INSERT INTO {table.name} ({quoted(columns)}) VALUES {_placeholders(len(columns))}"
        _insert_values(connection, statement, values, len(columns))
        return
    with_nulls = ([value if value == value else None for value in each] for each in columns.values())
    copy_rows(connection, table, list(columns), zip(*with_nulls, strict=True))


def copy_rows(connection: Connection, table: Table, names: Sequence[str], rows: Iterable[Row]) -> None:
    """On PostgreSQL."""
    with binary_copy(connection, table, names) as copy:
        copy.set_types([_POSTGRES_TYPES[type(table.c[name].type)] for name in names])
        for row in rows:
            copy.write_row(row)


@contextmanager
def binary_copy(connection: Connection, table: Table, names: Iterable[str]) -> Iterator[Any]:
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY {table.name} ({quoted(names)}) FROM STDIN (FORMAT BINARY)") as copy:
        yield copy


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def values_lists(values: list[Any], width: int, most_rows: int) -> Iterator[tuple[str, list[Any]]]:
    """SQLite's rows of placeholders, in few sizes to prepare, and their parameters.

    Many rows go in one statement, since after each the thread must win back Python's lock while writers wait.
    """
    start = 0
    while left := (len(values) - start) // width:
        count = 1 << min(left, most_rows).bit_length() - 1
        yield ", ".join([_placeholders(width)] * count), values[start : (start := start + count * width)]


def _placeholders(width: int) -> str:
    return f"({', '.join('?' * width)})"


def _insert_values(connection: Connection, statement: str, values: list[Any], width: int) -> int:
    before, _, after = statement.partition(_placeholders(width))
    return sum(
        connection.exec_driver_sql(before + rows + after, tuple(parameters)).rowcount
        for rows, parameters in values_lists(values, width, MAX_ROWS_PER_STATEMENT)
    )


def _upsert(
    connection: Connection,
    table: Table,
    names: Sequence[str],
    update: Updates | None,
    where: Condition | None,
) -> str:
    insert: Any = _insert(connection, table).values({name: bindparam(name) for name in names})
    if not _is_sqlite(connection):
        source = rows_source(connection.dialect.name, {name: table.c[name].type for name in names})
        insert = _insert(connection, table).from_select(names, select(source))
    if update is None:
        statement = insert.on_conflict_do_nothing()
    else:
        statement = insert.on_conflict_do_update(
            index_elements=table.info.get("identity", table.primary_key.columns),
            set_=update(insert.excluded),
            where=where(insert.excluded) if where else None,
        )
    return str(statement.compile(connection))


def insert_once(connection: Connection, table: Table, **values: Any) -> bool:
    """Insert a row unless a unique key forbids it, and say whether it was inserted."""
    statement = _insert(connection, table).values(values).on_conflict_do_nothing()
    return connection.execute(statement, execution_options={"preserve_rowcount": True}).rowcount > 0


def rows_as_table(connection: Connection, columns: Columns, rows: Sequence[Row]) -> FromClause:
    """Send many rows as one JSON parameter, to select from or to join."""
    document = literal(rows_parameter(connection, columns, rows)["rows"], Text)
    return rows_source(connection.dialect.name, columns, document)


def rows_source(dialect: str, columns: Columns, document: ColumnElement[str] = _ROWS) -> FromClause:
    """The same, for a query that is built once and then run with `rows_parameter`."""
    if dialect != "sqlite":
        typed = (column(name, kind) for name, kind in columns.items())
        records = func.json_to_recordset(cast(document, JSON))
        return records.table_valued(*typed).render_derived(with_types=True)
    items = func.json_each(document).table_valued("value")
    fields = [
        cast(func.json_extract(items.c.value, f"$[{index}]"), kind).label(name)
        for index, (name, kind) in enumerate(columns.items())
    ]
    return select(*fields).cte().prefix_with("MATERIALIZED")


def rows_parameter(connection: Connection, columns: Columns, rows: Sequence[Row]) -> dict[str, Any]:
    return {"rows": to_json(rows).decode() if _is_sqlite(connection) else _as_records(columns, rows)}


def delete_rows(
    connection: Connection,
    table: Table,
    columns: Columns,
    rows: Sequence[Row],
    *conditions: ColumnElement[bool],
) -> None:
    """Those that have any of these combinations of values."""
    if rows:
        chosen = tuple_(*(table.c[name] for name in columns)).in_(
            select(rows_as_table(connection, columns, rows))
        )
        connection.execute(delete(table).where(chosen, *conditions))


def _as_records(columns: Iterable[str], rows: Sequence[Row]) -> str:
    names = [str.__str__(name) for name in columns]  # SQLAlchemy's own kind of text is slow to write as JSON
    records = [
        {name: value for name, value in zip(names, row, strict=True) if value is not None} for row in rows
    ]
    return to_json(records).decode()


def is_among(connection: Connection, label: ColumnElement[str], values: Sequence[str]) -> ColumnElement[bool]:
    """With one parameter, however many values there are."""
    if _is_sqlite(connection):
        return label.in_(select(func.json_each(to_json(values).decode()).table_valued("value").c.value))
    return label == any_(literal(list(values), ARRAY(Text)))


def has_bytes(connection: Connection, whole: ColumnElement[bytes], part: bytes) -> ColumnElement[bool]:
    find = func.instr if _is_sqlite(connection) else func.pg_catalog.position
    return find(whole, literal(part, LargeBinary)) > 0


def seldom_true(dialect: str, condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """SQLite keeps no statistics here, so it must be told that an index for the condition is worth using."""
    return func.likelihood(condition, literal_column("0.0001")) if dialect == "sqlite" else condition


def all_rows(
    connection: Connection, query: Executable, parameters: Mapping[str, Any] | None = None
) -> list[tuple[Any, ...]]:
    """Straight from the driver, which is twice as quick for many rows of text and numbers."""
    with connection.execute(query, parameters) as result:
        # SQLite's driver lets go of Python's lock for each value, so threads that fetch at once all crawl.
        has_turn = _is_sqlite(connection) and _fetching.acquire(timeout=FETCH_WAIT_SECONDS)
        try:
            return list(result.cursor.fetchall())
        finally:
            if has_turn:
                _fetching.release()


def take_locks(connection: Connection, numbers: Sequence[int], *, shared: bool = False) -> None:
    """On PostgreSQL, in this order and until the transaction ends. They belong to no row."""
    lock = f"pg_advisory_xact_lock{'_shared' * shared}"
    connection.exec_driver_sql(f"SELECT {lock}(%s, n) FROM unnest(%s::int[]) n", (_LOCK_SPACE, list(numbers)))
