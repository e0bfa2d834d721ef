"""Report the tokens that a profile's hooks take out of a tool's result, or would."""

from __future__ import annotations

from contextlib import suppress

from abplatform.agents.hooks import Dialect, HookCall
from abplatform.client.connection import Flags
from abplatform.client.hooks import originals
from abplatform.client.hooks.conversation import Conversation
from abplatform.client.laptop import profile_folders
from abplatform.flags.hashing import conceal_forecast

CHARACTERS_PER_TOKEN = 4  # the vendors' rule of thumb for prose. Logs have fewer, so this errs low
LONGEST_OUTPUT = 40_000  # characters. Agents cut an output at about this length, so no more can be saved
UNKNOWN_THREAD = "unknown"  # has no calls, so the ledger takes the thread of the nearest tool call


def forecast_profiles(flags: Flags | None) -> list[str]:
    """The installed profiles that a draft of the same name wants a forecast of."""
    if flags is None or not flags.drafts:
        return []
    names: set[str] = set()
    for folder in profile_folders():
        with suppress(OSError):
            names.update(path.name for path in folder.iterdir())
    return sorted(name for name in names if conceal_forecast(name) in flags.drafts)


def tokens_saved(given: str, shorter: str, call: HookCall, dialect: Dialect) -> int:
    """Less the line that says where the original is."""
    pointer = originals.with_pointer("", originals.new_path(dialect.readable_folder(call)))
    return round((min(len(given), LONGEST_OUTPUT) - len(shorter) - len(pointer)) / CHARACTERS_PER_TOKEN)


def record_saving(
    conversation: Conversation, call: HookCall, key: str, variant: str | None, tokens: int, *, applied: bool
) -> None:
    """Under the agent's own ids and this machine's time, so that it is placed as a transcript is."""
    subagent = UNKNOWN_THREAD if call.subagent is None else call.subagent
    conversation.state.record(
        {"type": "saving", "user": conversation.user, "client": conversation.client}
        | {"session": call.session, "thread": f"{call.session}/{subagent}" if subagent else call.session}
        | {"experiment": key, "variant": variant, "tokens": tokens, "scope": "from_here", "applied": applied}
    )
