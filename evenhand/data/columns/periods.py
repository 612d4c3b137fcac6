"""A column of dates as the days, weeks, months, quarters or years that they fall in."""

import re
from datetime import date, timedelta
from typing import Literal, get_args

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import distinct, value_key
from evenhand.data.columns.dates import MONTH_OF, read_dates
from evenhand.data.columns.texts import TEXT
from evenhand.data.table import Table
from evenhand.messages import cells as notices

Every = Literal["day", "week", "month", "quarter", "year"]
PERIODS_A_YEAR: dict[Every, int] = {"day": 365, "week": 52, "month": 12, "quarter": 4, "year": 1}
MAX_PERIODS = 5_000
_YEAR = r"(?P<year>(?:19|20)\d\d)"
# Ways to write a whole period, or a day without marks, that are no dates to `read_dates`.
_SPELLINGS: list[tuple[Every, str]] = [
    ("day", rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)"),
    ("week", rf"{_YEAR}[- ]?w(?P<week>\d\d?)"),
    ("month", rf"{_YEAR}(?:[-/m](?=\d)|\.?(?=\d\d$))(?P<month>\d\d?)"),
    ("month", rf"(?P<month>\d\d?)[-/.]{_YEAR}"),
    ("month", rf"(?P<name>[a-z]{{3,9}})\.?[- ]{_YEAR}"),
    ("quarter", rf"{_YEAR}[- ]?q(?P<quarter>[1-4])"),
    ("quarter", rf"q(?P<quarter>[1-4])[- /]?{_YEAR}"),
    ("year", _YEAR),
]
_NUMBERED = re.compile(r"\d{1,3}")
_MARK_AFTER_YEAR = {"month": "-", "quarter": "-Q", "week": "-W"}
_FIRST_ROWS = 200


def read_periods(table: Table, name: str, every: Every) -> pd.Categorical:
    """Each row's period. The categories are those that have rows, in order of time."""
    codes, texts = distinct(table, name)
    is_numbered = all(_NUMBERED.fullmatch(value_key(text)) for text in texts)
    if is_numbered and name.casefold() in _MARK_AFTER_YEAR and (year := table.find("year")):
        # As in folders named year=2024/month=3.
        table.note(notices.period_with_year(name, year))
        year_codes, years = distinct(table, year)
        codes, pairs = pd.factorize(year_codes * len(texts) + codes)
        mark = _MARK_AFTER_YEAR[name.casefold()]
        texts = [
            f"{value_key(years[pair // len(texts)])}{mark}{int(value_key(texts[pair % len(texts)]))}" for pair in pairs
        ]
    elif is_numbered:
        table.note(notices.periods_numbered(name, every))
        numbers, position = np.unique([int(value_key(text)) for text in texts], return_inverse=True)
        return pd.Categorical.from_codes(position[codes], pd.Index([str(one) for one in numbers], dtype=TEXT))

    if any(_first_day(text) for text in texts[:_FIRST_ROWS]):
        days = _days_of_periods(table, name, every, codes, texts)
    else:
        days = np.floor(read_dates(table, name, required=True)).astype(int)
    day_of_row, distinct_days = pd.factorize(days, sort=True)
    period_of_day, names = pd.factorize(np.array([_name(_date(day), every) for day in distinct_days], dtype=object))
    if len(names) > MAX_PERIODS:
        raise InputError(f"{name!r} spans {len(names):,} {every}s; the limit is {MAX_PERIODS:,}. Take longer periods.")
    return pd.Categorical.from_codes(period_of_day[day_of_row], pd.Index(names, dtype=TEXT))


def _days_of_periods(table: Table, name: str, every: Every, codes: np.ndarray, texts: list[str]) -> np.ndarray:
    """Days since 1970. A period can be put into a longer one that holds it whole."""

    def cell(code: int) -> str:
        return f"{table.place(int(np.argmax(codes == code)))}: {texts[code][:60]!r} in the column {name!r}"

    order = get_args(Every)
    days = []
    for code, text in enumerate(texts):
        if (found := _first_day(text)) is None:
            raise InputError(f"{cell(code)} is not a period such as 2024-03, as others in it are.")
        length, first = found
        if order.index(length) > order.index(every) or length == "week" != every:
            raise InputError(f"{cell(code)} is a {length}, which doesn't lie in one {every}. Give --every {length}.")
        days.append((first - _date(0)).days)
    return np.array(days)[codes]


def _first_day(text: str) -> tuple[Every, date] | None:
    """The length of the period that the text names, and its first day."""
    key = value_key(text)
    for length, spelling in _SPELLINGS:
        if not (found := re.fullmatch(spelling, key)):
            continue
        parts = found.groupdict()
        year = int(parts["year"])
        month = MONTH_OF.get(parts["name"], 0) if "name" in parts else int(parts.get("month", 1))
        try:
            if length == "week":
                return length, date.fromisocalendar(year, int(parts["week"]), 1)
            month = 3 * int(parts["quarter"]) - 2 if length == "quarter" else month
            return length, date(year, month, int(parts.get("day", 1)))
        except ValueError:
            return None
    return None


def _date(days: int) -> date:
    return date(1970, 1, 1) + timedelta(int(days))


def _name(day: date, every: Every) -> str:
    week = day.isocalendar()
    names = {
        "day": day.isoformat(),
        "week": f"{week.year}-W{week.week:02}",
        "month": day.isoformat()[:7],
        "quarter": f"{day.year}-Q{(day.month + 2) // 3}",
        "year": str(day.year),
    }
    return names[every]
