"""The tasks file of `abplatform bench`."""

from pathlib import Path
from typing import Self

from pydantic import Field, TypeAdapter, model_validator

from abplatform.config.fields import Definition, Duration, Name, PlacedError
from abplatform.config.yaml_file import YamlFile
from abplatform.errors import InputError, quote

MAX_TASKS_FILE_BYTES = 1024 * 1024
MAX_PROMPT_CHARACTERS = 30_000  # in UTF-8, still within what one environment variable holds


class Bounds(Definition):
    at_least: float | None = None
    at_most: float | None = None

    @model_validator(mode="after")
    def _can_fail_and_pass(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise InputError("needs at_least or at_most, like {at_most: 4}")
        if self.at_least is not None and not self.holds(self.at_least):
            raise InputError("at_least is above at_most")
        return self

    def holds(self, value: float) -> bool:
        return (self.at_least is None or value >= self.at_least) and (
            self.at_most is None or value <= self.at_most
        )

    def __str__(self) -> str:
        return " and ".join(f"{name.replace('_', ' ')} {end:g}" for name, end in self if end is not None)


class Task(Definition):
    prompt: str = Field("", max_length=MAX_PROMPT_CHARACTERS, pattern=r"^[^\x00]*$")
    folder: Path | None = None
    check: str | None = Field(None, pattern=r"^[^\x00]*$")
    timeout: Duration | None = None
    expect: dict[Name, Bounds] = Field(default={})


class TasksFile(Definition):
    simulated: bool = False
    timeout: Duration = Field("10m", validate_default=True, gt=0)
    expect: dict[Name, Bounds] = Field(default={})
    tasks: dict[Name, Task] = Field(min_length=1)


def read_tasks(path: Path) -> tuple[TasksFile, YamlFile]:
    """Each task comes with the file's own settings filled in, and its folder as a full path."""
    file = YamlFile(path, max_bytes=MAX_TASKS_FILE_BYTES)
    found = file.parse(TypeAdapter(TasksFile))
    tasks = {}
    for name, task in found.tasks.items():
        folder = task.folder and (path.parent / task.folder).resolve()
        if folder and not folder.is_dir():
            with file.placing_errors():
                raise PlacedError(
                    f"folder: {quote(task.folder)} is not a folder. The path is relative to this file.",
                    "tasks",
                    name,
                    "folder",
                )
        filled = {
            "folder": folder,
            "timeout": task.timeout or found.timeout,
            "expect": found.expect | task.expect,
        }
        tasks[name] = task.model_copy(update=filled)
    return found.model_copy(update={"tasks": tasks}), file
