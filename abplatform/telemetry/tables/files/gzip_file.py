"""A file's bytes, unpacked if it is gzip."""

import io
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO

import pyarrow as pa

from abplatform.telemetry.tables.sources import FileError


def is_packed(path: Path) -> bool:
    """Not by its name, because a browser may unpack a download and keep the name."""
    with path.open("rb") as raw:
        return raw.read(2) == b"\x1f\x8b"


@contextmanager
def open_bytes(path: Path) -> Iterator[tuple[BinaryIO, Callable[[], float]]]:
    """A stream, and what tells the share that has been read."""
    size = path.stat().st_size
    with path.open("rb") as raw:
        if not is_packed(path):
            yield raw, lambda: raw.tell() / size
            return
        try:
            yield io.BufferedReader(pa.CompressedInputStream(raw, "gzip")), lambda: raw.tell() / size
        except OSError as error:
            if error.errno:  # of the disk, and not of the data
                raise
            raise FileError(
                f"{path}: is not a complete gzip file ({error}). Download or compress it again."
            ) from None


def unpacked(path: Path) -> Callable[[], BinaryIO]:
    """What opens the file for a reader that seeks. An unpacked copy stays on disk while that lives."""
    if not is_packed(path):
        return lambda: path.open("rb")
    descriptor, name = mkstemp(prefix="abplatform-")

    def open_copy() -> BinaryIO:
        return Path(name).open("rb")

    weakref.finalize(open_copy, os.unlink, name)
    with os.fdopen(descriptor, "wb") as copy, open_bytes(path) as (data, _):
        shutil.copyfileobj(data, copy)
    return open_copy
