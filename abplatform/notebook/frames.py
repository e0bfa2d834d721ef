"""Results and stored data as pandas frames."""

from datetime import tzinfo

import pandas as pd

from abplatform.analysis.assignment import misassigned
from abplatform.analysis.direct_saving import DirectSaving
from abplatform.analysis.results import Results
from abplatform.config.run import Run
from abplatform.render.downloads import scope_columns
from abplatform.render.results import estimates
from abplatform.store.totals.unit_totals import Totals
from abplatform.units import Unit


def scorecard(results: Results) -> pd.DataFrame:
    rows = [
        {"variant": name, "metric": metric, **estimates.columns(results, metric, result)}
        | scope_columns(results, name, metric)
        for name, variant in results.treatments.items()
        for metric, result in variant.metrics.items()
    ]
    return pd.DataFrame(rows).set_index(["variant", "metric"])


def direct(results: Results) -> pd.DataFrame:
    found = {name: variant.direct for name, variant in results.treatments.items()}
    rows = [{"variant": name} | each.model_dump() for name, each in found.items() if each]
    frame = pd.DataFrame(rows, columns=["variant", *DirectSaving.model_fields]).set_index("variant")
    if results.exploratory:
        frame["exploratory"] = str(results.exploratory)
    return frame.assign(data="simulated") if results.simulated else frame


def units(run: Run, totals: Totals) -> pd.DataFrame:
    """Each metric's two totals, after exposure and in the 14 days before, for an analysis of one's own.

    Units whose arm contradicts the hash are left out, as in the results.
    """
    columns: dict[str, object] = {
        "variant": [list(run.plan.variants)[n] for n in totals.variant],
        "exposed_at": times(totals.exposed_at, run.zone),
    }
    for metric, ratio in totals.ratios.items():
        for part, measure in (
            () if ratio.unreported else zip(("numerator", "denominator"), ratio[:2], strict=True)
        ):
            columns[f"{metric}_{part}"] = totals.per_unit(measure)
            columns[f"{metric}_{part}_before"] = totals.history(measure)
    frame = pd.concat([unit_ids(run, totals), pd.DataFrame(columns)], axis=1)
    return frame[~misassigned(run, totals)].reset_index(drop=True)


def unit_ids(run: Run, totals: Totals) -> pd.DataFrame:
    frame = pd.DataFrame(totals.units, columns=["user", "day" if run.plan.unit is Unit.DAY else "session"])
    return frame[["user"]] if run.plan.unit.is_whole_user else frame


def times(instants: object, zone: tzinfo) -> pd.Series:
    return pd.to_datetime(pd.Series(instants, dtype="int64"), unit="us", utc=True).dt.tz_convert(zone)
