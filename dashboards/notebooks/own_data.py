"""Analyse a data frame of your own, with no server or database. Open it with `marimo edit`."""

import marimo

app = marimo.App()


@app.cell
def _():
    import marimo as mo
    import numpy as np
    import pandas as pd

    import abplatform

    mo.md("**Simulated data.** Put your own frame in the next cell: a row for each call.")
    return abplatform, np, pd


@app.cell
def _(np, pd):
    random = np.random.default_rng(0)
    user = random.integers(600, size=12_000)
    time = pd.Timestamp("2026-03-02", tz="UTC") + pd.to_timedelta(random.uniform(-7, 14, len(user)), unit="D")
    saving = np.where((user % 2 == 1) & (time >= "2026-03-02"), 0.8, 1)
    calls = pd.DataFrame(
        {
            "user": user,
            "time": time,
            "variant": np.where(user % 2, "lean", "control"),
            "cost_usd": random.lognormal(-3, 1, 600)[user] * random.lognormal(0, 0.5, len(user)) * saving,
        }
    )
    return (calls,)


@app.cell
def _(abplatform, calls):
    # Rows before the start are each user's history, which narrows the interval.
    results = abplatform.from_frame(
        calls,
        hypothesis="Simulated: a saving of 20%.",
        variants=["control", "lean"],
        start="2026-03-02",
        end="2026-03-16",
    ).results()
    results
    return (results,)


@app.cell
def _(results):
    results.scorecard()
    return


@app.cell
def _(abplatform, calls, np, pd):
    # With sessions and token counts, the cost is traced to its causes. Here some rows from above become
    # simulated sessions of six calls, the last after a pause in which the cache expired.
    steps = calls.head(500).reset_index(names="session").merge(pd.DataFrame({"step": range(6)}), how="cross")
    context = 20_000 + 4_000 * steps["step"]
    cached = np.where(steps["step"].isin([0, 5]), 0, context - 4_000)
    traced = steps[["user", "session", "variant"]].assign(
        time=steps["time"] + pd.to_timedelta(steps["step"] + 15 * (steps["step"] == 5), unit="min"),
        model="claude-sonnet-4-6",
        input_tokens=context,
        cache_read_tokens=cached,
        cache_write_tokens=context - cached,
        output_tokens=4_000,
    )
    waste = abplatform.from_frame(traced, variants=["control", "lean"]).waste()
    waste.parts()
    return (waste,)


@app.cell
def _(waste):
    waste.opportunities()[["credits_per_month", "share", "days_to_confirm", "command"]]
    return


if __name__ == "__main__":
    app.run()
