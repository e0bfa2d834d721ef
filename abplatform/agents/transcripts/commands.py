"""The class of a shell command, and whether it changes files."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from abplatform.agents.tools import kinds

MAX_COMMAND_CHARS = 2000  # that are looked at
# A command with several parts takes the first of these that any part has.
CLASSES = ("test", "lint", "build", "install", "other", "search", "read")

_PROGRAMS = kinds(
    test="pytest py.test unittest tox nox jest vitest mocha ava playwright cypress rspec phpunit pest ctest "
    "bats karma invoke-pester",
    lint="ruff flake8 pylint mypy pyright black isort eslint prettier biome oxlint stylelint rubocop "
    "golangci-lint gofmt rustfmt shellcheck hadolint yamllint clang-tidy clang-format swiftlint ktlint "
    "phpstan pre-commit",
    build="tsc gcc g++ cc clang clang++ javac rustc webpack esbuild rollup ninja msbuild",
    search="grep egrep fgrep rg ag ack find fd ls tree locate which dir findstr select-string "
    "get-childitem gci",
    read="cat head tail less more bat nl wc sed jq get-content gc",
)
# These do what their first words say.
_RUNNERS = kinds(
    other="npm pnpm yarn bun deno pip pip3 pipx uv poetry pdm pipenv conda mamba micromamba apt apt-get dnf "
    "yum apk brew winget choco gem bundle composer cargo go dotnet swift mix rake just task nx turbo next "
    "vite docker podman flutter dart zig rails",
    build="make cmake mvn mvnw gradle gradlew bazel sbt xcodebuild meson",
)
_VERBS = kinds(
    test="test tests t nextest spec e2e verify",
    lint="lint check clippy vet fmt format typecheck type-check analyze",
    build="build compile package assemble",
    install="install i ci add sync get restore require update upgrade download tidy fetch",
)
_GIT = kinds(
    read="diff log show status blame",
    search="grep ls-files",
    changes="apply am checkout switch restore reset revert stash merge rebase pull cherry-pick clean mv rm",
)
_WRITERS = frozenset(("mv", "cp", "rm", "touch", "tee", "patch", "apply_patch", "ln", "chmod", "set-content"))
_IDLE = frozenset(("cd", "pushd", "popd", "echo", "printf", "export", "source", ".", "set", "true", "pwd"))
_SHELLS = frozenset(("sh", "bash", "zsh", "pwsh", "powershell", "cmd"))
_INTERPRETER = re.compile(r"python[\d.]*|py|node|ruby|php")
_WRAPPERS = frozenset(("sudo", "env", "time", "timeout", "nice", "nohup", "npx", "bunx", "uvx", "rtk", "do"))
_WORD = re.compile(r"""(?:[^\s;&|()'"\\]+|\\.|(?<=>)&|'[^']*'|"(?:[^"\\]|\\.)*")+|&&|\|\||[;|&\n]""", re.S)
_OPERATORS = frozenset(("&&", "||", ";", "|", "&", "\n"))
_PREFACE = re.compile(r"\w+=|-|\d")  # a variable, or a wrapper's option
_INTO_FILE = re.compile(r">(?<![=<-]>)>?\s*(?!&|/dev/|/tmp/|\$null|nul\b)[^\s>]")
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*\"""", re.S)
# Each branch begins with a plain character, to which a search can skip.
_FIXING = re.compile(r"-(?<=\s-)-(fix|write)\b|s(?<!\ws)ed\s+(-\w+\s+)*-\w*i|p(?<!\wp)erl\s+(-\w+\s+)*-\w*i")
_DELIMITER = re.compile(r"""^[<-]?\s*(?:'[^']*'|"[^"]*"|[^\s;&|<>()]*)""")
_SCRIPT = re.compile(r"(?:^|[_.-])(test|lint|build|install)s?(?:$|[_.-])")


class Command(NamedTuple):
    category: str
    changes_files: bool = False
    search: tuple[str, str] | None = None  # the pattern and the place


_OTHER = Command("other")


def describe(command: str) -> Command:
    head, has_document, rest = command[:MAX_COMMAND_CHARS].partition("<<")
    # A here-document's text is no command, but the rest of its first line is: `cat <<END > file`.
    return _describe(head + _DELIMITER.sub("", rest.partition("\n")[0]) if has_document else head)


@lru_cache(maxsize=4096)
def _describe(text: str) -> Command:
    parts: list[Command] = []
    words: list[str] = []
    is_piped = changes = False
    for word in (*_WORD.findall(text), ";"):
        if word not in _OPERATORS:
            words.append(word.strip("'\""))
            continue
        if words and (part := _part(tuple(words))):
            changes = changes or part.changes_files
            if not is_piped:  # what follows a pipe only trims the output
                parts.append(part)
        words, is_piped = [], word == "|"
    main = min(parts, key=_rank, default=_OTHER)
    if _FIXING.search(text) or (">" in text and _INTO_FILE.search(_QUOTED.sub("x", text))):
        return Command("other" if main.category == "read" else main.category, True)
    return main if changes == main.changes_files else Command(main.category, changes, main.search)


def _rank(part: Command) -> int:
    return CLASSES.index(part.category)


@lru_cache(maxsize=4096)
def _part(words: tuple[str, ...]) -> Command | None:
    for at, word in enumerate(words):
        program = word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")
        if program in _WRAPPERS or _PREFACE.match(word):
            continue
        rest = words[at + 1 :]
        if program in _SHELLS and len(rest) > 1 and rest[-2].lower() in ("-c", "-lc", "-command", "/c"):
            return _describe(rest[-1])
        if program in _SHELLS or _INTERPRETER.fullmatch(program):
            if rest[:1] in (("-c",), ("-e",)):
                break
            continue
        return None if program in _IDLE else _run(program, rest)
    return _OTHER if words else None


def _run(program: str, arguments: tuple[str, ...]) -> Command:
    plain = tuple([word for word in arguments if word[:1] != "-"])
    if program in ("grep", "egrep", "rg", "ag") and plain:
        named = [word for word in plain if not word.isdigit() and ">" not in word] or plain
        return Command("search", search=(named[0], named[-1] if len(named) > 1 else "."))
    if category := _PROGRAMS.get(program):
        return Command(category)
    if program == "git":
        category = next(filter(None, map(_GIT.get, plain[:2])), "other")
        return Command("other", True) if category == "changes" else Command(category)
    if program in _RUNNERS:
        for at, word in enumerate(plain[:3]):
            if category := _VERBS.get(word.partition(":")[0]):
                return Command(category, category == "install")
            if word in ("run", "exec") and (part := _part(plain[at + 1 :])) and part.category != "other":
                return part
        return Command(_PROGRAMS.get(plain[0], _RUNNERS[program]) if plain else _RUNNERS[program])
    script = _SCRIPT.search(program) if program != "test" else None
    return Command(script[1] if script else "other", program in _WRITERS)
