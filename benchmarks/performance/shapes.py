"""Simulated usage in four shapes, made a column at a time so that ten million events take seconds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform import clock
from abplatform.simulation.agent import CONTEXT_TOKENS, TOKENS_PER_SIZE
from abplatform.simulation.team import REST_DAY_ACTIVITY, Team
from abplatform.units import Unit

Days = Mapping[int, int]  # each day's number, which seeds it, and its midnight
MODELS = ("claude-sonnet-4-6", "claude-haiku-4-5", "claude-opus-4-5")
_TYPES = ("model_call", "tool_call", "signal", "task")
_CALL, _TOOL, _SIGNAL, _TASK = range(4)


def team(events: int, days: Days) -> pa.Table:
    """The demo's team and agent, with 1.6 times the tasks in a session: 200 events a user in 28 days."""
    people, random = Team(events // 200, seed=8), np.random.default_rng(list(days))
    sessions = [session for day, midnight in days.items() for session in people.sessions(day, midnight)]
    size = np.array([session.size for session in sessions])
    usual_tasks = np.maximum(1, 1.3 * np.sqrt(size))
    in_session = np.repeat(np.arange(len(size)), _about(random, 1.62 * usual_tasks))
    tasks, tokens = len(in_session), (TOKENS_PER_SIZE * size / usual_tasks)[in_session]
    calls = _about(random, np.maximum(random.uniform(1.5, 3, tasks), tokens / CONTEXT_TOKENS))
    seconds = 70 * random.lognormal(0, 0.45, tasks)
    edits, subagents, reruns = random.random((3, tasks)) < [[0.6], [0.1], [0.07]]
    task, step = _expand(calls, edits, 2 * subagents, reruns, np.ones(tasks, int))
    kind, session = np.array([_CALL, _TOOL, _TOOL, _SIGNAL, _TASK])[step], in_session[task]
    pause = np.roll(kind == _TASK, 1) * random.exponential(120, len(task))
    starts = np.array([each.starts_at for each in sessions])
    durations = np.choose(step, [0, 40, 1000 * seconds[task] / 3, 0, 1000 * seconds[task]])
    session_ids = _texts([each.id for each in sessions], session)
    return pa.table(
        {
            "id": _joined(session_ids, "e", _running_total(np.ones_like(session), session)),
            "type": _texts(_TYPES, kind),
            "time": _times(starts, session, (kind == _CALL) * (seconds / calls)[task] + pause),
            "user": _texts([each.user for each in sessions], session),
            "session": session_ids,
            "surface": _texts([each.surface for each in sessions], session),
            "model": _texts([MODELS[0], None, None, None], kind),
            "name": _texts([None, "edit", "subagent", "command_rerun", None], step),
            "ok": pa.array(
                random.random(len(step)) < np.array([1, 0.92, 1, 1, 0.85])[step], mask=durations == 0
            ),
            "duration_ms": pa.array(durations.astype(int), mask=durations == 0),
            "value": pa.array(np.ones_like(kind), mask=kind != _SIGNAL),
            **_tokens(random, (tokens / calls)[task], kind),
        }
    )


def heavy(events: int, days: Days) -> pa.Table:
    """A few hundred people round the world in long sessions, as a gateway exports them: with no row ids."""
    users, random = round(400 * (events / 1e7) ** 0.5), np.random.default_rng(list(days))
    keenness = np.random.default_rng(0).lognormal(0, 0.8, users)
    shares = np.array([REST_DAY_ACTIVITY if day % 7 >= 5 else 1 for day in days])
    midnights = np.repeat(list(days.values()), np.ceil(shares * events / 4040).astype(int))
    count = len(midnights)
    owner = random.choice(users, count, p=keenness / keenness.sum())
    starts = midnights + ((owner % 3 * 8 + random.uniform(0, 9, count)) % 24 * clock.HOUR).astype(int)
    in_session = np.repeat(np.arange(count), np.clip(_about(random, random.lognormal(1.7, 1, count)), 1, 120))
    tasks = len(in_session)
    task, step = _expand(2 * random.geometric(0.1, tasks), random.random(tasks) < 0.2, np.ones(tasks, int))
    rows, session = len(task), in_session[task]
    # The model and a tool take turns.
    kind = np.where(step == 0, 1 - _running_total(np.ones_like(task), task) % 2, step + 1)
    seconds = random.lognormal(1.5, 1, rows) * (step == 0)
    pause = np.roll(kind == _TASK, 1) * random.lognormal(4.5, 1.2, rows)
    tools = random.choice(5, rows, p=[0.35, 0.2, 0.27, 0.16, 0.02])
    name = np.choose(kind, [7, tools, random.integers(5, 7, rows), 7])
    context = 15_000 + _running_total(random.lognormal(6, 1.2, rows), session) % 160_000
    durations = np.where(kind == _TASK, _running_total(seconds, task), seconds)
    session_ids = _texts([random.bytes(16).hex() for _ in range(count)], session)
    names = ["read", "edit", "shell", "search", "subagent", "satisfaction", "command_rerun", None]
    return pa.table(
        {
            "type": _texts(_TYPES, kind),
            "time": _times(starts, session, seconds + pause),
            "user": _texts([f"sim-{n}@example.com" for n in range(users)], owner[session]),
            "session": session_ids,
            "task": _joined("t", task),
            "surface": _texts(["cli", "editor"], random.integers(2, size=count)[session]),
            "client": _texts(["harness", "gateway", "harness"], owner[session] % 3),
            "client_version": _joined("2.", midnights[session] // (3 * clock.DAY) % 1000),
            "model": _texts([*MODELS, None], np.where(kind, 3, random.choice(3, rows, p=[0.6, 0.25, 0.15]))),
            "name": _texts(names, name),
            "ok": pa.array(random.random(rows) < np.array([1, 0.93, 1, 0.8])[kind], mask=kind == _SIGNAL),
            "duration_ms": pa.array((1000 * durations).astype(int), mask=kind == _SIGNAL),
            "value": pa.array((random.random(rows) < 0.8).astype(int), mask=kind != _SIGNAL),
            **_tokens(random, context, kind),
        }
    )


def agents(events: int, days: Days) -> pa.Table:
    """Those sessions as a harness reports them: with threads, the sizes of results, and a prefix cache."""
    table, random = heavy(events, days), np.random.default_rng([1, *days])
    session, task, user = (
        pc.dictionary_encode(table[name].combine_chunks()).indices.to_numpy()
        for name in ("session", "task", "user")
    )
    is_call, is_tool = (pc.equal(table["type"], kind).to_numpy() for kind in _TYPES[:2])
    in_subagent, rows = task % 7 == 3, len(task)
    output, result = (random.lognormal(mean, 1.1, rows).astype(int) for mean in (5.3, 5.8))
    growth = np.roll(output * is_call, 1) + result * is_tool
    context = np.where(
        in_subagent,
        6000 + _running_total(growth, task),
        25_000 + _running_total(growth * ~in_subagent, session) % 130_000,
    )
    thread, read = np.where(in_subagent, -task, session), np.zeros(rows, int)
    calls = np.flatnonzero(is_call)[np.argsort(thread[is_call], kind="stable")]
    pause = np.diff(table["time"].to_numpy()[calls])
    is_warm = (
        (np.diff(thread[calls]) == 0) & (np.diff(context[calls]) >= 0) & (pause < np.timedelta64(5, "m"))
    )
    read[calls[1:]] = context[calls[:-1]] * is_warm
    tokens = {"input": context, "cache_read": read, "cache_write": context - read, "output": output}
    columns = {
        "thread": pc.if_else(in_subagent, _joined("main/", task), "main"),
        "model": _texts([*MODELS, None], np.where(is_call, np.where(in_subagent, 1, session % 2 * 2), 3)),
        "result_chars": pa.array(4 * result, mask=~is_tool),
        "attributes.team": _joined("team-", user % 8),
        **{f"{name}_tokens": pa.array(each, mask=~is_call) for name, each in tokens.items()},
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def crowd(events: int, days: Days) -> pa.Table:
    """A user for every 20 events of the other shapes, each with one call on every day."""
    users, random = events // 20, np.random.default_rng(list(days))
    user, midnight = np.tile(np.arange(users), len(days)), np.repeat(list(days.values()), users)
    rows = np.arange(len(user))
    appetite = np.random.default_rng(0).lognormal(0, 1, users)
    return pa.table(
        {
            "id": _joined("e", midnight // clock.DAY),
            "type": _texts(_TYPES, 0 * rows),
            "time": _times(midnight, rows, random.uniform(0, 86_400, len(rows))),
            "user": _joined("sim-", user),
            "session": _joined("s", rows),
            "credits": (appetite[user] * random.lognormal(2, 1, len(rows))).round(2),
        }
    )


class Shape(NamedTuple):
    make: Callable[[int, Days], pa.Table]
    unit: Unit
    history_days: int


SHAPES = {
    "team": Shape(team, Unit("user"), 14),
    "heavy": Shape(heavy, Unit("session"), 14),
    "agents": Shape(agents, Unit("user"), 14),
    "crowd": Shape(crowd, Unit("user"), 0),
}


def _about(random: np.random.Generator, means: np.ndarray) -> np.ndarray:
    """Whole numbers with exactly these means."""
    return np.asarray(means + random.random(len(means)), int)


def _expand(*counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Given how often each task takes each step, the task and the step of every event."""
    return np.divmod(np.repeat(np.arange(np.size(counts)), np.column_stack(counts).ravel()), len(counts))


def _running_total(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Within each group. Groups are numbered from 0, in order."""
    total, first = np.cumsum(values), np.flatnonzero(np.diff(group, prepend=-1))
    return np.asarray(total - (total - values)[first][group])


def _times(starts: np.ndarray, session: np.ndarray, seconds_since_last: np.ndarray) -> pa.Array:
    milliseconds = starts[session] // 1000 + _running_total((1000 * seconds_since_last).astype(int), session)
    return pa.array(milliseconds, pa.timestamp("ms", "UTC"))


def _texts(choices: Sequence[str | None], chosen: np.ndarray) -> pa.Array:
    return pa.array(choices, pa.string()).take(chosen)


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*(pc.cast(part, pa.string()) for part in parts), "")


def _tokens(random: np.random.Generator, tokens: np.ndarray, kind: np.ndarray) -> dict[str, pa.Array]:
    output = random.uniform(0.005, 0.015, len(kind))
    shares: dict[str, Any] = {"input": 1, "cache_read": 0.88, "cache_write": 0.1, "output": output}
    return {
        f"{name}_tokens": pa.array((tokens * share).astype(int), mask=kind != _CALL)
        for name, share in shares.items()
    }
