"""The two estimates of a cost, as every surface names them."""

from collections.abc import Sequence
from typing import NamedTuple

from abplatform.analysis.metric_result import AverageUser, MetricResult
from abplatform.analysis.results import Results
from abplatform.config.experiment import Judge

WHOSE: dict[Judge, str] = {"bill": "on the bill", "average_user": "for the average user"}
NOTE = (
    "A cost has two estimates. On the bill, users count by what they spend, and dollars come only from it. "
    "For the average user, they count by how active they are, so a few heavy spenders do not set the result."
)


class Estimated(NamedTuple):
    judge: Judge
    result: MetricResult  # the average user's has no values and no guardrail
    decides: bool

    @property
    def whose(self) -> str:
        return WHOSE[self.judge]


def judge_of(results: Results, metric: str) -> Judge | None:
    """The estimate that decides, which only the primary has."""
    return results.judge if metric == results.primary else None


def judges_of(experiments: Sequence[Results], metric: str) -> dict[str, Judge | None]:
    return {results.experiment: judge_of(results, metric) for results in experiments}


def of(result: MetricResult, judge: Judge | None = None) -> list[Estimated]:
    """The bill, or the only estimate of a metric that is no cost, and then any for the average user."""
    if (average := result.average_user) is None:
        return [Estimated("bill", result, False)]
    found = [Estimated("bill", result, judge == "bill")]
    # Where there is neither, one reason serves for both.
    if judge == "average_user" or result.effect is not None or average.effect is not None:
        own = MetricResult(value=None, **dict(average))
        found.append(Estimated("average_user", own, judge == "average_user"))
    return found


def deciding_first(result: MetricResult, judge: Judge) -> list[Estimated]:
    return sorted(of(result, judge), key=lambda each: not each.decides)


def columns(results: Results, metric: str, result: MetricResult) -> dict[str, object]:
    """A result as one flat row, for CSV files and frames."""
    return {
        "role": results.metrics[metric].role,
        **result.model_dump(exclude={"average_user"}),
        **{f"average_user_{name}": value for name, value in result.average_user or AverageUser()},
        "judge": judge_of(results, metric),
    }
