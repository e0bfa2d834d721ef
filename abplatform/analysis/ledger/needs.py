"""What a source would have to report for more of its bill to be traced."""

from dataclasses import dataclass

from abplatform.ledger.causes import TOOL_RESULTS, UNATTRIBUTED, Cause, Sums, bill_of

WORTH_MENTIONING = 0.02  # of the bill
_OR_SYNC = "For a stock agent, `abplatform sync` sends this from its transcripts."
_ADVICE = {
    Cause(UNATTRIBUTED, "totals"): "is in totals for an hour or a day. Send one row for each model call.",
    Cause(UNATTRIBUTED, "no_tokens"): (
        "is in calls with no token counts. Send `input_tokens`, `cache_read_tokens`, `cache_write_tokens` "
        "and `output_tokens`."
    ),
    Cause(UNATTRIBUTED, "no_rates"): (
        "is in calls that have a cost, but no known price for each token. Add their models to prices.yaml."
    ),
    Cause(UNATTRIBUTED, "no_session"): "is in calls that name no conversation. Send a `session` with each.",
    Cause(UNATTRIBUTED, "no_thread"): (
        "is in calls that do not continue their session's main conversation, and may be those of sub-agents. "
        f"Send a `thread` with each call. {_OR_SYNC}"
    ),
    Cause(UNATTRIBUTED, "no_tool_calls"): (
        "is context that grew in threads with no tool calls or tasks to explain it. Send `tool_call` events "
        f"with `result_chars` or `result_tokens`, and `task` events. {_OR_SYNC}"
    ),
    Cause(UNATTRIBUTED, "unexplained"): (
        "is context that grew by more than the reported sizes explain. Usual causes are images, notes that "
        "the agent adds by itself, and output counts that are too low."
    ),
    Cause(TOOL_RESULTS, "several"): (
        "is in results that arrived together and have no size. Send `result_chars` or `result_tokens` "
        f"with each tool call. {_OR_SYNC}"
    ),
    Cause(TOOL_RESULTS, "shell"): (
        "is the output of commands of no known class. Send the attribute `command`, with a value such as "
        f"`test` or `build`. {_OR_SYNC}"
    ),
}


@dataclass(frozen=True)
class Need:
    reason: str
    credits: float  # that could then be traced, or traced in more detail
    advice: str


def needs_of(sums: Sums) -> list[Need]:
    bill = bill_of(sums)
    needs = [
        Need(cause.detail, credits, f"{credits / bill:.0%} {advice}")
        for cause, advice in _ADVICE.items()
        if cause in sums and (credits := sums[cause].credits) > WORTH_MENTIONING * bill
    ]
    return sorted(needs, key=lambda need: -need.credits)
