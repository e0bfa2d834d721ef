"""One simulated session in a few events, under a harness that a variant may have changed.

Calibration and planning rest on its spreads. The demo's sessions come from `conversation`.
"""

import json
import math
from dataclasses import dataclass, fields
from random import Random
from typing import Any

from abplatform import clock
from abplatform.simulation.team import Session

LARGE_MODEL = "simulated-large"
SMALL_MODEL = "simulated-small"
PRICES_PER_MILLION = {
    LARGE_MODEL: {"input": 3, "cache_read": 0.3, "cache_write": 3.75, "cache_write_1h": 6, "output": 15},
    SMALL_MODEL: {"input": 1, "cache_read": 0.1, "cache_write": 1.25, "cache_write_1h": 2, "output": 5},
}
PRICE_FILE = json.dumps(PRICES_PER_MILLION)
TOKENS_PER_SIZE = 140_000
CONTEXT_TOKENS = 180_000

SentEvent = dict[str, Any]


@dataclass(frozen=True)
class Harness:
    """Multiples of how the unchanged agent behaves."""

    tokens_per_call: float = 1.0
    calls_per_task: float = 1.0
    seconds_per_task: float = 1.0
    task_success: float = 1.0
    edit_failures: float = 1.0
    reruns: float = 1.0
    parallel_subagents: float = 1.0
    large_model_share: float = 1.0

    def __mul__(self, other: "Harness") -> "Harness":
        return Harness(*(getattr(self, field.name) * getattr(other, field.name) for field in fields(self)))


class _Work:
    def __init__(self, session: Session, harness: Harness) -> None:
        self.session, self.harness = session, harness
        self.random = Random(session.seed)
        self.now = session.starts_at
        self.events: list[SentEvent] = []

    def emit(self, kind: str, **values: object) -> None:
        session = self.session
        self.events.append(
            {
                "id": f"{session.id}e{len(self.events)}",
                "type": kind,
                "time": clock.to_datetime(self.now).isoformat(),
                "user": session.user,
                "session": session.id,
                "surface": session.surface,
                **values,
            }
        )

    def about(self, mean: float) -> int:
        """A whole number with exactly this mean."""
        return int(mean + self.random.random())

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def task(self, tokens: float) -> None:
        harness, random = self.harness, self.random
        usual_calls = max(random.uniform(1.5, 3), tokens / CONTEXT_TOKENS)
        seconds = 70 * random.lognormvariate(0, 0.45) * harness.seconds_per_task
        calls = max(1, self.about(usual_calls * harness.calls_per_task))
        for _ in range(calls):
            self.now += int(seconds / calls * clock.SECOND)
            self.model_call(int(tokens / usual_calls * harness.tokens_per_call))
        if self.chance(0.6):
            self.emit(
                "tool_call", name="edit", ok=not self.chance(0.08 * harness.edit_failures), duration_ms=40
            )
        if self.chance(0.1):
            self.two_subagents(seconds / 3)
        if self.chance(0.07 * harness.reruns):
            self.emit("signal", name="command_rerun", value=1)
        self.emit("task", ok=self.chance(0.85 * harness.task_success), duration_ms=round(seconds * 1000))
        self.now += int(random.expovariate(1 / 120) * clock.SECOND)

    def model_call(self, tokens: int) -> None:
        self.emit(
            "model_call",
            model=LARGE_MODEL if self.chance(self.harness.large_model_share) else SMALL_MODEL,
            input_tokens=tokens,
            cache_read_tokens=int(tokens * 0.88),
            cache_write_tokens=int(tokens * 0.1),
            output_tokens=int(tokens * self.random.uniform(0.005, 0.015)),
        )

    def two_subagents(self, seconds: float) -> None:
        self.emit("tool_call", name="subagent", ok=True, duration_ms=round(seconds * 1000))
        second = seconds * self.random.uniform(0.5, 1)
        if not self.chance(self.harness.parallel_subagents):
            self.now += int(second * clock.SECOND)
        self.emit("tool_call", name="subagent", ok=True, duration_ms=round(second * 1000))


def session_events(session: Session, harness: Harness) -> list[SentEvent]:
    work = _Work(session, harness)
    tasks = max(1, work.about(1.3 * math.sqrt(session.size)))
    for _ in range(tasks):
        work.task(TOKENS_PER_SIZE * session.size / tasks)
    return work.events
