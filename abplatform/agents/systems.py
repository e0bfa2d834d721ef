"""The operating systems, and the places on each where administrators put settings."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NamedTuple

THIS_SYSTEM = {"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux")
_USUAL_PROGRAM_DATA = r"C:\ProgramData"


class SystemPath(NamedTuple):
    linux: str
    macos: str
    windows: str  # it can begin with %ProgramData%

    def __truediv__(self, name: str) -> SystemPath:
        return SystemPath(f"{self.linux}/{name}", f"{self.macos}/{name}", f"{self.windows}\\{name}")

    def on(self, system: str, program_data: str = _USUAL_PROGRAM_DATA) -> str:
        return self[SYSTEMS.index(system)].replace("%ProgramData%", program_data)

    def here(self) -> Path:
        return Path(self.on(THIS_SYSTEM, os.getenv("PROGRAMDATA", _USUAL_PROGRAM_DATA)))


SYSTEMS = SystemPath._fields
