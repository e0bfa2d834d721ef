"""Any process may work off a queue. It stores its work only if no other has had a turn since it read."""

from collections.abc import Callable
from typing import NamedTuple

from sqlalchemy import Column, Connection, select, update

from abplatform.store.db.database import Database

LOCK_WAIT_SECONDS = 1
LOST_RACES = 3


class Chunk(NamedTuple):
    write: Callable[[Connection, int], None]  # given the number of its turn
    is_last: bool


def work_off(
    database: Database,
    turns: Column[int],
    prepare: Callable[[Connection], Chunk | None],
    *,
    whole: bool = True,
) -> None:
    """Unless `whole`, one chunk. `prepare` returns None when nothing is left. It gives way to others."""
    lost = 0
    while lost < LOST_RACES:
        with database.read() as connection:
            turn = connection.execute(select(turns)).scalar_one()
            if (chunk := prepare(connection)) is None:
                return
        with database.write(wait_seconds=LOCK_WAIT_SECONDS) as connection:
            claim = update(turns.table).where(turns == turn).values({turns: turn + 1})
            if is_ours := bool(connection.execute(claim).rowcount):
                chunk.write(connection, turn + 1)
        if is_ours and (chunk.is_last or not whole):
            return
        lost += not is_ours
        del chunk  # or it would be in memory beside the next
