"""What has become of an alert, as people read it."""

from collections.abc import Sequence
from typing import NamedTuple

from abplatform.store.runs.alerts import Delivery
from abplatform.text import counted

NO_RECEIVER = "It was sent to no receiver."


class Outcome(NamedTuple):
    words: str
    tone: str


def outcome(deliveries: Sequence[Delivery]) -> Outcome:
    """Over all receivers."""
    missed = [each for each in deliveries if not each.delivered_at]
    if not deliveries:
        return Outcome("Not delivered", "warn")
    if not missed:
        return Outcome("Delivered", "good")
    if len(missed) < len(deliveries):
        return Outcome("Partly delivered", "warn")
    is_on_its_way = all(each.next_at and not each.last_error for each in missed)
    return Outcome("Being sent", "plain") if is_on_its_way else Outcome("Not delivered", "bad")


def sentences(deliveries: Sequence[Delivery]) -> list[str]:
    """One for each receiver."""
    return [_sentence(each) for each in sorted(deliveries, key=lambda each: each.receiver)] or [NO_RECEIVER]


def _sentence(delivery: Delivery) -> str:
    name, tries = delivery.receiver, counted(delivery.attempts, "try", "tries")
    if delivery.delivered_at:
        return f"It was delivered to {name}."
    if not delivery.last_error:
        return f"It is waiting to be sent to {name}." if delivery.next_at else f"It was never sent to {name}."
    then = "It will be tried again." if delivery.next_at else "It was given up."
    return f"It has not reached {name} after {tries} ({delivery.last_error}). {then}"
