"""Every command, timed once from start to exit."""

import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from http.server import HTTPServer
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import httpx

from benchmarks.performance.dataset import KEY, LAST_WEEK
from benchmarks.performance.report import Row, attempt
from benchmarks.performance.stage import Stage
from benchmarks.performance.stop_latency import webhook
from benchmarks.workspace import COMMAND, workspace

sys.path.append(str(SHRINK_EXAMPLE := Path(__file__).parents[2] / "examples/shrink"))
import scripted_writer

ON_THE_DATA = [
    "apply",
    "apply --check",
    "usage",
    "waste",
    *(f"usage --by {group}" for group in ("user", "session", "model")),
    f"results {KEY}",
    f"results {KEY} --all --by surface --trigger command_rerun",
    f"results {KEY} --since {{last_week}}",
    f"results {KEY} --by repo",
    f"results {KEY} --html {{scratch}}/report.html",
    f"side-by-side {KEY} --metric credits_per_task",
    "power --effect 5%",
    "check",
    "stop spare --reason Done",
    f"history {KEY}",
    "alerts list",
    "alerts test",
    "keys create spare --role client",
    "keys list",
    "keys allow {user}",
    "keys link",
    "keys withdraw spare --since 2025-01-01",
    "keys revoke spare",
    "forget {user}",
    "serve --port 0",
    "new planned",  # last, so that no other command here applies its file
]
COPYING = ["import {file} --experiment " + KEY, "backup {scratch}/backup.db", "restore {scratch}/backup.db"]
ON_NO_DATA = [
    "--help",
    "demo --port 0",
    "power --users 500",
    "compare {scratch}/runs.csv --cost credits --success solved",
    f"bench {KEY} --tasks {{scratch}}/tasks.yaml --jobs 2 -- {{python}} {{scratch}}/agent.py",
    "shrink prompt --prompt {scratch}/prompt.txt --tasks {scratch}/tasks.yaml --url {writer} --model scripted"
    " --candidates 2 --as-file AGENTS.md --jobs 2 -- grep -q together AGENTS.md",
    "init",
]
IN_PRACTICE = ["tutorial {scratch}/practice", "simulate --days 7"]
ON_A_LAPTOP = [
    "run -- claude",
    "sync",
    "hook claude",
    f"flag {KEY}",
    "signal satisfaction 1",
    "signal task_success false --user u --task t",
    "setup",
]
_HARNESS = """import abplatform
with abplatform.Client() as client:
    client.session("u").model_call(credits=1)
"""


def _timed(stage: Stage, entry: str, environment: Mapping[str, str], **values: object) -> Row:
    words = [word.format(**values) for word in shlex.split(entry)]
    work = (
        "`" + " ".join(Path(word).name for word in shlex.split(entry)).replace("{", "").replace("}", "") + "`"
    )
    if words[0] in ("serve", "demo"):
        return attempt(f"{work}, until it serves", lambda: _until_serving(stage, words, environment))
    return attempt(work, lambda: stage.command(*words, environment=environment).seconds)


def _until_serving(stage: Stage, words: list[str], environment: Mapping[str, str]) -> float:
    started, command = time.perf_counter(), [COMMAND, *words]
    with subprocess.Popen(command, cwd=stage.space.folder, env=environment, stdout=subprocess.PIPE) as server:
        try:
            if not any(line.startswith(b"Serving") for line in server.stdout or ()):
                raise RuntimeError("It did not start.")
            return time.perf_counter() - started
        finally:
            server.terminate()


def on_the_data(stage: Stage) -> Iterator[Row]:
    stage.define_empty("spare")
    user = stage.data.sessions()["user"][-1].as_py()
    # The files have no attributes. A split by one reads every event of the run, whether it has it or not.
    new = stage.data.new_events(stage.round_size)
    stage.store(
        [e | {"attributes": {"repo": f"repo-{n % 3}"}} for n, e in enumerate(new) if "variant" not in e]
    )
    stage.settle()
    with stage.serving(warm=False) as server:  # `keys allow` is for a user who has had a key
        headers = {"Authorization": f"Bearer {server.key}"}
        httpx.post(f"{server.url}/v1/keys", json={"user": user}, headers=headers, trust_env=False)
    with TemporaryDirectory() as scratch, webhook() as receiver:
        environment = stage.space.environment() | receiver
        for entry in ON_THE_DATA:
            yield _timed(stage, entry, environment, scratch=scratch, user=user, last_week=LAST_WEEK)


def copying(stage: Stage) -> Iterator[Row]:
    """The commands that read or write every event. The import finds its rows already stored."""
    with TemporaryDirectory() as scratch, workspace(stage.space.postgres) as empty:
        for entry in COPYING:
            space = empty if entry.startswith("restore") else stage.space
            yield _timed(stage, entry, space.environment(), scratch=scratch, file=stage.data.file())


def on_no_data(stage: Stage) -> Iterator[Row]:
    """The agent is a script that does nothing, alone on the PATH, in a temporary home."""
    random = Random(0)
    runs = [
        f"t{n // 6},{('control', 'new')[n % 2]},{random.lognormvariate(3, 1):.2f},{random.random() < 0.6}\n"
        for n in range(3000)
    ]
    with TemporaryDirectory() as scratch, workspace() as space:
        Path(scratch, "runs.csv").write_text("".join(["task,variant,credits,solved\n", *runs]))
        Path(scratch, "tasks.yaml").write_text("tasks: {one: {}, two: {}}")
        Path(scratch, "agent.py").write_text(_HARNESS)
        (agent := Path(scratch, "claude")).write_text("#!/bin/sh\n")
        agent.chmod(0o755)
        (empty := Stage(space, stage.data, stage.peers)).define(KEY)
        shutil.copy(SHRINK_EXAMPLE / "prompt.txt", scratch)
        with HTTPServer(("127.0.0.1", 0), scripted_writer.Handler) as writer:
            threading.Thread(target=writer.serve_forever, daemon=True).start()
            places = {"scratch": scratch, "writer": f"http://127.0.0.1:{writer.server_port}/v1"}
            for entry in ON_NO_DATA:
                yield _timed(empty, entry, space.environment(), python=sys.executable, **places)
            writer.shutdown()
        make, fill = IN_PRACTICE
        yield _timed(empty, make, {"HOME": scratch}, scratch=scratch)
        yield _timed(empty, fill, {"ABPLATFORM_DATABASE_URL": f"sqlite:///{scratch}/practice/abplatform.db"})
        with empty.serving() as server:
            laptop = {"HOME": scratch, "PATH": scratch, "SHELL": "/bin/sh"}
            laptop |= {"ABPLATFORM_URL": server.url, "ABPLATFORM_KEY": space.key("client")}
            for entry in ON_A_LAPTOP:
                yield _timed(empty, entry, laptop)
