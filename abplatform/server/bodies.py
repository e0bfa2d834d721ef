"""Read request bodies, refusing quickly what is past a limit."""

import gzip
import io
import json
import zlib
from typing import Any

from fastapi import HTTPException, Request

MAX_FORM_BYTES = 32 * 1024
# An empty object is 2 bytes as sent and 30 times that in memory, so the body's size is not limit enough.
MAX_OBJECTS = 1_000_000
NOT_JSON = "The body is not valid JSON"
TOO_MANY_OBJECTS = f"The body holds more than {MAX_OBJECTS:,} objects. Send smaller batches."


async def read_body(request: Request, limit: int) -> bytes:
    """The limit also holds after decompression, which FastAPI's `max_body_size` does not see."""
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip"):
        raise HTTPException(415, "Content-Encoding must be gzip, or left out.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise _too_large(limit)
    if encoding != "gzip":
        return bytes(body)
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise HTTPException(400, "The body is not valid gzip.") from None
    if len(plain) > limit:
        raise _too_large(limit)
    return plain


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The body is larger than the limit of {limit:,} bytes before compression.")


def parse_json(body: bytes) -> Any:
    """NaN gets through, so that it costs one event and not its batch."""
    if body.count(b"{") + body.count(b"[") > MAX_OBJECTS:
        raise HTTPException(413, TOO_MANY_OBJECTS)
    try:
        return json.loads(body)
    except RecursionError:
        raise HTTPException(400, "The body is nested too deeply.") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        fault = error.msg.removesuffix(" at").removesuffix(" starting")
        raise HTTPException(400, f"{NOT_JSON} at {where}: {fault}.") from None
    except UnicodeDecodeError:
        raise HTTPException(400, "The body is not UTF-8 text.") from None
    except ValueError:
        raise HTTPException(400, "The body holds a number with too many digits.") from None
