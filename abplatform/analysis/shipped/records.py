"""Shipped savings, as the list and the JSON give them."""

from datetime import datetime
from typing import Literal

from abplatform.analysis.metric_result import Part

Basis = Literal["holdout", "experiments", "both"]


class Saved(Part):
    """Below 0 is an added cost. An end is None where the data does not give one yet."""

    dollars: float
    low: float | None
    high: float | None


class Total(Saved):
    basis: Basis


class HoldoutSaving(Part):
    """What was really saved, so it leaves out the users who were held out."""

    experiment: str
    run: int
    since: datetime
    until: datetime | None
    days: float  # of usage that it measured
    so_far: Saved
    per_month: Saved  # the average over those days
    is_carried_forward: bool  # it is over, and its rate is used for later days too
    failed_checks: list[str]


class ShippedChange(Part):
    experiment: str
    run: int  # that tested it
    variant: str
    shipped_at: datetime
    pulled_back_at: datetime | None
    against_verdict: bool
    per_month: Saved | None  # by its experiment, with no allowance for other changes
    unknown_because: str | None
    counted_by: Literal["holdout", "experiment"] | None  # in the month's rate


class ShippedSavings(Part):
    per_month: Total | None  # None where it is unknown, or nothing is shipped
    so_far: Total | None  # from `since` to `until`
    since: datetime | None
    until: datetime | None  # the end of the stored usage
    holdouts: list[HoldoutSaving]
    unused_holdouts: dict[str, str]  # the reason, by experiment
    changes: list[ShippedChange]
    is_complete: bool  # False if the results of some run were not ready, which leaves both totals unknown
