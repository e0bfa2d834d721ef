"""Problems with what clients send: refused requests, rejected events, and usage that has no cost."""

from collections.abc import Iterator
from typing import NamedTuple

from abplatform.server.status.record import Problem, Sender, level_by_age, moment, senders_of
from abplatform.store.events.refusals import RefusalCause, RefusedRequests, Route
from abplatform.store.events.rejections import Cause, Rejection
from abplatform.store.events.summaries import Uncounted
from abplatform.store.queries.unpriced import USER_DAYS_READ, UnpricedCalls
from abplatform.text import counted

MODELS_SHOWN = 20


class _Words(NamedTuple):
    why: str
    fix: str


_PURPOSES: dict[Route, str] = {
    "events": "to send events",
    "telemetry": "to send telemetry",
    "flags": "for flags",
    "laptops": "from a laptop or gateway",
}
_NEW_KEY = (
    "Give the client a key from `abplatform keys create`, or run `abplatform setup` on the laptop again."
)
_REFUSALS: dict[RefusalCause, _Words] = {
    "no key": _Words("no key was sent", _NEW_KEY),
    "unknown key": _Words("the key is unknown", f"Check that the whole key was copied. {_NEW_KEY}"),
    "revoked key": _Words("the key was revoked", f"Find what still uses that key. {_NEW_KEY}"),
    "forbidden": _Words(
        "the key is not allowed to do that", "Give the client the kind of key that it needs."
    ),
    "broken JSON": _Words(
        "the body is not valid JSON", "Have the client write its body with a JSON library."
    ),
    "bad body": _Words("the body is not in the expected form", "Correct the client's requests."),
    "too large": _Words("the body is too large", "Have the client send smaller batches."),
    "format": _Words("the body's type or encoding is not supported", "Correct that header in the client."),
    "unavailable": _Words(
        "the database was busy or down",
        "Clients that retry lose nothing. If this goes on, look for the cause in the server's log.",
    ),
}
_CORRECT_IT = "Correct the client. A rejected event is not stored, so send it again afterwards."
_REJECTIONS: dict[str, _Words] = {
    Rejection.UNKNOWN_FIELD: _Words("a field is unknown", "Correct its name, or put it under `attributes`."),
    Rejection.UNKNOWN_EXPERIMENT: _Words("the experiment is unknown", "Correct its key, or add its file."),
    Rejection.UNKNOWN_VARIANT: _Words("the variant is unknown", "Send the name that the flag's answer gave."),
    Rejection.DRAFT: _Words(
        "the experiment is a draft", "Add `start` to its file, or send no exposures yet."
    ),
    Rejection.BEFORE_START: _Words("the experiment had not started", "Check the client's clock."),
    Rejection.NOT_AN_OBJECT: _Words("the event is not a JSON object", _CORRECT_IT),
    Rejection.REUSED_ID: _Words("the id was already used", _CORRECT_IT),
    Rejection.ANOTHER_USER: _Words("the key belongs to another user", "Check the laptop's user id."),
    Rejection.NO_USER: _Words("the telemetry has no user id", "Run `abplatform setup` on that laptop."),
    Rejection.UNREAD_USAGE: _Words("the cost or tokens were not understood", "Correct the instrumentation."),
    Rejection.OTHER: _Words("something in the event is not valid", _CORRECT_IT),
}


def _were(count: int) -> str:
    return "was" if count == 1 else "were"


def of_refusal(refused: RefusedRequests, now: int) -> Problem:
    words, cause, count = _REFUSALS[refused.why], refused.cause, refused.cause.senders.total()
    requests = f"{counted(count, 'request')} {_PURPOSES[refused.route]}"
    is_all_said = refused.why in ("no key", "unknown key", "revoked key", "unavailable")
    return Problem(
        topic="requests",
        level=level_by_age(cause.last_at, now),
        title=f"{requests} {_were(count)} refused, because {words.why}.",
        details=[] if is_all_said else [f"The latest answer: {cause.last_reason}"],
        fix=words.fix,
        count=count,
        senders=senders_of(cause.senders) if any(cause.senders) else [],
        last_at=moment(cause.last_at),
    )


def of_rejection(cause: Cause, now: int) -> Problem:
    field = cause.name.removeprefix(Rejection.MISSING)
    fault = "not valid" if field == cause.name else "missing"
    words = _REJECTIONS.get(cause.name, _Words(f"the field {field} is {fault}", _CORRECT_IT))
    count = cause.senders.total()
    events = counted(count, "event") + (f" for {cause.experiment}" if cause.experiment else "")
    return Problem(
        topic="events",
        level=level_by_age(cause.last_at, now),
        title=f"{events} {_were(count)} rejected, because {words.why}.",
        details=[f"The latest reason: {cause.last_reason}"],
        fix=words.fix,
        count=count,
        senders=senders_of(cause.senders) if any(cause.senders) else [],
        last_at=moment(cause.last_at),
    )


def of_uncounted(usage: Uncounted, now: int) -> Problem:
    return Problem(
        topic="events",
        level=level_by_age(usage.last_at, now),
        title=f"Usage from {usage.client or 'an instrumented service'} is not counted.",
        details=["It sends metrics or other summaries of its usage, but not the model calls themselves."],
        fix="Switch on and forward the logs of Claude Code, Codex and Gemini CLI, "
        "and the traces of everything else.",
        senders=[Sender(key=key) for key in usage.keys],
        last_at=moment(usage.last_at),
    )


def of_unpriced(unpriced: UnpricedCalls, now: int) -> Iterator[Problem]:
    cut = f"This count covers only the latest {USER_DAYS_READ} user-days that have unpriced calls."
    groups = sorted(unpriced.groups, key=lambda group: level_by_age(group.last_at, now) == "minor")
    for group in groups[:MODELS_SHOWN]:
        count = group.senders.total()
        calls = f"{counted(count, 'call')} {f'to {group.model}' if group.model else 'with no model'}"
        yield Problem(
            topic="prices",
            level=level_by_age(group.last_at, now),
            title=f"{calls} {'is' if count == 1 else 'are'} unpriced, because {group.cause}.",
            details=[] if unpriced.is_whole else [cut],
            fix="Add a missing price to `prices.yaml`, or upgrade genai-prices. Stored calls then get it.",
            count=count,
            senders=senders_of(group.senders),
            last_at=moment(group.last_at),
        )
    if rest := groups[MODELS_SHOWN:]:
        count, last_at = sum(group.senders.total() for group in rest), max(group.last_at for group in rest)
        yield Problem(
            topic="prices",
            level=level_by_age(last_at, now),
            title=f"Other models and causes account for {counted(count, 'more unpriced call')}.",
            fix="They are listed here once those above have a price.",
            count=count,
            last_at=moment(last_at),
        )
