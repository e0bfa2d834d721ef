"""Whether this laptop can apply every arm of an experiment, whole. No answer here depends on the arm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from abplatform.agents.agent import Agent
from abplatform.agents.changes import CannotApplyError, Changes, Invocation
from abplatform.agents.delivering import deliver
from abplatform.agents.settings import Setting, as_arguments, profile_in, settings_in
from abplatform.client.hooks.declared import hindrance_to, read_hooks
from abplatform.client.hooks.install import has_managed_hooks, hook_settings
from abplatform.client.laptop import Laptop
from abplatform.client.profiles.loading import Profile, load_profile
from abplatform.client.reports import Obstacle
from abplatform.errors import InputError, quote
from abplatform.events import PROFILES_ATTRIBUTE
from abplatform.flags.flag import Flag
from abplatform.text import MAX_TEXT_LENGTH, PLAIN_VALUE


class Arm(NamedTuple):
    settings: list[Setting]  # the variant's, and those of its profile that the variant leaves alone
    profile: Profile | None
    digest: str = ""  # of the profile

    @property
    def changes(self) -> Changes:
        return self.profile.changes if self.profile else Changes()

    @property
    def has_hooks(self) -> bool:
        return bool(self.profile and self.profile.hooks)


def is_for(flag: Flag, agent: Agent) -> bool:
    return any(settings_in(value, agent) or profile_in(value, agent) for value in flag.values.values())


def arms_of(
    flag: Flag,
    agent: Agent,
    laptop: Laptop,
    *,
    launching: bool = True,
    arguments: Sequence[str] = (),
    only: str | None = None,
) -> dict[str, Arm]:
    """Raises CannotApplyError for an arm that cannot be applied. Empty if the flag is not for the agent.

    Where nothing is left to assign, as when a variant was shipped, `only` names the one that is needed.
    """
    arms = {}
    for variant in ([only] if only else flag.values) if is_for(flag, agent) else ():
        try:
            arms[variant] = _arm(flag.values[variant], agent, laptop, arguments if launching else None)
        except CannotApplyError as error:
            error.variant = variant
            raise
    return arms


def obstacle_of(error: CannotApplyError, *, enrolled: bool = False) -> Obstacle:
    return Obstacle(error.cause, error.variant, error.name, enrolled)


def profiles_attribute(arms: Mapping[str, Arm]) -> dict[str, str]:
    """Every arm's profile is named, so that the control's exposures can be split in the same way."""
    text = ",".join(sorted({f"{arm.profile.name}@{arm.digest}" for arm in arms.values() if arm.profile}))
    if len(text) > MAX_TEXT_LENGTH:
        text = f"all@{sha256(text.encode()).hexdigest()[:12]}"
    return {PROFILES_ATTRIBUTE: text} if text else {}


def _arm(value: Any, agent: Agent, laptop: Laptop, arguments: Sequence[str] | None) -> Arm:
    """With no arguments there is no launch, and only a hook is there to apply it."""
    arm = Arm(settings_in(value, agent), None)
    if arguments is None and arm.settings:
        name = _plain_name(arm.settings[0])
        raise CannotApplyError("needs_launcher", name, f"{quote(name)} needs `abplatform run`")
    for setting in arm.settings:
        _check_allowed(setting, agent, laptop)
    if (named := profile_in(value, agent)) is not None:
        profile = load_profile(named, agent)
        if arguments is None and profile.needs_launch:
            raise CannotApplyError("needs_launcher", named, f"the profile {named} needs `abplatform run`")
        _check_hooks(profile, agent)
        taken = {name for each in arm.settings for name in agent.spellings_of(each.name) or [each.name]}
        settings = [each for each in profile.settings if each.name not in taken] + arm.settings
        arm = Arm(settings, profile, profile.digest())
    if arguments is not None and (arm.settings or arm.profile):
        _rehearse(arm, agent, arguments)
    return arm


def _check_allowed(setting: Setting, agent: Agent, laptop: Laptop) -> None:
    name = _plain_name(setting)
    if name in laptop.allowed - {""}:
        is_usable = "\0" not in (setting.value or "") and (setting.is_argument or setting.value is not None)
    elif agent.spellings_of(setting.name):
        is_usable = bool(PLAIN_VALUE.fullmatch(setting.value or ""))
    else:
        message = f"{quote(name)} is no tuning knob, and `abplatform setup --allow` has not named it"
        raise CannotApplyError("knob_not_allowed", name, message)
    if not is_usable:
        raise CannotApplyError("bad_value", name, f"{quote(name)} needs a plain word or number as its value")


def _check_hooks(profile: Profile, agent: Agent) -> None:
    try:
        hooks = read_hooks(profile.hooks, profile.folder)
    except InputError as error:
        raise profile.invalid(str(error)) from None
    if hindrance := hindrance_to(hooks, agent, profile.folder):
        raise CannotApplyError(hindrance.cause, profile.name, hindrance.reason)


def _rehearse(arm: Arm, agent: Agent, arguments: Sequence[str]) -> None:
    """All that a launch does with the arm, short of writing files."""
    for setting in arm.settings:
        path = (setting.value or "").removeprefix("@")
        if setting.name in agent.file_flags and not (path.startswith("{") or (path and Path(path).exists())):
            name = _plain_name(setting)
            raise CannotApplyError("file_missing", name, f"there is no {quote(path)} for {name}")
    hooks = hook_settings(agent) if arm.has_hooks and not has_managed_hooks(agent) else {}
    flags = [word for setting in arm.settings if setting.is_argument for word in as_arguments(setting, agent)]
    try:
        deliver(agent, arm.changes._replace(hooks=hooks), Invocation([*flags, *arguments]), _unsaved)
    except CannotApplyError as error:
        error.name = error.name or (arm.profile.name if arm.profile else "")
        raise


def _unsaved(texts: Mapping[str, str], folder: Path | None = None) -> Path:
    return Path()


def _plain_name(setting: Setting) -> str:
    return setting.name.removeprefix("-c ")
