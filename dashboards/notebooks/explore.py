"""Explore an experiment in the database that ABPLATFORM_DATABASE_URL names. Open it with `marimo edit`."""

import marimo

app = marimo.App()


@app.cell
def _():
    import marimo as mo

    import abplatform

    store = abplatform.open()
    keys = list(store.experiments().index)
    choice = mo.ui.dropdown(keys, value=keys[0], label="Experiment")
    choice
    return choice, mo, store


@app.cell
def _(choice, store):
    results = store.results(choice.value)
    results
    return (results,)


@app.cell
def _(mo, results):
    mo.vstack([figure for figure in (results.effect_figure(), results.why_figure()) if figure is not None])
    return


@app.cell
def _(choice, store):
    # Who spends most? One row for each unit, with both totals of every metric.
    store.units(choice.value).nlargest(10, "credits_per_session_numerator")
    return


@app.cell
def _(results, store):
    store.side_by_side(results.primary)
    return


@app.cell
def _(results):
    # What each variant removes by itself, where the harness reports it.
    results.direct()
    return


@app.cell
def _(store):
    # Where does the money go, and what could be tested next?
    waste = store.waste()
    waste
    return (waste,)


@app.cell
def _(mo, waste):
    mo.vstack([waste.details().nlargest(10, "credits"), waste.splits("client")])
    return


if __name__ == "__main__":
    app.run()
