"""Decide what a stock agent is started with, given the flags and the user's own command line."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from abplatform.agents.agent import Agent
from abplatform.agents.changes import CannotApplyError
from abplatform.agents.settings import Setting, parse_arguments
from abplatform.client.laptop import Laptop
from abplatform.client.launcher.conversations import Conversation
from abplatform.client.profiles.eligibility import Arm, arms_of, is_for, obstacle_of, profiles_attribute
from abplatform.client.reports import Obstacle
from abplatform.errors import quote
from abplatform.flags.flag import Answer, Flag
from abplatform.flags.serving import expose_user, serve_user
from abplatform.text import MAX_ATTRIBUTES
from abplatform.units import Unit

DEFAULT_SURFACE = "cli"
_OWN = "your own setting"


class Served(NamedTuple):
    flag: Flag
    answer: Answer
    exposures: Sequence[tuple[Flag, Answer]]


class Part(NamedTuple):
    """A flag that the launch takes part in."""

    flag: Flag
    answer: Answer
    arms: Mapping[str, Arm]
    is_whole: bool  # none of its settings gave way

    @property
    def arm(self) -> Arm:
        return self.arms[self.answer.variant]


class LaunchPlan:
    def __init__(
        self,
        agent: Agent,
        arguments: Sequence[str],
        flags: Iterable[Flag],
        laptop: Laptop,
        context: Mapping[str, str],
        now: int,
        resumed: Conversation | None = None,
        *,
        launching: bool = True,  # or else only a hook is there to apply it
    ) -> None:
        self.settings: list[Setting] = []
        self.parts: list[Part] = []
        self.exposures: list[dict[str, Any]] = []
        self.obstacles: dict[str, Obstacle | None] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._agent, self._context = agent, context
        self._arms_of = partial(arms_of, agent=agent, laptop=laptop, launching=launching, arguments=arguments)
        self._user, self._resumed = laptop.given_user or context["user"], resumed
        self._began_at = resumed.began_at if resumed else now
        typed = {setting.name for setting in parse_arguments(arguments, agent)}
        self._taken = dict.fromkeys(typed | {name for name, value in os.environ.items() if value}, _OWN)
        served = [self._serve(flag, now) for flag in flags if is_for(flag, agent)]
        # Where flags set the same knob: a running experiment, then a shipped variant, then a mere fallback.
        served.sort(key=lambda each: (each.answer.reason != "SPLIT", each.answer.why != "shipped"))
        for each in served:
            self._take_part(*each)

    def _serve(self, flag: Flag, now: int) -> Served:
        day = flag.day_of(self._began_at)
        answer, exposures = serve_user(flag, self._user, self._context["session"], self._context, now, day)
        # A session cannot join a run halfway. On days it must, as its cost counts for its day anyway.
        is_halfway = self._resumed and flag.seed not in self._resumed.seeds
        if is_halfway and flag.unit is Unit.SESSION and answer.reason == "SPLIT":
            answer = flag.the_control("STATIC", "the resumed conversation is not known to be enrolled")
            exposures = [(to, assigned) for to, assigned in exposures if to is not flag]
        return Served(flag, answer, exposures)

    def _take_part(self, flag: Flag, answer: Answer, exposures: Sequence[tuple[Flag, Answer]]) -> None:
        is_split = answer.reason == "SPLIT"
        was_enrolled = bool(is_split and self._resumed and flag.seed in self._resumed.seeds)
        # Whether a unit takes part must not depend on its arm, so until it is enrolled every arm has a say.
        only = None if is_split and not was_enrolled else answer.variant
        self.obstacles[flag.key] = None
        try:
            arms = self._arms_of(flag, only=only)
            if was_enrolled:  # the other arms' hooks say in every arm where they would act
                with suppress(CannotApplyError):
                    arms = self._arms_of(flag)
        except CannotApplyError as error:
            arms = {}
            if was_enrolled or answer.why == "shipped":
                self.warnings.append(f"{flag.key}: {quote(answer.variant)} is not applied, as {error}.")
            else:
                self.notes.append(f"{flag.key}: not taking part, as {error}.")
            if is_split or answer.why == "shipped":
                self.obstacles[flag.key] = obstacle_of(error, enrolled=only is not None)
        else:
            self.notes.append(f"{flag.key}: {quote(answer.variant)} ({answer.why})")
            self.parts.append(Part(flag, answer, arms, self._apply(flag, arms[answer.variant], is_split)))
        for to, assigned in exposures:
            # A holdout's two arms need different things of this flag, so neither may wait for it.
            if to is not flag or arms or was_enrolled:
                self._expose(to, assigned, profiles_attribute(arms) if to is flag and not only else {})

    def _apply(self, flag: Flag, arm: Arm, is_split: bool) -> bool:
        applied = []
        for setting in arm.settings:
            spellings = self._agent.spellings_of(setting.name) or (setting.name,)
            if winner := next((self._taken[name] for name in spellings if name in self._taken), None):
                is_clash = is_split and winner != _OWN
                advice = ". Put the two in one layer." * is_clash
                (self.warnings if is_clash else self.notes).append(
                    f"{flag.key}: {setting.name} gives way to {winner}{advice}"
                )
            else:
                applied.append(setting)
        self.settings += applied
        self._taken.update((setting.name, flag.key) for setting in applied)
        rivals = [part.flag.key for part in self.parts if part.arm.changes.overrides(arm.changes)]
        if rivals and is_split:
            self.warnings.append(
                f"{flag.key}: its profile gives way to {rivals[0]}. Put the two in one layer."
            )
        return applied == arm.settings and not rivals

    def _expose(self, flag: Flag, answer: Answer, attributes: Mapping[str, str]) -> None:
        session, day = self._context["session"], flag.day_of(self._began_at)
        exposure = expose_user(flag, answer, self._user, session, self._context, day)
        if len(exposure["attributes"]) < MAX_ATTRIBUTES:
            exposure["attributes"] |= attributes
        self.exposures.append(exposure)
