"""What people chose once a run had data: to ship, and to leave other things out than they had planned."""

from sqlalchemy import Connection, select

from abplatform.config.decision import Decision
from abplatform.config.exclusion import Exclusion
from abplatform.config.run import Run
from abplatform.store.db.dialects import insert_once, write_rows
from abplatform.store.db.schema.runs import decisions, planned_exclusions


def decision_on(connection: Connection, run: Run) -> Decision | None:
    """The latest. The history has them all."""
    text = connection.scalar(select(decisions.c.record).filter_by(experiment=run.key, run=run.number))
    return Decision.model_validate_json(text) if text else None


def save_decision(connection: Connection, run: Run, decision: Decision) -> None:
    row = (run.key, run.number, decision.model_dump_json())
    write_rows(connection, decisions, [row], update=lambda new: {"record": new.record})


def planned_exclusion(connection: Connection, run: Run) -> Exclusion:
    """`exclude` as it stood before anybody had seen data."""
    query = select(planned_exclusions.c.exclusion).filter_by(experiment=run.key, run=run.number)
    text = connection.scalar(query)
    return Exclusion.model_validate_json(text) if text else run.plan.exclude


def keep_planned_exclusion(connection: Connection, run: Run) -> None:
    """Before an edit. Only the first is kept."""
    text = run.plan.exclude.model_dump_json()
    insert_once(connection, planned_exclusions, experiment=run.key, run=run.number, exclusion=text)
