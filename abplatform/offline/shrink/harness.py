"""One run of the user's command with a prompt as its flag's value, made as `bench` makes it."""

import copy
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from abplatform.config.experiment import Variant
from abplatform.config.folder import definition_files
from abplatform.config.tasks import Bounds, Task
from abplatform.config.yaml_file import MAX_FILE_BYTES
from abplatform.errors import InputError, quote
from abplatform.offline.attempt import Attempt, Meter, Serve
from abplatform.offline.shrink.draft import CONTROL, SHORT, draft_text
from abplatform.offline.shrink.journal import Run
from abplatform.offline.shrink.plan import ShrinkPlan, digest
from abplatform.offline.shrink.runner import Job
from abplatform.offline.stage import Stage

# A check that bounds nothing, added to each task for the value that it measures.
_INPUT_TOKENS = "prompt_tokens_per_session"
_FOR_GUARDRAILS = 2000  # bytes


def stage_for(plan: ShrinkPlan, original: str, scratch: Path) -> Stage:
    """The team's experiments, metrics and prices, beside the largest draft that the search could write."""
    (folder := scratch / "experiments").mkdir()
    for file in definition_files(plan.experiments) if plan.experiments.exists() else ():
        if file.stem != plan.key:
            shutil.copy(file, folder)
    if len(largest := draft_text(original, original, ()).encode()) > MAX_FILE_BYTES - _FOR_GUARDRAILS:
        raise InputError(
            f"{plan.prompt}: is too long for an experiment file to hold twice. Shorten it a part at a time."
        )
    (folder / f"{plan.key}.yaml").write_bytes(largest)
    try:
        return Stage(folder, plan.key, scratch)
    except InputError as error:
        raise InputError(str(error).replace(str(folder), str(plan.experiments))) from None


@dataclass(frozen=True)
class StagedHarness:
    plan: ShrinkPlan
    original: str
    tasks: Mapping[str, Task]
    stage: Stage
    serve: Serve
    without_key: Callable[[str], str]

    def __call__(self, job: Job, meter: Meter) -> Run | None:
        stage, variant = copy.copy(self.stage), CONTROL if job.prompt == self.original else SHORT
        variants = {CONTROL: Variant(value=self.original), SHORT: Variant(value=job.prompt)}
        stage.run = replace(stage.run, plan=stage.run.plan.model_copy(update={"variants": variants}))
        own = self.tasks[job.task].expect
        expect = own | {_INPUT_TOKENS: own.get(_INPUT_TOKENS) or Bounds(at_least=0)}
        if logs := self.plan.logs and self.plan.logs / digest(job.prompt)[:8]:
            logs.mkdir(parents=True, exist_ok=True)
            (logs / "prompt.txt").write_text(job.prompt, encoding="utf-8")
        with self._folder(job) as folder:
            task = self.tasks[job.task].model_copy(update={"expect": expect, "folder": folder})
            attempt = Attempt(job.task, task, variant, job.repeat)
            trial = attempt.run(self.plan.command, stage, self.serve, meter, logs)
        if trial is None:
            return None
        shown = {"checks": trial.checks[: len(own)], "crash": trial.crash and self.without_key(trial.crash)}
        return Run(
            prompt=digest(job.prompt),
            trial=trial.model_copy(update=shown),
            input_tokens=trial.checks[list(expect).index(_INPUT_TOKENS)].value or None,
        )

    @contextmanager
    def _folder(self, job: Job) -> Iterator[Path | None]:
        """The task's folder, or a copy of it that holds the prompt as a file."""
        folder = self.tasks[job.task].folder
        if self.plan.as_file is None:
            yield folder
            return
        with TemporaryDirectory(prefix="abplatform-shrink-", ignore_cleanup_errors=True) as name:
            root = Path(name).resolve() / "work"
            if folder:
                shutil.copytree(folder, root, symlinks=True)
            file = root / self.plan.as_file
            if not file.parent.resolve().is_relative_to(root):
                raise InputError(f"--as-file: {quote(self.plan.as_file)} is outside the task's folder.")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)  # it may be a link to the user's own file
            file.write_text(job.prompt, encoding="utf-8")
            yield root
