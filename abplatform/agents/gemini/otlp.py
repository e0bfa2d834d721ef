"""Gemini CLI's OTLP records. Usage comes from its own logs; its GenAI logs, metrics and spans repeat it."""

import re
from collections.abc import Iterator

from abplatform.agents.gemini.launch import AGENT
from abplatform.agents.gemini.tools import FETCHING, KINDS
from abplatform.agents.otlp.adapter import Adapter, Found, rejected_edit, signal
from abplatform.agents.otlp.records import Record
from abplatform.agents.tools import tool
from abplatform.events import COMPACTION, INTERRUPT

_USAGE = frozenset(f"{kind}_token_count" for kind in ("input", "output", "cached_content", "tool", "total"))
_OF_SUBAGENT = re.compile(r"([0-9a-z-]{1,36})#\d+$")


def _recognises(record: Record) -> bool:
    return "gemini-cli" in (record.service, record.scope) or record.name.startswith("gemini_cli.")


def _read(record: Record) -> Iterator[Found]:
    if record.kind != "log":
        return
    role, prompt = record.raw("role") or "main", record.raw("prompt_id") or ""
    aside = (
        None if role in ("main", "subagent") else COMPACTION if role == "utility_compressor" else "utility"
    )
    call = {"model": record.model("model"), "duration_ms": record.duration_ms, "name": aside}
    subagent = (match := _OF_SUBAGENT.search(prompt[-64:])) and match[1]
    # Prompts are numbered anew in each process. A sub-agent's interrupt shows in its parent too.
    interrupts = [] if subagent or aside else [signal(INTERRUPT, prompt, record.raw("process.pid"))]
    match record.name:
        case "gemini_cli.user_prompt":
            yield Found("task", (record.end_ns,), {})
        case "gemini_cli.api_response":
            usage = {
                "input_tokens": _sum(record, "input_token_count", "tool_token_count"),
                "cache_read_tokens": record.number("cached_content_token_count"),
                "output_tokens": _sum(record, "output_token_count", "thoughts_token_count"),
            }
            yield Found("model_call", (record.end_ns, *usage.values()), call | usage | {"ok": True}, subagent)
        case "gemini_cli.chat_compression":
            yield signal(COMPACTION, record.end_ns)
        case "gemini_cli.api_error" if "AbortError" in (record.raw("error.message", "error") or ""):
            yield from interrupts
        case "gemini_cli.api_error":
            yield Found("model_call", ("error", record.end_ns), call | {"ok": False}, subagent)
        case "gemini_cli.tool_call":
            used = tool(record.raw("function_name"), KINDS, FETCHING)
            identity = (record.end_ns, used["name"], record.duration_ms, record.raw("content_length"))
            if record.raw("decision") != "reject":
                # A command that exits with an error is logged as a success.
                ok = None if used["kind"] == "shell" else record.flag("success")
                if record.flag("success") is False and not record.raw("error_type", "error.type", "error"):
                    ok = None  # it was cancelled
                    yield from interrupts
                fields = {
                    "ok": ok,
                    "duration_ms": record.duration_ms,
                    "result_chars": record.count("content_length"),
                }
                yield Found("tool_call", identity, used | fields, subagent)
            elif used["kind"] == "edit":
                yield rejected_edit(*identity)


def _sum(record: Record, main: str, billed_with_it: str) -> float | None:
    count = record.number(main)
    return None if count is None else count + (record.number(billed_with_it) or 0)


def _understood(record: Record) -> frozenset[str] | None:
    if record.kind != "log" or record.name.startswith("gen_ai."):
        return None
    return _USAGE if record.name == "gemini_cli.api_response" else frozenset()


# Its service.version is that of Node.js.
ADAPTER = Adapter(
    AGENT.client,
    _recognises,
    _read,
    ("installation.id",),
    "session.id",
    version_name=None,
    understood=_understood,
)
