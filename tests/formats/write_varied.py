"""How varied/ was written. It runs only on commit 560e2c6, whose answers it records. All data is simulated.

The clock is Adelaide's, which is half an hour off the hour and skips an hour on 5 October. With `--tidy` it wrote
the tidy- files, which lack what that commit counted in another way: a change of price, signals that come after their
session's last event, and exposures in mid-session.
"""

import gzip
import json
import os
import sqlite3
import sys
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from tempfile import mkdtemp
from zoneinfo import ZoneInfo

import pandas as pd
from abplatform.store.apply import apply
from abplatform.store.ingest import ingest
from abplatform.store.stops import stop_by_hand
from readings import FOLDER, NOW, answers, command, import_files

from abplatform import clock
from abplatform.events import SessionLink
from abplatform.flags.hashing import bucket
from abplatform.store import shared_settings
from abplatform.store.opening import open_database

TIDY = "--tidy" in sys.argv
ZONE = ZoneInfo("Australia/Adelaide")
FIRST = datetime(2025, 9, 12, tzinfo=ZONE)
OWN = "metrics: [go_failure_rate, shell_wall_per_session, reviews_per_user_day, large_share, rated_per_user]"
BY_USER, BY_SESSION = "primary: credits_per_user_day", "primary: credits_per_session\nunit: session"
TWO, THREE = "variants: [control, lean]", "variants: [control, lean, heavy]"
MODELS = "variants: {control: {value: {claude: {model: simulated-large}}}, lean: {value: {claude: {model: simulated-small}}}}"
FILES = {
    "prices": """simulated-large: {input: 3, cache_read: 0.3, cache_write: 3.75, output: 15}
simulated-small: [{since: 2025-01-01, input: 1.5, output: 7.5}, {since: 2025-10-01, input: 1, output: 5}]""",
    "metrics": """go_failure_rate:
  numerator: {count: events, where: {type: tool_call, language: go, ok: false}}
  denominator: {count: ok, where: {type: tool_call, language: go}}
  better: lower
shell_wall_per_session: {numerator: {wall: seconds, where: {kind: [shell, subagent]}}, denominator: sessions, better: lower}
reviews_per_user_day: {numerator: {count: events, where: {type: task, surface: code-review}}, denominator: user_days, better: higher}
large_share: {numerator: {sum: credits, where: {model: simulated-large}}, denominator: credits, better: lower, proportion: true}
rated_per_user: {numerator: {count: value, where: {name: satisfaction}}, denominator: users, better: higher}""",
    "three": f"start: 2025-09-29\n{THREE}\n{BY_USER}\n{OWN}\nsegments: [team]\ntrigger: long_output",
    "ended": f"start: 2025-09-16\n{TWO}\n{BY_USER}",
    "sessions": f"start: 2025-10-03\n{TWO}\n{BY_SESSION}\nsegments: [team]\nmetrics: [go_failure_rate, shell_wall_per_session]",
    "sessions-ended": f"start: 2025-09-25T11:00:00\nend: 2025-10-02T00:10:00\n{THREE}\n{BY_SESSION}",
    "pilot": f"start: 2025-09-26\n{TWO}\nprimary: credits_per_task\ngoal: no_harm",
    "untimed": f"start: 2025-09-30\n{TWO}\n{BY_USER}",
    "billed": f"start: 2025-09-27\nend: 2025-10-09T12:00:00\n{TWO}\n{BY_USER}",
}
SECOND_RUN = f"run: 2\nstart: 2025-09-22\nend: 2025-10-06T13:07:00\n{MODELS}\n{BY_USER}\nguardrails: {{edit_failure_rate: 20%}}"
if TIDY:
    FILES["prices"] = FILES["prices"].replace(", {since: 2025-10-01, input: 1, output: 5}", "")
random = Random(1)


def local(text):
    return datetime.fromisoformat(f"2025-{text}").replace(tzinfo=ZONE)


# Experiment, run, variants, whether sessions are the unit, and when it exposes.
ENROLLING = [
    ("three", 1, 3, False, local("09-29"), local("10-13")),
    ("ended", 1, 2, False, local("09-16"), local("09-22")),
    ("ended", 2, 2, False, local("09-22"), local("10-06T13:07")),
    ("sessions", 1, 2, True, local("10-03"), local("10-13")),
    ("sessions-ended", 1, 3, True, local("09-25T11:00"), local("10-02T00:10")),
]
STOPS = {"three": local("10-07T14:11"), "sessions-ended": local("09-30T23:55")}


