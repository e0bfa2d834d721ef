"""Write and clear the client's own files, which its other processes may be reading."""

import os
import time
from collections.abc import Container
from contextlib import suppress
from pathlib import Path


def write_whole(path: Path, text: str) -> None:
    """Only the user can read it. Readers get the old text or the new, and a failure leaves the old."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{os.urandom(8).hex()}.part")
    try:
        unfinished.touch(mode=0o600)
        unfinished.write_text(text, encoding="utf-8")
        unfinished.replace(path)
    except OSError as error:
        with suppress(OSError):
            unfinished.unlink()
        error.filename = str(path)  # for the message
        raise


def delete_older(folder: Path, seconds: float, *, but: Container[str] = ()) -> None:
    with suppress(OSError):
        for path in folder.iterdir():
            with suppress(OSError):
                if path.name not in but and time.time() - path.stat().st_mtime > seconds:
                    path.unlink()
