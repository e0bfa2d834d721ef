"""What each edit left shipped, which only the wording of the history used to say."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

Label = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')  # values that people wrote, which could say anything
_STATES = "draft|scheduled|running|stopped|ended|shipped"
_OUTCOME = re.compile(rf"(?:changed (?P<edits>.*?)|run \d+ added) \((?P<state>{_STATES})\)")
_SHIP = re.compile(r"(?:^|, )ship to (.*?)(?:, metric definitions)?(?:, enrolment)?$")
_TARGETING = re.compile(r"(?:^|, )targeting\b")
_UNNAMED = ""  # the entry of a run that was added with `ship` names no variant


def upgrade() -> None:
    table = op.create_table(
        "shipping_edits",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("experiment", Label, nullable=False),
        sa.Column("run", sa.Integer, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("shipped", Label),
        sa.Column("retargeted", sa.Boolean, nullable=False),
    )
    connection = op.get_bind()
    entries: dict[tuple[str, int], list[tuple[int, str]]] = {}
    applied = "SELECT experiment, run, at, message FROM history WHERE kind = 'applied' ORDER BY id"
    for key, number, at, message in connection.execute(sa.text(applied)):
        entries.setdefault((key, number), []).append((at, message))
    runs = "SELECT experiment, run, plan, shipped, closed_at, record FROM runs LEFT JOIN decisions"
    for run in connection.execute(sa.text(f"{runs} USING (experiment, run) ORDER BY 1, 2")).all():
        if run.shipped or run.record:
            place = {"experiment": run.experiment, "run": run.run}
            edits = _edits(run, entries.get((run.experiment, run.run), []))
            op.bulk_insert(table, [place | edit for edit in edits])


def _edits(run: sa.Row[Any], entries: Sequence[tuple[int, str]]) -> list[dict[str, Any]]:
    edits = list(_worded(entries))
    variants = list(json.loads(run.plan)["variants"])
    successor = next((edit["shipped"] for edit in edits if edit["shipped"] != _UNNAMED), None)
    if any(edit["shipped"] in variants for edit in edits):
        others = [name for name in variants[1:] if name != successor]
        first = others[0] if len(others) == 1 else None
    else:
        first = json.loads(run.record)["variant"] if run.record else run.shipped
    edits = [edit | {"shipped": first} if edit["shipped"] == _UNNAMED else edit for edit in edits]
    if run.shipped and (not edits or edits[-1]["shipped"] != run.shipped):
        at = edits[-1]["at"] if edits else run.closed_at or 0
        edits.append({"at": at, "shipped": run.shipped, "retargeted": False})
    return edits


def _worded(entries: Sequence[tuple[int, str]]) -> Iterator[dict[str, Any]]:
    shipped: str | None = None
    for at, message in entries:
        before, retargeted = shipped, False
        if message.startswith("pruned"):
            shipped = None
        elif outcome := _OUTCOME.match(_QUOTED.sub("", message)):
            retargeted = bool(_TARGETING.search(outcome["edits"] or ""))
            if ship := _SHIP.search(outcome["edits"] or ""):
                shipped = None if ship[1] == "nothing" else ship[1]
            elif outcome["state"] == "shipped" and not outcome["edits"]:
                shipped = _UNNAMED
        if shipped != before or (retargeted and shipped is not None):
            yield {"at": at, "shipped": shipped, "retargeted": retargeted}
