"""`abplatform hook`: one call from an agent."""

from __future__ import annotations

import os
from contextlib import suppress

from abplatform import clock
from abplatform.agents.dialects import dialect_of
from abplatform.agents.hooks import HookCall, Json, Reply
from abplatform.agents.stock import AGENTS
from abplatform.client.hooks import originals
from abplatform.client.hooks.conversation import Conversation
from abplatform.client.hooks.local_flags import LocalFlags, detach
from abplatform.client.hooks.savings import forecast_profiles
from abplatform.client.hooks.state import State
from abplatform.client.laptop import is_on, this_laptop

PATIENCE_SECONDS = 0.6  # for a new relay's first answer


def answer(command: str, raw: Json) -> Json:
    dialect, laptop = dialect_of(command), this_laptop()
    if (call := dialect.read(raw)) is None:
        return {}
    state = State(laptop.connection)
    local = LocalFlags(state)
    local.wake_relay()
    conversation = Conversation(state, laptop, call.session, AGENTS[command].client)
    try:
        _identify(conversation, call, command)
        reply = _reply(conversation, call, command, local)
        conversation.save()
        return dialect.answer(call, reply, lambda text: originals.save(text, dialect.readable_folder(call)))
    finally:
        state.hand_over()
        if call.moment == "stop" and not call.is_subagent and is_on("sync"):
            with suppress(OSError):
                detach("--sync")


def _identify(conversation: Conversation, call: HookCall, command: str) -> None:
    """Managed telemetry names no user, so the server gives it to the one who claims its session."""
    claim = {"type": "session", "user": conversation.user, "session": call.session}
    claim |= {"surface": conversation.context()["surface"]}
    conversation.state.record(
        claim | {"launch": conversation.launch},
        once=None if call.moment in ("start", "resume") else [claim, conversation.launch],
    )
    if call.moment in ("start", "resume") and conversation.launch:
        from abplatform.client.launcher.conversations import note_start

        note_start(AGENTS[command], call.session)


def _reply(conversation: Conversation, call: HookCall, command: str, local: LocalFlags) -> Reply:
    if call.moment == "resume" and conversation.seeds is None:
        conversation.seeds = []  # it began elsewhere, and cannot join a run on sessions halfway
    if call.moment == "compact":
        conversation.briefed = []
    is_another_agents = os.getenv("ABPLATFORM_LAUNCHED", conversation.client) != conversation.client
    is_ours_to_apply = not (call.is_subagent and call.moment in ("prompt", "stop")) and not is_another_agents
    if call.moment in ("start", "resume") or not is_ours_to_apply:
        return Reply()
    must_assign = not conversation.is_launched and (call.moment == "prompt" or not conversation.is_assigned)
    if must_assign:
        conversation.state.first_seen(conversation.session)
    elif not (conversation.assignments or (call.output and forecast_profiles(local.current(0)))):
        return Reply()
    must_wait = (must_assign or conversation.has_profiles) and not local.status.is_failing
    if (flags := local.current(PATIENCE_SECONDS * must_wait)) is None:
        return Reply()
    if must_assign:
        from abplatform.client.hooks.assigning import assign

        assign(conversation, AGENTS[command], flags, local.status.offset)
    from abplatform.client.hooks.acting import Acting

    return Acting(conversation, AGENTS[command], call).reply(flags, clock.now() + local.status.offset)
