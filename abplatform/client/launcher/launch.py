"""`abplatform run`: start a stock agent with its variants and telemetry, and become it."""

from __future__ import annotations

import os
import shlex
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from abplatform import clock
from abplatform.agents.agent import Agent
from abplatform.agents.changes import Invocation
from abplatform.agents.stock import AGENTS
from abplatform.client.connection import FAILURES, Connection, batch_of, explain
from abplatform.client.laptop import state_folder, this_laptop, user_id
from abplatform.client.launcher import identity
from abplatform.client.launcher.agent_telemetry import has_own_collector, telemetry_settings
from abplatform.client.launcher.applying import apply_plan, with_settings
from abplatform.client.launcher.conversations import Conversation, LaunchLog
from abplatform.client.launcher.launch_files import place_of, save_files
from abplatform.client.launcher.launch_plan import DEFAULT_SURFACE, LaunchPlan
from abplatform.client.launcher.programs import become, find_program
from abplatform.client.launcher.shipped_flags import last_shipped, remember_shipped
from abplatform.client.reports import report_obstacles
from abplatform.client.sync.background import sync_in_background
from abplatform.errors import InputError, quote, unknown
from abplatform.events import acted_signal
from abplatform.flags.hashing import seed_of

SERVER_SECONDS = 0.6  # for all requests together, so that the agent starts within a second
T = TypeVar("T")


class Launch(NamedTuple):
    arguments: Sequence[str]  # all that follow the program, the user's too
    environment: Mapping[str, str] = {}
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


def run(command: Sequence[str], *, dry_run: bool = False) -> None:
    """Whatever goes wrong on our side, the agent still starts."""
    if not command:
        raise InputError(f"Name the agent, as in `abplatform run -- claude`. It can be {', '.join(AGENTS)}.")
    program = find_program(command[0])
    if program is None and not dry_run:
        print(f"abplatform: {quote(command[0])} is not installed, or not on PATH.", file=sys.stderr)
        sys.exit(127)
    try:
        launch = _prepare(command, dry_run=dry_run)
    except Exception as error:
        launch = Launch(command[1:], warnings=[f"starting {command[0]} unchanged: {explain(error)}"])
    words = [command[0], *launch.arguments]
    for warning in launch.warnings:
        print(f"abplatform: {warning}", file=sys.stderr, flush=True)
    if dry_run or program is None:
        shown = {
            name: "(the key)" if name.endswith("HEADERS") else value
            for name, value in launch.environment.items()
        }
        print(
            *launch.notes,
            *(f"{name}={shlex.quote(value)}" for name, value in shown.items()),
            shlex.join(words),
            sep="\n",
        )
        return
    become(program, words, {**os.environ, **launch.environment})


