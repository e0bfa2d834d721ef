"""Variants on the same benchmark tasks, as the terminal, the JSON and the pages show them."""

from datetime import datetime

from pydantic import Field

from abplatform.analysis.direct_saving import DirectSaving
from abplatform.analysis.explained import Explained
from abplatform.analysis.metric_result import MetricResult, Part


class MovedTask(Part):
    task: str
    control: float
    variant: float


class FailedCheck(Part):
    task: str
    expected: str
    value: float | None  # in the last run that failed
    failures: int
    control_failures: int
    runs: int
    is_regression: bool


class PairedArm(Part):
    units: int  # paired tasks
    metrics: dict[str, MetricResult]
    crashes: list[str]
    invalid: list[str]  # runs that were left out, each with its task and cause


class PairedVariant(Explained, PairedArm):
    direct: DirectSaving | None = None
    tasks_needed: dict[str, int]  # in all, for each metric that is open
    moved_most: list[MovedTask]
    unpaired: list[str]
    failed_checks: list[FailedCheck]


class BenchInfo(Part):
    started: datetime
    runs: int
    planned: int
    credits: float


class PairedResults(Part):
    """Variants on the same benchmark tasks."""

    control: str
    margin: float | None  # of success
    variants: dict[str, PairedVariant | PairedArm]
    by: str | None = None
    groups: dict[str, "PairedResults"] = Field(default={})
    trigger: str | None = None
    simulated: bool = False
    bench: BenchInfo | None = None

    @property
    def treatments(self) -> dict[str, PairedVariant]:
        return {name: arm for name, arm in self.variants.items() if isinstance(arm, PairedVariant)}
