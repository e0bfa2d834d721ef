"""The main workloads. A ratio is our figure over the peer's: 0.5× the time is faster."""

import json
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import pandas as pd
import pyarrow as pa

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.notebook.reader import from_frame
from benchmarks.performance import otlp_bodies
from benchmarks.performance.clients import Server
from benchmarks.performance.dataset import EXPERIMENT_DAYS, KEY, START, Sent, bodies
from benchmarks.performance.meters import Cost, in_a_new_process, megabytes, peak_memory, seconds
from benchmarks.performance.peers import bare_inserts_per_second
from benchmarks.performance.report import Row
from benchmarks.performance.stage import REPEATS, RESULTS, Stage
from benchmarks.workspace import workspace

Rows = Iterator[Row]


def importing(stage: Stage) -> Rows:
    yield from _loading_rows(stage, "`import`", Cost(*stage.load()[:2]))


def _loading_rows(stage: Stage, work: str, cost: Cost) -> Rows:
    yield Row(work, cost.seconds, peer=stage.peers.load_seconds)
    yield Row(f"{work}, memory", cost.megabytes, "MB")


def first_commands(stage: Stage) -> Rows:
    """Straight after the import, beside the load peer."""
    waste = stage.command("waste", "--json")
    first = stage.command("results", KEY, "--json")
    control = json.loads(first.printed)["variants"]["control"]["metrics"]
    yield Row("First `results`", first.seconds, "s", stage.peers.load_seconds)
    yield Row("`waste`, beside that", waste.seconds, "s", first.seconds)
    for words in ("usage --by day", "power"):
        took = stage.command(*words.split()).seconds
        yield Row(f"`{words}`", took, "s", stage.peers.load_seconds)
    for metric, theirs in stage.peers.analysis.control_values.items():
        if theirs and not math.isclose(ours := control[metric]["value"], theirs, rel_tol=1e-6):
            raise RuntimeError(f"Control's {metric} is {ours}, and the analysis peer's is {theirs}.")


def frame(stage: Stage) -> Rows:
    """Memory is what the call adds to that of the frame."""
    yield from _loading_rows(
        stage, "`from_frame`", in_a_new_process(_frame_cost, stage.data.file(), stage.data.plan())
    )


def _frame_cost(file: Path, plan: Sent) -> Cost:
    usage = pd.read_csv(file, engine="pyarrow")
    pa.default_memory_pool().release_unused()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of reading it
    before = megabytes("VmRSS")
    return Cost(seconds(from_frame, usage, **plan), megabytes("VmHWM") - before)


def full_results(stage: Stage) -> Rows:
    """Asked for once the last new event is acknowledged, while the kill switch works on them too."""
    with stage.serving() as server:
        answers, took = [server.ask(RESULTS)], []
        for _ in range(REPEATS):
            server.send_all("/v1/events", stage.new_bodies())
            took.append(seconds(lambda: answers.append(server.ask(RESULTS))))
    if (
        len({json.dumps([arm["metrics"] for arm in each["variants"].values()]) for each in answers})
        <= REPEATS
    ):
        raise RuntimeError("The results did not count the new events.")
    work = "Full results in a server, after new events"
    yield Row(work, median(took), "s", stage.peers.analysis.seconds)


def kill_switch(stage: Stage) -> Rows:
    work = "A kill-switch pass, after new events"
    yield Row(work, stage.passes().seconds, "s", stage.peers.analysis.seconds)


def ingest(stage: Stage) -> Rows:
    """Batches of 500 on 16 connections to two workers. The peer is bare inserts, with no server running."""
    count = min(100_000, stage.data.events // 5)

    def rate(server: Server) -> float:
        sent = bodies(stage.data.new_events(count))
        server.send_all("/v1/events", stage.new_bodies())
        return count / seconds(server.send_all, "/v1/events", sent)

    with stage.serving({"ABPLATFORM_CHECK_SECONDS": "86400"}, workers=2) as server:
        idle = rate(server)
    stage.settle()
    bare = bare_inserts_per_second(stage.space.database, stage.data.new_events(count))
    yield Row("Ingest, kill switch idle", idle, "events/s", bare)
    stage.settle()
    with stage.serving(workers=2) as server:
        yield Row("Ingest, kill switch running", rate(server), "events/s", bare)
        yield _otlp(stage, server)
        yield _flags_during_ingest(server, bodies(stage.data.new_events(count)))


def _otlp(stage: Stage, server: Server) -> Row:
    """The peer is `json.loads` on the same bodies."""
    count = min(2000, stage.data.events // 100)
    units = islice(cycle(stage.data.exposures(KEY, START, stage.data.sessions())), count + 50)
    sent = [otlp_bodies.logs(unit | {"task": n}) for n, unit in enumerate(units)]
    stage.settle()
    server.send_all("/v1/logs", sent[count:])
    took = seconds(server.send_all, "/v1/logs", sent[:count])
    stage.settle()
    parsing = min(seconds(lambda: all(map(json.loads, sent[:count]))) for _ in range(REPEATS))
    records = count * otlp_bodies.RECORDS
    return Row("OTLP logs as Claude Code sends them", records / took, "records/s", records / parsing)


def _flags_during_ingest(server: Server, sent: list[bytes]) -> Row:
    """At 100 a second, during ingest at full speed."""
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(server.send_all, "/v1/events", sent)
        delays = sorted(server.evaluation_delays(sending.done))
        sending.result()
    return Row("A flag during ingest, 99th percentile", delays[len(delays) * 99 // 100])


def new_experiment(stage: Stage) -> Rows:
    """From the moment its exposures are stored."""
    run = stage.define("latest", START + clock.HOUR)
    stage.store(stage.data.exposures(run.key, START + clock.HOUR, stage.data.sessions()))
    took = seconds(analyse, stage.space.database, run, now=clock.now())
    stage.stop(run.key)
    yield Row("First results of a new experiment", took, "s", stage.peers.analysis.seconds)


def twenty_experiments(stage: Stage) -> Rows:
    """They start an hour apart. The peer is a pass over one experiment, just before."""
    one, others = stage.passes(), [f"other-{n}" for n in range(1, 20)]
    for hours, key in enumerate(others, 1):
        stage.enrol(key, START + hours * clock.HOUR)
    stage.settle()
    twenty = stage.passes()
    stage.stop(*others)
    yield Row("A pass over 20 experiments", twenty.seconds, "s", one.seconds)
    yield Row("A pass over 20 experiments, memory", twenty.megabytes, "MB", one.megabytes)


def twice_the_history(stage: Stage) -> Rows:
    """Twice the days are stored, and the running experiment is twice as old. The peer is timed first."""
    one = stage.passes()
    stage.stop(*stage.running)
    stage.command("import", stage.data.file(earlier=True))
    stage.enrol("older", START - EXPERIMENT_DAYS * clock.DAY)
    stage.settle()
    yield Row("A pass with twice the history", stage.passes().seconds, "s", one.seconds)


def memory(stage: Stage) -> Rows:
    """In a new database, where every user is active on each of 14 days. PostgreSQL's is not counted."""
    data = replace(stage.data, shape="crowd")
    with workspace(stage.space.postgres) as space:
        (crowd := Stage(space, data, stage.peers)).load()
        crowd.settle()
        with crowd.serving(warm=False) as server, peak_memory(server.pid) as peak:
            server.ask(RESULTS)
            server.send_all("/v1/events", crowd.new_bodies())
            users = sum(arm["units"] for arm in server.ask(RESULTS)["variants"].values())
    yield Row(f"Memory of `serve`, {users:,} users over 14 days", peak[0], "MB")
