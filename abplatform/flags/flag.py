"""A flag as it is served: all that the server, the SDK and the launcher need to answer alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from abplatform import clock
from abplatform.config.versions import in_range
from abplatform.days import Calendar, fault_of
from abplatform.flags.hashing import bucket, bucket_after, conceal, fnv1a32, seed_of
from abplatform.text import EXPOSURE_CONTEXT, MAX_ATTRIBUTES, MAX_TEXT_LENGTH, scalar_text
from abplatform.units import Unit

MAX_REMEMBERED_UNITS = 10_000
_NEVER = 2**63
Reason = Literal["SPLIT", "STATIC", "TARGETING_MATCH", "DISABLED"]


class Answer(NamedTuple):
    variant: str
    value: Any
    reason: Reason  # only SPLIT enrols the unit
    why: str


class Flag:
    """Built from the JSON that `/v1/flags` serves. Keys that it does not know are passed over."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        self.document = document
        self.key: str = document["key"]
        self.run: int = document["run"]
        self._starts_at: int = document["starts_at"] or _NEVER
        self._ends_at: int = document["ends_at"] or _NEVER
        try:
            self.unit = Unit(document["unit"])
        except ValueError:  # a newer server's unit: enrol nobody, and still hear of a stop or a ship
            self.unit, self._starts_at = Unit.USER, _NEVER
        self.is_by_user = self.unit.is_whole_user  # kept, since asking the Unit each time slows evaluation
        days = document.get("days")  # only where days are the unit, and the run is not closed
        self.calendar = Calendar(days["offsets"]) if days else None
        self.first_day: str = days["first"] if days else ""
        self.targeting: Mapping[str, frozenset[str] | str] = {
            name: condition if isinstance(condition, str) else frozenset(condition)
            for name, condition in document["targeting"].items()
        }
        self._concealed = frozenset(document.get("concealed", ()))
        self.values: dict[str, Any] = {variant["name"]: variant["value"] for variant in document["variants"]}
        self.control = next(iter(self.values))
        self.seed = seed_of(self.key, self.run)
        # It changes when the server deletes users, so that one who returns is exposed again.
        self.exposure_scope: str = self.seed + document.get("deletions", "")
        self._kept = [*dict.fromkeys([*EXPOSURE_CONTEXT, *document["segments"], *self.targeting])]
        del self._kept[MAX_ATTRIBUTES:]
        self.asked_about = self._kept[len(EXPOSURE_CONTEXT) :]
        self.launcher_hashes_pseudonyms: bool = document.get("launcher_hashes_pseudonyms", True)
        self.is_holdout: bool = document["is_holdout"]
        self.holdouts = [(Flag(held["flag"]), held["applies"]) for held in document["holdouts"]]
        self.layer: Mapping[str, Any] | None = document["layer"]
        self._assigned: dict[str, Answer] = {}
        self._seed_state = fnv1a32(self.seed)

        self._stopped = stopped = {variant["name"] for variant in document["variants"] if variant["stopped"]}
        shipped = document["shipped"]
        self.is_stopped = shipped in stopped if shipped else len(stopped) == len(self.values) - 1
        self.shipped: Answer | None = None
        if shipped is not None:
            self.shipped = Answer(
                shipped, self.values[shipped], "TARGETING_MATCH" if self.targeting else "STATIC", "shipped"
            )
        self._outside = self.the_control("STATIC", "outside the rollout")
        self.buckets: list[tuple[int, int, Answer]] = []
        for variant in document["variants"]:
            answer = Answer(variant["name"], variant["value"], "SPLIT", "assigned")
            if variant["stopped"]:
                answer = self.the_control("DISABLED", "the assigned variant was stopped")
            first, past = variant["buckets"]
            self.buckets.append((first, past, answer))

    def the_control(self, reason: Reason, why: str) -> Answer:
        return Answer(self.control, self.values[self.control], reason, why)

    def is_enrolling(self, now: int) -> bool:
        return self._starts_at <= now < self._ends_at

    def is_comparing(self, now: int) -> bool:
        return self.is_enrolling(now) and not (self.is_stopped or self.shipped)

    def still_gives(self, variant: str, run: int, now: int) -> bool:
        """Whether a conversation keeps the variant that it began with, or else goes to the control."""
        if run != self.run or variant in self._stopped or variant not in self.values:
            return False
        if variant == self.control:
            return True
        return self.shipped.variant == variant if self.shipped else self.is_enrolling(now)

    def day_of(self, began_at: int, given: object = None) -> str | None:
        """A conversation's day, which is the one that its caller gives, if any. None for other units."""
        if self.calendar is None:
            return None
        return str(given) if given else self.calendar.day_at(began_at)

    def evaluate(
        self, unit_id: str | None, attributes: Mapping[str, object], now: int, day: str | None = None
    ) -> Answer:
        """In this order: stop, ship, experiment, control. `serve` adds holdouts."""
        if self.is_stopped:
            return self.the_control("DISABLED", "stopped")
        if self.shipped is None and not self._starts_at <= now < self._ends_at:
            return self.the_control("STATIC", "the experiment is not running")
        if self.targeting:
            for name, condition in self.targeting.items():
                if not _matches(
                    attributes.get(name), condition, self.seed if name in self._concealed else None
                ):
                    return self.the_control("STATIC", f"not targeted: {name}")
        if self.shipped is not None:
            return self.shipped
        if unit_id is None:
            return self.the_control("STATIC", f"no {self.unit} id was given")
        if (answer := self._assigned.get(unit_id)) is None:
            if day and self.calendar:
                tomorrow = self.calendar.day_at(now + clock.DAY)
                if fault := fault_of(day, first=self.first_day, tomorrow=tomorrow):
                    return self.the_control("STATIC", f"the conversation's day {fault}")
            if len(self._assigned) >= MAX_REMEMBERED_UNITS:
                self._assigned.clear()
            answer = self._assigned[unit_id] = self._assign(unit_id)
        return answer

    def _assign(self, unit_id: str) -> Answer:
        if self.layer and bucket(self.layer["seed"], unit_id) not in range(*self.layer["buckets"]):
            return self.the_control("STATIC", "in another part of the layer")
        place = bucket_after(self._seed_state, unit_id)
        for first, past, answer in self.buckets:
            if first <= place < past:
                return answer
        return self._outside

    def exposure(
        self,
        answer: Answer,
        user: object,
        session: object,
        context: Mapping[str, object],
        day: str | None = None,
    ) -> dict[str, Any]:
        """The event, less its id and time. Of the context it keeps only what we or this flag ask about."""
        kept = {
            name: value
            for name in self._kept
            if (value := context.get(name)) is not None and _is_label(value)
        }
        return {
            "type": "exposure",
            "user": user,
            "session": None if self.is_by_user else session,
            "experiment": self.key,
            "run": self.run,
            "variant": answer.variant,
            "attributes": kept,
        } | ({"day": day} if self.calendar else {})


def _is_label(value: object) -> bool:
    text = scalar_text(value)
    return text is not None and len(text) <= MAX_TEXT_LENGTH and text.isprintable()


def _matches(given: object, condition: frozenset[str] | str, salt: str | None) -> bool:
    if isinstance(given, list):
        return any(_matches(item, condition, salt) for item in given if not isinstance(item, list))
    if (text := scalar_text(given)) is None:
        return False
    if isinstance(condition, str):
        return in_range(text, condition)
    return (conceal(salt, text) if salt else text) in condition
