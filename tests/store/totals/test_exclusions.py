"""What `exclude` leaves out of the verdict and the kill switch, and keeps in the store."""

import pytest
from support import call, exposure, on_both_databases


def with_machines(lab, exclude, on_exposures={}, on_events={}):  # noqa: B006
    lab.define(exclude=exclude)
    for arm, factor in (("control", 1), ("new", 0.9)):
        lab.enrol(arm, 40, lambda user, n, factor=factor: [call(user, credits=factor * (10 + n % 5))])
    for n in range(30):
        lab.send(exposure(f"ci-{n}", "new", **on_exposures), call(f"ci-{n}", credits=500, **on_events))


@on_both_databases
@pytest.mark.parametrize(
    ("exclude", "marks"),
    [
        (f"{{users: {[f'ci-{n}' for n in range(30)]}}}", {}),
        ("{where: {actor: [bot]}}", {"on_exposures": {"attributes": {"actor": "bot"}}}),
        ("{where: {actor: [bot]}}", {"on_events": {"attributes": {"actor": "bot"}}}),
        ("{where: {surface: ci}}", {"on_exposures": {"surface": "ci"}}),
        ("{where: {client: ci, surface: ci}}", {"on_events": {"surface": "ci", "client": "ci"}}),
    ],
    ids=range(5),
)
def test_machines_neither_stop_a_variant_nor_move_its_effect(lab, exclude, marks):
    with_machines(lab, exclude, **marks)
    assert [finding.kind for finding in lab.check()] == ["fine"]
    new = lab.results().variants["new"]
    assert (new.units, new.metrics["credits_per_user_day"].effect) == (40, pytest.approx(-0.1))
    assert lab.usage()["users"] == 110


def test_without_the_exclusion_they_stop_it(lab):
    with_machines(lab, None)
    assert "stopped" in [finding.kind for finding in lab.check()]


def test_an_excluded_day_takes_its_sessions_whole_and_leaves_its_users(lab):
    for key, unit in (("test", "user"), ("sessions", "session")):
        lab.define(key, unit=unit, primary="credits_per_session", exclude="{days: [2025-09-02]}")
        lab.send(*(exposure("u", "new", hours, session=f"s{hours}", experiment=key) for hours in (1, 47)))
    lab.send(
        call(session="s1", credits=1),
        call(hours=47, session="s47", credits=50),
        call(hours=49, session="s47", credits=4),
    )
    totals = [
        lab.results(key).variants["new"].metrics["credits_per_session"].numerator
        for key in ("test", "sessions")
    ]
    assert totals == [5, 1]


def test_a_day_with_a_time_is_refused(lab):
    assert "takes whole days" in lab.errors_of(exclude="{days: ['2025-09-02 10:00']}")


@on_both_databases
@pytest.mark.parametrize(
    ("users", "summary"),
    [
        ("[ci-1, cj-2]", "the user ci-1 (`exclude` also lists cj-2, but no such user was exposed)"),
        ("[cj-2]", "nothing (`exclude` lists cj-2, but no such user was exposed)"),
    ],
)
def test_a_mistyped_user_is_not_said_to_be_left_out(lab, users, summary):
    with_machines(lab, f"{{users: {users}}}")
    excluded = lab.results().excluded
    assert (excluded.unexposed, excluded.summary) == (["cj-2"], summary)
