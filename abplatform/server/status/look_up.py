"""Which variants a person gets, worked out as the launcher or an SDK would, and exposing nobody."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from abplatform.agents.stock import AGENTS
from abplatform.client.launcher.launch_plan import DEFAULT_SURFACE
from abplatform.client.profiles.eligibility import is_for
from abplatform.flags.flag import Answer, Flag
from abplatform.flags.serving import serve, serve_user


class LookedUp(NamedTuple):
    experiment: str
    client: str  # empty unless stock agents get different answers
    variant: str | None  # None where each session has its own
    why: str


def look_up(
    flags: Iterable[Flag], user: str, session: str | None, context: Mapping[str, str], now: int
) -> Iterator[LookedUp]:
    """Experiments that are running or shipped come first."""
    for flag in sorted(flags, key=lambda flag: not (flag.is_enrolling(now) or flag.shipped)):
        answers = _by_client(flag, user, session, context, now)
        if len({(answer.variant, answer.why) for answer in answers.values()}) == 1:
            answers = {"": next(iter(answers.values()))}
        for client, answer in answers.items():
            if answer.why == "no session id was given":
                yield LookedUp(flag.key, client, None, "each session is assigned afresh: enter its id")
            else:
                yield LookedUp(flag.key, client, answer.variant, answer.why)


def _by_client(
    flag: Flag, user: str, session: str | None, context: Mapping[str, str], now: int
) -> dict[str, Answer]:
    day = flag.day_of(now, context.get("day"))
    if not (clients := [agent.client for agent in AGENTS.values() if is_for(flag, agent)]):
        return {"": serve(flag, user.strip(), session, {**context, "user": user.strip()}, now, day)[0]}
    launched = {"surface": DEFAULT_SURFACE, **context} | ({"session": session} if session else {})
    return {
        client: serve_user(flag, user, session, launched | {"client": client}, now, day)[0]
        for client in ([context["client"]] if "client" in context else clients)
    }
