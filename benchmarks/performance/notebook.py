"""Every call of the notebook, timed once, in this order, in a process that has read nothing yet."""

from collections.abc import Iterator

import abplatform
from abplatform import clock
from benchmarks.performance.dataset import KEY, START
from benchmarks.performance.meters import in_a_new_process, seconds
from benchmarks.performance.report import Row, attempt
from benchmarks.performance.stage import Stage

CALLS = [
    "store = abplatform.open(url)",
    "store.experiments()",
    "results = store.results(key)",
    "store.results(key, by='surface', trigger='command_rerun')",
    "results._repr_html_()",
    "results.scorecard()",
    "results.direct()",
    "results.effect_figure()",
    "results.why_figure()",
    "store.model(key, terms='variant * surface')",
    "store.side_by_side('credits_per_task', [key])",
    "store.units(key)",
    "store.waste()",
    "store.usage()",
    "store.usage('user')",
    "store.sessions()",
    "store.events(user=user)",
    "store.events(since=day, until=day)",
    "store.power(effect=0.05)",
]


def every_call(stage: Stage) -> Iterator[Row]:
    yield from in_a_new_process(_rows, stage.space.url, stage.data.sessions()["user"][0].as_py())


def _rows(url: str, user: str) -> list[Row]:
    names = {
        "abplatform": abplatform,
        "url": url,
        "key": KEY,
        "user": user,
        "day": clock.to_datetime(START).date(),
    }
    return [attempt(f"`{call}`", seconds, exec, call, names) for call in CALLS]
