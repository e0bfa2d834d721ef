"""What online results and paired ones both say of the tokens that a variant removes."""

from abplatform.analysis.metric_result import Part


class DirectSaving(Part):
    """Shares are of what the work costs with the tokens in it."""

    share: float | None  # that is removed; None if no call that carries the tokens has known rates
    low: float | None
    high: float | None
    dollars_per_month: float | None  # that are removed, at full rollout
    days: int | None = None  # that a draft's month was scaled from
    recoveries: float | None  # the variant's above control's; None if no arm has any
    cancelling_calls: float | None  # the rise in calls that would cost what is left
    whole: float | None  # the measured change in cost, so below 0 is a saving
    whole_low: float | None
    whole_high: float | None
    covered: float  # of the cost, by clients that report this saving
    applied: float | None  # of what the variant's own units reported
    unpriced: float  # of the tokens
    is_forecast: bool  # no unit of the variant has reported any
    lost: str | None = None  # the verdict's clause, where the saving does not reach the bill
    summary: str = ""
