"""The names and kinds of an agent's tools."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any


def tool(name: str | None, kinds: Mapping[str, str], fetching: Collection[str] = ()) -> dict[str, Any]:
    """A tool that is not built in is only "other": its name could tell of a private server."""
    marks = {"attributes": {"background": True}} if name in fetching else {}
    return {"name": name if name in kinds else "other", "kind": kinds.get(name or ""), **marks}


def server_in(name: str) -> str | None:
    """Of a tool that is called mcp__SERVER__TOOL, or SERVER__TOOL."""
    return name.removeprefix("mcp__").partition("__")[0] if "__" in name else None


def kinds(**names: str) -> dict[str, str]:
    return {name: kind for kind, words in names.items() for name in words.split()}
