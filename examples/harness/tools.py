"""The agent's tools, and the signals that show it going back for what it missed."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from background import Jobs, Show
from threads import Thread, tokens_in

from abplatform.agents.transcripts.commands import describe
from abplatform.events import RECOVERIES

# The compressor is the one that stock agents get as a profile.
sys.path.append(str(Path(__file__).parent.parent / "profiles/compress-output"))
from compression import compress_everything, compress_selectively

COMMAND_SECONDS = 300
MAX_OUTPUT_CHARACTERS = 200_000
COMPRESSING_VARIANTS = {"selective": "selective", "everything": "over-eager"}  # by the flag's value


class Tools:
    def __init__(self, folder: Path, saved_output: Path, thread: Thread) -> None:
        self._folder, self._saved_output, self._thread = folder.resolve(), saved_output.resolve(), thread
        self._since_the_last_edit: set[tuple[object, ...]] = set()
        self._last_search = ("", Path())
        self._attributes: dict[str, object] = {}
        self.jobs = Jobs(thread)
        for name in RECOVERIES:
            thread.signal(name, 0)  # a true zero, where silence would mean "not measured"

    def take_attributes(self) -> dict[str, object]:
        """What the last call was, for tracing the cost of its result."""
        taken, self._attributes = self._attributes, {}
        return taken

    def view(self, path: str, first: int = 1, last: int | None = None) -> str:
        file = (self._folder / path).resolve()
        if file.is_relative_to(self._saved_output):
            self._thread.signal("output_reopened")
        else:
            self._note("exploration_repeated", self._inside(path), first, last)
        lines = list(enumerate(file.read_text(encoding="utf-8").splitlines(), 1))[max(first - 1, 0) : last]
        plain = _capped("\n".join(line for _, line in lines))
        numbered = _capped("\n".join(f"{number:6}\t{line}" for number, line in lines))
        is_plain = not self._thread.session.flag("view-line-numbers", {"line_numbers": True})["line_numbers"]
        saved = tokens_in(numbered) - tokens_in(plain)
        self._thread.saving("view-line-numbers", saved, "from_here", applied=is_plain)
        return plain if is_plain else numbered

    def edit(self, path: str, old: str, new: str) -> str:
        file = self._inside(path)
        text = file.read_bytes().decode() if old or file.exists() else ""
        if (count := text.count(old)) != 1:
            raise ValueError(f"the old text occurs {count} times in {path}, and must occur once")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.replace(old, new).encode())
        self._since_the_last_edit.clear()
        return f"Edited {path}."

    def shell(self, command: str, background: bool = False) -> str:
        self._note("command_rerun", command)
        self._attributes["command"] = describe(command).category  # its class, never its text
        return self.jobs.start(lambda: self._run(command)) if background else self._run(command)()

    def search(self, pattern: str, path: str = ".") -> str:
        (last_pattern, last_place), place = self._last_search, self._inside(path)
        is_within = last_pattern and last_pattern in pattern and place.is_relative_to(last_place)
        if is_within and self._last_search != (pattern, place):
            self._thread.signal("search_narrowed")
        self._note("exploration_repeated", place, pattern)
        self._last_search = (pattern, place)
        return self._run(shlex.join(["grep", "-rnIE", "--exclude-dir=.git", "-e", pattern, "--", path]))()

    def read_job(self, job: str) -> str:
        self._attributes["background"] = True
        return self.jobs.read(job)

    def _run(self, command: str) -> Show:
        # The model's commands get neither key.
        environment = {
            n: v for n, v in os.environ.items() if not n.startswith(("OPENAI_", "ABPLATFORM_", "OTEL_"))
        }
        try:
            done = subprocess.run(
                command,
                shell=True,
                cwd=self._folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=COMMAND_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return lambda: f"[timed out after {COMMAND_SECONDS} s]"
        output = done.stdout.decode(errors="replace")
        return lambda: f"{self._shortened(command, output)}\n[exit status {done.returncode}]"

    def _shortened(self, command: str, output: str) -> str:
        whole, original = _capped(output), self._saved_output / f"{os.urandom(4).hex()}.txt"
        tried = {
            "selective": compress_selectively(command, output),
            "everything": compress_everything(output),
        }
        shorter = {
            mode: f"{_capped(text)}\n[Shortened. View {original} for the original.]"
            for mode, text in tried.items()
            if text != output
        }
        if not shorter:
            return whole
        # Every arm asks for the flag and logs the trigger here, so that all are compared from one moment.
        chosen = self._thread.session.flag("compress-output", "off")
        self._thread.signal("compression_would_fire")
        for mode, text in shorter.items():
            saved, variant = tokens_in(whole) - tokens_in(text), COMPRESSING_VARIANTS[mode]
            self._thread.saving(
                "compress-output", saved, "from_here", applied=mode == chosen, variant=variant
            )
        if chosen in shorter:
            original.write_text(output, encoding="utf-8")
        return shorter.get(chosen, whole)

    def _note(self, signal: str, *action: object) -> None:
        if action in self._since_the_last_edit:
            self._thread.signal(signal)
            self._attributes["repeat"] = True
        self._since_the_last_edit.add(action)

    def _inside(self, path: str) -> Path:
        if not (file := (self._folder / path).resolve()).is_relative_to(self._folder):
            raise ValueError(f"{path} is outside the working folder")
        return file


def _capped(text: str) -> str:
    half = MAX_OUTPUT_CHARACTERS // 2
    return (
        text
        if len(text) <= 2 * half
        else f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    )
