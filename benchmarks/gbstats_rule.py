"""GrowthBook's sequential test as a stopping rule. Runs in an environment of its own: it pins old libraries.

Reads one run's looks per line, and prints the index of the first that stops.
"""

import json
import sys
from typing import Any

from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
from gbstats.models.statistics import RatioStatistic, SampleMeanStatistic


def statistic(n: int, y: float, yy: float, x: float, xx: float, yx: float) -> Any:
    return RatioStatistic(
        n=n,
        m_statistic=SampleMeanStatistic(n=n, sum=y, sum_squares=yy),
        d_statistic=SampleMeanStatistic(n=n, sum=x, sum_squares=xx),
        m_d_sum_of_products=yx,
    )


def stops(guardrail: dict[str, Any]) -> bool:
    control, variant = (statistic(*arm) for arm in guardrail["arms"])
    if control.variance <= 0 or variant.variance <= 0:  # it gives no result then
        return False
    # Its interval has two sides, and only one of them can stop.
    test = SequentialTwoSidedTTest(control, variant, SequentialConfig(alpha=2 * guardrail["alpha"]))
    low, high = test.confidence_interval
    return bool(low > guardrail["margin"] if guardrail["sign"] > 0 else high < -guardrail["margin"])


if __name__ == "__main__":
    for line in sys.stdin:
        first = next((n for n, look in enumerate(json.loads(line)) if any(map(stops, look))), None)
        print(json.dumps(first), flush=True)
