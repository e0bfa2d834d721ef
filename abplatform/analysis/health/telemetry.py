"""Whether telemetry still arrives, from every arm and from the same clients."""

import numpy as np

from abplatform import clock
from abplatform.analysis.results import Health
from abplatform.analysis.snapshot import Snapshot
from abplatform.analysis.wording import counted, duration, listed, percent
from abplatform.errors import quote
from abplatform.stats.ratio import MIN_UNITS, arms_differ
from abplatform.stats.sequential import Sample
from abplatform.store.totals.measures import (
    CREDITS,
    DAYS,
    FIRST_TOOLS,
    FIRST_TOOLS_WITHOUT_CALL,
    LAST_USAGE_TIME,
    TASKS,
    TASKS_WITHOUT_CALL,
    USAGE_DAYS,
)
from abplatform.store.totals.slow_clocks import EARLY_CREDITS

ALPHA = 0.001  # for each check, however often it is read
SLOW_CLOCKS_ALPHA = 0.05  # as eager as the test of a saving that slow clocks could make
NEGLIGIBLE_SHARE = 0.01
RECENT_SPANS = (clock.HOUR, 6 * clock.HOUR, clock.DAY, 3 * clock.DAY)
LONG_WEEKEND = 3 * clock.DAY
SILENT_EXPOSURES = 20
VERSIONS_COMPARED = 20
_ADVICE = "Look at the status page, the collector and the clients' keys."


def quiet(snapshot: Snapshot) -> Health:
    """Silence in every arm biases none, so it does not block `ship`. It does blind the kill switch."""
    last_usage = snapshot.totals.per_unit(LAST_USAGE_TIME)
    is_open = snapshot.run.is_enrolling(snapshot.as_of) and snapshot.cutoff == snapshot.run.cutoff()
    seen = None
    if is_open:
        exposed_at = snapshot.totals.exposed_at
        unheard = int(
            ((exposed_at > _last_heard(snapshot)) & (exposed_at < snapshot.as_of - clock.HOUR)).sum()
        )
        silence = snapshot.as_of - snapshot.totals.last_received
        if unheard >= SILENT_EXPOSURES:
            seen = f"No usage has followed the exposure of the last {unheard:,} {snapshot.units}."
        elif last_usage.any() and silence > clock.HOUR and silence > _longest_usual_silence(snapshot):
            seen = f"No usage has arrived in the last {duration(silence)}."
    if seen is None:
        return Health(check="telemetry_quiet", ok=True, message="Telemetry has not gone quiet.")
    return Health(
        check="telemetry_quiet",
        ok=False,
        message=f"{seen} Without it, the kill switch cannot see harm. {_ADVICE}",
    )


def _last_heard(snapshot: Snapshot) -> float:
    """The latest usage, leaving out the latest user's if there are many: one clock may be wrong."""
    by_user = np.zeros(snapshot.totals.user.max(initial=0) + 1)
    np.maximum.at(by_user, snapshot.totals.user, snapshot.totals.per_unit(LAST_USAGE_TIME))
    return min(float(np.sort(by_user)[-2 if np.count_nonzero(by_user) >= MIN_UNITS else -1]), snapshot.as_of)


def _longest_usual_silence(snapshot: Snapshot) -> float:
    """Until a week has shown what this team's nights and weekends are like, allow a long weekend."""
    pause = snapshot.totals.longest_pause()
    return LONG_WEEKEND if pause is None else 2 * pause


def quiet_in_one_arm(snapshot: Snapshot, arms: list[str]) -> Health:
    """Calls that stop arriving from one arm look just like a saving."""
    last_usage = snapshot.totals.per_unit(LAST_USAGE_TIME)
    alpha = ALPHA / (len(RECENT_SPANS) + 1) / len(snapshot.run.plan.treatments)
    for variant in arms[1:]:
        samples = {"Active days that have a model call": snapshot.sample_of(USAGE_DAYS, DAYS, variant)}
        for span in RECENT_SPANS:
            recent = snapshot.marked(variant, last_usage > max(_last_heard(snapshot) - span, 0))
            # Mere differences in use are the business of the metrics.
            if min(shares := recent.plain_ratios()) < max(shares) / 2:
                samples[f"{snapshot.units.capitalize()} with usage in the last {duration(span)} of data"] = (
                    recent
                )
        for what, sample in samples.items():
            if arms_differ(sample, alpha):
                message = (
                    f"{what}: {_both(snapshot, variant, sample)}. Find out why one arm's calls do not arrive."
                )
                return Health(check="quiet_arm", ok=False, message=message, consequence="blocks_ship")
    return Health(check="quiet_arm", ok=True, message="No arm has gone quiet.")


