"""The checklist that leads from an empty database to an experiment with data."""

from collections.abc import Sequence
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from abplatform.config.run import Run
from abplatform.config.starter import STARTER_FILES

_EXAMPLES = {Path(name).stem for name in STARTER_FILES}


class Step(NamedTuple):
    title: str
    is_done: bool
    text: str
    commands: Sequence[tuple[str, str]] = ()  # each with the words that lead to it
    link: tuple[str, str] | None = None  # the address and the words


def first_steps(
    runs: Sequence[Run], *, has_usage: bool, has_seen_spend: bool, address: str, now: int
) -> list[Step]:
    """The draft that `init` writes counts for nothing until it is started."""
    own = [run for run in runs if run.starts_at or run.key not in _EXAMPLES]
    started = [run for run in own if run.starts_at]
    chosen = next(iter(started or own), None)
    key = "$(abplatform keys create agents --role client)"
    launch = f"export ABPLATFORM_URL={quote(address)} ABPLATFORM_KEY={key} && abplatform run -- claude"
    file = quote(f"experiments/{chosen.key if chosen else 'my-experiment'}.yaml")
    return [
        Step(
            "Get data in",
            has_usage,
            "Events are arriving." if has_usage else "Waiting for the first event. Any one of these will do.",
            [
                ("Import an agent's transcripts:", "abplatform import ~/.claude"),
                ("Import a vendor's usage export:", "abplatform import usage.csv"),
                ("Make a key, and start an agent with it:", launch),
            ],
        ),
        Step(
            "See the spend",
            has_usage and (has_seen_spend or bool(own)),
            "The Spend page traces the bill to its causes.",
            [("In a terminal:", "abplatform waste")],
            ("/spend", "See where the money goes"),
        ),
        Step(
            "Pick an opportunity",
            bool(own),
            "The Spend page ranks changes by what each could save, with a command that writes its file.",
            [("For an idea of your own:", "abplatform new my-experiment")],
            ("/spend#next", "See what to test next"),
        ),
        Step(
            "Plan the experiment",
            bool(started) or any(run.ends_at for run in own),
            "The planner says how long the experiment must run. Put that date in the file as its `end`.",
            [("In a terminal:", "abplatform power --effect 10%")],
            ("/planner", "Open the planner"),
        ),
        Step(
            "Start the file",
            bool(started),
            "A file with no `start` is a draft. The server applies an edit within seconds.",
            [("To start it today:", f"printf '\\nstart: %s\\n' $(date +%F) >> {file}")],
        ),
        Step(
            "Watch the results",
            False,
            f"{chosen.key} has not reached its start yet. Users are enrolled from then on."
            if chosen and started and all((run.starts_at or 0) > now for run in started)
            else "Users are enrolled when they ask for the flag. This list goes once their usage arrives.",
            [("With the key from the first step, this enrols you:", "abplatform run -- claude")],
            (f"/experiments/{chosen.key}", f"Watch {chosen.key}") if chosen else None,
        ),
    ]
