"""Reading a moment as people name one: a span back from now, a day, a time, or a date."""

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
    day, _, clock = words.partition(" ") if words[:1].isalpha() else ("today", "", words)
    if day in days_back and (at := re.fullmatch(r"(?:at )?([01]?\d|2[0-3]):([0-5]\d)", clock or "0:00")) and words:
        return datetime.combine(now.date() - timedelta(days_back[day]), time(int(at[1]), int(at[2]))).timestamp()
    if span := re.fullmatch(r"(\d{1,9}) ?([a-z]+?)s?( ago)?", words):
        for unit, seconds in _SECONDS.items():
            if unit.startswith(span[2]) and words[-2:] != "ms":
                return now.timestamp() - int(span[1]) * seconds
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InvalidRequest(
            "write a span such as 30m or 7d, a day such as yesterday or monday, a time such as 14:30, "
            "or a date such as 2026-01-31."
        ) from None
