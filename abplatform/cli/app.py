"""The commands, in the order that `--help` shows them."""

import typer

from abplatform.cli import (
    agents,
    alerts,
    data,
    experiments,
    keys,
    offline,
    planning,
    practice,
    serving,
    shrink,
    upkeep,
    waste,
)

app = typer.Typer(
    help="Online A/B tests for AI coding agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(waste.waste)
app.command()(serving.demo)
app.command()(practice.tutorial)
app.command()(practice.simulate)
app.command()(experiments.init)
app.command()(serving.serve)
app.command()(experiments.apply)
app.command("import")(data.import_file)
app.command()(data.usage)
app.command()(experiments.results)
app.command()(planning.side_by_side)
app.command()(planning.power)
app.command()(planning.new)
app.command()(offline.bench)
app.command()(offline.compare)
app.command()(shrink.shrink)
app.command()(experiments.check)
app.command()(experiments.stop)
app.command()(experiments.history)
app.add_typer(alerts.app, name="alerts")
agents.add_to(app)
app.add_typer(keys.app, name="keys")
app.command()(upkeep.backup)
app.command()(upkeep.restore)
app.command()(upkeep.forget)
