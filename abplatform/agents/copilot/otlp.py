"""Copilot CLI's OTLP records. Usage comes from chat spans: the root span's totals leave out sub-agents."""

from collections.abc import Iterator
from dataclasses import replace

from abplatform.agents.copilot.credits import NANO_AIU_PER_CREDIT
from abplatform.agents.copilot.launch import AGENT
from abplatform.agents.copilot.tools import FETCHING, KINDS
from abplatform.agents.otlp import genai
from abplatform.agents.otlp.adapter import Adapter, Found, signal
from abplatform.agents.otlp.records import Record
from abplatform.agents.tools import tool
from abplatform.events import COMPACTION, INTERRUPT

SPAN_EVENTS = _PROMPT, _NOTIFICATION, _ABORT, _COMPACTED = tuple(
    f"github.copilot.{name}"
    for name in ("user.message", "system.notification", "session.abort", "session.compaction_complete")
)
# Its `cost` is a model's multiplier, and no money.
_USAGE = frozenset(
    (*genai.ATTRIBUTES, "gen_ai.usage.total_tokens", "github.copilot.nano_aiu", "github.copilot.cost")
)


def _recognises(record: Record) -> bool:
    return record.service == "github-copilot" or record.scope == "github.copilot"


def _read(record: Record) -> Iterator[Found]:
    identity, timing = genai.span_identity(record), {"duration_ms": record.duration_ms}
    events, initiator = record.events or {}, record.raw("github.copilot.initiator")
    # The call of a /compact is in no span. Later calls say only that there has been at least one.
    if _COMPACTED in events or (initiator == "user" and record.flag("gen_ai.conversation.compacted")):
        yield signal(COMPACTION, record.raw("gen_ai.conversation.id"))
    match genai.operation(record):
        case "chat":
            fields = genai.model_call(record) | {"task": record.label("github.copilot.interaction_id")}
            if fields["input_tokens"] is not None:  # it leaves out counts of zero
                fields |= {name: count or 0 for name, count in genai.tokens(record).items()}
            if (nano_aiu := record.number("github.copilot.nano_aiu")) is not None:
                fields["credits"] = nano_aiu / NANO_AIU_PER_CREDIT
            was_cut_off = _is_cut_off(record) and fields["input_tokens"] is None
            if not was_cut_off:
                subagent = record.parent_span_id if initiator == "sub-agent" else None
                yield Found("model_call", identity, fields, subagent)
        case "execute_tool":
            ok = not (record.failed or record.number("process.exit.code"))
            outcome = {"ok": None if record.raw("error.type") == "cancelled" else ok}
            fields = timing | tool(record.raw("gen_ai.tool.name"), KINDS, FETCHING) | outcome
            subagent = record.parent_span_id if record.raw("gen_ai.agent.name") else None
            yield Found("tool_call", identity, fields, subagent)
        # A sub-agent's span is nested, and has the agent's name in its own.
        case "invoke_agent" if record.is_root or record.name == "invoke_agent":
            prompt = replace(record, attributes=events.get(_PROMPT, {}))
            task = prompt.label(f"{_PROMPT}.interaction_id")
            # A background agent's return begins a turn too.
            if _PROMPT in events or _NOTIFICATION not in events:
                yield Found("task", identity, timing | {"task": task})
            if str(events.get(_ABORT, {}).get("github.copilot.abort_reason")).startswith("user"):
                yield signal(INTERRUPT, *identity, task=task)


def _is_cut_off(record: Record) -> bool:
    """A request that the user interrupted has neither an answer nor an error."""
    return not (record.failed or record.raw("gen_ai.response.id", "gen_ai.response.model"))


def _understood(record: Record) -> frozenset[str] | None:
    if record.kind == "point" or genai.operation(record) == "invoke_agent":
        return None
    return _USAGE if genai.operation(record) == "chat" else frozenset()


# Its own user id is only on the root span, which would leave a user with tasks and no cost.
ADAPTER = Adapter(AGENT.client, _recognises, _read, (), "gen_ai.conversation.id", understood=_understood)
