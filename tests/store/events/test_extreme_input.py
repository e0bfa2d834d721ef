"""Whatever ingest accepts, the kill switch and the pages still work, and no cost is lost."""

from random import Random

import pytest
from alembic import command, config
from support import ROOT, both, call, event, exposure, instant, on_both_databases, steady

from abplatform import event_checks, event_fields
from abplatform.store.db.database import Database
from abplatform.store.events import reports
from abplatform.store.opening import open_database
from abplatform.text import MAX_TEXT_LENGTH

USER = "control-0-0"


def widest(seed):
    """The longest text in bytes, which does not compress."""
    random = Random(seed)
    return "".join(chr(random.randrange(0x20000, 0x2A000)) for _ in range(MAX_TEXT_LENGTH))


def numbers(credits, tokens, value, duration_ms):
    counts = {"model": "gpt-4o", "input_tokens": tokens, "cache_read_tokens": 1, "output_tokens": tokens}
    return [
        call("extreme", credits=credits, duration_ms=duration_ms, **counts),
        event("task", "extreme", ok=True, duration_ms=duration_ms),
        event("tool_call", "extreme", name="subagent", duration_ms=duration_ms),
        *(event("signal", "extreme", name=name, value=value) for name in ("satisfaction", "command_rerun")),
        exposure("extreme", "control"),
    ]


def long_texts():
    names = (
        "user",
        "id",
        "session",
        "task",
        "surface",
        "client",
        "client_version",
        "provider",
        "model",
        "name",
    )
    texts = {name: widest(name) for name in names} | {"attributes": {widest(n): widest(n) for n in range(16)}}
    return [
        exposure(variant="control", **texts),
        call(credits=0, **texts),
        event("signal", **texts | {"id": "s"}),
    ]


INPUTS = {
    "tiny numbers": lambda: numbers(5e-324, 1, -5e-324, 5e-324),
    "the smallest numbers that are kept": lambda: numbers(1e-12, 1, 1e-12, 1e-12),
    "the largest numbers": lambda: numbers(1, event_fields.MAX_TOKENS, -1e12, event_checks.MAX_DURATION_MS),
    "25,000 clients": lambda: [
        call(USER, credits=1e-4, client=f"c{n}", client_version=f"{n}", surface=f"s{n}")
        for n in range(25_000)
    ],
    "70,000 models": lambda: [call(USER, credits=1e-5, model=f"m{n}") for n in range(70_000)],
    "35,000 names": lambda: [
        event(("signal", "tool_call")[n % 2], USER, name=f"n{n}") for n in range(35_000)
    ],
    "the longest texts": long_texts,
    "25 years": lambda: [call(USER, -24 * day, credits=1e-3) for day in range(9375, 0, -25)],
    "thousands of 30-day events": lambda: [
        event(kind, USER, n / 9, name="subagent", session=f"s{n}", duration_ms=event_checks.MAX_DURATION_MS)
        for n in range(2000)
        for kind in ("task", "tool_call", "model_call")
    ],
}


@on_both_databases
@pytest.mark.parametrize("name", INPUTS)
def test_a_harmful_variant_is_still_stopped_and_all_cost_is_counted(lab, name):
    lab.define()
    both(lab, 100, variant=steady(5))
    usual, sent = lab.usage()["credits"], INPUTS[name]()
    lab.send(*sent)
    lab.check()
    assert list(lab.run().stops) == ["new"]
    assert lab.results().variants["new"].units == 100
    assert lab.usage()["credits"] == pytest.approx(usual + sum(each.get("credits", 0) for each in sent))


@on_both_databases
def test_exposures_to_70_000_unknown_experiments_cost_only_themselves(lab):
    lab.define()
    sent = [exposure("u", "new", experiment=f"x{n}") for n in range(70_000)]
    assert (len(lab.rejections([*sent, exposure("u", "new")])), lab.units()["new"]) == (70_000, 1)


def test_a_number_too_small_to_compute_with_is_stored_as_zero(lab):
    lab.send(call(credits=5e-324, duration_ms=1e-13, value=-1e-300), call(hours=2, credits=1e-12))
    assert [(e.credits, e.duration_ms, e.value) for e in lab.events()] == [(0, 0, 0), (1e-12, None, None)]


def test_a_text_that_normalising_makes_too_long_is_rejected(lab):
    assert "user: is longer than 256" in lab.rejections([call("\U0001d160" * MAX_TEXT_LENGTH)])[0]


@on_both_databases
def test_a_flood_of_client_names_keeps_no_new_client_off_the_status_page(lab):
    for turn in range(3):
        lab.send(*(call(client=f"flood-{turn}-{n}") for n in range(400)))
    lab.send(call(client="new"), event("task", client="new"), call())
    with lab.database.read() as connection:
        types, heard = reports.types_by_client(connection), reports.last_heard_from(connection)
    assert (types["new"], types[""]) == (["model_call", "task"], ["model_call"])
    assert (sum(map(len, types.values())), heard.keys()) == (reports.MAX_ROWS, types.keys())


@on_both_databases
def test_the_upgrade_zeroes_tiny_numbers_and_keeps_the_list_of_clients(url):
    options = config.Config()
    options.set_main_option("script_location", str(ROOT / "migrations"))
    with Database(url) as released, released.write() as connection:
        options.attributes["connection"] = connection
        command.upgrade(options, "0001")
        for statement in (
            'events ("user", id, time, type, grain, credits, duration_ms) '
            f"VALUES ('u', 'e', {instant(1)}, 'model_call', 0, 5e-324, 7)",
            "clients VALUES ('ide', 5)",
            "reports VALUES ('model_call', 'ide'), ('model gpt-4o', 'ide')",
        ):
            connection.exec_driver_sql(f"INSERT INTO {statement}")
    with open_database(url) as database, database.read() as connection:
        assert connection.exec_driver_sql("SELECT credits, duration_ms FROM events").all() == [(0, 7)]
        assert connection.exec_driver_sql("SELECT * FROM clients").all() == [("ide", "model_call", 5)]
