"""A metric as two measures, each over the clients that can report both."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from abplatform.config.metric import Metric
from abplatform.events import (
    COMPACTION,
    GATEWAY,
    INTERRUPT,
    OUTCOME_SIGNAL,
    RECOVERIES,
    RESULT_FIELDS,
    TOKEN_FIELDS,
    TRANSCRIPT,
)
from abplatform.store.totals.measures import FIRST_TIME, USAGE_ROWS, Measure, measure, measures_of
from abplatform.store.totals.sources import Source

NO_CLIENT = ""
_IN_TRANSCRIPTS = {INTERRUPT, COMPACTION, *RECOVERIES}

ClientsWith = Callable[[Measure], set[Source]]  # the sources of the events that count for a measure


class Ratio(NamedTuple):
    numerator: Measure
    denominator: Measure
    unreported: str | None  # why the metric is unknown, where no client reports what it needs


class _Report(NamedTuple):
    """Something that a client has sent if any of its events counts for the measure."""

    words: str
    measure: Measure

    @property
    def is_signal(self) -> bool:
        return self.words.startswith("signal")

    @property
    def is_rare(self) -> bool:
        """A client that can send it may well have had no cause to in the run."""
        return self.is_signal and self.words != f"signal {OUTCOME_SIGNAL}"


def measures_needed(metric: Metric) -> list[Measure]:
    pair = measures_of(metric)
    return [FIRST_TIME, *pair, *(report.measure for each in pair for report in _reports_needed(each))]


def ratio_of(metric: Metric, in_run: ClientsWith, before: ClientsWith = lambda _: set()) -> Ratio:
    """A client is judged by what the run's units sent in the run, and otherwise by their history."""
    numerator, denominator = measures_of(metric)
    now, ever = in_run(FIRST_TIME), in_run(FIRST_TIME) | before(FIRST_TIME)
    able = []
    for total in (numerator, denominator):
        if not (reports := _reports_needed(total)):
            continue
        senders = {r: in_run(r.measure) | (before(r.measure) if r.is_rare else set()) for r in reports}
        if not _able(total, sent := set().union(*senders.values()), now | sent):
            missing = " or ".join(report.words for report in reports)
            why = "transcripts do not record it" if sent else f"no client has reported {missing}"
            return Ratio(numerator, denominator, why)
        present = {each.client for each in now}
        sent |= {each for report in reports for each in before(report.measure) if each.client not in present}
        # A signal that names no client comes from a hook or from CI, and speaks for any of them.
        speaks_for_all = any(r.is_signal and NO_CLIENT in {s.client for s in senders[r]} for r in reports)
        able.append(ever if speaks_for_all else _able(total, sent, ever))
    if len(able) < 2 or able[0] == able[1]:
        return Ratio(numerator, denominator, None)
    if not able[0] & able[1]:
        return Ratio(numerator, denominator, "no one client reports both its numerator and its denominator")
    left_out = able[0] ^ able[1]
    return Ratio(_without(numerator, left_out), _without(denominator, left_out), None)


def _able(total: Measure, sent: set[Source], sources: set[Source]) -> set[Source]:
    """Those that can report a total, given those that did. For a transcript, none is a true zero."""
    where = dict(total.where)
    names = set(where.get("name", ())) if where.get("type") == ("signal",) else set()
    if names and names <= _IN_TRANSCRIPTS:
        synced = {each for each in sources if each.has_transcript}
        if names & {*RECOVERIES} and len(names) > 1:  # a hook reports only the one kind that it causes
            sent = {each for each in sent if each.client not in {other.client for other in synced}}
        return synced | sent
    if where.get("type") == ("model_call",) and where.get("ok") == ("false",):
        return {each for each in sent if each.reporter != TRANSCRIPT}
    clients = {each.client for each in sent}
    live = (each for each in sources if each.reporter not in (TRANSCRIPT, GATEWAY))
    return sent | {each for each in live if each.client in clients}


def _reports_needed(total: Measure) -> list[_Report]:
    """A client that has sent any one of these can report the total. None are needed if empty."""
    where = dict(total.where)
    if total.field in (*TOKEN_FIELDS, *RESULT_FIELDS):
        return [_Report(total.field, Measure("sum", total.field))]
    if total.field == "credits" or total.operation == "model_calls":
        return [_Report("model_call", USAGE_ROWS)]
    if total.field == "outcome" or "outcome" in where:
        return [_Report("a task's outcome", Measure("count", "outcome")), _signals((OUTCOME_SIGNAL,))]
    if where.get("type") == ("signal",) and "name" in where:
        return [_signals(where["name"])]
    return [_Report(kind, measure("count", "events", type=kind)) for kind in where.get("type", ())]


def _signals(names: tuple[str, ...]) -> _Report:
    words = " or ".join(f"signal {name}" for name in names)
    return _Report(words, measure("sum", "value", type="signal", name=names))


def _without(total: Measure, sources: set[Source]) -> Measure:
    is_signal = any(report.is_signal for report in _reports_needed(total))
    left_out = (each for each in sources if not (is_signal and each.client == NO_CLIENT))
    return replace(total, without_clients=tuple(sorted(left_out)))
