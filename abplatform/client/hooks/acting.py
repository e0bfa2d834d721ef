"""Apply the hooks and instructions of a conversation's variants to one call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from abplatform.agents.agent import Agent
from abplatform.agents.dialects import dialect_of
from abplatform.agents.hooks import HookCall, Reply
from abplatform.agents.settings import profile_in
from abplatform.client.connection import Flags
from abplatform.client.hooks import originals, savings
from abplatform.client.hooks.conversation import Conversation
from abplatform.client.hooks.declared import Hook, read_hooks
from abplatform.client.profiles.loading import load_profile
from abplatform.errors import InputError
from abplatform.events import acted_signal
from abplatform.flags.flag import Flag

MAX_LINE_CHARACTERS = 2000  # where an agent that limits the lines also cuts each


class Part(NamedTuple):
    """A profile's part in a conversation."""

    key: str
    variant: str  # the conversation's own; empty in a draft
    name: str
    hooks: list[Hook]
    instructions: str
    applies: bool  # or else it is another arm's, and only says when it would act
    saves_for: Sequence[str | None] = ()  # the treatments whose saving it reports


class Acting:
    def __init__(self, conversation: Conversation, agent: Agent, call: HookCall) -> None:
        self._conversation, self._agent, self._call = conversation, agent, call
        self._dialect, self._reply = dialect_of(agent.command), Reply()
        self._acted: set[str] = set()
        self._signals: set[str] = set()

    def reply(self, flags: Flags, now: int) -> Reply:
        call, conversation = self._call, self._conversation
        # Another arm's hooks come first, to see what they would have seen there.
        for part in sorted(self._parts(flags, now), key=lambda part: part.applies):
            if part.applies and _can_brief(call) and part.name not in conversation.briefed:
                conversation.briefed = [*conversation.briefed, part.name]
                if part.instructions and not conversation.is_launched:
                    self._take(part, Reply(context=part.instructions))
                self._run(part, "start")
            self._run(part, call.moment)
        if self._reply.output is not None and call.output is not None:
            original = originals.save(call.output, self._dialect.readable_folder(call))
            self._reply = self._reply._replace(output=originals.with_pointer(self._reply.output, original))
        for name in sorted({*self._signals, *map(acted_signal, self._acted)}):
            conversation.signal(name, now)
        return self._reply

    def _parts(self, flags: Flags, now: int) -> Iterator[Part]:
        for key, assignment in self._conversation.assignments.items():
            if (flag := flags.get(key)) is None:
                continue
            own = profile_in(flag.values[assignment.variant_under(flag, now)], self._agent)
            arms = flag.values.values() if assignment.is_compared(flag, now) else ()
            for name in filter(None, dict.fromkeys([own, *(profile_in(arm, self._agent) for arm in arms)])):
                try:
                    profile = load_profile(name, self._agent)
                    hooks = read_hooks(profile.hooks, profile.folder)
                except InputError as error:
                    self._report(key, assignment.variant, name, getattr(error, "cause", "profile_invalid"))
                    continue
                saves_for = self._treatments_with(name, flag, assignment.variant) if arms else []
                part = Part(
                    key, assignment.variant, name, hooks, profile.changes.instructions, True, saves_for
                )
                yield part if name == own else _unapplied(part)
        for name in savings.forecast_profiles(flags) if self._call.output else ():
            with suppress(InputError):
                profile = load_profile(name, self._agent)
                yield _unapplied(
                    Part(name, "", name, read_hooks(profile.hooks, profile.folder), "", True, [None])
                )

    def _treatments_with(self, profile: str, flag: Flag, own: str) -> list[str]:
        """None where the control has a profile too, since a saving is counted from the untouched output."""
        if profile_in(flag.values[flag.control], self._agent):
            return []
        named = [name for name, value in flag.values.items() if profile_in(value, self._agent) == profile]
        return [name for name in named if own in (name, flag.control)]

    def _run(self, part: Part, moment: str) -> None:
        given = output = self._changed_call().output
        for hook in part.hooks:
            is_for_it = not hook.tools or "tool" not in moment or self._call.tool in hook.tools
            if hook.on != moment or not is_for_it:
                continue
            from abplatform.client.hooks import programs  # most calls run none

            try:
                call = self._changed_call()._replace(output=output)
                reply = self._possible(programs.ask(hook, call, self._agent.command))
            except programs.FAILURES as error:
                cause = "program_missing" if isinstance(error, OSError) else "hook_failed"
                self._report(part.key, part.variant, part.name, cause)
                continue
            output = output if reply.output is None else reply.output
            if reply != Reply() and hook.signal and part.variant:
                self._signals.add(hook.signal)
            if reply != Reply() and part.applies:
                self._take(part, reply)
        if given and output is not None and output != given:
            tokens = savings.tokens_saved(given, output, self._call, self._dialect)
            for variant in part.saves_for if tokens > 0 else ():
                savings.record_saving(
                    self._conversation, self._call, part.key, variant, tokens, applied=part.applies
                )

    def _changed_call(self) -> HookCall:
        call, so_far = self._call, self._reply
        arguments = call.arguments | ({"command": so_far.command} if so_far.command else {})
        return call._replace(
            arguments=arguments, output=call.output if so_far.output is None else so_far.output
        )

    def _possible(self, reply: Reply) -> Reply:
        if reply.output and (limit := self._dialect.max_output_lines):
            lines = reply.output.split("\n")
            if len(lines) > limit or max(map(len, lines)) > MAX_LINE_CHARACTERS:
                reply = reply._replace(output=None)
        return reply if self._dialect.can_rewrite else reply._replace(command=None)

    def _take(self, part: Part, reply: Reply) -> None:
        so_far = self._reply
        self._reply = Reply(
            reply.command or so_far.command,
            so_far.output if reply.output is None else reply.output,
            "\n\n".join(filter(None, [so_far.context, reply.context])),
            so_far.deny or reply.deny,
        )
        self._acted.add(part.key)

    def _report(self, key: str, variant: str, name: str, cause: str) -> None:
        from abplatform.client.reports import Obstacle

        if variant:
            obstacle = Obstacle(cause, variant, name, enrolled=True)
            self._conversation.report({key: obstacle}, self._agent.command)


def _unapplied(part: Part) -> Part:
    """Only a hook with a signal may run where it is not applied. A saving needs all that can shorten."""
    is_whole = all(hook.signal for hook in part.hooks if hook.on == "after_tool")
    hooks = [hook for hook in part.hooks if hook.signal]
    return part._replace(hooks=hooks, applies=False, saves_for=part.saves_for if is_whole else ())


def _can_brief(call: HookCall) -> bool:
    takes_context = call.moment in ("prompt", "after_tool") or call.raw.get("source") == "compact"
    return takes_context and not call.is_subagent
