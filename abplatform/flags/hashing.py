"""Assignment uses GrowthBook's hash version 2, so that its SDKs agree. Changing it moves real users."""

import struct
from hashlib import sha256

_OFFSET, _PRIME = 0x811C9DC5, 0x01000193


def fnv1a32(text: str, state: int = _OFFSET) -> int:
    # JavaScript hashes UTF-16 code units, which for ASCII are the bytes.
    if text.isascii():
        code_units: bytes | tuple[int, ...] = text.encode()
    else:
        wide = text.encode("utf-16-le", "surrogatepass")
        code_units = struct.unpack(f"<{len(wide) // 2}H", wide)
    for code_unit in code_units:
        state = (state ^ code_unit) * _PRIME & 0xFFFFFFFF
    return state


def seed_of(key: str, run: int) -> str:
    return f"{key}:{run}:"


def layer_seed(name: str) -> str:
    return f"layer:{name}:"


def bucket_after(seed_state: int, unit_id: str) -> int:
    """The bucket, from 0 to 9,999, given `fnv1a32(seed)`."""
    return fnv1a32(str(fnv1a32(unit_id, seed_state))) % 10_000


def bucket(seed: str, unit_id: str) -> int:
    return bucket_after(fnv1a32(seed), unit_id)


def conceal(salt: str, text: str) -> str:
    """How clients get a targeted user: they can test for a name, and cannot read one."""
    return sha256((salt + text).encode(errors="surrogatepass")).hexdigest()[:32]


def conceal_draft(key: str) -> str:
    """So that a client can tell a draft's key from a mistyped one."""
    return conceal("draft:", key)


def conceal_forecast(key: str) -> str:
    """So that a laptop can tell that a draft tests the profile whose name it has."""
    return conceal("forecast:", key)
