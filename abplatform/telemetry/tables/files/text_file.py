"""Read a text file in blocks of whole lines."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abplatform.telemetry.tables.files.gzip_file import open_bytes
from abplatform.telemetry.tables.sources import FileError

MAX_LINE_CHARACTERS = 1_000_000
BLOCK_CHARACTERS = 4_000_000
_ENCODINGS = {"utf_8": "utf-8-sig", "utf_16": "utf-16", "cp1252": "cp1252"}  # the likeliest first
_BEYOND_ASCII = re.compile(rb"(?=[\x80-\xff])(?:..)+?(?<=[\x00-\x7f])", re.DOTALL)  # whole characters in each
_NOT_TEXT = "is not UTF-8, UTF-16 or Windows-1252 text throughout. Save it as UTF-8."
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


class Block(NamedTuple):
    text: str
    numbers: range  # of its lines
    share_read: float


class TextFile:
    def __init__(self, path: Path, text: TextIO, share_read: Callable[[], float]) -> None:
        self.path, self._text, self._share_read, self._lines_read = path, text, share_read, 0

    def read(self, characters: int) -> str:
        """Whatever the lines. They are not counted."""
        return self._text.read(characters)

    def blocks(self, first_size: int = BLOCK_CHARACTERS) -> Iterator[Block]:
        size = min(first_size, BLOCK_CHARACTERS)
        while text := self._text.read(size) + self._text.readline(MAX_LINE_CHARACTERS + 1):
            ends = text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
            first = self._lines_read + 1
            self._lines_read += ends + (text[-1] not in "\r\n")
            yield Block(text, range(first, self._lines_read + 1), self._share_read())
            size = min(8 * size, BLOCK_CHARACTERS)

    def next_lines(self) -> Iterator[str]:
        while line := self._text.readline(MAX_LINE_CHARACTERS + 1):
            self._lines_read += 1
            yield _checked(self.path, line, self._lines_read)


def lines_of(path: Path, block: Block) -> Iterator[str]:
    return map(partial(_checked, path), io.StringIO(block.text, newline=""), block.numbers)


def _checked(path: Path, line: str, number: int) -> str:
    if len(line) > MAX_LINE_CHARACTERS:
        raise FileError(f"{path}:{number}: is longer than {MAX_LINE_CHARACTERS:,} characters.")
    return line


class Text:
    """A file's text, which can be opened again and again."""

    def __init__(self, path: Path) -> None:
        self.path, self._encoding = path, _encoding(path)

    @contextmanager
    def open(self) -> Iterator[TextFile]:
        with open_bytes(self.path) as (data, share_read):
            try:
                yield TextFile(self.path, io.TextIOWrapper(data, self._encoding, newline=""), share_read)
            except UnicodeError:
                raise FileError(f"{self.path}: {_NOT_TEXT}") from None


def _encoding(path: Path) -> str:
    """The first characters beyond ASCII show it, wherever they are."""
    with open_bytes(path) as (data, _):
        blocks = iter(lambda: data.read(1 << 20), b"")
        if not (block := next((block for block in blocks if not block.isascii()), None)):
            return "utf-8"
        sample = next(_BEYOND_ASCII.finditer(block + data.read(1024) + b"\n\n"))[0]
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=100, enable_fallback=False)
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return next((codec for name, codec in _ENCODINGS.items() if name in fitting), "utf-8")


def stripped(texts: pa.Array) -> pa.Array:
    """As `str.strip` would."""
    data = np.frombuffer(texts.buffers()[2] or b"", np.int8)  # signed, so bytes beyond ASCII are negative
    return texts if data.min(initial=127) > ord(" ") else pc.utf8_trim(texts, _WHITESPACE)
