"""Who gets what where days are the unit."""

import json
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from support import instant

from abplatform import clock
from abplatform.client.connection import parse_flags
from abplatform.config.experiment import Experiment
from abplatform.config.run import Run, Stop
from abplatform.flags.hashing import bucket
from abplatform.flags.publishing import flag_of, flags_json, flags_of
from abplatform.flags.serving import serve

DAYS = [f"2025-09-{n:02}" for n in range(1, 29)]
LATER = instant(24 * 30)
UNITS = [(f"u{n}", day) for n in range(40) for day in DAYS]


def running(key="test", **keys):
    usual = {"variants": ["a", "b"], "primary": "credits_per_task", "unit": "day"}
    return Run(key, Experiment.model_validate(usual | keys), starts_at=instant())


def answer(flag, user="u", day=None, now=LATER):
    return serve(flag, user, "s", {}, now, flag.day_of(now, day))[0]


def enrolled(flag):
    return {unit: got.variant for unit in UNITS if (got := answer(flag, *unit)).reason == "SPLIT"}


def test_frozen_assignments():
    flag = flag_of(running())
    assert [bucket("test:1:", f"{user}:2025-09-01") for user in ("u", "ana@example.com", "山田")] == [
        909,
        4296,
        241,
    ]
    assert "".join(answer(flag, "u", day).variant for day in DAYS) == "aaaaaabaaaabbbbbabbabaabaabb"


def test_the_day_is_that_of_the_databases_zone_in_summer_and_winter_years_later():
    flag = flag_of(replace(running(), zone=ZoneInfo("America/Los_Angeles")))
    assert flag.first_day == "2025-08-31"
    moments = [clock.to_instant(datetime(2033, month, 2, 7, 30)) for month in (1, 7)]
    assert [flag.day_of(moment) for moment in moments] == ["2033-01-01", "2033-07-02"]


def test_a_day_that_the_server_would_refuse_gets_the_control():
    flag = flag_of(running())
    days = ["2025-08-31", "2025-09-01", "2025-09-02", "2025-09-03", "monday", 20250901]
    answers = [answer(flag, day=day, now=instant(12)) for day in days]
    assert [each.reason == "SPLIT" for each in answers] == [False, True, True, False, False, False]
    assert answers[0][::3] == ("a", "the conversation's day is before the run's first day, 2025-09-01")
    assert answer(flag, day="2025-09-03", now=instant(25)).reason == "SPLIT"


def test_a_ramp_moves_no_day_and_a_layer_shares_out_the_days():
    few, everybody = (enrolled(flag_of(running(rollout=share))) for share in ("20%", "100%"))
    assert 170 < len(few) < 280
    assert few.items() <= everybody.items()
    left, right = (
        enrolled(flag_of(running(key, layer={"name": "x", "share": share}))).keys()
        for key, share in (("left", ["0%", "50%"]), ("right", ["50%", "100%"]))
    )
    assert left ^ right == set(UNITS)
    assert {user for user, _ in left} == {user for user, _ in right}


def test_a_holdout_keeps_all_of_a_users_days_out():
    flags = flags_of([running(), running("holdout", unit="user", holdout=True)])
    inside = {unit for unit in UNITS if answer(flags["holdout"], unit[0]).variant == "b"}
    assert enrolled(flags["test"]).keys() == inside != set(UNITS)


def test_a_client_that_reads_only_flags_is_offered_a_day_flag_once_it_is_shipped():
    stops, shipped = {"b": Stop(instant(1), "ana", "")}, {"shipped": "b", "closed_at": instant(1)}
    runs = [
        running(),
        replace(running("stopped"), stops=stops),
        replace(running("shipped"), **shipped),
        replace(running("taken-back"), stops=stops, **shipped),
    ]
    served = flags_json(flags_of(runs), runs)
    assert [flag["key"] for flag in json.loads(served)["flags"]] == ["shipped", "taken-back"]
    whys = {key: answer(flag).why for key, flag in parse_flags(served).items()}
    assert whys == {"test": "assigned", "stopped": "stopped", "shipped": "shipped", "taken-back": "stopped"}
