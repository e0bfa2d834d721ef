"""Read a YAML file into a typed definition, with errors that give the file and the line."""

import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError

from abplatform.config.fields import Place, PlacedError
from abplatform.errors import InputError, quote

MAX_FILE_BYTES = 64 * 1024
MAX_DEPTH = 20
MAX_VALUES = 50_000

T = TypeVar("T")


class YamlFile:
    """Scalars stay as typed, so that a variant can be named `no` or `4.10`.

    Only a variant's `value`, which is handed on to clients, gets YAML's numbers and booleans.
    """

    def __init__(self, path: Path, *, max_bytes: int = MAX_FILE_BYTES) -> None:
        self.path, self._max_bytes = path, max_bytes
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.max_depth = 2 * MAX_DEPTH
        self._lines: dict[Place, int] = {}
        self._values_read = 0
        root = self._compose()
        with self.placing_errors():
            self.data: Any = None if root is None else self._convert(root, ())

    def parse(self, adapter: TypeAdapter[T]) -> T:
        try:
            return adapter.validate_python({} if self.data is None else self.data)
        except ValidationError as error:
            problems = dict.fromkeys(self._explain(problem) for problem in error.errors()[:10])
            raise InputError("\n".join(problems)) from None

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Give the file and line to mistakes that later checks find."""
        try:
            yield
        except PlacedError as error:
            raise InputError(self._at(error.place, str(error))) from None

    def _at(self, place: Place, message: str) -> str:
        while place and place not in self._lines:
            place = place[:-1]
        return f"{self.path}:{self._lines.get(place, 1)}: {message}"

    def _explain(self, problem: Mapping[str, Any]) -> str:
        place: Place = problem["loc"]
        cause = problem.get("ctx", {}).get("error")
        if isinstance(cause, PlacedError):
            return self._at((*place, *cause.place), str(cause))
        key = next((part for part in reversed(place) if isinstance(part, str) and part != "[key]"), None)
        if problem["type"] == "missing":
            return self._at(place, f"the key {quote(key)} is required.")
        if problem["type"] in ("model_type", "dict_type"):
            cause = "must be a mapping, like `key: value`"
        message = str(cause or problem["msg"].replace("Input should", "must", 1))
        return self._at(place, f"{quote(key)[1:-1]}: {message}" if key else f"the file {message}")

    def _compose(self) -> Node | None:
        text = ""
        try:
            if self.path.stat().st_size > self._max_bytes:
                raise InputError(f"{self.path}: is larger than the limit of {self._max_bytes // 1024} KiB.")
            text = self.path.read_text(encoding="utf-8-sig")
            root: Node | None = self._yaml.compose(text)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{self.path}: is not UTF-8 text. Save it as UTF-8.") from None
        except MaxDepthExceededError:
            raise InputError(f"{self.path}: is nested more than {MAX_DEPTH} levels deep.") from None
        except YAMLError as error:
            raise InputError(f"{self.path}:{_syntax_problem(error, text)}") from None
        return root

    def _convert(self, node: Node, place: Place) -> Any:
        self._values_read += 1
        if len(place) > MAX_DEPTH:
            raise PlacedError(f"is nested more than {MAX_DEPTH} levels deep.", *place)
        if self._values_read > MAX_VALUES:
            raise PlacedError(f"has more than {MAX_VALUES:,} values, counting each alias in full.", *place)
        if isinstance(node, ScalarNode):
            return self._scalar(node, place)
        if isinstance(node, MappingNode):
            return self._mapping(node, place)
        self._lines |= {(*place, n): item.start_mark.line + 1 for n, item in enumerate(node.value)}
        return [self._convert(item, (*place, n)) for n, item in enumerate(node.value)]

    def _scalar(self, node: ScalarNode, place: Place) -> Any:
        kind = str(node.tag).rpartition(":")[2]
        if kind == "null":
            return None
        if kind in ("bool", "int", "float") and place[:1] == ("variants",) and place[2:3] == ("value",):
            try:
                return self._yaml.constructor.construct_object(node)
            except (ValueError, LookupError):
                raise PlacedError(f"{quote(node.value)} is not a valid {kind}.", *place) from None
        return node.value

    def _mapping(self, node: MappingNode, place: Place) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, ScalarNode):
                raise PlacedError("a key must be plain text.", *place)
            merged = value_node.value if isinstance(value_node, SequenceNode) else [value_node]
            if str(key_node.tag).endswith(":merge") and all(isinstance(each, MappingNode) for each in merged):
                for each in reversed(merged):  # the first that has a key gives its value
                    inherited |= self._convert(each, place)
                continue
            key = unicodedata.normalize("NFC", key_node.value).strip()
            self._lines[*place, key] = key_node.start_mark.line + 1
            if key in own:
                raise PlacedError(f"the key {quote(key)} appears twice. Keep one.", *place, key)
            own[key] = self._convert(value_node, (*place, key))
        return inherited | own


def _syntax_problem(error: YAMLError, text: str) -> str:
    mark = getattr(error, "problem_mark", None)
    number = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
    problem = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
    nearby = "\n".join(text.split("\n")[max(number - 1, 0) : number + 1])
    hints = {
        "\t": "Indent with spaces, not tabs.",
        "\u00a0": "Replace the no-break space with a plain one.",
        "```": "Remove the ``` lines.",
        ": >": 'Put a version range in quotes, like ">=1.2".',
    }
    fallback = "Check the indentation, and put text that holds a colon in quotes."
    hint = next((hint for sign, hint in hints.items() if sign in nearby), fallback)
    return f"{number + 1}: not valid YAML: {problem}. {hint}"
