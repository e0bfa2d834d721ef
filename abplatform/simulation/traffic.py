"""A team's sessions under running experiments, as the events that its clients would send."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from abplatform import clock
from abplatform.config.run import Run
from abplatform.flags.publishing import flag_of
from abplatform.simulation.agent import Harness, SentEvent, session_events
from abplatform.simulation.team import Session

# What each variant truly does, by experiment and variant. One that is left out changes nothing.
Truth = Mapping[str, Mapping[str, Harness]]


def traffic(sessions: Iterable[Session], runs: Sequence[Run], truth: Truth) -> Iterator[SentEvent]:
    exposed: set[tuple[str, str]] = set()
    flags = [flag_of(run) for run in runs]
    for session in sessions:
        harness = Harness()
        for flag in flags:
            unit = session.user if flag.unit == "user" else session.id
            answer = flag.evaluate(unit, {"surface": session.surface}, session.starts_at)
            if change := truth.get(flag.key, {}).get(answer.variant):
                harness *= change
            if answer.reason == "SPLIT" and (flag.key, unit) not in exposed:
                exposed.add((flag.key, unit))
                stamp = {"id": flag.key, "time": clock.to_datetime(session.starts_at).isoformat()}
                yield flag.exposure(answer, session.user, session.id, {"surface": session.surface}) | stamp
        yield from session_events(session, harness)
