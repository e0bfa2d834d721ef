"""The experiment file that holds the original and the winner."""

import io
import re
from collections.abc import Sequence

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

CONTROL, SHORT = "control", "short"


def draft_text(original: str, winner: str, watched: Sequence[str]) -> str:
    """`watched` are the metrics that the benchmark checked, to be watched online too."""
    draft = {
        "hypothesis": "The shorter prompt does no harm.",
        "unit": "day",
        "variants": {CONTROL: {"value": _scalar(original)}, SHORT: {"value": _scalar(winner)}},
        "primary": "credits_per_user_day",
        "goal": "no_harm",
        **({"guardrails": dict.fromkeys(watched, "watch")} if watched else {}),
    }
    yaml, text = YAML(pure=True), io.StringIO()
    yaml.width = 1_000_000  # a line of the prompt stays a line
    yaml.dump(draft, text)
    return f"# Written by `abplatform shrink`. It is a draft until you add a `start`.\n{text.getvalue()}"


def _scalar(text: str) -> str:
    """A block is easier to review, but it has no escapes and cannot begin or end with just any blank."""
    is_plain = re.sub(r"[\n\t]", "", text).isprintable() and text.removesuffix("\n") == text.strip()
    styled: str = (LiteralScalarString if is_plain else DoubleQuotedScalarString)(text)
    return styled
