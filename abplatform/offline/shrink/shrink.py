"""Check a search's inputs, run it, and write its winner."""

from pathlib import Path
from tempfile import TemporaryDirectory

from abplatform.config.folder import check_new_key, find_definitions
from abplatform.config.tasks import TasksFile, read_tasks
from abplatform.errors import InputError, quote
from abplatform.offline.attempt import Serve
from abplatform.offline.behaviour import check_names
from abplatform.offline.processes import check_installed
from abplatform.offline.shrink.draft import draft_text
from abplatform.offline.shrink.harness import StagedHarness, stage_for
from abplatform.offline.shrink.journal import open_journal
from abplatform.offline.shrink.model import Model
from abplatform.offline.shrink.plan import ShrinkPlan, contents, digest, held_out
from abplatform.offline.shrink.prompt import read_prompt
from abplatform.offline.shrink.search import Outcome, Progress, Search
from abplatform.offline.stage import Stage

WINNER = "winner.txt"


def run_shrink(plan: ShrinkPlan, model: Model, serve: Serve, progress: Progress) -> Outcome:
    original = read_prompt(plan.prompt)
    _check(plan, original)
    file, source = read_tasks(plan.tasks)
    hidden = held_out(file.tasks, plan.hold_out)
    outcome = Outcome(original, [name for name in file.tasks if name not in hidden], hidden, file.simulated)
    with TemporaryDirectory(prefix="abplatform-shrink-") as scratch:
        stage = stage_for(plan, original, Path(scratch))
        with source.placing_errors():
            check_names(file, stage.metrics)
        with open_journal(plan.folder) as journal:
            if not (plan.resume and journal.finalist) and (taken := _definition(plan)):
                raise InputError(
                    f"{taken} exists already, and was left as it is. Move it, or use another key."
                )
            journal.begin_or_resume(_inputs(plan, outcome, file, stage, model), resume=plan.resume)
            harness = StagedHarness(plan, original, file.tasks, stage, serve, model.without_key)
            Search(plan, outcome, file.tasks, journal, model, harness, progress).run()
            if outcome.winner:
                draft = draft_text(original, outcome.winner, _watched(file, stage))
                outcome.written = _write(plan, draft, outcome.winner)
    return outcome


def _check(plan: ShrinkPlan, original: str) -> None:
    check_new_key(plan.key)
    check_installed(plan.command)
    if absent := [each for each in plan.keep if each not in original]:
        raise InputError(f"--keep: {plan.prompt} does not hold {quote(absent[0])}.")
    if plan.as_file and (plan.as_file.is_absolute() or ".." in plan.as_file.parts or not plan.as_file.name):
        raise InputError("--as-file must be a path inside the task's folder, like AGENTS.md.")
    if plan.prompt.resolve() == (plan.folder / WINNER).resolve():
        raise InputError(f"{plan.prompt}: the next winner would replace it. Copy it elsewhere first.")


def _definition(plan: ShrinkPlan) -> Path | None:
    found = find_definitions(plan.experiments).experiments if plan.experiments.exists() else {}
    return found[plan.key][0] if plan.key in found else None


def _inputs(
    plan: ShrinkPlan, outcome: Outcome, file: TasksFile, stage: Stage, model: Model
) -> dict[str, str]:
    """Budgets, the number of candidates and prices are left out, since raising or adding them resumes."""
    ours = [plan.folder, plan.experiments, *filter(None, [plan.logs])]
    inputs = {
        "the prompt": outcome.original,
        "the tasks": file.model_dump_json(),
        "the tasks' folders": contents(filter(None, (t.folder for t in file.tasks.values())), but=ours),
        "the metrics that they check": [stage.metrics.get(name) for name in _checked(file)],
        "the command": list(plan.command),
        "--model": model.name,
        "--repeats": plan.repeats,
        "--hold-out": outcome.held_out,
        "--keep": sorted(plan.keep),
        "--as-file": plan.as_file,
    }
    return {name: digest(value) for name, value in inputs.items()}


def _checked(file: TasksFile) -> list[str]:
    return sorted({name for task in file.tasks.values() for name in task.expect})


def _watched(file: TasksFile, stage: Stage) -> list[str]:
    guarded = stage.run.deciding_metrics
    return [name for name in _checked(file) if name in stage.run.metrics and name not in guarded]


def _write(plan: ShrinkPlan, draft: str, winner: str) -> list[Path]:
    """A draft that is there already may have been edited since, and stays."""
    (text := plan.folder / WINNER).write_text(winner, encoding="utf-8")
    if taken := _definition(plan):
        return [taken, text] if taken.read_bytes() == draft.encode() else [text]
    plan.experiments.mkdir(parents=True, exist_ok=True)
    with (path := plan.experiments / f"{plan.key}.yaml").open("x", encoding="utf-8") as file:
        file.write(draft)
    return [path, text]
