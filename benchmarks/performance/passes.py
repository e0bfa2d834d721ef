"""Kill-switch passes. This module imports little, because its process's memory is measured."""

import gc
import json
from statistics import median

from abplatform import clock
from abplatform.monitor.kill_switch import KillSwitch
from abplatform.store.events.ingest import ingest
from abplatform.store.opening import open_database
from benchmarks.performance.meters import Cost, megabytes, seconds


def pass_cost(url: str, rounds: list[list[bytes]], keys: set[str]) -> Cost:
    """The median of a pass after each round of new events, once a first pass has warmed the switch."""

    def check() -> None:
        findings = switch.check_running()
        if not keys <= {finding.experiment for finding in findings if finding.kind != "failed"}:
            raise RuntimeError(f"The pass did not look at every experiment: {findings}")

    gc.set_threshold(50_000)  # as in `serve`
    with open_database(url) as database:
        switch, took = KillSwitch(database), []
        check()
        for bodies in rounds:
            for body in bodies:
                if rejected := ingest(database, json.loads(body)["events"], now=clock.now()):
                    raise rejected[0].error
            took.append(seconds(check))
    return Cost(median(took), megabytes("VmHWM"))
