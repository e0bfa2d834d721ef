"""A prompt as text: its size, its instructions, and the parts that a shorter one must keep."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from abplatform.errors import InputError, quote
from abplatform.telemetry.tables.files.text_file import Text

MAX_PROMPT_BYTES = 30_000  # an experiment file, of 64 KiB at most, holds the original and the winner
BYTES_PER_TOKEN = 4
_PLACEHOLDER = re.compile(
    r"\{\{[^{}\n]*\}\}|\{%[^{}\n]*%\}|\$\{[^{}\n]+\}|\{[\w.\[\]]*(?:[!:][^\s{}]+)?\}"
    r"|\$[A-Za-z_]\w*|%(?:\(\w+\))?[sd]\b"
)
_BY_POSITION = ("{}", "{:", "{!", "{%", "%s", "%d")
_CODE_BLOCK = r"(?s:^[ \t]*```.*?^[ \t]*```)"
_ITEM = r"(?:[-*+•]|\d+[.)]|#+)[ \t]"
# A sentence goes on over a wrapped line, but not into the next paragraph, list item or capitalised line.
_SENTENCE_END = (
    rf"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?=\s)|(?<=[。！？])|(?=\n[ \t]*(?:[\n|A-Z<]|```|{_ITEM}))|\Z"
)
_INSTRUCTION = re.compile(rf"{_CODE_BLOCK}|#+[ \t].*|(?:{_ITEM})?\S(?s:.*?)(?:{_SENTENCE_END})", re.MULTILINE)


def read_prompt(path: Path) -> str:
    with Text(path).open() as file:
        text = re.sub(r"\r\n?", "\n", file.read(2 * MAX_PROMPT_BYTES + 1))
    if size(text) > MAX_PROMPT_BYTES:
        raise InputError(f"{path}: is larger than {MAX_PROMPT_BYTES:,} bytes. Shorten it a part at a time.")
    if not instructions(text):
        raise InputError(f"{path}: holds no words.")
    if found := re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text):
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(f"{path}:{line}: holds the control character {quote(found[0])}. Take it out.")
    return text


def size(text: str) -> int:
    """In bytes, which follow tokens more closely than characters do across languages."""
    return len(text.encode(errors="replace"))


def estimated_tokens(text: str) -> int:
    return -(-size(text) // BYTES_PER_TOKEN)


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def instructions(text: str) -> list[re.Match[str]]:
    """Its sentences, list items, headings and code blocks."""
    return [found for found in _INSTRUCTION.finditer(text) if words(found[0])]


def changed_instructions(original: str, candidate: str) -> list[re.Match[str]]:
    """Those that the candidate does not have word for word. One that gained a "not" has changed too."""
    kept = {tuple(words(found[0])) for found in instructions(candidate)}
    return [found for found in instructions(original) if tuple(words(found[0])) not in kept]


def rewordings(original: str, candidate: str) -> dict[str, str]:
    """Pairs each new sentence with the changed instruction that has most of its words, if one has half."""
    old, pairs = {found[0]: {*words(found[0])} for found in changed_instructions(original, candidate)}, {}
    for found in changed_instructions(candidate, original) if old else ():
        new = {*words(found[0])}
        shared, source = max((len(new & theirs), text) for text, theirs in old.items())
        if 2 * shared >= len(new):
            pairs[source] = found[0]
    return pairs


def without(text: str, removed: Collection[re.Match[str]], keep: Sequence[str]) -> str:
    """Placeholders stay, or a check would fail for want of them and not of the instruction."""
    for found in sorted(removed, key=lambda found: -found.start()):
        text = text[: found.start()] + " ".join(protected(found[0], keep)) + text[found.end() :]
    return text if words(text) else f"{text.strip()} (none)".lstrip()  # a harness may take "" for unset


def protected(text: str, keep: Sequence[str]) -> list[str]:
    return [*_PLACEHOLDER.findall(text), *(each for each in keep if each in text)]


def fault_of(candidate: str, original: str, keep: Sequence[str]) -> str | None:
    """Why it cannot stand in for the original, whatever the checks would say."""
    before, after = protected(original, keep), protected(candidate, keep)
    if lost := [each for each in dict.fromkeys(before) if each not in after]:
        return f"it lost {', '.join(map(quote, lost))}, which must stay"
    if added := [each for each in dict.fromkeys(after) if each not in before]:
        return f"it added {', '.join(map(quote, added))}, which the harness may read as a placeholder"
    if [p for p in before if p.startswith(_BY_POSITION)] != [p for p in after if p.startswith(_BY_POSITION)]:
        return "it changed the number or the order of placeholders that have no name"
    for character in sorted({*candidate} - {*original, "\n", "\t"}):
        if unicodedata.category(character).startswith("C"):
            return f"it holds the invisible character {quote(character)}"
    return None
