"""A team's sessions under running experiments, as the events that its clients would send."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from abplatform import clock
from abplatform.config.run import Run
from abplatform.flags.exposures import ExposureMemory
from abplatform.flags.publishing import flags_of
from abplatform.flags.serving import serve
from abplatform.simulation.agent import Harness, SentEvent, session_events
from abplatform.simulation.team import Session

# What each variant truly does, by experiment, variant and, if it matters, surface.
# One that is left out changes nothing.
Truth = Mapping[str, Mapping[str, Harness | Mapping[str, Harness]]]


class Served(NamedTuple):
    session: Session
    variants: dict[str, str]  # by experiment
    exposures: list[SentEvent]


def served(sessions: Iterable[Session], runs: Sequence[Run]) -> Iterator[Served]:
    """Each session asks for every flag as it starts."""
    exposed = ExposureMemory()
    flags = flags_of(runs).values()
    for session in sessions:
        found, context = Served(session, {}, []), {"surface": session.surface}
        for flag in flags:
            day = flag.day_of(session.starts_at)
            answer, exposures = serve(flag, session.user, session.id, context, session.starts_at, day)
            found.variants[flag.key] = answer.variant
            for to, assigned in exposures:
                if exposed.remember(to, assigned, session.user, session.id, day):
                    stamp = {"id": to.key, "time": clock.to_datetime(session.starts_at).isoformat()}
                    found.exposures.append(
                        to.exposure(assigned, session.user, session.id, context, day) | stamp
                    )
        yield found


def traffic(sessions: Iterable[Session], runs: Sequence[Run], truth: Truth) -> Iterator[SentEvent]:
    for session, variants, exposures in served(sessions, runs):
        harness = Harness()
        for key, variant in variants.items():
            if change := truth.get(key, {}).get(variant):
                harness *= change.get(session.surface, Harness()) if isinstance(change, Mapping) else change
        yield from exposures
        yield from session_events(session, harness)
