"""Attempts at benchmark tasks, and the rules that they are judged by."""

from pydantic import BaseModel, ConfigDict, JsonValue

from abplatform.config.experiment import DEFAULT_MARGIN


class Checked(BaseModel):
    """The outcome of one behaviour check."""

    expected: str
    value: float | None
    ok: bool


class Saved(BaseModel):
    """Tokens that a run reported as saved, summed over the calls that carry them."""

    variant: str | None
    state: str  # a State of ledger.savings
    credits: float
    tokens: float


class Traced(BaseModel):
    """A run's ledger, in credits."""

    model_calls: float
    parts: dict[str, float]
    recoveries: float
    savings: list[Saved]  # of the experiment that was run


class Trial(BaseModel):
    """None stands for unknown."""

    model_config = ConfigDict(frozen=True)

    task: str
    variant: str
    credits: float | None
    success: float | None = None  # from 0 to 1
    group: str = ""
    repeat: int = 1
    signals: list[str] = []  # those that it sent with a value above 0
    checks: list[Checked] = []
    crash: str | None = None
    invalid: str | None = None  # why it says nothing of its variant, such as a rate limit
    traced: Traced | None = None


class Rules(BaseModel):
    """What a variant has to show on the benchmark."""

    control: str
    success_margin: float | None = DEFAULT_MARGIN
    cost_margin: float | None = None  # set where no saving is claimed
    values: dict[str, JsonValue] = {}  # of the variants that were run
