"""The status, and the rule by which a problem ages."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple, Self, get_args

from pydantic import BaseModel

from abplatform import clock
from abplatform.store.events.rejections import RECENT

# Urgent: harm could go unstopped, or nobody would hear of it. Only a minor problem needs no attention.
Level = Literal["urgent", "attention", "minor"]
# Within a level, an earlier topic is the worse.
Topic = Literal["database", "kill_switch", "alerts", "files", "events", "requests", "prices", "laptops"]


class Sender(BaseModel):
    key: str | None  # its name. None for an import, and for a key that we do not know
    count: int | None = None


class Problem(BaseModel):
    topic: Topic
    level: Level
    title: str
    details: list[str] = []
    fix: str = ""
    count: int | None = None
    senders: list[Sender] = []
    last_at: datetime | None = None
    link: str | None = None


class Client(BaseModel):
    name: str
    event_types: list[str]
    last_at: datetime | None


class Status(BaseModel):
    headline: str
    problems: list[Problem]  # they need attention, and the worst is first
    minor: list[Problem]  # these have stopped, or do no harm
    well: dict[Topic, str]
    clients: list[Client]
    undelivered_alerts: int

    @classmethod
    def of(
        cls, found: Iterable[Problem], well: dict[Topic, str], clients: list[Client], undelivered: int
    ) -> Self:
        """What is `well` is said only of the topics that need no attention."""
        ranked = sorted(found, key=_rank)
        problems = [each for each in ranked if each.level != "minor"]
        minor = sorted(
            ranked[len(problems) :], key=lambda e: -(e.last_at.timestamp() if e.last_at else 2**63)
        )
        troubled = {each.topic for each in problems}
        return cls(
            headline=Marker.of(problems).words,
            problems=problems,
            minor=minor,
            well={topic: words for topic, words in well.items() if topic not in troubled},
            clients=clients,
            undelivered_alerts=undelivered,
        )


class Marker(NamedTuple):
    """The status in brief."""

    problems: int
    tone: Literal["good", "warn", "bad"]
    words: str
    undelivered: int

    @classmethod
    def of(cls, problems: list[Problem], undelivered: int = 0) -> Self:
        if not (count := len(problems)):
            return cls(0, "good", "All is well", undelivered)
        words = "1 thing needs attention" if count == 1 else f"{count:,} things need attention"
        is_urgent = any(each.level == "urgent" for each in problems)
        return cls(count, "bad" if is_urgent else "warn", words, undelivered)


def _rank(problem: Problem) -> tuple[int, int, int]:
    return get_args(Level).index(problem.level), get_args(Topic).index(problem.topic), -(problem.count or 0)


def level_by_age(last_at: int, now: int) -> Level:
    return "attention" if last_at > now - RECENT else "minor"


def senders_of(counts: Counter[str | None]) -> list[Sender]:
    return [Sender(key=key, count=count) for key, count in counts.most_common()]


def moment(instant: int | None) -> datetime | None:
    return clock.to_datetime(instant) if instant else None
