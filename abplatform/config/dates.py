"""Dates and times, as people and spreadsheets spell them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from dateutil import parser

from abplatform.errors import InputError, quote

DateOrder = Literal["day-first", "month-first"]

_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)(.*)")
_YEAR_FIRST = re.compile(r"\d{4}[/.-]\d{1,2}[/.-]\d{1,2}(?!\d)")
_YEAR = re.compile(r"(?<![\d+])\d{4}(?!\d)")
_NAMED_MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_SERIAL = re.compile(r"[3-6]\d{4}([.,]\d+)?")
_EPOCH = re.compile(r"\d{10}(\.\d+)?|(\d{13}|\d{16}|\d{19})(\.0+)?")
# dateutil reads "GMT+2" the POSIX way, as two hours behind; people mean two hours ahead.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")


def date_order_shown_by(text: str) -> DateOrder | None:
    """The order that a date like 31/01/2026 proves; None where it could be either."""
    if not (match := _YEAR_LAST.match(text)):
        return None
    first, second = int(match[1]), int(match[3])
    if first > 12 or match[2] == ".":
        return "day-first"
    return "month-first" if second > 12 else None


def evident_order(text: str) -> DateOrder:
    """For a date that stands alone, with no others to show its order."""
    if order := date_order_shown_by(text):
        return order
    raise InputError(f"{quote(text)} could be day first or month first. Write it like 2026-09-01")


def parse_moment(text: str, order: Callable[[str], DateOrder]) -> date:
    """Read a datetime, or a date where there is no time of day. `order` settles 01/02/2026."""
    if _SERIAL.fullmatch(text):
        # Spreadsheets count days from 1900 or from 1904, and the file does not say which.
        raise InputError(f"{quote(text)} is a spreadsheet's day number. Format the column as a date")
    try:
        if _EPOCH.fullmatch(text):
            digits = len(text.partition(".")[0])
            return datetime.fromtimestamp(float(text) / 10 ** (digits - 10), UTC)
        with suppress(ValueError):
            return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
        return _parse_spelled_out(text, order)
    except InputError:
        raise
    except (ValueError, OverflowError):
        raise InputError(
            f"{quote(text)} is not a date or a time. Write it like 2026-09-01 or 2026-09-01T10:00:00Z"
        ) from None


def _parse_spelled_out(text: str, order: Callable[[str], DateOrder]) -> date:
    if match := _YEAR_LAST.match(text):
        day, month = int(match[1]), int(match[3])
        if day != month and order(text) == "month-first":
            day, month = month, day
        if month > 12:
            raise InputError(
                f"{quote(text)} does not have the same order of day and month as the other dates"
            )
        year = match[4] if len(match[4]) == 4 else f"20{match[4]}"
        text = f"{year}-{month}-{day}{match[5]}"
    elif not (_YEAR_FIRST.match(text) or (_NAMED_MONTH.search(text) and _YEAR.search(text))):
        raise ValueError(text)
    # dateutil fills what is missing from a default, so two defaults show what the text leaves out.
    early, late = (
        parser.parse(_NAMED_OFFSET.sub("", text), default=default, tzinfos=_offset_only)
        for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1))
    )
    if early.date() != late.date() or abs(early.utcoffset() or timedelta()) >= timedelta(days=1):
        raise ValueError(text)
    moment: date = early if early == late else early.date()
    return moment


def _offset_only(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise InputError(f"the zone name {quote(name)} is ambiguous. Write an offset such as +02:00")
    return offset
