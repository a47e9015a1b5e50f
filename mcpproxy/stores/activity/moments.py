"""Reading a moment as people name one: a span back from now, a day, or a date."""

from __future__ import annotations

import re
from datetime import datetime, time, timedelta

from mcpproxy.core.errors import InvalidRequest

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def read_moment(text: str, now: datetime | None = None) -> float:
    """The moment in seconds since the epoch. A day means its start, in local time."""
    now, words = now or datetime.now(), text.strip().lower()
    days_back = {"today": 0, "yesterday": 1} | {day: (now.weekday() - n) % 7 for n, day in enumerate(_WEEKDAYS)}
    if words in days_back:
        return datetime.combine(now.date() - timedelta(days_back[words]), time()).timestamp()
    if span := re.fullmatch(r"(\d{1,9}) ?([a-z]+?)s?( ago)?", words):
        for unit, seconds in _SECONDS.items():
            if unit.startswith(span[2]) and words[-2:] != "ms":
                return now.timestamp() - int(span[1]) * seconds
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InvalidRequest(
            "write a span such as 30m or 7d, a day such as yesterday or monday, or a date such as 2026-01-31."
        ) from None
