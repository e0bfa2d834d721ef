"""Find the reports that different reporters made of one event, and join them.

Reporters share no ids: Codex and Gemini CLI put none in their telemetry. So reports are twins if they
agree in what they say and are nearest in time. Two reports of one reporter are never twins.
"""

import heapq
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from abplatform import clock
from abplatform.events import AGENT_ITSELF, GATEWAY, REPORTERS, TRANSCRIPT, Event, tier_of

# A transcript may stamp a call or a tool's result only once the other tools of its turn have ended.
FURTHEST_APART = 15 * clock.MINUTE
_APART = {"model_call": FURTHEST_APART, "tool_call": 5 * clock.MINUTE}
_USUALLY_APART = 2 * clock.MINUTE
_AT_ONCE = 2 * clock.SECOND
_TRANSCRIPT_KNOWS_BEST = ("task", "thread", "result_chars", "result_tokens")

Twins = list[Event]  # one report of each reporter at most, the one that is believed most first
Rule = Callable[[Event], tuple[Hashable, int] | None]  # what twins agree in, and how far apart they can be


def likeness(kind: str, client: str | None, name: str | None, input_tokens: int | None) -> Hashable:
    """All twins agree in this. Not in output tokens, since a transcript may have a count from mid-reply."""
    return kind, client, input_tokens if kind == "model_call" else None if kind == "task" else name


def reach(kind: str) -> int:
    return FURTHEST_APART if kind == "task" else _APART.get(kind, _USUALLY_APART)


def _same_task(event: Event) -> tuple[Hashable, int] | None:
    return (event.task, FURTHEST_APART) if event.type == "task" and event.task else None


def _same_counts(event: Event) -> tuple[Hashable, int] | None:
    is_counted = event.type == "model_call" and event.input_tokens
    return (event.output_tokens, FURTHEST_APART) if is_counted else None


def _same_counts_and_session(event: Event) -> tuple[Hashable, int] | None:
    return (counts := _same_counts(event)) and ((event.session, counts[0]), counts[1])


def _same_session(event: Event) -> tuple[Hashable, int]:
    return event.session, _APART.get(event.type, _USUALLY_APART)


_RULES: tuple[Rule, ...] = (
    _same_task,
    _same_counts_and_session,
    _same_counts,
    _same_session,
    lambda _: (None, _AT_ONCE),  # where it is not known which launch a conversation was in
)


def find_twins(reports: Iterable[Event]) -> list[Twins]:
    """Every report is in one group. The result does not depend on their order."""
    alike: dict[Hashable, dict[str, list[Twins]]] = defaultdict(lambda: defaultdict(list))
    for event in reports:
        key = event.user, event.grain, likeness(event.type, event.client, event.name, event.input_tokens)
        alike[key][event.reporter or AGENT_ITSELF].append([event])
    found = []
    for by_reporter in alike.values():
        groups, *others = (by_reporter[name] for name in REPORTERS if name in by_reporter)
        for theirs in others:
            groups = _paired(groups, theirs)
        found += groups
    return found


def _paired(ours: list[Twins], theirs: list[Twins]) -> list[Twins]:
    paired, left = [], [(side, group) for side, groups in enumerate((ours, theirs)) for group in groups]
    for rule in _RULES:
        lines = defaultdict(list)
        for place, (side, (event, *_)) in enumerate(left):
            if key := rule(event):
                lines[key].append((_moment(event), event.id, side, place))
        taken: set[int] = set()
        for (_, furthest), line in lines.items():
            for first, second in _nearest(sorted(line), furthest):
                paired.append(left[first][1] + left[second][1])
                taken |= {first, second}
        if not (left := [each for place, each in enumerate(left) if place not in taken]):
            break
    return paired + [group for _, group in left]


def _nearest(line: Sequence[tuple[int, str, int, int]], furthest: int) -> Iterator[list[int]]:
    """The places of pairs from two sides, the nearest first. Those are always neighbours among the rest."""
    before, after = list(range(-1, len(line) - 1)), list(range(1, len(line) + 1))
    gaps: list[tuple[int, int, int]] = []

    def offer(left: int, right: int) -> None:
        if line[left][2] != line[right][2] and (gap := line[right][0] - line[left][0]) <= furthest:
            heapq.heappush(gaps, (gap, left, right))

    for pair in pairwise(range(len(line))):
        offer(*pair)
    taken: set[int] = set()
    while gaps:
        _, left, right = heapq.heappop(gaps)
        if taken.isdisjoint((left, right)):
            taken |= {left, right}
            yield sorted((line[left][3], line[right][3]))
            left, right = before[left], after[right]
            if left >= 0:
                after[left] = right
            if right < len(line):
                before[right] = left
                if left >= 0:
                    offer(left, right)


def _moment(event: Event) -> int:
    """A task's is that of its prompt, at which a transcript stamps it. Others stamp the end of a duration."""
    if event.type == "task" and event.duration_ms and event.reporter != TRANSCRIPT:
        return event.time - round(event.duration_ms * 1000)
    return event.time


def joined(twins: Twins) -> Event:
    """Each fact as the first reporter that knows it gives it."""
    if len(twins) == 1:
        return twins[0]
    event = Event._make(
        next((v for v in values if v is not None), None) for values in zip(*twins, strict=True)
    )
    better: dict[str, Any] = {"reporter": "+".join(each.reporter or AGENT_ITSELF for each in twins)}
    if (last := twins[-1]).reporter == TRANSCRIPT:
        names = (*_TRANSCRIPT_KNOWS_BEST, *["duration_ms"] * (event.type == "task"))
        if event.type == "tool_call":
            # Even if the transcript has no outcome, because telemetry takes an interrupt for a failure.
            better["ok"] = last.ok
        better |= {name: value for name in names if (value := getattr(last, name)) is not None}
    if event.service_tier:  # one may know of the speed alone, and another of the region too
        better["service_tier"] = tier_of(*(each.service_tier for each in twins))
    gateway = next((each for each in twins if each.reporter == GATEWAY), None)
    if gateway and event.type == "model_call" and gateway.model:
        # An agent is told the model that it asked for, and any cost that it gives is that model's.
        better |= {"model": gateway.model, "provider": gateway.provider, "service_tier": gateway.service_tier}
        if gateway.credits is not None or gateway.model != event.model:
            better["credits"] = gateway.credits
        twins = [gateway, *twins]  # for its attributes, since it can also change the effort
    if event.type == "task":
        better["time"] = min(each.time for each in twins)
    if len(told := [each.attributes for each in twins if each.attributes]) > 1:
        attributes = {name: value for each in reversed(told) for name, value in json.loads(each).items()}
        better["attributes"] = json.dumps(attributes, ensure_ascii=False, sort_keys=True)
    return event._replace(**better)