def lost_calls(snapshot: Snapshot, arms: list[str]) -> Health:
    """A variant may need fewer calls, but no variant does a task, or begins with a tool, without one."""
    for variant in arms[1:]:
        for what, lacking, all_ in (
            ("Tasks that have no model call", TASKS_WITHOUT_CALL, TASKS),
            ("Tasks whose first tool call follows no model call", FIRST_TOOLS_WITHOUT_CALL, FIRST_TOOLS),
        ):
            sample = snapshot.sample_of(lacking, all_, variant)
            ours, theirs = sample.plain_ratios()
            alpha = ALPHA / 2 / len(snapshot.run.plan.treatments)
            if abs(ours - theirs) > NEGLIGIBLE_SHARE and arms_differ(sample, alpha):
                message = (
                    f"{what}: {_both(snapshot, variant, sample)}. The calls that are missing make "
                    f"{variant if ours > theirs else snapshot.control} look cheaper than it is. "
                    "Find out why they do not arrive."
                )
                return Health(check="lost_calls", ok=False, message=message, consequence="blocks_ship")
    return Health(check="lost_calls", ok=True, message="No arm seems to be losing model calls.")


def clocks(snapshot: Snapshot, arms: list[str]) -> Health:
    """On a slow clock, a user's first work seems to come before their exposure. A faster arm loses more."""
    totals = snapshot.totals
    early = totals.history(EARLY_CREDITS) * np.any([snapshot.arm(arm) for arm in arms], axis=0)
    share = early.sum() / (early.sum() + sum(snapshot.total(CREDITS, arm) for arm in arms) or 1)
    if share <= NEGLIGIBLE_SHARE:
        return Health(check="clocks", ok=True, message="The clients' clocks are close enough.")
    alpha = SLOW_CLOCKS_ALPHA / len(snapshot.run.plan.treatments)
    is_biased = any(arms_differ(snapshot.marked(variant, early), alpha) for variant in arms[1:])
    message = (
        f"{percent(share)} of the cost arrived after its user's exposure, but is stamped over 15 minutes "
        f"before it, so it is not counted. "
        f"{'One arm loses more than the other' if is_biased else 'So far, the arms lose alike'}. "
        f"Check the clocks of the {counted(int(np.count_nonzero(early)), 'user')} who sent it, "
        "or have clients send their own exposures."
    )
    return Health(check="clocks", ok=False, message=message, consequence="blocks_ship" if is_biased else None)


def client_versions(snapshot: Snapshot, arms: list[str]) -> Health:
    of_unit, versions = snapshot.totals.client_version
    counts, is_named = np.bincount(of_unit), ~snapshot.totals.client_version.among([""])
    commonest = [n for n in np.argsort(-counts, kind="stable") if counts[n] and versions[n]][
        :VERSIONS_COMPARED
    ]
    for variant in arms[1:]:
        for n in commonest:
            sample = snapshot.marked(variant, of_unit == n, among=is_named)
            if arms_differ(sample, ALPHA / VERSIONS_COMPARED / len(snapshot.run.plan.treatments)):
                message = (
                    f"{snapshot.units.capitalize()} on {quote(versions[n])}: "
                    f"{_both(snapshot, variant, sample)}. "
                    "A change could then come from the version and not the variant. "
                    "Limit `targeting` to a range of versions, and raise `run`."
                )
                return Health(check="client_versions", ok=False, message=message, consequence="blocks_ship")
    return Health(check="client_versions", ok=True, message="No client version is commoner in one arm.")


def _both(snapshot: Snapshot, variant: str, sample: Sample) -> str:
    return listed(
        f"{percent(share)} in {arm}"
        for share, arm in zip(sample.plain_ratios(), (variant, snapshot.control), strict=True)
    )
