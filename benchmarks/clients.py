"""Local flag evaluation beside GrowthBook's Python SDK, and what `run` adds to an agent's start."""

import statistics
import subprocess
import time
from collections.abc import Callable

from growthbook import GrowthBook

from abplatform import Client
from benchmarks.workspace import COMMAND, Workspace, workspace

EXPERIMENT = """
start: 2025-01-01
variants: {control: {value: %s}, new: {value: %s}}
primary: credits_per_user_day
"""
EVALUATIONS, ROUNDS, STARTS = 20_000, 9, 30


def rate(evaluate: Callable[[str], object], users: list[str]) -> float:
    started = time.perf_counter()
    for user in users:
        evaluate(user)
    return len(users) / (time.perf_counter() - started)


def evaluation(space: Workspace, url: str) -> None:
    tracked: list[object] = []
    theirs = GrowthBook(
        api_host=url,
        client_key=space.key("flags"),
        on_experiment_viewed=lambda experiment, result, **_: tracked.append(result),
    )
    theirs.load_features()

    def growthbook(user: str) -> object:
        theirs.set_attributes({"id": user})
        return theirs.get_feature_value("test", None)

    print("| Evaluations a second | abplatform | GrowthBook | Ratio |\n|---|--:|--:|--:|")
    with Client(url, space.key("client"), spool=space.folder, startup_seconds=10) as ours:
        for label, distinct in (
            ("1,000 users, again and again", 1000),
            ("Every user new, and exposed", EVALUATIONS),
        ):
            rates = []
            for round_ in range(ROUNDS):
                users = [f"user-{distinct}-{round_}-{n % distinct}" for n in range(EVALUATIONS)]
                our_rate = rate(lambda user: ours.flag("test", user), users)
                ours.flush(60)  # so that our sending does not slow the other down
                rates.append((our_rate, rate(growthbook, users)))
            if [ours.flag("test", user) for user in users] != list(map(growthbook, users)) or not tracked:
                raise RuntimeError("the two did not do the same work")
            our_rate, their_rate = map(statistics.median, zip(*rates, strict=True))
            print(f"| {label} | {our_rate:,.0f} | {their_rate:,.0f} | {our_rate / their_rate:.1f} |")


def start_up(space: Workspace, url: str) -> None:
    agent = space.folder / "claude"
    agent.write_text('#!/bin/sh\n[ -n "$OTEL_RESOURCE_ATTRIBUTES" ] && echo launched\n')
    agent.chmod(0o755)
    environment = {"HOME": str(space.folder), "ABPLATFORM_URL": url, "ABPLATFORM_KEY": space.key("client")}

    def milliseconds(*command: str) -> tuple[float, bool]:
        started = time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, check=False)
        return 1000 * (time.perf_counter() - started), b"launched" in done.stdout

    bare = statistics.median(milliseconds(str(agent))[0] for _ in range(STARTS))
    times, launched = zip(
        *(milliseconds(COMMAND, "run", "--", str(agent)) for _ in range(STARTS)), strict=True
    )
    if not all(launched):
        raise RuntimeError("the agent was started unchanged")
    median, slowest = statistics.median(times) - bare, max(times) - bare
    print(f"\n`run` adds {median:.0f} ms (median of {STARTS}; slowest {slowest:.0f} ms)")


if __name__ == "__main__":
    with workspace() as space:
        space.define("test", EXPERIMENT % ("old", "new"))
        space.define("agent", EXPERIMENT % ("{}", "{claude: {model: haiku}}"))
        with space.serving() as (address, _):
            evaluation(space, address)
            start_up(space, address)
