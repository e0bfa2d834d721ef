"""Give a conversation its variants at its first call, and find them again at every later one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from abplatform.client.connection import Flags
from abplatform.client.gateway.bodies import Body
from abplatform.client.gateway.callers import Caller
from abplatform.client.gateway.changes import SETTINGS, Change, SettingError, part_of, read_change
from abplatform.client.gateway.link import Link
from abplatform.client.gateway.notes import Notes, digest, remember
from abplatform.client.reports import Obstacle
from abplatform.client.server_clock import steady
from abplatform.flags.exposures import ExposureMemory
from abplatform.flags.flag import Answer, Flag
from abplatform.flags.serving import expose_user, serve_user
from abplatform.text import MAX_ATTRIBUTES

NOTES_COME_WITHIN = 60  # seconds


class Model(NamedTuple):
    """One of the proxy's models, as one key sees it."""

    name: str  # once aliases are followed
    obstacle: str | None = None  # why the key's calls cannot be sent there
    most_input: int | None = None
    most_output: int | None = None
    takes_effort: bool = True  # LiteLLM drops it, without a word, for some of Anthropic's


class Request(NamedTuple):
    caller: Caller
    body: Body
    model: str  # the one that was asked for
    size: int  # in bytes
    look_up: Callable[[str], Awaitable[Model]]
    conversation: str  # a digest


def conversation_of(caller: Caller, body: Body) -> str:
    return digest(caller.user, caller.session or body.opening(caller.key.secret))


class Assignment(NamedTuple):
    run: int
    variant: str
    is_enrolled: bool
    day: str | None
    part: Any  # of the variant's value. It outlasts the run, for a conversation that cannot leave


class Experiment:
    """A flag that has something for the gateway."""

    def __init__(self, flag: Flag) -> None:
        self.flag = flag
        self.changes: dict[str, Change] = {}
        self.faults: dict[str, Obstacle] = {}  # an older plug-in may not know a setting
        for variant, value in flag.values.items():
            try:
                self.changes[variant] = read_change(part_of(value))
            except SettingError as error:
                cause = "bad_value" if error.name in ("", *SETTINGS) else "knob_unknown"
                self.faults[variant] = Obstacle(cause, variant, error.name)

    def is_for(self, model: str) -> bool:
        return any(change.is_for(model) for change in self.changes.values())

    async def obstacle(self, request: Request, variant: str) -> Obstacle | None:
        if variant in self.faults:
            return self.faults[variant]
        change = self.changes[variant]
        for name in change.settings:
            if name != "model" and request.body.api not in SETTINGS[name].paths:
                return Obstacle("knob_unknown", variant, name)
        if change.model:
            model = await request.look_up(change.model)
            if model.obstacle:
                return Obstacle(model.obstacle, variant, change.model)
            if "effort" in change.settings and request.body.api == "messages" and not model.takes_effort:
                return Obstacle("effort_ignored", variant, change.model)
        return None


