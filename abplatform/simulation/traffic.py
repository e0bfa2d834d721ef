"""A team's sessions under running experiments, as the events that its clients would send."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from abplatform import clock
from abplatform.config.run import Run
from abplatform.flags.evaluation import evaluate
from abplatform.simulation.agent import Harness, SentEvent, session_events
from abplatform.simulation.team import Session

# What each variant truly does, by experiment and variant. One that is left out changes nothing.
Truth = Mapping[str, Mapping[str, Harness]]


def traffic(sessions: Iterable[Session], runs: Sequence[Run], truth: Truth) -> Iterator[SentEvent]:
    exposed: set[tuple[str, str]] = set()
    for session in sessions:
        harness = Harness()
        for run in runs:
            unit = session.user if run.plan.unit == "user" else session.id
            answer = evaluate(run, unit, {"surface": session.surface}, now=session.starts_at)
            if change := truth.get(run.key, {}).get(answer.variant):
                harness *= change
            if answer.reason == "SPLIT" and (run.key, unit) not in exposed:
                exposed.add((run.key, unit))
                yield {
                    "id": f"{session.id}x{run.key}",
                    "type": "exposure",
                    "time": clock.to_datetime(session.starts_at).isoformat(),
                    "user": session.user,
                    "session": session.id,
                    "surface": session.surface,
                    "experiment": run.key,
                    "run": run.number,
                    "variant": answer.variant,
                }
        yield from session_events(session, harness)
