"""Numbers and times as loggers and spreadsheets spell them."""

import math
import re
from contextlib import suppress
from datetime import datetime, timezone

ABSENT = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "nan(ind)", "-nan(ind)"})

THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,\s'\u2019]\d{3})+([.,]\d*)?")
_LONGEST_TIME = 100
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# As in file names: 20240305091520123 and 2024-03-05_09-15-20.123.
YEAR_FIRST = re.compile(r"(20[0-3]\d)" + r"\D?(\d\d)" * 5 + r"\D?(\d*)")
YEAR_LAST = re.compile(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{2,4})[\sT,_]+")
_ELAPSED = re.compile(r"(?:0 days )?(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)")
_COLON_BEFORE_MS = re.compile(r"(\d:\d\d:\d\d):(\d+)$")


def parse_number(text: str, decimal: str | None = None) -> float:
    """A cell's value, which is NaN if it is absent. Raises ValueError for any other text.

    Give the file's decimal mark for a value that may have thousands marks. Without it, a comma is
    a decimal mark.
    """
    if decimal != ",":
        try:
            return float(text)
        except ValueError:
            pass
    text = text.strip().lower().replace("\u2212", "-")
    if decimal and not text.isdigit() and THOUSANDS.fullmatch(text):
        text = re.sub(rf"[^-\d{decimal}]", "", text)
    return math.nan if text in ABSENT else float(text.replace(",", "."))


def is_clock_text(text: str) -> bool:
    """Whether a cell is a date or a time of day, and so has no unit to find."""
    return ":" in text or (len(text) > 13 and YEAR_FIRST.fullmatch(text) is not None)


def parse_time(text: str, decimal: str = ".", date: str = "") -> float:
    """A number as it is, a date and time in Unix seconds, or a time of day in seconds.

    A date with no time zone is taken as UTC. Any other text gives NaN. A date that ends in its
    year is replaced by the template `date`, which puts the year first or drops the date.
    """
    if len(text) > _LONGEST_TIME:
        return math.nan
    try:
        return _clock_seconds(text, date) if is_clock_text(text) else parse_number(text, decimal)
    except (ValueError, ArithmeticError):
        return math.nan


def _clock_seconds(text: str, date: str) -> float:
    text = _COLON_BEFORE_MS.sub(lambda m: f"{m[1]}.{m[2]:0>3}", YEAR_LAST.sub(date, text))
    if parts := YEAR_FIRST.fullmatch(text):
        with suppress(ValueError):
            whole = datetime.fromisoformat("{}-{}-{}T{}:{}:{}+00:00".format(*parts.groups()))
            return whole.timestamp() + float(f"0.{parts[7]}")
        return float(text)
    if parts := _ELAPSED.fullmatch(text):
        return int(parts[1] or 0) * 3600 + int(parts[2]) * 60 + parse_number(parts[3])
    from dateutil.parser import parse

    # dateutil reads `UTC+9` as POSIX does, nine hours west, and loggers mean east.
    text = re.sub(r"(UTC|GMT)(?=[+-])", "", text)
    moment = parse(text, default=_EPOCH, tzinfos=lambda _name, offset_s: offset_s or 0)
    return moment.timestamp()
