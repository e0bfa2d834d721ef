"""Time and memory. Memory is read from /proc, so it needs Linux."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def seconds(work: Callable[Arguments, object], *args: Arguments.args, **kwargs: Arguments.kwargs) -> float:
    started = time.perf_counter()
    work(*args, **kwargs)
    return time.perf_counter() - started


def in_a_new_process(
    work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """So that no earlier work has left it a cache, or memory to count."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *args, **kwargs).result()


def megabytes(field: str, file: str = "self/status") -> float:
    return int(re.findall(rf"^{field}:\s+(\d+)", Path("/proc", file).read_text(), re.M)[0]) * 1024 / 1e6


def _family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(each for file in lists for child in file.read_text().split() for each in _family(int(child))),
    ]


@contextmanager
def peak_memory(pid: int) -> Iterator[list[float]]:
    """Its one item becomes the most MB that a process and its children held, shared pages counted once."""
    peak, done = [0.0], threading.Event()

    def watch() -> None:
        while not done.is_set():
            with suppress(OSError, IndexError):  # a process has just ended
                peak[0] = max(peak[0], sum(megabytes("Pss", f"{each}/smaps_rollup") for each in _family(pid)))
            done.wait(0.25)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()
