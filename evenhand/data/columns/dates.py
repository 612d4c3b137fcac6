"""Columns as dates, in their usual spellings.

pandas' guess_datetime_format finds none for 31.03.24, 3/31/24 or 31-Mar-24, which is how spreadsheets write them.
"""

import re
from datetime import UTC, datetime

import numpy as np

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import distinct, missing_keys, value_key
from evenhand.data.columns.numbers import numbers_if_numeric, read_numbers
from evenhand.data.frames import TEXT
from evenhand.data.table import Table

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
MONTH_OF = {name[:size]: number for number, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_TIME = r"(?:,?(?: at |[ t:])(?P<time>\d{1,2}:\d\d.*))?"
_SPELLINGS = [
    re.compile(r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?" + date + _TIME)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?(?P<year>\d{4}|\d\d)",
        r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ](?P<name>[a-z]{3,9})\.?,?[- ](?P<year>\d{4}|\d\d)",
        r"(?P<name>[a-z]{3,9})\.?[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ](?P<year>\d{4})",
        # As SAS and Stata write them.
        r"(?P<day>\d\d?)/?(?P<name>[a-z]{3})/?(?P<year>\d{4}|\d\d)",
        r"(?P<year>\d{4})[-/ ]?(?P<name>[a-z]{3,9})[-/ ]?(?P<day>\d\d?)",
    )
]
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EVIDENCE_ROWS = 200

Parts = dict[str, str]


def _parts(text: str) -> Parts | None:
    text = " ".join(text.casefold().split())
    return next((found.groupdict() for spelling in _SPELLINGS if (found := spelling.fullmatch(text))), None)


def holds_dates(table: Table, name: str) -> bool:
    column = table.cells[table.column(name)]
    missing = missing_keys(table)
    sample = column.dropna().head(50 * EVIDENCE_ROWS).astype(TEXT).unique()[:EVIDENCE_ROWS]
    found = [_parts(text) for text in sample if value_key(text) not in missing]
    valid = [
        parts and not np.isnan([_days(parts, True), _days(parts, parts.get("mark") == ".")]).all() for parts in found
    ]
    return bool(found) and sum(map(bool, valid)) >= 0.8 * len(found)


def parse_dates(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Days since 1970, NaN where missing or unreadable, and which rows are unreadable."""
    codes, texts = distinct(table, name)
    missing = missing_keys(table) | {"na", "nat", "none", "-"}
    absent = np.array([value_key(text) in missing for text in texts])
    found = [None if gone else _parts(text) for text, gone in zip(texts, absent, strict=True)]
    day_first = _is_day_first(table, name, [parts for parts in found if parts and "first" in parts])
    days = np.array([_days(parts, day_first) if parts else np.nan for parts in found])
    return days[codes], (np.isnan(days) & ~absent)[codes]


def read_dates(table: Table, name: str, *, required: bool = False) -> np.ndarray:
    days, unreadable = parse_dates(table, name)
    if (wrong := np.isnan(days) if required else unreadable).any():
        row = int(wrong.argmax())
        value = str(table.cells[table.column(name)].iloc[row])
        raise InputError(
            f"{table.place(row)}: {value[:60]!r} in the column {name!r} is not a date such as 2024-03-31 "
            f"({table.such_rows(wrong)})."
        )
    return days


def read_moments(table: Table, name: str) -> np.ndarray:
    """For putting rows in order of time, where a year or a spreadsheet's serial number serves as well as a date."""
    if not holds_dates(table, name) and numbers_if_numeric(table, name) is not None:
        return read_numbers(table, name, required=True)
    return read_dates(table, name, required=True)


def _is_day_first(table: Table, name: str, dates: list[Parts]) -> bool:
    if table.options.dates:
        return table.options.dates == "day-first"
    day_first, month_first = (sum(int(parts[key]) > 12 for parts in dates) for key in ("first", "second"))
    # With dots, the day comes first.
    either_way = (parts for parts in dates if int(parts["first"]) != int(parts["second"]) and parts["mark"] != ".")
    doubtful = next(either_way, None)
    if day_first or month_first or doubtful is None:
        return day_first >= month_first
    example = doubtful["mark"].join(doubtful[key] for key in ("first", "second", "year"))
    raise InputError(
        f"{table.name}: {example!r} in the column {name!r} could have the day or the month first. "
        "Set `dates` (--dates) to day-first or month-first."
    )


def _days(parts: Parts, day_first: bool) -> float:
    if "first" in parts:
        day, month = (int(parts[key]) for key in (("first", "second") if day_first else ("second", "first")))
    else:
        day = int(parts["day"])
        month = MONTH_OF.get(parts["name"], 0) if "name" in parts else int(parts["month"])
    try:
        return (datetime(full_year(parts["year"]), month, day, tzinfo=UTC) - _EPOCH).days + _part_of_day(parts["time"])
    except ValueError:
        return np.nan


def full_year(digits: str) -> int:
    """Two digits are read as spreadsheets read them."""
    year = int(digits)
    return year + (2000 if year < 30 else 1900) if len(digits) == 2 else year


def _part_of_day(time: str | None) -> float:
    if not time:
        return 0.0
    if not (clock := _CLOCK.fullmatch(time)):
        return np.nan
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = clock.groups("")
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    if hour > 24 or int(minutes) > 59:
        return np.nan
    offset = int(f"{sign}1") * (60 * int(zone_hours or 0) + int(zone_minutes or 0))
    utc_minutes = 60 * hour + int(minutes) - offset
    return (60 * utc_minutes + float(seconds or 0)) / 86_400
