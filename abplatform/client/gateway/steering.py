"""Decide what one request is sent with: its conversation's variants, less those that have been stopped."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from abplatform.client.gateway.assigning import Assigner, Assignment, Experiment, Model, Request
from abplatform.client.gateway.callers import UTILITY
from abplatform.client.gateway.changes import Change, changed_fields, read_change
from abplatform.client.gateway.link import Link
from abplatform.client.gateway.notes import Notes, digest, remember
from abplatform.client.reports import Obstacle

BYTES_PER_TOKEN = 3.5  # until a reply in the thread has told better


class Steering:
    def __init__(self, link: Link, notes: Notes) -> None:
        self._link, self._notes, self._assigner = link, notes, Assigner(link, notes)
        self._bytes_per_token: dict[str, float] = {}

    async def settings_for(self, request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
        """The settings that apply, and the fields of the body that they replace."""
        assignments, now = await self._assigner.assignments(request), self._link.clock.now()
        settings: dict[str, Any] = {}
        # Where two set the same thing, a running experiment comes before a shipped variant.
        for key, assignment in sorted(assignments.items(), key=lambda each: not each[1].is_enrolled):
            change = await self._change(request, key, assignment, now)
            own = change.settings if change.is_for(request.model) else {}
            if assignment.is_enrolled and (taken := own.keys() & settings.keys()):
                self._report(request, key, Obstacle("conflict", assignment.variant, min(taken), True))
            if own.get("model") and (cause := await self._cannot_take(request, own["model"])):
                self._report(request, key, Obstacle(cause, assignment.variant, own["model"], True))
            else:
                settings = {**own, **settings}
        if not settings:
            return {}, {}
        most_output = None
        if "model" in settings:
            model = await request.look_up(settings["model"])
            settings["model"], most_output = model.name, model.most_output
        return settings, changed_fields(request.body, settings, most_output)

    def note_size(self, thread: str, size: int, input_tokens: int) -> None:
        remember(self._bytes_per_token, thread, size / input_tokens)

    async def _change(self, request: Request, key: str, assignment: Assignment, now: int) -> Change:
        experiment, own = self._assigner.experiments.get(key), read_change(assignment.part)
        if experiment and experiment.flag.still_gives(assignment.variant, assignment.run, now):
            if experiment.is_for(request.model):
                self._assigner.expose(request, experiment.flag, assignment, now)
            return own
        control = await self._control(request, experiment)
        if not (own.is_for(request.model) or control.is_for(request.model)):
            return control
        # Once a thread has left, the signed reasoning in it is the control's.
        left = digest(thread_of(request), key, assignment.run)
        if self._notes.read(left) is not None:
            return control
        if not self._link.watcher.confirmed_at:  # the proxy began during an outage
            return own
        old, new = ((c.is_for(request.model) and c.model) or request.model for c in (own, control))
        if old == new:
            return control
        cause = "signed_thinking" if request.body.is_signed else None
        if not cause and await self._outgrows(request, await request.look_up(new), old):
            cause = "context_size"
        if cause and not await self._has_left_elsewhere(request, left):
            if experiment and experiment.flag.run == assignment.run:
                self._link.report(request.conversation, key, Obstacle(cause, assignment.variant, "", True))
            return own
        if request.caller.aside != UTILITY:  # which has a short history of its own
            self._notes.write(left, {})
            self._notes.share(request.caller, left, {"left": assignment.variant})
        return control

    async def _control(self, request: Request, experiment: Experiment | None) -> Change:
        if experiment and not await experiment.obstacle(request, experiment.flag.control):
            return experiment.changes[experiment.flag.control]
        return Change()

    async def _has_left_elsewhere(self, request: Request, name: str) -> bool:
        with suppress(ConnectionError):
            return bool(await self._notes.fetch(request.caller, name))
        return False

    async def _cannot_take(self, request: Request, name: str) -> str | None:
        """The key may have lost the model since, and an agent fills the window of the one it asked for."""
        model = await request.look_up(name)
        if not model.obstacle and await self._outgrows(request, model, request.model):
            return "window_too_small"
        return model.obstacle

    async def _outgrows(self, request: Request, model: Model, other: str) -> bool:
        """Whether the request is too long for this model, and the other one has more room."""
        tokens = request.size / self._bytes_per_token.get(thread_of(request), BYTES_PER_TOKEN)
        if not model.most_input or tokens <= model.most_input:
            return False
        return ((await request.look_up(other)).most_input or tokens) > model.most_input

    def _report(self, request: Request, key: str, obstacle: Obstacle) -> None:
        self._link.report(request.caller.user, key, obstacle)


def thread_of(request: Request) -> str:
    """One context window."""
    return f"{request.conversation}/{request.caller.subagent or ''}"
