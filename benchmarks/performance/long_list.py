"""The list of experiments, with 200 of them in every state."""

import json
import time
from collections.abc import Iterator
from statistics import median

import httpx

from abplatform import clock
from abplatform.store.runs.apply import apply
from abplatform.store.runs.stops import stop_by_hand
from benchmarks.performance.dataset import START
from benchmarks.performance.meters import seconds
from benchmarks.performance.report import Row
from benchmarks.performance.stage import Stage

COUNTS = {"running": 20, "shipped": 50, "stopped": 30, "ended": 80, "draft": 20}
PENDING = "Being computed"


def fill(stage: Stage) -> None:
    """Each but the drafts has all users, for 7 to 11 days or until now."""
    space, plans = stage.space, {}
    for state, count in COUNTS.items():
        for n in range(count):
            key, start = f"{state}-{n}", START + n % 3 * clock.DAY
            plans[key] = stage.data.plan(start) | {
                "hypothesis": f"Change {n} saves.",
                "owner": f"team-{n % 7}",
            }
            if state == "draft":
                del plans[key]["start"]
            elif state in ("ended", "shipped"):
                plans[key]["end"] = clock.to_datetime(start + (7 + n % 5) * clock.DAY).isoformat()

    def apply_all(reason: str = "") -> None:
        for key, plan in plans.items():
            (space.folder / f"{key}.yaml").write_text(json.dumps(plan), encoding="utf-8")
        if errors := apply(
            space.database, space.folder, actor="benchmark", now=clock.now(), reason=reason
        ).errors:
            raise ValueError(errors)

    apply_all()
    for key in (key for key in plans if not key.startswith("draft")):
        stage.expose(key)
        if key.startswith("stopped"):
            stop_by_hand(
                space.database, key, None, reason="Done", actor="benchmark", now=START + 9 * clock.DAY
            )
        elif key.startswith("shipped"):
            plans[key]["ship"] = "new"
    apply_all("It is only a benchmark.")


def two_hundred(stage: Stage) -> Iterator[Row]:
    fill(stage)
    stage.settle()
    for is_restart in (False, True):
        with (
            stage.serving(warm=False) as server,
            httpx.Client(base_url=server.url, timeout=900, trust_env=False) as http,
        ):
            http.headers.update({"Authorization": f"Bearer {server.key}", "Connection": "close"})

            def load(path: str = "/") -> str:
                return http.get(path).raise_for_status().text

            started = time.perf_counter()
            when = "after a restart" if is_restart else "with no stored results"
            yield Row(f"The list of 200, {when}", seconds(load))
            if not is_restart:
                while PENDING in load():
                    time.sleep(3)
                yield Row("The list of 200, until all are computed", time.perf_counter() - started)
                time.sleep(1)  # for the analyst to store the last
                continue
            for name, path in (("a live update", "/"), ("a search", "/?q=TEAM-3")):
                yield Row(f"The list of 200, {name}", median(seconds(load, path) for _ in range(9)))
            yield Row("The list of 200, its size", len(load().encode()) / 1000, "kB")
