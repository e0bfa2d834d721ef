"""Ids and labels as text. Light to import, because the launcher needs it."""

from __future__ import annotations

import math
import re
import unicodedata
from hashlib import sha256

from abplatform.errors import InputError, quote

MAX_TEXT_LENGTH = 256
MAX_ATTRIBUTES = 16
EXPOSURE_CONTEXT = ("surface", "client", "client_version")
PLAIN_VALUE = re.compile(r"\w[\w.:/@\[\]-]{0,199}", re.ASCII)  # all that a variant may give to a knob
PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_SAFE_ID = re.compile(r"[\w.:-]{1,128}")
_PSEUDONYM = re.compile(r"anon-[0-9a-f]{20}")
_UNSTORABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def scalar_text(value: object) -> str | None:
    """Spell a JSON scalar one way, so that 42, 42.0 and "42" are the same. None for all else."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float) and math.isfinite(value):
        return str(int(value)) if value.is_integer() else repr(value)
    return None


def clean_text(value: object) -> str:
    """Check an id or a label, and give it the one spelling under which it is stored."""
    text = value if type(value) is str else None if isinstance(value, bool) else scalar_text(value)
    if text is None:
        raise InputError("must be text or a number")
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"is longer than {MAX_TEXT_LENGTH} characters")
    if not (text.isascii() and text.isprintable()):
        if _UNSTORABLE.search(text):
            raise InputError(f"{quote(text)} holds a control character")
        if len(text := unicodedata.normalize("NFC", text)) > MAX_TEXT_LENGTH:  # a few characters expand
            raise InputError(f"is longer than {MAX_TEXT_LENGTH} characters once it is normalised")
    return text.strip()


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def pseudonym(text: str) -> str:
    return "anon-" + sha256(text.strip().lower().encode(errors="replace")).hexdigest()[:20]


def is_pseudonym(text: str) -> bool:
    return bool(_PSEUDONYM.fullmatch(text))


def safe_id(text: str) -> str:
    """An id that could be an e-mail address or a path, or would need escaping, becomes a pseudonym."""
    return text if _SAFE_ID.fullmatch(text) else pseudonym(text)
