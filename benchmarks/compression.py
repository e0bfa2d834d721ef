"""What the example harness's compressor saves on the output of real commands, which this runs."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "examples/profiles/compress-output"))
from compression import compress_everything, compress_selectively, kind_of  # noqa: E402

SOURCES = 40
# Each command, and what it must still say.
COMMANDS = {
    "pip install --target packages flask requests rich": "Successfully installed",
    "pip install --target packages flask==0.0.0": "No matching distribution",
    "npm install eslint@8": "added",
    "npm install --loglevel http express": "added",
    "pytest -v test_sample.py -k 'not broken'": "200 passed",
    "pytest -v test_sample.py": "assert (2 * 3) == 7",
    "pytest test_sample.py": "assert (2 * 3) == 7",
    "make good": "unused variable",
    "make -B broken": "undeclared",
    "grep -rn 'def ' abplatform": "def load_totals",
    "cat abplatform/events.py": "class Event",
}


def write_project(folder: Path) -> None:
    shutil.copytree(ROOT / "abplatform", folder / "abplatform", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "package.json").write_text("{}")
    (folder / "test_sample.py").write_text(
        "import pytest\n\n@pytest.mark.parametrize('n', range(200))\n"
        "def test_square(n):\n    assert n * n >= n\n\n"
        "def test_broken():\n    assert 2 * 3 == 7\n"
    )
    for n in range(SOURCES):
        (folder / f"part{n}.c").write_text(
            f"int part{n}(void) {{ {'int spare;' * (n == 20)} return {n}; }}\n"
        )
    (folder / "bad.c").write_text("int bad(void) { return missing; }\n")
    objects = " ".join(f"part{n}.o" for n in range(SOURCES))
    (folder / "Makefile").write_text(f"CFLAGS = -Wall -O2\ngood: {objects}\nbroken: good bad.o\n")


def main() -> None:
    print("| Command | Kind | Characters | Selective saves | Result kept | Over-eager saves | Result kept |")
    print("|---|---|--:|--:|---|--:|---|")
    with TemporaryDirectory() as name:
        write_project(Path(name))
        for command, result in COMMANDS.items():
            output = subprocess.run(
                f"{command} 2>&1", shell=True, cwd=name, text=True, capture_output=True
            ).stdout
            if result not in output:
                sys.exit(f"{command} did not run as expected:\n{output}")
            cells = (
                f"{1 - len(shorter) / len(output):.0%} | {'yes' if result in shorter else 'NO'}"
                for shorter in (compress_selectively(command, output), compress_everything(output))
            )
            print(f"| `{command}` | {kind_of(command)} | {len(output):,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