def _prepare(command: Sequence[str], *, dry_run: bool) -> Launch:
    name, arguments = Path(command[0]).stem, command[1:]
    if name not in AGENTS:
        raise InputError(unknown("agent", name, AGENTS))
    if _is_chore(AGENTS[name], arguments):
        return Launch(arguments, notes=["This holds no conversation, so nothing is changed."])
    if os.getenv("ABPLATFORM_LAUNCHED"):
        note = "An agent that was launched earlier started this one, which inherits its settings."
        return Launch(arguments, notes=[note])

    agent, laptop, save = AGENTS[name], this_laptop(), place_of if dry_run else save_files
    connection = laptop.connection
    context = {"surface": os.getenv("ABPLATFORM_SURFACE") or DEFAULT_SURFACE, **laptop.attributes}
    context |= {"user": user_id(), "client": agent.client}
    log = LaunchLog(agent, arguments, connection.url, context["user"])
    context["session"] = log.earlier.session if log.earlier else os.urandom(12).hex()
    patience = _Patience(SERVER_SECONDS)
    try:
        flags = patience.wait_for(lambda: connection.fetch_flags(timeout=SERVER_SECONDS)).values()
    except FAILURES as error:
        if not dry_run:
            log.add(log.earlier)
        plan = LaunchPlan(agent, arguments, last_shipped(connection), laptop, context, clock.now())
        if not any(part.arm.settings or part.arm.profile for part in plan.parts):
            raise
        launch = apply_plan(plan, agent, Invocation(arguments, identity.for_hooks(context, plan)), save)
        return Launch(*launch, plan.notes, [f"starting {name} with only what was shipped: {explain(error)}"])
    remember_shipped(connection, flags)
    # The agent stamps its telemetry by this machine's clock, so the server must add the very same offset.
    offset_ms = round(connection.clock.offset / 1000)
    now = clock.now() + offset_ms * 1000
    skew = {"clock_offset_ms": str(offset_ms), "launched_at_ms": str(now // 1000)} if offset_ms else {}
    # A conversation that we cannot tell counts as one that begins now, and is in no run on sessions.
    resumed = log.earlier or (Conversation(context["session"], now, ()) if log.is_resumed else None)
    plan = LaunchPlan(agent, arguments, flags, laptop, context, now, resumed)
    seeds = [seed_of(exposure["experiment"], exposure["run"]) for exposure in plan.exposures]
    conversation: Conversation | None = resumed or Conversation(context["session"], now, seeds)
    if resumed and not log.earlier and not any(exposure["session"] for exposure in plan.exposures):
        # With no session of ours, the server leaves its cost in the session, and the arm, that it began in.
        conversation = None
        del context["session"]

    keeps_collector = has_own_collector(agent, arguments, connection)
    plain = Invocation(
        arguments, identity.for_hooks(context, plan) | identity.for_telemetry(context, plan, skew)
    )
    plain = with_settings(plain, telemetry_settings(agent, None if keeps_collector else connection), agent)
    launch = apply_plan(plan, agent, plain, save)
    if not dry_run:
        _insist_in_benchmark(plan)
        log.add(conversation)
        sync_in_background()
        with suppress(*FAILURES):
            patience.wait_for(lambda: _tell_server(connection, agent, plan, context, now))
    destination = "your own collector, which must pass it on" if keeps_collector else connection.url
    return Launch(*launch, [*plan.notes, f"Telemetry goes to {destination}."], plan.warnings)


def _is_chore(agent: Agent, arguments: Sequence[str]) -> bool:
    """A use that holds no conversation, and so must expose nobody."""
    asks_about_it = {"-h", "--help", "-v", "-V", "--version"}.intersection(arguments)
    return bool(asks_about_it or agent.chores.intersection(arguments[:1]))


def _insist_in_benchmark(plan: LaunchPlan) -> None:
    """There, an agent that started unchanged would be measured as if it had the variant."""
    if os.getenv("ABPLATFORM_BENCH_SPOOL") and plan.obstacles.get(
        key := os.getenv("ABPLATFORM_EXPERIMENT", "")
    ):
        sys.exit(next(line for line in (*plan.warnings, *plan.notes) if line.startswith(key)))


def _tell_server(
    connection: Connection, agent: Agent, plan: LaunchPlan, context: Mapping[str, str], now: int
) -> None:
    """Telemetry repeats the exposures, but an arm whose agent crashes or goes quiet must be seen too."""
    stamp = {"id": "launch", "time": clock.to_datetime(now).isoformat()}
    who = {name: context.get(name) for name in ("user", "session", "client", "surface")}
    # A profile with hooks has acted only when one of them has.
    acted = [
        {
            **stamp,
            **who,
            "id": os.urandom(12).hex(),
            "type": "signal",
            "name": acted_signal(part.flag.key),
            "value": 1,
        }
        for part in plan.parts
        if part.answer.reason == "SPLIT" and part.is_whole and part.arm.profile and not part.arm.has_hooks
    ]
    if plan.exposures:
        connection.send(
            batch_of([*(each | stamp for each in plan.exposures), *acted]), timeout=SERVER_SECONDS
        )
    memory = state_folder() / "obstacles.json"
    report_obstacles(connection, context["user"], agent=agent.command, found=plan.obstacles, memory=memory)


class _Patience:
    """A socket's time-out covers neither name look-ups nor an answer that trickles in."""

    def __init__(self, seconds: float) -> None:
        self._seconds_left = seconds

    def wait_for(self, request: Callable[[], T]) -> T:
        answers: list[T] = []
        errors: list[Exception] = [TimeoutError("the server did not answer in time")]

        def ask() -> None:
            try:
                answers.append(request())
            except FAILURES as error:
                errors.append(error)

        thread, asked_at = threading.Thread(target=ask, daemon=True), time.monotonic()
        thread.start()
        thread.join(max(self._seconds_left, 0))
        self._seconds_left -= time.monotonic() - asked_at
        if not answers:
            raise errors[-1]
        return answers[0]
