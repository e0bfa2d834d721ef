"""A database that the first release wrote gives the answers that the first release gave."""

import gzip
import json
import math
from fnmatch import fnmatchcase
from importlib.resources import files

import pytest
from alembic import command
from alembic.config import Config
from formats.readings import FOLDER, IMPORTS, answers, import_files
from formats.readings import command as run
from sqlalchemy import MetaData, NullPool, create_engine, func, select
from support import on_both_databases

from abplatform.store.db.database import parse_url

# Where today's answer differs on purpose: a pattern of paths, and why.
BY_THE_RUN = "Which clients can report a metric is judged from the run's own users and dates."
WITHIN_USERS = "A session is compared with its user's others."
IN_BOTH = {
    f"* {key} *1/*{metric}[/_]*": BY_THE_RUN
    for metric in ("credits_per_successful_task", "recoveries_per_task")
    for key in ("billed", "pilot", "untimed")
} | {
    "power */units/session/horizons/*/harm_stopped": "A part of the false stops goes to the tests of gross harm.",
    "results ended --run 1/health/unpriced_calls/message": "Unpriced calls weaken the cost test, and it says so.",
    "results ended --run 2/*/session_credits_p50/high": "Equal sessions tie, whatever the order of their sums.",
    "power */horizons/[12]/*": "A span has whole days, though the clocks change.",
    "power */units/session/horizons/0/chance_of_finding": WITHIN_USERS,
    **{f"results sessions*/{name}": WITHIN_USERS for name in ("effect", "low", "high")},
    "power */days_needed": "A span has whole days, though the clocks change.",
    "results */worth/*": "A month is scaled by the time covered.",
    "results */summary": "Its wording says when a result is too noisy to tell, and what it waits for.",
    "results */splits/surface/*": "People are compared on each surface that they work on.",
    "results */splits/client*": "So they are for each client and version.",
    "results sessions-ended*/direction": WITHIN_USERS,
}
# The tidy database has none of the causes of these, so there the same answers must be as they were.
AS_THEY_ARE_NOW_COUNTED = {
    "results sessions*": "A session owns the events that come before its exposure.",
    "units sessions*": "A session owns the events that come before its exposure.",
    "*credits_per_active_hour*": "A signal makes no active slot.",
    "usage*/active_hours": "A signal makes no active slot.",
    **{f"* {key} *1/*cache_hit_rate[/_]*": BY_THE_RUN for key in ("pilot", "untimed")},
    "power */units/session/horizons/0/smallest_effect": WITHIN_USERS,
    "results */last_event": "A signal counts at the time of its session's last event.",
    "results three*/triggered/*": "A signal counts at the time of its session's last event.",
    **{
        f"results {key}*/variants/*/{name}": "Effects use the latest prices."
        for key in ("three", "ended --run 2", "pilot", "untimed", "billed")
        for name in ("effect", "low", "high")
        if (key, name) != ("untimed", "high")
    },
    **{f"results {key}*/p_value": "Effects use the latest prices." for key in ("three", "ended --run 2")},
}


def fill(url, folder, prefix):
    """Make it a database of format 0001, which the first command will migrate in place."""
    saved = folder / "abplatform.db"
    saved.write_bytes(gzip.decompress((FOLDER / f"{prefix}0001.db.gz").read_bytes()))
    if url.startswith("sqlite"):
        return
    config, old, new = Config(), MetaData(), MetaData()
    config.set_main_option("script_location", str(files("abplatform.migrations")))
    with (
        create_engine(f"sqlite:///{saved}", poolclass=NullPool).connect() as source,
        create_engine(parse_url(url), poolclass=NullPool).begin() as target,
    ):
        config.attributes["connection"] = target
        command.upgrade(config, "0001")
        old.reflect(source, only=lambda name, _: name != "alembic_version")
        new.reflect(target, only=list(old.tables))
        for name, table in new.tables.items():
            if rows := source.execute(select(old.tables[name])).mappings().all():
                target.execute(table.insert().returning(*table.primary_key), rows)  # many rows a statement
            if (number := table.autoincrement_column) is not None:
                counter = func.pg_get_serial_sequence(name, number.name)
                target.execute(select(func.setval(counter, func.max(number))))


def by_name(items):
    """Health checks and groups of usage are known by name, so that one more does not shift the rest."""
    names = ("check", "user", "session", "model", "day")
    first = items[0] if items and isinstance(items[0], dict) else {}
    if "check" in first or "user_days" in first:
        return {" ".join(str(item[name]) for name in names if name in item): item for item in items}
    return dict(enumerate(items))


def differences(then, now, path=""):
    if isinstance(then, list) and isinstance(now, list):
        if len(now) > len(then) and not path.endswith("/health"):
            yield path, f"{len(then)} items", f"{len(now)} items"
        then, now = by_name(then), by_name(now)
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from differences(value, now.get(key, "<missing>"), f"{path}/{key}" if path else key)
        if path.startswith("units") and path.endswith("/user") and len(now) > len(then):
            yield path, f"{len(then)} units", f"{len(now)} units"
    elif {type(then), type(now)} <= {int, float}:
        if not math.isclose(then, now, rel_tol=1e-6, abs_tol=2e-6):
            yield path, then, now
    elif then != now:
        yield path, then, now


def test_differences_are_found_and_new_keys_and_checks_are_not():
    then = {"a": {"n": 1.0, "gone": None, "days": [1], "health": [{"check": "x", "ok": True}]}}
    checks = [{"check": "new", "ok": True}, {"check": "x", "ok": False}]
    now = {"a": {"n": 1.0001, "new": 2, "days": [1, 2], "health": checks}}
    assert [path for path, *_ in differences(then, now)] == ["a/n", "a/gone", "a/days", "a/health/x/ok"]


@on_both_databases
@pytest.mark.parametrize("prefix", ["tidy-", ""])
def test_the_released_answers_stand_and_importing_the_files_again_adds_nothing(
    url, prefix, tmp_path, monkeypatch
):
    fill(url, tmp_path, prefix)
    intended = IN_BOTH | ({} if prefix else AS_THEY_ARE_NOW_COUNTED)
    monkeypatch.setenv("ABPLATFORM_DATABASE_URL", url)
    found = list(
        differences(
            json.loads(gzip.decompress((FOLDER / f"{prefix}answers.json.gz").read_bytes())), answers()
        )
    )
    unnamed = [
        f"{path}: was {then!r:.300}, is {now!r:.300}"
        for path, then, now in found
        if not any(fnmatchcase(path, pattern) for pattern in intended)
    ]
    (listing := tmp_path / "differences.txt").write_text("\n".join(unnamed))
    assert len(unnamed) == 0, "\n".join([f"All are in {listing}.", *unnamed[:: len(unnamed) // 40 + 1]])
    assert [each for each in intended if not any(fnmatchcase(path, each) for path, *_ in found)] == []

    def stored():
        asked = ["usage --by session", "results pilot", "results untimed", "results billed"]
        return {words: json.loads(run([*words.split(), "--json"])) for words in asked}

    before = stored()
    for name, printed in zip(IMPORTS, import_files(), strict=True):
        assert "New: 0." in printed and "Replaced" not in printed, name
    assert list(differences(before, stored())) == []