class Assigner:
    def __init__(self, link: Link, notes: Notes) -> None:
        self._link, self._notes = link, notes
        self._exposed = ExposureMemory()
        self._first_missed_at: dict[str, float] = {}
        self._flags: Flags | None = None
        self._experiments: dict[str, Experiment] = {}

    @property
    def experiments(self) -> Mapping[str, Experiment]:
        if (flags := self._link.watcher.flags) is not self._flags:
            ours = (key for key in sorted(flags) if any(map(part_of, flags[key].values.values())))
            self._flags, self._experiments = flags, {key: Experiment(flags[key]) for key in ours}
        return self._experiments

    async def assignments(self, request: Request) -> dict[str, Assignment]:
        caller, name = request.caller, request.conversation
        may_begin = not (caller.subagent or caller.aside or request.body.is_under_way)
        # With no id, two conversations that open with the same words have one name.
        if (caller.session or not may_begin) and (note := self._notes.read(name)) is not None:
            return {key: Assignment(*fields) for key, fields in note.items()}
        if not may_begin:
            if not any(each.is_for(request.model) for each in self.experiments.values()):
                return {}
            try:
                shared = await self._notes.fetch(caller, name)
            except ConnectionError:  # the hash is the best guess, and an exposure would be no guess
                guessed = await self._assign(request, may_enrol=True)
                return {key: each._replace(is_enrolled=False) for key, each in guessed.items()}
            if not shared and (caller.aside or (caller.session and self._may_yet_come(name))):
                return {}
            # With no id, a conversation gets a new name at each compaction, and so it begins again.
            if shared or caller.session:
                self._notes.write(name, found := self._from_texts(shared or {}))
                return found
        found = await self._assign(request, may_enrol=not self._link.is_stale)
        if found:
            self._notes.share(caller, name, _as_texts(found))
        if found or caller.session or request.body.has_tools:  # and not each of an application's calls
            self._notes.write(name, found)
        return found

    def expose(self, request: Request, flag: Flag, assignment: Assignment, now: int) -> None:
        """At a call that some variant would change. Until then, the arms are alike."""
        caller, day = request.caller, assignment.day
        exposures = []
        if flag.holdouts and not self._link.is_stale:
            _, served = serve_user(flag, caller.key.user, caller.session, caller.context(), now, day)
            exposures = [(holdout, answer) for holdout, answer in served if holdout is not flag]
        if assignment.is_enrolled and flag.is_comparing(now):
            exposures.append((flag, Answer(assignment.variant, None, "SPLIT", "assigned")))
        for to, answer in exposures:
            if self._exposed.remember(to, answer, caller.user, caller.session, day):
                self._link.record(
                    expose_user(to, answer, caller.key.user, caller.session, caller.context(), day)
                )

    async def _assign(self, request: Request, *, may_enrol: bool) -> dict[str, Assignment]:
        caller, now, found = request.caller, self._link.clock.now(), {}
        for key, experiment in self.experiments.items():
            flag = experiment.flag
            day = flag.day_of(now)
            answer, _ = serve_user(flag, caller.key.user, caller.session, caller.context(), now, day)
            if not (may_enrol or flag.shipped):
                answer = flag.the_control("STATIC", "a stop could have gone unheard")
            is_enrolled = answer.reason == "SPLIT"
            # Whether a unit takes part must not depend on its arm, so every arm has a say.
            for variant in flag.values if is_enrolled else [answer.variant]:
                if obstacle := await experiment.obstacle(request, variant):
                    if experiment.faults or experiment.is_for(request.model):
                        self._link.report(caller.user, key, obstacle)
                    is_enrolled, answer = False, Answer(flag.control, None, "STATIC", "ineligible")
                    break
            part = part_of(answer.value)
            if is_enrolled or part or flag.holdouts:
                found[key] = Assignment(flag.run, answer.variant, is_enrolled, day, part)
        return found

    def _may_yet_come(self, name: str) -> bool:
        if name not in self._first_missed_at:
            remember(self._first_missed_at, name, steady())
        return steady() - self._first_missed_at[name] < NOTES_COME_WITHIN

    def _from_texts(self, texts: Mapping[str, str]) -> dict[str, Assignment]:
        found = {}
        for key, experiment in self.experiments.items():
            day, run, enrolled, variant = texts.get(digest(key), "///").split("/", 3)
            if run == str(experiment.flag.run) and variant in experiment.changes:
                part = part_of(experiment.flag.values[variant])
                found[key] = Assignment(int(run), variant, enrolled == "1", day or None, part)
        return found


def _as_texts(assignments: Mapping[str, Assignment]) -> dict[str, str]:
    return {
        digest(key): f"{each.day or ''}/{each.run}/{each.is_enrolled:d}/{each.variant}"
        for key, each in list(assignments.items())[:MAX_ATTRIBUTES]
    }
