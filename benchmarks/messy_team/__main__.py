"""How often a simulated team ships, or stops, a variant: on clean data, and on messy data."""

import argparse
import multiprocessing
from functools import partial

from benchmarks.messy_team.team import CONTROL, NO_CHANGE, SAVING, Arm, SimulatedTeam
from benchmarks.messy_team.trials import Outcome, Rates, Stored, from_events, from_totals, store

TEAM_SIZE = 2000  # chosen on clean data alone, where the saving must ship in 60 to 90% of runs
VARIANTS = {"changes no cost": NO_CHANGE, "saves 20%": SAVING}
# Set before the workers are forked, which then share it.
_stored: dict[bool, Stored] = {}


def _one_run(excludes: bool, arm: Arm, seed: int) -> Outcome:
    return from_totals(_stored[excludes], arm, seed)


def _print_rows(team: SimulatedTeam, *, runs: int, checked: int) -> None:
    _stored.clear()
    _stored.update(store(team, [CONTROL, *VARIANTS.values()]))
    with multiprocessing.get_context("fork").Pool() as pool:
        for excludes in _stored:
            data = "Messy, with `exclude`" if excludes else "Messy" if team.is_messy else "Clean"
            for words, arm in VARIANTS.items():
                outcomes = pool.map(partial(_one_run, excludes, arm), range(runs))
                in_full = pool.map(partial(from_events, team, arm, excludes=excludes), range(checked))
                if in_full != outcomes[:checked]:
                    raise SystemExit(f"The two ways disagree: {in_full} and {outcomes[:checked]}")
                rates = " | ".join(f"{rate:.1%}" for rate in Rates.of(outcomes))
                print(f"| {data} | {words} | {runs:,} | {rates} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="for each row")
    parser.add_argument("--size", type=int, default=TEAM_SIZE, help="people in the team")
    parser.add_argument("--seed", type=int, default=SimulatedTeam.seed, help="draws the team")
    parser.add_argument(
        "--check", type=int, default=0, help="runs of each row to repeat in a database of their own"
    )
    options = parser.parse_args()
    print("| Simulated data | Variant | Runs | Ships at some look | Ships at the planned end | Stopped |")
    print("|---|---|--:|--:|--:|--:|")
    for is_messy in (False, True):
        team = SimulatedTeam(options.size, is_messy, options.seed)
        _print_rows(team, runs=options.runs, checked=min(options.check, options.runs))


if __name__ == "__main__":
    main()
