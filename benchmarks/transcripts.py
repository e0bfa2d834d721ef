"""Reading simulated transcripts, beside a bare `json.loads` of each line and beside ccusage."""

import argparse
import json
import os
import resource
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from abplatform.agents.transcripts.files import read, recognise
from abplatform.client.laptop import own_command
from benchmarks.simulated_transcripts import FORMATS, write_transcripts
from benchmarks.workspace import COMMAND, workspace


def compare(name: str, paths: list[Path]) -> tuple[float, float]:
    """CPU seconds. The two sides take turns file by file, so that other load falls on both."""
    ours = bare = 0.0
    events = 0
    for transcript in filter(None, map(recognise, paths)):
        started = time.process_time()
        with transcript.path.open("rb") as file:
            for line in file:
                json.loads(line)
        parsed = time.process_time()
        reading = read(transcript)
        bare, ours = bare + parsed - started, ours + time.process_time() - parsed
        events += len(reading.activities)
        assert reading.activities and not reading.rows.skipped
    print(f"{name}: {events:,} events in {ours:.2f} s; json.loads {bare:.2f} s; ratio {ours / bare:.2f}")
    return ours, bare


def run(name: str, command: list[str], environment: dict[str, str]) -> str:
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise SystemExit(f"{name} failed: {done.stderr}")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{name}: {time.perf_counter() - started:.2f} s, with {cpu:.2f} s of CPU")
    return done.stdout


def syncs(environment: dict[str, str], growing: Path) -> None:
    """The last hundred rows of one file arrive after the first sync."""
    lines = growing.read_bytes().splitlines(keepends=True)
    growing.write_bytes(b"".join(lines[:-100]))
    with workspace() as space, space.serving() as (url, _):
        environment = environment | {"ABPLATFORM_URL": url, "ABPLATFORM_KEY": space.key("client")}
        print(" ", run("First sync", [*own_command(), "sync"], environment).splitlines()[0])
        with growing.open("ab") as file:
            print(f"A file grows by {file.write(b''.join(lines[-100:])):,} bytes.")
        print(" ", run("Second sync", [*own_command(), "sync"], environment).splitlines()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--ccusage", help="Its command, as npm installed it.")
    parser.add_argument("--no-sync", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as home:
        size = options.megabytes * 10**6 // len(FORMATS)
        paths = {name: write_transcripts(Path(home), name, size) for name in FORMATS}
        print(f"{options.megabytes:,} MB in {sum(map(len, paths.values())):,} simulated transcripts")
        ours, bare = map(sum, zip(*(compare(*each) for each in paths.items()), strict=True))
        print(f"All: {ours:.2f} s; json.loads {bare:.2f} s; ratio {ours / bare:.2f}")
        environment = {"HOME": home, "PATH": os.environ["PATH"]}
        for _ in range(3):
            run("waste", [COMMAND, "waste", "--own", "--json"], environment)
            if options.ccusage:
                run("ccusage", [options.ccusage, "daily", "--offline", "--json"], environment)
        if not options.no_sync:
            syncs(environment, max(paths["Claude Code"], key=lambda path: path.stat().st_size))


if __name__ == "__main__":
    main()
