"""The command that shortens a prompt."""

import json
import unicodedata
from pathlib import Path
from typing import Annotated

import typer

from abplatform.cli import context, offline, options

Names = list[str] | None


def shrink(
    key: Annotated[str, typer.Argument(help="The flag whose value is the prompt. The draft gets this name.")],
    command: options.AgentCommand,
    prompt: Annotated[Path, typer.Option(help="The file that holds the prompt. It is never changed.")],
    tasks: Annotated[Path, typer.Option(help="The tasks file, as for `bench`.")],
    url: Annotated[str, typer.Option(envvar="OPENAI_BASE_URL", help="An OpenAI-compatible endpoint.")],
    model: Annotated[str, typer.Option(envvar="OPENAI_MODEL", help="The model that writes candidates.")],
    key_variable: Annotated[str | None, typer.Option(help="The variable that holds its API key.")] = None,
    model_timeout: Annotated[float, typer.Option(min=0.01, help="Seconds to wait for a reply.")] = 600,
    candidates: Annotated[int, typer.Option(min=1, max=1000, help="The most candidates to ask for.")] = 6,
    repeats: Annotated[int, typer.Option(min=1, max=1000, help="Runs of each task with each prompt.")] = 3,
    hold_out: Annotated[
        Names, typer.Option(metavar="TASK", help="Use this task only to confirm the winner.")
    ] = None,
    keep: Annotated[Names, typer.Option(metavar="TEXT", help="Text that every candidate must keep.")] = None,
    as_file: Annotated[
        Path | None, typer.Option(help="Also put the prompt here in each run's folder.")
    ] = None,
    budget_runs: Annotated[int, typer.Option(min=1, help="End after this many runs of the harness.")] = 300,
    budget_usd: Annotated[
        float | None, typer.Option(min=0, help="Stop after spending this many dollars.")
    ] = None,
    jobs: options.Jobs = 1,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start again, and do not resume.")] = False,
    logs: options.Logs = None,
    as_json: options.Json = False,
) -> None:
    """Find a shorter prompt that breaks no check. Exits with 1 if none is found, and with 3 if unfinished."""
    from abplatform.analysis.wording import counted, dollars
    from abplatform.config.settings import load_settings
    from abplatform.events import CREDITS_PER_DOLLAR
    from abplatform.offline.shrink.model import Model, api_key_for
    from abplatform.offline.shrink.plan import ShrinkPlan
    from abplatform.offline.shrink.report import shrink_json, shrink_report
    from abplatform.offline.shrink.shrink import run_shrink
    from abplatform.server.processes.loopback import serving_on_loopback

    key = unicodedata.normalize("NFC", key)
    plan = ShrinkPlan(
        key=key,
        prompt=prompt,
        experiments=load_settings().experiments,
        tasks=tasks,
        command=command,
        folder=Path(f"{key}.shrink"),
        candidates=candidates,
        repeats=repeats,
        budget_runs=budget_runs,
        budget_credits=None if budget_usd is None else budget_usd * CREDITS_PER_DOLLAR,
        hold_out=hold_out or (),
        keep=keep or (),
        as_file=as_file,
        jobs=jobs,
        resume=not fresh,
        logs=logs,
    )
    writer = Model(url, model, api_key_for(url, key_variable), model_timeout, offline.price_book())
    offline.interrupt_on_any_signal()
    with context.progress_bar() as bar:
        row = bar.add_task("Starting", total=None)

        def progress(doing: str, runs: int, credits: float) -> None:
            words = f"{doing}: {counted(runs, 'run')}{f' and {dollars(credits)}' * bool(credits)} so far"
            bar.update(row, description=words)
            if bar.disable:
                typer.echo(words, err=True)

        found = run_shrink(plan, writer, serving_on_loopback, progress)
    if as_json:
        print(json.dumps(shrink_json(found), indent=2))
    else:
        context.show(*shrink_report(found))
    if found.halted_because:
        typer.echo(f"{found.halted_because}\nThe search goes on from here when you run it again.", err=True)
        raise typer.Exit(offline.UNFINISHED)
    raise typer.Exit(0 if found.winner else 1)
