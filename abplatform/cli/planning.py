"""Commands that look across experiments, or before one."""

import json
from typing import Annotated

import typer

from abplatform import clock
from abplatform.cli import context
from abplatform.cli.options import Json
from abplatform.errors import InputError

Effect = Annotated[str | None, typer.Option(help="The improvement to look for. 5% by default.")]
Primary = Annotated[str | None, typer.Option(help="By default, cost per user-day or per session.")]
Share = Annotated[str, typer.Option(help="The variant's share of the units.")]


def power(
    effect: Effect = None,
    metric: Primary = None,
    share: Share = "50%",
    users: Annotated[
        int | None,
        typer.Option(min=2, help="Assume a simulated team of this size, in place of stored usage."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Recommend a design, and say how long it needs, from the team's own past usage."""
    from abplatform.analysis.planning.power import power as estimate
    from abplatform.render.planner import planner_sections, recommendation_report
    from abplatform.render.terminal import sections_report
    from abplatform.simulation.assumed import simulated_history

    size, split = _sizes(effect, share)
    database, scale = (
        (context.database(), 1.0) if users is None else simulated_history(users, now=clock.now())
    )
    with database:
        found = estimate(database, metric=metric, effect=size, share=split, scale=scale)
    if as_json:
        print(json.dumps(found.model_dump(mode="json"), indent=2))
    else:
        context.show(*recommendation_report(found.recommendation, simulated=found.simulated))
        context.show(*sections_report(planner_sections(found)))


def new(
    key: Annotated[
        str | None,
        typer.Argument(help="The name of the experiment, its file and its flag. --change finds one."),
    ] = None,
    change: Annotated[
        str | None,
        typer.Option(help="Write the variants of a change that `waste` offers, like longer-cache."),
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(help="Make the change in claude, codex, copilot or gemini, not in your own harness."),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(help="The tokens for earlier-compaction, or the model for cheaper-subagents."),
    ] = None,
    effect: Effect = None,
    metric: Primary = None,
    share: Share = "50%",
    draft: Annotated[bool, typer.Option("--draft", help="Leave the start and the end as comments.")] = False,
) -> None:
    """Write an experiment file with the design that `power` recommends, starting tomorrow."""
    from abplatform.analysis.planning import new_experiment as files
    from abplatform.analysis.planning.changes import variants_for
    from abplatform.analysis.planning.power import power_if_any
    from abplatform.config.settings import load_settings
    from abplatform.render.planner import preparation, recommendation_report
    from abplatform.store.db.database import Database, is_missing_file

    if change is None and (agent, to) != (None, None):
        raise InputError("--agent and --to describe a change, so they need --change.")
    if change is None and key is None:
        raise InputError("Give the experiment a key, as in `abplatform new short-prompt`, or pass --change.")
    variants = None if change is None else variants_for(change, agent, to)
    settings, (size, split) = load_settings(), _sizes(effect, share)
    if is_missing_file(settings.database_url):  # writing a file should not leave a database behind
        (database := Database(None)).migrate()
    else:
        database = context.database()
    with database:
        if key is None:
            key = files.free_key(database, settings.experiments, change or "")
        key = files.checked_key(database, settings.experiments, key)
        found = power_if_any(database, metric, size, split, with_horizons=False)
        wish = files.Wish(variants, metric, size, split, is_draft=draft)
        file = files.new_file(database, settings, key, wish, found, now=clock.now())
    profile = files.write(file)
    context.show(*recommendation_report(file.advice, simulated=file.simulated))
    print(f"Wrote {file.path}, {'as a draft' if draft else f'to run from {file.start} until {file.end}'}.")
    if profile:
        print(f"Its profile is in {profile}.")
    print(f"Next: {preparation(key, variants)} Then run `abplatform apply`.")


def _sizes(effect: str | None, share: str) -> tuple[float | None, float]:
    from abplatform.config.fields import parse_percent

    return None if effect is None else parse_percent(effect.removeprefix("-")), parse_percent(share)


def side_by_side(
    keys: Annotated[list[str] | None, typer.Argument(help="Experiments. All by default.")] = None,
    metric: Annotated[str, typer.Option(help="The metric to compare them on.")] = "credits_per_user_day",
    as_json: Json = False,
) -> None:
    """Show several experiments' effects on one metric."""
    from abplatform.analysis.analyse import analyse
    from abplatform.render.results import estimates, sections
    from abplatform.render.terminal import sections_report
    from abplatform.store.runs.definitions import find_run, latest_runs

    with context.database() as database:
        with database.read() as connection:
            runs = [find_run(connection, key) for key in keys or latest_runs(connection)]
        results = [analyse(database, run, now=clock.now()) for run in runs]
    found, simulated = sections.on_one_metric(results, metric), any(each.simulated for each in results)
    if as_json:
        judges = estimates.judges_of(results, metric)
        rows = [
            {"experiment": key, "variant": name, "simulated": simulated, "judge": judges[key]}
            | result.model_dump()
            for (key, name), result in found.items()
        ]
        print(json.dumps(rows, indent=2))
    else:
        context.show(*sections_report([sections.side_by_side(results, metric)], simulated=simulated))
