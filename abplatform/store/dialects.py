"""The few things that SQLite and PostgreSQL spell differently. All other SQL is written once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, FromClause, Table, Text, cast, column, func, literal, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.types import TypeEngine

Row = Sequence[Any]
# Both are given the row that was to be inserted. Neither may hold a bound parameter.
Updates = Callable[[Any], Mapping[str, ColumnElement[Any]]]
Condition = Callable[[Any], ColumnElement[bool]]


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def write_rows(
    connection: Connection,
    table: Table,
    rows: Sequence[Row],
    *,
    update: Updates | None = None,
    where: Condition | None = None,
) -> int:
    """Insert rows, given in the table's column order, and return how many were written.

    A row whose key exists is left alone, or gets `update`. Keys must be distinct, and sorted so that
    two writers cannot deadlock.
    """
    if not rows:
        return 0
    insert: Any
    if _is_sqlite(connection):
        insert = sqlite.insert(table)
    else:
        source = rows_as_table(connection, {field.name: field.type for field in table.c}, rows)
        insert = postgresql.insert(table).from_select(table.c.keys(), select(source))
    if update is None:
        statement = insert.on_conflict_do_nothing()
    else:
        statement = insert.on_conflict_do_update(
            index_elements=table.info.get("identity", table.primary_key.columns),
            set_=update(insert.excluded),
            where=where(insert.excluded) if where else None,
        )
    if _is_sqlite(connection):
        return connection.exec_driver_sql(str(statement.compile(connection)), list(rows)).rowcount
    return connection.execute(statement, execution_options={"preserve_rowcount": True}).rowcount


def insert_once(connection: Connection, table: Table, **values: Any) -> bool:
    """Insert a row unless a unique key forbids it, and say whether it was inserted."""
    insert = sqlite.insert(table) if _is_sqlite(connection) else postgresql.insert(table)
    statement = insert.values(values).on_conflict_do_nothing()
    return connection.execute(statement, execution_options={"preserve_rowcount": True}).rowcount > 0


def rows_as_table(
    connection: Connection, columns: Mapping[str, TypeEngine[Any]], rows: Sequence[Row]
) -> FromClause:
    """Send many rows as one JSON parameter, to select from or to join."""
    if _is_sqlite(connection):
        items = func.json_each(to_json(rows).decode()).table_valued("value")
        fields = [
            cast(func.json_extract(items.c.value, f"$[{index}]"), kind).label(name)
            for index, (name, kind) in enumerate(columns.items())
        ]
        return select(*fields).cte().prefix_with("MATERIALIZED")
    records = [
        {
            name: "\\x" + value.hex() if type(value) is bytes else value
            for name, value in zip(columns, row, strict=True)
            if value is not None
        }
        for row in rows
    ]
    document = cast(literal(to_json(records).decode(), Text), postgresql.JSON)
    typed = (column(name, kind) for name, kind in columns.items())
    return func.json_to_recordset(document).table_valued(*typed).render_derived(with_types=True)


def json_text(connection: Connection, document: ColumnElement[Any], name: str) -> ColumnElement[Any]:
    """One entry of a JSON object that is stored as text."""
    if _is_sqlite(connection):
        return func.json_extract(document, f'$."{name}"', type_=Text)
    entry: ColumnElement[Any] = cast(document, postgresql.JSON)[name].astext
    return entry
