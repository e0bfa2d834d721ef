"""What a search is given, and which of its tasks it may not see."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from abplatform.config.tasks import Task
from abplatform.errors import InputError, unknown


class Halted(Exception):
    """The search cannot go on now, and the same command resumes it."""


@dataclass(frozen=True)
class ShrinkPlan:
    key: str
    prompt: Path
    experiments: Path
    tasks: Path
    command: Sequence[str]
    folder: Path  # for the journal and the winner
    candidates: int
    repeats: int
    budget_runs: int
    budget_credits: float | None = None
    hold_out: Sequence[str] = ()
    keep: Sequence[str] = ()
    as_file: Path | None = None
    jobs: int = 1
    resume: bool = True
    logs: Path | None = None


def held_out(tasks: Mapping[str, Task], named: Sequence[str]) -> list[str]:
    """By default a third of the tasks of each set of checks, so that both sides have every check."""
    for name in named:
        if name not in tasks:
            raise InputError(f"--hold-out: {unknown('task', name, tasks)}")
    if len(tasks) < 2 or {*named} == {*tasks}:
        raise InputError(
            "At least two tasks are needed: one to search on, and one held out to confirm the winner on."
        )
    shuffled = sorted(tasks, key=digest)
    alike = defaultdict(list)
    for name in shuffled:
        alike[frozenset(tasks[name].expect)].append(name)
    thirds = [name for names in alike.values() for name in names[: (len(names) + 1) // 3]]
    chosen = named or thirds or shuffled[: (len(tasks) + 1) // 3]
    return [name for name in tasks if name in chosen]


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def contents(folders: Iterable[Path], *, but: Sequence[Path]) -> list[tuple[str, str]]:
    """A digest of each file, apart from those that running things there leaves behind."""
    found, ours = [], [path.resolve() for path in but]
    for folder in sorted({*folders}):
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            is_incidental = any(
                part in (".git", "__pycache__") or (part.startswith(".") and part.endswith("_cache"))
                for part in name.parts
            )
            if path.is_file() and not is_incidental and not any(map(path.is_relative_to, ours)):
                with path.open("rb") as file:
                    found.append((str(name), hashlib.file_digest(file, "sha256").hexdigest()))
    return found
