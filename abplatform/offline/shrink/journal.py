"""All that a search has paid for, a line at a time. A resumed search replays it."""

import fcntl
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from pydantic import BaseModel, JsonValue, ValidationError

from abplatform.analysis.wording import listed
from abplatform.config.trials import Trial
from abplatform.errors import InputError


class Charge(BaseModel):
    """What one run, or one request to the model, has cost so far."""

    number: int
    of: Literal["run", "request"]
    credits: float = 0.0
    is_whole: bool = False  # or else it cost more, by an unknown amount


class Run(BaseModel):
    prompt: str  # its digest
    trial: Trial
    input_tokens: float | None


class Reply(BaseModel):
    charge: int
    text: str
    is_cut_off: bool
    calls: list[dict[str, JsonValue]]  # as model_call events, so that a price added later applies


class Entry(BaseModel):
    """Each line sets one of these."""

    inputs: dict[str, str] | None = None
    charge: Charge | None = None
    run: Run | None = None
    reply: Reply | None = None
    finalist: str | None = None  # ends the search for good, before any held-out task runs
    rejected: bool | None = None  # by the held-out tasks


class Journal:
    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self._lock = file, threading.RLock()
        self._begin({})
        self.earlier_rejections = 0
        file.seek(0)
        *lines, torn = file.read().split(b"\n")
        for number, line in enumerate(lines, 1):
            try:
                self._replay(Entry.model_validate_json(line))
            except ValidationError:
                raise InputError(f"{path}:{number}: is damaged. Delete the file to start again.") from None
        file.truncate(file.tell() - len(torn))

    def begin_or_resume(self, inputs: Mapping[str, str], *, resume: bool) -> None:
        """`inputs` has a digest of each thing that the results depend on, by its name in a sentence."""
        if not (resume and (self.runs or self.replies)):
            if not resume or self.inputs != inputs:
                self.add(Entry(inputs=dict(inputs)))
        elif changed := [name for name, digest in inputs.items() if self.inputs.get(name) != digest]:
            raise InputError(
                f"This search cannot be resumed, because of a change to {listed(changed)}. "
                "Undo the change, or pass --fresh to start again."
            )

    def add(self, entry: Entry) -> None:
        with self._lock:
            self._file.write(entry.model_dump_json(exclude_unset=True).encode() + b"\n")
            self._file.flush()
            os.fsync(self._file.fileno())
            self._replay(entry)

    def open_charge(self, of: Literal["run", "request"]) -> int:
        """Before the money is spent, so that a crash cannot hide it."""
        with self._lock:
            self.add(Entry(charge=Charge(number=(number := len(self.charges)), of=of)))
        return number

    def charge(self, number: int, credits: float, *, is_whole: bool) -> None:
        charge = Charge(number=number, of=self.charges[number].of, credits=credits, is_whole=is_whole)
        if charge != self.charges[number]:
            self.add(Entry(charge=charge))

    @property
    def credits(self) -> float:
        return sum(charge.credits for charge in self.charges.copy().values())

    @property
    def runs_begun(self) -> int:
        return sum(charge.of == "run" for charge in self.charges.copy().values())

    def _begin(self, inputs: dict[str, str]) -> None:
        self.inputs = inputs
        self.charges: dict[int, Charge] = {}
        self.runs: dict[tuple[str, str, int], Run] = {}
        self.replies: list[Reply] = []
        self.finalist: str | None = None
        self.was_rejected = False

    def _replay(self, entry: Entry) -> None:
        if entry.inputs is not None:
            self.earlier_rejections += self.was_rejected
            self._begin(entry.inputs)
        if entry.charge:
            self.charges[entry.charge.number] = entry.charge
        if run := entry.run:
            self.runs[run.prompt, run.trial.task, run.trial.repeat] = run
        if entry.reply:
            self.replies.append(entry.reply)
        self.finalist = entry.finalist or self.finalist
        self.was_rejected |= bool(entry.rejected)


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    folder.mkdir(parents=True, exist_ok=True)
    with (path := folder / "journal.jsonl").open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{path}: another `abplatform shrink` is using it.") from None
        yield Journal(file, path)
