"""`abplatform flag`: the variant that a hook or a script should follow."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

from abplatform import clock
from abplatform.agents.stock import AGENTS
from abplatform.client.connection import FAILURES, Flags
from abplatform.client.hooks.conversation import Conversation
from abplatform.client.hooks.local_flags import LocalFlags
from abplatform.client.hooks.state import State
from abplatform.client.laptop import this_laptop
from abplatform.client.profiles.eligibility import is_for
from abplatform.errors import InputError, quote, unknown
from abplatform.flags.flag import Flag
from abplatform.flags.serving import expose_user, serve_user

PATIENCE_SECONDS = 2
SESSION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "GEMINI_SESSION_ID", "CODEX_THREAD_ID")


def follow(key: str, session: str | None) -> tuple[str, Any]:
    """The variant's name and value."""
    laptop = this_laptop()
    state = State(laptop.connection)
    local, has_relay, offset = LocalFlags(state), True, 0
    try:
        local.wake_relay()
        flags, offset = local.current(PATIENCE_SECONDS), local.status.offset
    except OSError:  # in a sandbox, or a home that cannot be written
        has_relay = False
        flags = local.current(0) if local.is_alive() else _fetched(state)
    flag = _named(key, flags if flags is not None else local.last_known())
    if flags is None:
        print("abplatform: the server cannot be reached, so this is the control.", file=sys.stderr)
        return flag.control, flag.values[flag.control]
    own_id = session or next(filter(None, map(os.getenv, SESSION_VARIABLES)), "")
    variant = _variant(flag, Conversation(state, laptop, own_id, None), offset)
    if (outbox := state.hand_over()) and not has_relay:
        from abplatform.client.hooks.relay import empty

        with suppress(*FAILURES):
            empty(outbox, state.connection, PATIENCE_SECONDS)
    return variant, flag.values[variant]


def _variant(flag: Flag, conversation: Conversation, offset: int) -> str:
    now, session = clock.now() + offset, conversation.session or None
    is_for_agents = any(is_for(flag, agent) for agent in AGENTS.values())
    if is_for_agents and conversation.is_assigned:
        assignment = conversation.assignments.get(flag.key)
        return assignment.variant_under(flag, now) if assignment else flag.control
    user, context = conversation.laptop.given_user or conversation.user, conversation.context()
    began_at = conversation.state.first_seen(session) + offset if session else now
    answer, exposures = serve_user(flag, user, session, context, now, flag.day_of(began_at))
    # Only the launcher or the hook knows whether an agent's variants can be applied, so only they expose.
    for to, assigned in () if is_for_agents else exposures:
        exposure = expose_user(to, assigned, user, session, context, to.day_of(began_at))
        conversation.expose(exposure, to.exposure_scope, offset)
    return answer.variant


def _fetched(state: State) -> Flags | None:
    with suppress(*FAILURES):
        return state.connection.fetch_flags(timeout=PATIENCE_SECONDS)
    return None


def _named(key: str, flags: Flags | None) -> Flag:
    if flags is None:
        raise InputError("The flags cannot be loaded: the server does not answer, or refuses the key.")
    if flags.has_draft(key):
        raise InputError(f"The experiment {quote(key)} has not been started.")
    if key not in flags:
        raise InputError(f"abplatform flag: {unknown('flag', key, flags)}")
    return flags[key]
