"""Each tutorial runs from its own code blocks, and prints the output that it shows."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import pytest
from support import ROOT, free_port

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
END_OF_STEP = "-- end of step --"


def steps_of(tutorial):
    """Each block of code, with its language and the output that is shown after it."""
    page = (ROOT / f"docs/tutorial-{tutorial}.md").read_text(encoding="utf-8")
    steps = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "text":
            steps[-1][2] += block
        else:
            steps.append([language, block, ""])
    return steps


def script_of(steps):
    """One shell runs it all. Python blocks that follow each other share a process, as a notebook's cells do."""
    script = ""
    for language, group in groupby(steps, lambda step: step[0]):
        mark = {"sh": f"echo '{END_OF_STEP}'\n", "python": f"print('{END_OF_STEP}')\n"}[language]
        code = "".join(block + mark for _, block, _ in group)
        script += code if language == "sh" else f"python - <<'CELLS'\n{code}CELLS\n"
    return re.sub(r"\b800[01]\b", lambda port, ports={}: ports.setdefault(port[0], str(free_port())), script)


def follow(script, folder):
    """In an empty home, with a `claude` that fails if it is ever started."""
    (home := folder / "home").mkdir()
    (agent := folder / "claude").write_text("#!/bin/sh\nexit 1\n")
    agent.chmod(0o755)
    path = os.pathsep.join(
        [str(folder), str(Path(sys.executable).parent), os.defpath, str(Path(shutil.which("curl")).parent)]
    )
    with (
        (log := folder / "output").open("w") as output,
        subprocess.Popen(
            ["bash", "-ec", script],
            cwd=folder,
            env={"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "OPENBLAS_NUM_THREADS": "1"},
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as shell,
    ):
        try:
            shell.wait(300)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
    printed = log.read_text(encoding="utf-8")
    assert shell.returncode == 0, printed[-3000:]
    return printed.split(END_OF_STEP)[:-1]


def first_missing_line(shown, printed):
    """Whole lines must come in order. Spacing is free, and … stands for anything."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for line in shown.splitlines():
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("…"))
        if line.strip("… ") and not any(re.fullmatch(pattern, each) for each in lines):
            return line
    return None


@pytest.mark.parametrize("tutorial", ["stock-agents", "harness", "analyst"])
def test_the_tutorial_prints_what_it_shows(tutorial, tmp_path):
    steps = steps_of(tutorial)
    for (_, code, shown), printed in zip(steps, follow(script_of(steps), tmp_path), strict=True):
        assert first_missing_line(shown, printed) is None, f"{code}\n{printed}"
    if tutorial == "stock-agents":  # which promises to change nothing outside its folder
        assert list((tmp_path / "home").iterdir()) == []


def test_a_changed_figure_or_order_is_noticed():
    printed = "cost  is 5% lower\nNext: ship"
    assert first_missing_line("cost is … lower\n…\nNext: ship", printed) is None
    assert first_missing_line("cost is 6% lower", printed) == "cost is 6% lower"
    assert first_missing_line("Next: ship\ncost is 5% lower", printed) == "cost is 5% lower"


def test_the_harness_makes_the_calls_that_its_tutorial_lists():
    page = (ROOT / "docs/tutorial-harness.md").read_text(encoding="utf-8")
    rows = re.findall(r"\| `(.+)` \| `(\w+\.py)` \|", page)
    assert len(rows) == 7
    for call, file in rows:
        assert call.partition("…")[0] in (ROOT / "examples/harness" / file).read_text(encoding="utf-8")
