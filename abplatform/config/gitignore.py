"""Keep a SQLite database, which holds usage and keys, out of the repository that holds the experiments."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

GITIGNORE = Path(".gitignore")


def ignore_database(database: Path) -> bool:
    """`database` is relative to the current folder. Return whether any line had to be added."""
    before = GITIGNORE.read_bytes() if GITIGNORE.exists() else b""
    # A line with "!" is a choice to track the file, and stands too.
    patterns = [line.rstrip().lstrip("!/") for line in os.fsdecode(before).splitlines()]
    path = database.as_posix()
    literal = re.sub(r"([\\*?\[])", r"\\\1", path)
    wanted = {path: literal, f"{path}-wal": f"{literal}-*"}  # also -shm, -turn and -stops
    missing = [
        os.fsencode(f"/{line}")
        for example, line in wanted.items()
        if not any(pattern == line or fnmatchcase(example, pattern) for pattern in patterns)
    ]
    if missing:
        newline = b"\r\n" if b"\r\n" in before else b"\n"
        unended = [b""] if before and not before.endswith(b"\n") else []
        with GITIGNORE.open("ab") as file:
            file.write(newline.join([*unended, *missing, b""]))
    return bool(missing)
