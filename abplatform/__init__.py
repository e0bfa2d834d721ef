"""Online A/B tests for AI coding agents."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from abplatform.client.sdk import Client

__all__ = ["Client"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that no command pays for it.
    if name == "Client":
        from abplatform.client.sdk import Client

        return Client
    raise AttributeError(f"module 'abplatform' has no attribute {name!r}")