def session(n, number, time, appetite, links):
    user, name = f"sim-{n}", f"s{number}"
    client = ["harness", "harness", "codex", "proxy"][(n + (random.random() < 0.1)) % 4]  # proxy has no tasks
    where = {
        "surface": ["cli", "app", "code-review"][(n + (random.random() < 0.2)) % 3],
        "client": None if n % 29 == 0 else client,
        "client_version": "1.5.0" if time > local("10-01") + timedelta(hours=n) else "1.4.2",
    }
    sent, cost = [], appetite

    def emit(kind, seconds=0, **fields):
        nonlocal time
        time += timedelta(seconds=0 if TIDY and kind == "signal" else seconds)
        event = {"id": f"{number}.{len(sent)}", "type": kind, "time": time.isoformat(), "user": user}
        sent.append(event | {"session": None if n % 31 == 0 else name} | where | fields)

    def call(**fields):
        tokens = 1000 * (1 + int(cost * random.lognormvariate(3, 0.5)))
        # Over 1% of one run's calls have no price, and a few of the others'.
        unlisted = 15 if local("09-18") < time < local("09-20") else 4 * (n % 10 == 3 and n < 140)
        model = random.choices(
            ["simulated-large", "simulated-small", "claude-sonnet-4-5", "unlisted"], [150, 80, 20, unlisted]
        )
        usage = {"model": model[0], "input_tokens": tokens, "output_tokens": tokens // 50}
        usage |= {"cache_read_tokens": tokens // 2, "cache_write_tokens": tokens // 10}
        usage |= {"credits": tokens / 8000} if client == "proxy" else {}
        emit(
            "model_call",
            random.randrange(5, 400),
            **(usage if random.random() < 0.96 else {"ok": False}),
            **fields,
        )

    if random.random() < 0.3 and not TIDY:
        call()  # so that the exposure is in mid-session
    for key, run, arms, by_session, since, until in ENROLLING:
        variant = ["control", "lean", "heavy"][
            bucket(f"{key}:{run}:", name if by_session else user) * arms // 10_000
        ]
        if (
            since <= time < until
            and random.random() < 0.85
            and not (variant == "heavy" and time > STOPS[key])
        ):
            team = {"team": ["search", "payments"][n % 5 < 2]}
            emit("exposure", 1, experiment=key, run=run, variant=variant, session=name, attributes=team)
            cost *= {"control": 1, "lean": 0.7 if key == "three" else 0.95, "heavy": 1.5}[variant]
    for task in range(random.choice([1, 1, 2])):
        for _ in range(random.choice([1, 2])):
            call(task=f"t{task}")
        if client == "proxy":
            continue
        tool, language = random.choice(["edit", "edit", "shell"]), random.choice(["go", "python"])
        emit(
            "tool_call",
            9,
            name=tool,
            ok=random.random() < 0.8,
            duration_ms=8000,
            attributes={"language": language},
        )
        if random.random() < 0.15:
            emit("tool_call", 60, name="subagent", ok=True, duration_ms=60_000)
            emit("tool_call", random.randrange(90), name="subagent", duration_ms=50_000)
            if where["client"] == "codex":
                call(session=f"{name}-child{task}")
                links.append(SessionLink(user, f"{name}-child{task}", name))
        for signal, chance in (("long_output", 0.25), ("command_rerun", 0.15), ("satisfaction", 0.1)):
            if random.random() < chance:
                emit(
                    "signal",
                    1,
                    name=signal,
                    value=random.choice([1, 1, 0]) if signal == "satisfaction" else 1,
                )
        ok, by_signal = random.random() < 0.8, client == "codex"
        emit(
            "task",
            20,
            ok=None if by_signal else ok,
            duration_ms=1000 * random.randrange(20, 300),
            task=f"t{task}",
        )
        if by_signal:
            emit("signal", 30, name="task_success", value=int(ok))
    return [{field: value for field, value in event.items() if value is not None} for event in sent]


def team(links):
    for n in range(150):
        keenness, appetite = random.uniform(0.08, 0.42), random.lognormvariate(0, 0.5)
        days = [day for day in range(31) if random.random() < keenness]
        for number, day in enumerate(day for day in days for _ in range(random.choice([1, 1, 1, 2]))):
            minute = random.randrange(1425, 1440) if random.random() < 0.15 else random.randrange(300, 1300)
            if clock.to_instant(start := FIRST + timedelta(days=day, minutes=minute)) < NOW - clock.HOUR:
                yield from session(n, f"{n}-{number}", start, appetite, links)


def write_files():
    def rows(users, each, **columns):
        made = [
            (n, FIRST + timedelta(minutes=random.randrange(30 * 1440))) for n in users for _ in range(each)
        ]
        return pd.DataFrame({name: [cell(*row) for row in made] for name, cell in columns.items()})

    def user(n, _):
        return f"sim-{n}"

    def arm(n, _):
        return ["control", "lean"][n % 2]

    def stamp(_, time):
        return time.isoformat()

    def tokens(*_):
        return random.randrange(1000, 90_000)

    def cost(*_):
        return round(random.lognormvariate(1, 0.7), 2)

    pilot = rows(range(130, 180), 6, user=user, time=stamp, variant=arm, session=lambda n, t: f"p{n}-{t.day}")
    calls, tasks = (
        pilot.assign(type="model_call", credits=[cost() for _ in pilot.index]),
        pilot.assign(type="task"),
    )
    both = pd.concat(
        [calls, tasks.assign(ok=[random.random() < 0.8 for _ in pilot.index])], ignore_index=True
    )
    both.rename_axis("id").to_csv(FOLDER / "with-ids.csv")
    plain = rows(
        range(0, 150, 6),
        4,
        email=user,
        timestamp=lambda _, t: f"{t:%Y-%m-%d %H:%M}",
        cost_usd=lambda *_: round(cost() / 100, 4),
        rating=lambda *_: random.choice(["", "1", "0"]),
    )
    pd.concat([plain, plain[:9]]).to_csv(FOLDER / "without-ids.csv", index=False)  # twins count twice
    nested = rows(
        range(1, 150, 9),
        3,
        user=user,
        time=lambda _, t: t.timestamp(),
        model=lambda *_: "simulated-small",
        usage=lambda *_: {"prompt": tokens(), "completion": 300},
    )
    nested.to_json(FOLDER / "nested.jsonl", orient="records", lines=True)
    typed = rows(
        range(2, 150, 9),
        3,
        user=user,
        time=lambda _, t: t,
        model=lambda *_: "simulated-large",
        input_tokens=tokens,
        duration_ms=lambda *_: cost() * 1000,
        ok=lambda *_: True,
    )
    typed.to_parquet(FOLDER / "calls.parquet")
    rows(range(140, 190), 2, user=user, variant=arm, credits=cost).to_csv(FOLDER / "untimed.csv", index=False)
    daily = rows(
        [*range(144, 150), *range(200, 240)],
        8,
        user=user,
        date=lambda _, t: t.date(),
        variant=arm,
        credits=lambda *_: round(5 * cost(), 1),
    )
    daily = daily[daily["date"] > local("09-16").date()]  # so that some days' hours and sessions are known
    daily.drop_duplicates(["user", "date"]).to_csv(FOLDER / "daily.csv", index=False)


def main():
    os.chdir(mkdtemp())
    database, folder = open_database("sqlite:///abplatform.db", ZONE), Path("experiments")
    folder.mkdir()
    for files, when in ((FILES, FIRST), ({"ended": SECOND_RUN}, local("09-22"))):
        for name, text in files.items():
            (folder / f"{name}.yaml").write_text(text)
        assert not (errors := apply(database, folder, actor="test", now=clock.to_instant(when)).errors), (
            errors
        )
    with database.write() as connection:
        shared_settings.write(connection, "simulated", "yes")
    links = []
    sent = list(team(links))
    random.shuffle(sent)
    late, repeated = sent[:800], [e | {"output_tokens": 5000} if "model" in e else e for e in sent[-300:]]
    assert not ingest(database, sent[800:], now=NOW, links=links[::2])
    for key, when in STOPS.items():
        stop_by_hand(database, key, "heavy", reason="Too dear", actor="test", now=clock.to_instant(when))
    assert not ingest(database, late + repeated, now=NOW, links=links[1::2])
    if not TIDY:
        write_files()
    print(*import_files())
    command(["results", "pilot"])  # leaves cached totals, as a database in use has
    sqlite3.connect("abplatform.db").execute("VACUUM INTO 'saved.db'")
    prefix = "tidy-" * TIDY
    (FOLDER / f"{prefix}0001.db.gz").write_bytes(gzip.compress(Path("saved.db").read_bytes(), mtime=0))
    (FOLDER / f"{prefix}answers.json.gz").write_bytes(gzip.compress(json.dumps(answers()).encode(), mtime=0))


if __name__ == "__main__":
    main()
