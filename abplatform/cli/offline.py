"""Commands that compare variants on benchmark tasks."""

import json
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from abplatform.cli import context, options
from abplatform.errors import InputError

if TYPE_CHECKING:
    from abplatform.analysis.paired.paired_records import PairedResults
    from abplatform.telemetry.pricing import PriceBook

UNFINISHED = 3


def compare(
    paths: Annotated[
        list[Path], typer.Argument(help="A table with a row for each run, or Harbor job folders.")
    ],
    control: Annotated[str, typer.Option(help="The variant that the others are compared with.")] = "control",
    task: Annotated[str, typer.Option(metavar="COLUMN", help="The column that names the task.")] = "task",
    variant: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that names the variant.")
    ] = None,
    cost: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A run's cost. A+B adds columns.")
    ] = None,
    success: Annotated[str | None, typer.Option(metavar="COLUMN", help="Whether it solved the task.")] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also compare each group by itself.")
    ] = None,
    trigger: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare only tasks in which this is true.")
    ] = None,
    margin: Annotated[str, typer.Option(help="The relative loss of success that you accept.")] = "5%",
    where: options.Where = None,
    part: options.Part = None,
    cost_unit: options.CostUnit = None,
    credits_per_request: options.CreditsPerRequest = 4.0,
    decimal: options.Decimal = None,
    html: options.Html = None,
    as_json: options.Json = False,
) -> None:
    """Compare variants that ran the same tasks."""
    from abplatform.analysis.paired import paired_results
    from abplatform.config.fields import parse_percent
    from abplatform.config.trials import Rules
    from abplatform.offline import harbor
    from abplatform.offline.table import open_runs, read_runs
    from abplatform.telemetry.tables.layout import ImportOptions

    jobs = harbor.open_jobs(paths, price_book()) if all(path.is_dir() for path in paths) else None
    if jobs:
        variant, cost, success = (
            variant or harbor.variant_column(jobs, control),
            cost or "cost_usd",
            success or "solved",
        )
    elif len(paths) > 1 or not cost:
        raise InputError("Name one table and its --cost column, or folders of Harbor jobs.")
    columns = {
        "task": task,
        "variant": variant or "variant",
        "credits": cost,
        "success": success,
        "group": by,
        "trigger": trigger,
        "invalid": "invalid" if jobs else None,
    }
    how = ImportOptions(
        columns={field: column for field, column in columns.items() if column},
        where=options.pairs("--where", where),
        cost_unit=cost_unit,
        credits_per_request=credits_per_request,
        decimal_mark=decimal,
        part=part,
    )
    runs = read_runs(jobs or open_runs(paths[0], how), how)
    typer.echo("\n".join(runs.account), err=as_json)
    if jobs and (priced := harbor.priced_trials(jobs)):
        typer.echo(f"Trials that report no cost, priced from their tokens: {priced:,}.", err=as_json)
    rules = Rules(control=control, success_margin=parse_percent(margin))
    _report(paired_results.compare(runs.trials, rules, by=by, trigger=trigger), paths[0].name, html, as_json)


def bench(
    key: options.Key,
    command: options.AgentCommand,
    tasks: Annotated[Path, typer.Option(help="The tasks file.")],
    repeats: Annotated[int, typer.Option(min=1, max=1000, help="Runs of each task under each variant.")] = 3,
    jobs: options.Jobs = 1,
    budget: Annotated[float | None, typer.Option(min=0, help="Stop after spending this many cents.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not resume an unfinished benchmark.")] = False,
    trigger: Annotated[str | None, typer.Option(help="Compare only tasks that sent this signal.")] = None,
    require_ship: Annotated[
        bool, typer.Option("--require-ship", help="Fail unless every verdict is ship.")
    ] = False,
    logs: options.Logs = None,
    html: options.Html = None,
    as_json: options.Json = False,
) -> None:
    """Run every task under every variant, and compare. Exits with 1 on harm, and with 3 if unfinished."""
    from abplatform.analysis.paired.paired_results import of_bench
    from abplatform.config.settings import load_settings
    from abplatform.offline.bench import BenchPlan, run_bench
    from abplatform.server.processes.loopback import serving_on_loopback

    plan = BenchPlan(key, load_settings().experiments, tasks, command, repeats, jobs, budget, not fresh, logs)
    interrupt_on_any_signal()
    with context.database() as database, context.progress_bar() as bar:
        row = bar.add_task("Starting")

        def progress(done: int, planned: int, credits: float) -> None:
            words = f"{done:,} of {planned:,} runs, {credits:,.2f} credits"
            bar.update(row, description=words, completed=done, total=planned)
            if bar.disable:
                typer.echo(words, err=True)

        found, cut_short = run_bench(database, plan, serving_on_loopback, progress)
    if results := of_bench(found, trigger=trigger):
        _report(results, key, html, as_json)
    if cut_short or not results:
        typer.echo(cut_short, err=True)
        raise typer.Exit(UNFINISHED)
    passing = {"ship"} if require_ship else {"ship", "inconclusive"}
    raise typer.Exit(0 if all(variant.verdict in passing for variant in results.treatments.values()) else 1)


def interrupt_on_any_signal() -> None:
    """Or agents would go on spending."""
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)


def price_book() -> "PriceBook":
    """With the team's own prices, if the experiments folder has some."""
    from abplatform.telemetry.pricing import PriceBook

    return PriceBook(context.own_prices())


def _report(results: "PairedResults", title: str, html: Path | None, as_json: bool) -> None:
    from abplatform.render.terminal import paired_report

    if html:
        from abplatform.render.downloads import paired_report as page

        html.write_text(page(results, title), encoding="utf-8")
    if as_json:
        print(json.dumps(results.model_dump(mode="json"), indent=2))
    else:
        context.show(*paired_report(results))
