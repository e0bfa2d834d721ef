"""What a user gets from a flag once holdouts have had their say, and what that exposes them to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from abplatform.flags.flag import Answer, Flag
from abplatform.text import safe_id


def serve(
    flag: Flag,
    user: str | None,
    session: str | None,
    context: Mapping[str, object],
    now: int,
    day: str | None = None,
    pseudonym: str | None = None,
) -> tuple[Answer, Sequence[tuple[Flag, Answer]]]:
    """Both arms of a holdout are exposed at any evaluation, to be compared from the same moment.

    `day` comes from `Flag.day_of`.
    The launcher also passes the user's `pseudonym`, for the runs in which it has always hashed that.
    """
    hashed = pseudonym if pseudonym and flag.launcher_hashes_pseudonyms else user
    unit_id = hashed if flag.is_by_user else flag.unit.hashed_id(hashed, session, day)
    answer = flag.evaluate(unit_id, context, now, day)
    exposures = []
    for holdout, applies in flag.holdouts:
        hashed = pseudonym if pseudonym and holdout.launcher_hashes_pseudonyms else user
        if (held := holdout.evaluate(hashed, context, now)).reason == "SPLIT":
            exposures.append((holdout, held))
            if applies and held.variant == holdout.control and answer.reason != "DISABLED":
                answer = flag.the_control("STATIC", f"held out by {holdout.key}")
    if answer.reason == "SPLIT":
        exposures.append((flag, answer))
    return answer, exposures


def serve_user(
    flag: Flag, user: str, session: str | None, context: Mapping[str, str], now: int, day: str | None
) -> tuple[Answer, Sequence[tuple[Flag, Answer]]]:
    """An address is hashed as every SDK hashes it. A list of people can name either it or its pseudonym."""
    names = [user.strip(), safe_id(user)]
    return serve(flag, names[0], session, {**context, "user": names}, now, day, pseudonym=names[1])


def expose_user(
    flag: Flag, answer: Answer, user: str, session: str | None, context: Mapping[str, str], day: str | None
) -> dict[str, Any]:
    """The exposure for what `serve_user` gave. An address goes as its pseudonym, which was not hashed."""
    exposure = flag.exposure(answer, sent := safe_id(user), session, context, day)
    if user.strip() != sent and not flag.launcher_hashes_pseudonyms:
        exposure["user_is_pseudonym"] = True
    return exposure
