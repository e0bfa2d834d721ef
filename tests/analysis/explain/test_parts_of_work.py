"""People who work on several surfaces are compared on each."""

import pytest
from support import call, event, exposure, on_both_databases

from abplatform import clock
from abplatform.analysis.analyse import analyse
from abplatform.errors import InputError


def cli_and_review(lab, label, **keys):
    """Everybody starts in the CLI, which gets 12% cheaper. Three in five also get reviews, 30% dearer."""
    lab.define(end="2025-09-09", **keys)
    for arm, factors in (("control", (1, 1)), ("new", (0.88, 1.3))):
        for n in range(200):
            user, size = f"{arm}-{n}", 1 + n % 7 / 20
            sent = [exposure(user, arm, session="cli-1", **label("cli"))]
            for name, cost, hours in (
                ("cli", 50 * factors[0], (1, 25)),
                ("review", 10 * factors[1], (1.01,) * (n % 5 < 3)),
            ):
                for hour in hours:
                    named = {"session": f"{name}-{hour}", "task": "t"}
                    sent += [
                        call(user, hour, credits=size * cost, **named, **label(name)),
                        event("task", user, hour, **named, **label(name)),
                    ]
                    sent.append(
                        event("signal", user, 100, name="satisfaction", value=1 + (name == "cli"), **named)
                    )
            lab.send(*sent)


def rows_of(split, metric):
    return {
        row.name: (row.units, pytest.approx(row.metrics[metric].effect, abs=1e-6)) for row in split.segments
    }


@on_both_databases
def test_a_variant_that_is_dearer_on_peoples_second_surface_does_not_ship(lab):
    cli_and_review(lab, lambda name: {"surface": name}, metrics="[credits_per_session, satisfaction]")
    new = lab.results().variants["new"]
    assert new.metrics["credits_per_user_day"].direction == "better"
    assert (new.verdict, "on review, cost per user-day is 30% higher" in new.summary) == ("do_not_ship", True)
    split = new.splits["surface"]
    assert (split.by_event, split.differ) == (True, True)
    for metric in ("credits_per_user_day", "credits_per_active_hour", "credits_per_session"):
        assert rows_of(split, metric) == {"cli": (200, -0.12), "review": (120, 0.3)}
        parts = [row.metrics[metric] for row in split.segments]
        assert sum(part.numerator for part in parts) == pytest.approx(new.metrics[metric].numerator)
    assert [row.metrics["credits_per_session"].denominator for row in split.segments] == [400, 120]
    assert [row.metrics["credits_per_user_day"].denominator for row in split.segments] == [400, 120]
    assert [row.metrics["satisfaction"].value for row in split.segments] == [2, 1]


@pytest.mark.parametrize("name", ["client", "client_version", "feature"])
def test_any_attribute_of_events_splits_in_the_same_way(lab, name):
    cli_and_review(lab, lambda value: {"attributes": {name: value}} if name == "feature" else {name: value})
    split = analyse(lab.database, lab.run(), now=clock.now(), by=[name]).variants["new"].splits[name]
    assert (split.by_event, rows_of(split, "credits_per_user_day")) == (
        True,
        {"cli": (200, -0.12), "review": (120, 0.3)},
    )
    with pytest.raises(InputError, match='No exposure or event of the run has the attribute "featur"'):
        analyse(lab.database, lab.run(), now=clock.now(), by=["featur"])


def test_work_that_names_no_surface_is_the_exposures_unless_other_work_names_one(lab):
    lab.define()
    lab.send(
        *(exposure(user, "new", surface="app") for user in ("plain", "mixed", "idle")),
        *(call(user, credits=2) for user in ("plain", "mixed")),
        call("mixed", credits=5, surface="cli"),
    )
    rows = lab.results().variants["new"].splits["surface"].segments
    found = {row.name: (row.units, row.metrics["credits_per_user_day"].value) for row in rows}
    assert found == {"app": (2, 2), "cli": (1, 5), "(not known)": (1, 2)}
