"""Measures: the totals that metrics are made of, and the rollup columns that hold the built-in ones."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace

from abplatform.config.metric import Metric, NamedTotal, Total, spelled_out
from abplatform.events import COMPACTION, OUTCOME_SIGNAL, RECOVERIES, Grain, acted_signal
from abplatform.store.totals.sources import OMIT_CALLS, OMIT_COMPACTIONS, Source

SLOTS_PER_HOUR = 12
TOKEN_KINDS = ("fresh_input", "cache_read", "cache_write", "output")
SCOPES = ("session", "surface", "client")  # within which days and slots are also counted apart

Where = tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class Measure:
    operation: str  # sum, count, wall, first_time, last_time, or a named total
    field: str = ""
    where: Where = ()
    coarsest_grain: Grain = Grain.DAILY
    in_sessions_only: bool = False
    without_clients: tuple[Source, ...] = ()
    only_clients: tuple[Source, ...] = dataclasses.field(default=(), repr=False)
    scope: str = ""  # counts days or slots apart for each value of a label, and not once for the user
    wait: int = 0  # only work of this age counts, with the signals that came within this time

    @property
    def is_shared(self) -> bool:
        """Several rollups can have a part in one day or slot."""
        return self.operation in ("user_days", "active_hours")

    @property
    def is_counted_by_reader(self) -> bool:
        """Sessions and users span days, so no rollup holds them."""
        return self.operation in ("sessions", "users")

    @property
    def is_of_outcomes(self) -> bool:
        return self.field == "outcome" or "outcome" in dict(self.where)

    @property
    def can_come_late(self) -> bool:
        of_signals = "signal" in dict(self.where).get("type", ("signal",))
        is_of_calls = self.field.endswith(("credits", "tokens", "_call", "_tool"))
        return self.operation in ("sum", "count", "wall") and (
            self.is_of_outcomes or (of_signals and not is_of_calls)
        )

    def stored(self, scope: str = "") -> "Measure":
        """What rollups hold for it. A filter on their labels is left for the reader to apply."""
        if self.is_shared:
            return replace(self, scope=scope or self.scope, wait=0)
        return Measure(
            self.operation, self.field, self.where, wait=self.wait and self.wait * self.can_come_late
        )


def measure(operation: str, field: str = "", **where: str | tuple[str, ...]) -> Measure:
    filters = ((name, (values,) if isinstance(values, str) else values) for name, values in where.items())
    return Measure(operation, field, tuple(sorted(filters)))


CREDITS = Measure("sum", "credits")
USAGE_ROWS = measure("count", "events", type="model_call")  # model calls and daily totals
UNPRICED_ROWS = measure("count", "events", type="model_call", priced="false")
UNPRICED_CALLS = measure("model_calls", priced="false")  # not the attempts that failed with nothing used
CALLS = Measure("model_calls", coarsest_grain=Grain.UNTIMED)
TASKS, TOOL_CALLS, SIGNALS = (
    measure("count", "events", type=kind) for kind in ("task", "tool_call", "signal")
)
TASK_SECONDS = measure("sum", "seconds", type="task")
WITH_INPUT, WITH_OUTPUT = Measure("count", "input_tokens"), Measure("count", "output_tokens")
TIMED_CREDITS = replace(CREDITS, coarsest_grain=Grain.TIMED)
SESSION_CREDITS = replace(TIMED_CREDITS, in_sessions_only=True)
CALL_CREDITS = replace(CREDITS, coarsest_grain=Grain.UNTIMED)
CREDITS_BY_KIND = {kind: Measure("sum", f"{kind}_credits") for kind in TOKEN_KINDS}
FIRST_TIME, LAST_TIME = Measure("first_time"), Measure("last_time")
LAST_USAGE_TIME = measure("last_time", type="model_call")
DAYS, USAGE_DAYS = Measure("user_days"), measure("user_days", type="model_call")
ACTIVE_HOURS = Measure("active_hours", coarsest_grain=Grain.TIMED)
MODEL_HOURS = replace(ACTIVE_HOURS, where=USAGE_ROWS.where, scope="model")
SESSIONS, UNITS = Measure("sessions"), Measure("users")
USES = measure("count", "events", type=("model_call", "tool_call", "task"))  # a signal is no use of an agent
TASKS_WITHOUT_CALL, FIRST_TOOLS, FIRST_TOOLS_WITHOUT_CALL = (
    Measure("count", mark) for mark in ("task_without_call", "first_tool", "first_tool_without_call")
)

COMPACTIONS = measure("sum", "value", type="signal", name=COMPACTION)
HIDDEN_COMPACTIONS = replace(COMPACTIONS, only_clients=tuple(sorted(OMIT_COMPACTIONS)))
INCOMPLETE_CREDITS = replace(CREDITS, only_clients=tuple(sorted(OMIT_CALLS)))

_TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
TOKENS = {name: Measure("sum", name) for name in _TOKENS}

# All that the built-in metrics need. Any other measure is stored in rows of its own.
COLUMNS: dict[Measure, str] = {
    FIRST_TIME: "first_at",
    LAST_TIME: "last_at",
    LAST_USAGE_TIME: "last_usage_at",
    CREDITS: "credits",
    USAGE_ROWS: "usage_rows",
    UNPRICED_ROWS: "unpriced_rows",
    CALLS.stored(): "model_calls",
    measure("count", "events", type="model_call", ok="false"): "model_errors",
    **{total: name for name, total in TOKENS.items()},
    WITH_INPUT: "with_input",
    WITH_OUTPUT: "with_output",
    **{total: total.field for total in CREDITS_BY_KIND.values()},
    TASKS: "tasks",
    TASK_SECONDS: "task_seconds",
    measure("count", "seconds", type="task"): "timed_tasks",
    measure("count", "outcome"): "outcomes",
    measure("count", "events", outcome="true"): "successes",
    TOOL_CALLS: "tool_calls",
    measure("count", "ok", type="tool_call"): "tool_results",
    measure("count", "events", type="tool_call", ok="false"): "tool_failures",
    measure("count", "ok", type="tool_call", kind="edit"): "edit_results",
    measure("count", "events", type="tool_call", kind="edit", ok="false"): "edit_failures",
    measure("sum", "seconds", type="tool_call", kind="subagent"): "subagent_seconds",
    measure("wall", "seconds", type="tool_call", kind="subagent"): "subagent_wall_seconds",
    SIGNALS: "signals",
    measure("sum", "value", type="signal", name=OUTCOME_SIGNAL): "outcome_signals",
    measure("sum", "value", type="signal", name=RECOVERIES): "recoveries",
    measure("sum", "value", type="signal", name="satisfaction"): "satisfaction",
    measure("count", "value", type="signal", name="satisfaction"): "ratings",
    DAYS: "days",
    USAGE_DAYS: "usage_days",
    ACTIVE_HOURS: "slots",
    **{DAYS.stored(scope): f"{scope}_days" for scope in SCOPES},
    **{ACTIVE_HOURS.stored(scope): f"{scope}_slots" for scope in SCOPES},
    USAGE_DAYS.stored("session"): "session_usage_days",
    MODEL_HOURS: "model_slots",
    USES: "uses",
    measure("sum", "value", type="signal", name="interrupt"): "interrupts",
    COMPACTIONS: "compactions",
    TASKS_WITHOUT_CALL: "tasks_without_call",
    FIRST_TOOLS: "first_tools",
    FIRST_TOOLS_WITHOUT_CALL: "first_tools_without_call",
}


def measures_of(metric: Metric) -> tuple[Measure, Measure]:
    """Cost that has no hour, call or session must not be divided by those of the other cost."""
    pair = _measure(metric.numerator), _measure(metric.denominator)
    operations = {each.operation for each in pair}
    counts_calls = any(m.operation == "count" and "model_call" in dict(m.where).get("type", ()) for m in pair)
    grain = Grain.UNTIMED if counts_calls or "model_calls" in operations else Grain.DAILY
    grain = Grain.TIMED if "active_hours" in operations else grain
    numerator, denominator = (
        each
        if each.is_counted_by_reader
        else replace(each, coarsest_grain=grain, in_sessions_only=SESSIONS in pair)
        for each in pair
    )
    return replace(numerator, wait=metric.wait or 0), replace(denominator, wait=metric.wait or 0)


def times_acted(experiment: str) -> Measure:
    return measure("count", "events", type="signal", name=acted_signal(experiment))


def matching(filters: Mapping[str, tuple[str, ...]]) -> Measure:
    """Counts events, as no built-in measure does."""
    return Measure("count", "time", tuple(sorted(filters.items())))


def _measure(term: NamedTotal | Total) -> Measure:
    term = spelled_out(term)
    if not isinstance(term, Total):
        return Measure(term)
    operation = "sum" if term.sum else "count" if term.count else "wall"
    return Measure(operation, term.sum or term.count or term.wall or "", tuple(sorted(term.where.items())))
