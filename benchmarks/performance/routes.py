"""Every route and page of a running server: its first answer, and the median of the next three."""

import json
import re
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import httpx

from benchmarks.performance import otlp_bodies
from benchmarks.performance.dataset import BATCH, KEY, LAST_WEEK, START
from benchmarks.performance.report import Row, amount, attempt
from benchmarks.performance.stage import REPEATS, Stage

ROUTES = [
    "GET /healthz",
    "GET /metrics",
    "GET /v1/flags",
    "GET /v1/flags/stream",
    "GET /api/features/{flags_key}",
    "GET /sub/{flags_key}",
    "GET /",
    "GET /savings.json",
    "GET /experiments/{key}",
    "GET /experiments/{key}?by=surface",
    "GET /experiments/{key}?since={last_week}",
    "GET /experiments/{key}/scorecard.csv",
    "GET /experiments/{key}/report.html",
    "GET /experiments/{key}/sessions",
    "GET /experiments/{key}/sessions.csv",
    "GET /api/experiments/{key}",
    "GET /sessions",
    "GET /session?user={user}&id={session}",
    "GET /spend",
    "GET /spend.{form}",
    "GET /usage",
    "GET /usage.{form}",
    "GET /planner",
    "GET /planner?effect=5",
    "GET /history",
    "GET /alerts",
    "GET /api/status",
    "GET /status?user={user}&session={session}",
    "GET /static/plotly.min.js",
    "GET /static/style.css",
    "GET /client/{name}",
    "GET /v1/keys/self",
    "GET /sign-in",
    "POST /ofrep/v1/evaluate/flags/{key}",
    "POST /ofrep/v1/evaluate/flags",
    "POST /v1/events",
    "POST /v1/keys",
    "POST /v1/reports",
    "POST /v1/gateway/note",
    "POST /v1/logs",
    "POST /v1/traces",
    "POST /v1/metrics",
    "POST /experiments/{key}/stop",
    "POST /sign-in",
    "POST /sign-out",
]


def every_route(stage: Stage) -> Iterator[Row]:
    stage.define_empty("stopped")
    unit = stage.data.exposures(KEY, START, stage.data.sessions())[0]
    values = unit | {"key": KEY, "form": "csv", "last_week": LAST_WEEK, "flags_key": stage.space.key("flags")}
    values["name"] = "abplatform.pyz"
    with (
        stage.serving(warm=False) as server,
        httpx.Client(base_url=server.url, timeout=900, trust_env=False) as http,
    ):
        http.headers["Authorization"] = f"Bearer {server.key}"

        def form_of_a_signed_in_browser() -> dict[str, Any]:
            http.post("/sign-in", data={"key": server.key})
            return {"data": {"csrf": re.findall(r'name="csrf" value="(\w+)"', http.get("/alerts").text)[0]}}

        context = {"context": {"targetingKey": unit["user"], "session": unit["session"]}}
        contents: dict[str, Callable[[], dict[str, Any]]] = {
            "/ofrep/v1/evaluate/flags/{key}": lambda: {"json": context},
            "/ofrep/v1/evaluate/flags": lambda: {"json": context},
            "/v1/events": lambda: {"json": {"events": stage.data.new_events(BATCH)}},
            "/v1/keys": lambda: {"json": {"user": f"laptop-{time.time_ns()}"}},
            "/v1/reports": lambda: {
                "json": {"user": unit["user"], "transcripts": [{"agent": "claude", "read": 100}]}
            },
            "/v1/gateway/note": lambda: {"json": {"user": unit["user"], "id": "0" * 32}},
            "/v1/logs": lambda: {"json": json.loads(otlp_bodies.logs(unit | {"task": time.time()}))},
            "/v1/traces": lambda: {"json": otlp_bodies.traces(unit["user"], unit["session"])},
            "/v1/metrics": lambda: {"json": otlp_bodies.metrics(unit["user"])},
            "/experiments/{key}/stop": lambda: {
                "url": "/experiments/stopped/stop",
                "data": {"reason": "Done"},
            },
            "/sign-in": lambda: {"data": {"key": server.key}},
            "/sign-out": form_of_a_signed_in_browser,
        }

        def answer_seconds(route: str) -> float:
            method, path = route.split()
            request: dict[str, Any] = {"url": path.format(**values)}
            request |= contents[path]() if method == "POST" else {}
            started = time.perf_counter()
            with http.stream(method, **request) as response:
                if response.is_error:
                    raise RuntimeError(f"{response.status_code} {response.read()[:200]!r}")
                is_stream = "event-stream" in response.headers.get("content-type", "")
                next(response.iter_raw()) if is_stream else response.read()
            return time.perf_counter() - started

        for route in ROUTES:
            first = attempt(f"`{route}`", answer_seconds, route)
            if not first.error:
                later = median(answer_seconds(route) for _ in range(REPEATS))
                first = first._replace(note=f", then {amount(later)}")
            yield first
