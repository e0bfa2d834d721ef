"""One run of one task under one variant, in a fresh working copy."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote as escape

from abplatform import clock
from abplatform.client.sdk.spool import Spool
from abplatform.config.tasks import Task
from abplatform.config.trials import Trial
from abplatform.errors import quote
from abplatform.offline.behaviour import check_behaviour
from abplatform.offline.processes import run_until
from abplatform.offline.stage import Stage
from abplatform.offline.tracing import trace_run
from abplatform.store.db.database import Database
from abplatform.store.events.ingest import ingest
from abplatform.store.queries.trial_totals import signals_sent, spending

Serve = Callable[[Database], AbstractContextManager[str]]  # yields a URL
# Told what the run has spent so far, and which models have no price. Says whether it must end.
Meter = Callable[[float, Sequence[str]], bool]
USER = "bench"


@dataclass(frozen=True)
class Attempt:
    name: str
    task: Task
    variant: str
    repeat: int

    def run(
        self, command: Sequence[str], stage: Stage, serve: Serve, meter: Meter, logs: Path | None
    ) -> Trial | None:
        """None if the meter ended it, which says nothing about the variant."""
        with TemporaryDirectory(prefix="abplatform-bench-", ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            with stage.set_for(self.variant, scratch) as (database, key):
                was_cut = False

                def must_end() -> bool:
                    nonlocal was_cut
                    with database.read() as connection:
                        credits, unpriced = spending(connection)
                    return (was_cut := meter(credits or 0, unpriced))

                log = (logs or scratch) / self._log_name
                with serve(database) as url:
                    environment = self._environment(stage, scratch, url, key)
                    solved, crash = self._work(command, scratch, environment, log, must_end)
                for _, batch in Spool(scratch / "spool", 0).oldest_first():
                    ingest(database, json.loads(batch)["events"], now=clock.now())
                with database.read() as connection:
                    (credits, unpriced), signals = spending(connection), signals_sent(connection)
                meter(credits or 0, unpriced)
                if was_cut:
                    return None
                return Trial(
                    task=self.name,
                    variant=self.variant,
                    repeat=self.repeat,
                    credits=None if unpriced else credits,
                    success=solved,
                    signals=signals,
                    checks=check_behaviour(database, self.task.expect, stage.metrics),
                    crash=crash,
                    traced=None if unpriced or credits is None else trace_run(database, stage.run),
                )

    @property
    def _log_name(self) -> str:
        name = escape(f"{self.name}.{self.variant}", safe="")[:200]
        return f"{name}.{self.repeat}.log"

    def _work(
        self,
        command: Sequence[str],
        scratch: Path,
        environment: dict[str, str],
        log_path: Path,
        must_end: Callable[[], bool],
    ) -> tuple[bool, str | None]:
        """Whether the task was solved, and how the command crashed."""
        copy, prompt, seconds = scratch / "work", scratch / "prompt", (self.task.timeout or 0) / clock.SECOND
        if self.task.folder:
            shutil.copytree(self.task.folder, copy, symlinks=True)
        copy.mkdir(exist_ok=True)
        prompt.write_text(self.task.prompt, encoding="utf-8")
        with log_path.open("w+b") as log, prompt.open("rb") as stdin:
            run = partial(
                run_until,
                folder=copy,
                environment=environment | {"PWD": str(copy)},
                log=log,
                seconds=seconds,
                must_end=must_end,
            )
            status = run([_found_from(copy, word) for word in command], stdin=stdin)
            if status is None:
                return False, f"timed out after {seconds:g} s"
            if status:
                log.seek(max(log.tell() - 500, 0))
                last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                return False, f"exit status {status}" + f", {quote(last_line)}" * bool(last_line)
            if not self.task.check:
                return True, None
            return run(["sh", "-c", self.task.check], stdin=subprocess.DEVNULL) == 0, None

    def _environment(self, stage: Stage, scratch: Path, url: str, key: str) -> dict[str, str]:
        # Whatever points at the real server or a collector is taken out, so that nothing reaches them.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("ABPLATFORM_", "OTEL_EXPORTER_OTLP"))
            or name in ("ABPLATFORM_ALLOW", "ABPLATFORM_ATTRIBUTES")
        }
        ours = {
            "EXPERIMENT": stage.run.key,
            "VARIANT": self.variant,
            "VALUE": json.dumps(stage.run.values[self.variant]),
            "TASK": self.name,
            "PROMPT": self.task.prompt,
            "REPEAT": str(self.repeat),
            "URL": url,
            "KEY": key,
            "USER": USER,
            "SYNC": "false",  # or a hook would add this machine's transcripts to the run's cost
            "BENCH_SPOOL": str(scratch / "spool"),
        }
        telemetry = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{key}",
            "OTEL_RESOURCE_ATTRIBUTES": f"abplatform.user={USER}",
        }
        return inherited | telemetry | {f"ABPLATFORM_{name}": value for name, value in ours.items()}


def _found_from(copy: Path, word: str) -> str:
    """A path to the agent is typed from where `bench` starts, but the command runs in the copy."""
    is_ours = (os.sep in word or "." in word) and os.path.exists(word) and not os.path.exists(copy / word)  # noqa: PTH110 (Path raises on a long word)
    return str(Path(word).absolute()) if is_ours else word
