"""Columns as dates. pandas parses them, but only in the listed formats, since it takes "4-8" or "Oct-23" for a day."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import distinct, missing_keys, value_key
from evenhand.data.columns.numbers import numbers_if_numeric, read_numbers
from evenhand.data.frames import TEXT
from evenhand.data.table import Table

EVIDENCE_ROWS = 200
_MONTHS = "january february march april may june july august september october november december"
MONTH_OF = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
# A date of three fields, a time of day and a zone.
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?((?:[-/., ]{0,3}(?:\d++(?:st|nd|rd|th)?|[a-z]++)){3})"
    r"(?:,?(?: at |[ t:])(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?) ?(?:z|utc|gmt)?([-+]\d\d:?(?:\d\d)?)?)?"
)
_WORD = re.compile(r"[a-z]{3,}")
_FIELD = re.compile(r"<?\d+>?")
_SPACE_AFTER_MARK = re.compile(r"(?<=[-/.]) ")
_SHORT_YEAR = re.compile(r"\d\d?\D.*\D\d\d")
_FAR_YEAR = re.compile(r"\b(?!0000|1[89]|2[01])\d{4}\b")
_DAYS_IN_400_YEARS = 146_097
_AFTERNOON = re.compile(r"(1[3-9]|2[0-3]):")
# <%m> stands for a month's name, which %b would read in the machine's language.
_CLEAR = ["%Y-%m-%d", "%d <%m> %Y", "<%m> %d %Y", "%Y <%m> %d"]
_DAY_FIRST = ["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"]
_MONTH_FIRST = ["%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"]
_CLOCKS = ["%Y-%m-%d %I:%M:%S %p", "mixed"]


class _Readings(NamedTuple):
    """Days since 1970 in either order, NaN for what is no date. Where a date `has_dots`, the day is usually first."""

    day_first: np.ndarray
    month_first: np.ndarray
    has_dots: np.ndarray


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


def holds_dates(table: Table, name: str) -> bool:
    column = table.cells[table.column(name)]
    missing = missing_keys(table)
    sample = column.dropna().head(50 * EVIDENCE_ROWS).astype(TEXT).unique()[:EVIDENCE_ROWS]
    if not (texts := [text for text in sample if value_key(text) not in missing]):
        return False
    day_first, month_first, has_dots = _read_both_ways(texts)
    return bool(np.mean(~np.isnan(day_first) | ~(np.isnan(month_first) | has_dots)) >= 0.8)


def parse_dates(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Days since 1970, NaN where missing or unreadable, and which rows are unreadable."""
    codes, texts = distinct(table, name)
    missing = missing_keys(table) | {"na", "nat", "none", "-"}
    absent = np.array([value_key(text) in missing for text in texts])
    texts = ["" if gone else text for text, gone in zip(texts, absent, strict=True)]
    readings = _read_both_ways(texts)
    days = readings.day_first if _is_day_first(table, name, texts, readings) else readings.month_first
    return days[codes], (np.isnan(days) & ~absent)[codes]


def _is_day_first(table: Table, name: str, texts: list[str], readings: _Readings) -> bool:
    """As the user says, or as more dates can be read. If nothing tells and it matters, the column is refused."""
    if table.options.dates:
        return table.options.dates == "day-first"
    fails_day_first, fails_month_first = np.isnan(readings.day_first), np.isnan(readings.month_first)
    doubtful = (readings.day_first != readings.month_first) & ~fails_day_first & ~readings.has_dots
    if (fails_day_first != fails_month_first).any() or not doubtful.any():
        return bool(fails_day_first.sum() <= fails_month_first.sum())
    raise InputError(
        f"{table.name}: {texts[doubtful.argmax()]!r} in the column {name!r} could have the day or the month first. "
        "Set `dates` (--dates) to day-first or month-first."
    )


def _read_both_ways(texts: Sequence[str]) -> _Readings:
    """Dates and times of day are parsed apart, since each has few distinct values."""
    moments = (_MOMENT.fullmatch(" ".join(text.casefold().split())) for text in texts)
    parts = np.array([found.groups("") if found else ("", "", "") for found in moments], dtype=object).reshape(-1, 3)
    date_of, spellings = pd.factorize(parts[:, 0])
    clock_of, clocks = pd.factorize(parts[:, 1] + parts[:, 2])

    time = np.where(clocks == "", 0, _days([_standard_clock(clock) for clock in clocks], _CLOCKS))[clock_of]
    dates, cycles = _in_near_years([_standard_date(date) for date in spellings])
    time = time + _DAYS_IN_400_YEARS * cycles[date_of]
    clear = _days(dates, _CLEAR)
    unclear = np.where(np.isnan(clear), dates, "")
    day_first, month_first = (np.fmin(clear, _days(unclear, order))[date_of] for order in (_DAY_FIRST, _MONTH_FIRST))
    return _Readings(day_first + time, month_first + time, np.array(["." in date for date in dates], bool)[date_of])


def _standard_date(date: str) -> str:
    """As the formats spell it: "31st Mar. 24" is "31 <3> 2024". Empty if it has a word that names no month."""
    if word := _WORD.search(date):
        if word[0] not in MONTH_OF:
            return ""
        date = " ".join(_FIELD.findall(date.replace(word[0], f"<{MONTH_OF[word[0]]}>")))
    elif date[:4].isdigit():
        return date.replace("/", "-").replace(".", "-")
    else:
        date = _SPACE_AFTER_MARK.sub("", date)
    return date[:-2] + str(full_year(date[-2:])) if _SHORT_YEAR.fullmatch(date) else date


def _in_near_years(dates: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """pandas 2 ends in 2262, and 9999-12-31 often stands for no end. So far dates move by whole cycles of 400 years."""
    near, cycles = np.array(dates, dtype=object), np.zeros(len(dates), dtype=int)
    for row, found in enumerate(map(_FAR_YEAR.search, dates)):
        if found:
            cycles[row], year = divmod(int(found[0]) - 1800, 400)
            near[row] = dates[row].replace(found[0], str(1800 + year))
    return near, cycles


def _standard_clock(clock: str) -> str:
    """As a moment of the first day. pandas takes neither 24:00 nor 13:00 pm."""
    if _AFTERNOON.match(clock):
        clock = clock.replace("pm", "")
    return clock and f"1970-01-01 {clock}".replace("01 24:", "02 00:")


def _days(texts: list[str] | np.ndarray, formats: list[str]) -> np.ndarray:
    """Days since 1970 by the first format that fits. NaN if none does, or the text is empty."""
    cells = np.array(texts, dtype=object)
    days = np.full(len(cells), np.nan)
    for form in formats:
        if (unread := np.isnan(days) & (cells != "")).any():
            moments = pd.to_datetime(cells[unread], format=form, errors="coerce", utc=True).tz_localize(None)
            days[unread] = (moments.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    return days


def full_year(digits: str) -> int:
    """Two digits are read as spreadsheets read them."""
    year = int(digits)
    return year + (2000 if year < 30 else 1900) if len(digits) == 2 else year
