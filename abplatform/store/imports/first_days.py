"""Where days are the unit, an imported session belongs to the day of its earliest row, in any file."""

from collections.abc import Mapping, Sequence

from sqlalchemy import func, select

from abplatform.config.run import Run, run_of
from abplatform.days import day_in
from abplatform.events import SAVING, Exposure
from abplatform.store.db.database import Database
from abplatform.store.db.dialects import is_among
from abplatform.store.db.schema.events import events
from abplatform.units import Unit


def on_first_days(
    database: Database, exposures: list[Exposure], experiments: Mapping[str, Sequence[Run]]
) -> list[Exposure]:
    """The exposures come earliest first, once their users' events are stored.

    A session that began before the run's first day enrols nobody.
    """
    kept, moving = [], []
    for exposure in exposures:
        run = run_of(exposure, experiments)
        if run.plan.unit is Unit.DAY and (session := Unit.DAY.session_of(exposure.session or "")):
            moving.append((exposure, run, session))
        else:
            kept.append(exposure)
    if not moving:
        return kept
    with database.read() as connection:
        among = is_among(connection, events.c.user, sorted({exposure.user for exposure, _, _ in moving}))
        query = select(events.c.user, events.c.session, func.min(events.c.time)).where(
            among, events.c.type != SAVING
        )
        rows = connection.execute(query.group_by(events.c.user, events.c.session))
        began_at = {(user, session): time for user, session, time in rows}
    firsts: dict[tuple[object, ...], Exposure] = {}
    for exposure, run, session in moving:
        key = exposure.user, session
        began_at[key] = min(began_at.get(key, exposure.time), exposure.time)
        if (day := day_in(run.zone, began_at[key])) >= run.first_day:
            moved = exposure._replace(session=Unit.DAY.stored_session(session, day))
            firsts.setdefault(moved[:5], moved)
    return [*kept, *firsts.values()]
