"""A column of dates as the days, weeks, months, quarters or years that they fall in."""

import re
from datetime import date, timedelta
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import distinct, value_key
from evenhand.data.columns.dates import MONTH_OF, full_year, read_dates
from evenhand.data.frames import TEXT
from evenhand.data.table import Table
from evenhand.messages import reading as notices
from evenhand.messages.notice import option

Every = Literal["day", "week", "month", "quarter", "half-year", "year"]
PERIODS_A_YEAR: dict[Every, int] = {"day": 365, "week": 52, "month": 12, "quarter": 4, "half-year": 2, "year": 1}
MAX_PERIODS = 5_000
_BY_LENGTH: tuple[Every, ...] = get_args(Every)
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_ANY_YEAR = r"'?(?P<year>(?:19|20)?\d\d)"
_NAME = r"(?P<name>[a-z]{3,9})\.?"
_GAP = r"[-/ _,]{0,2}"
_WEEK = r"(?:week|wk|w) ?(?P<week>\d\d?)"
_PARTS: dict[Every, str] = {"quarter": r"(?:quarter|qtr|q) ?(?P<part>[1-4])", "half-year": r"h(?P<part>[12])"}
# Ways to write a whole period, or a day without marks, that are no dates to `read_dates`.
_SPELLINGS: list[tuple[Every, str]] = [
    ("day", rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)"),
    ("week", _YEAR + _GAP + _WEEK),
    ("week", _WEEK + _GAP + _YEAR),
    ("month", rf"{_YEAR}(?:(?:[-/_ ]?m|[-/_ ])(?=\d)|\.?(?=\d\d$))(?P<month>\d\d?)"),
    ("month", rf"(?P<month>\d\d?)[-/.]{_YEAR}"),
    ("month", _NAME + _GAP + _ANY_YEAR),
    ("month", _ANY_YEAR + _GAP + _NAME),
    *((length, form) for length, part in _PARTS.items() for form in (_ANY_YEAR + _GAP + part, part + _GAP + _ANY_YEAR)),
    ("quarter", rf"(?P<part>[1-4])q{_GAP}{_ANY_YEAR}"),
    ("half-year", rf"(?P<part>[12])h{_GAP}{_ANY_YEAR}"),
    ("year", rf"(?:cy ?)?{_YEAR}"),
]
_FISCAL = re.compile(rf"(?P<mark>[fas]y ?)?{_ANY_YEAR}(?:(?: ?[-/–] ?|(?<=\d{{4}}))(?P<end>(?:19|20)?\d\d))?")
_DAY_OR_YEAR = re.compile(rf"(?=.*[a-z]){_GAP}([a-z]*)\.?{_GAP}(\d\d){_GAP}([a-z]*)")
_NUMBERED = re.compile(r"\d{1,3}")
_MARK_AFTER_YEAR: dict[str, str] = {"month": "-", "quarter": "-Q", "half-year": "-H", "week": "-W"}
# A spreadsheet's count of days, from 1982 to 2064. Stata and SAS count from 1960, and reach these in 2042.
_SERIAL, _SERIAL_OF_1970 = re.compile(r"[345]\d{4}([.,]\d+)?"), 25_569
_FIRST_ROWS = 200


class _FiscalPeriod(NamedTuple):
    """Part number `part` of a fiscal or academic year, whose days are unknown."""

    year: int
    name: str
    length: Every
    part: int


def natural_length(table: Table, name: str) -> Every:
    """The period to audit by, unless the user names one: the column's own, and a month for dates."""
    _, texts = _with_years(table, name)
    if fiscal := _fiscal_periods(texts):
        lengths = [one.length for one in fiscal]
    elif all(_NUMBERED.fullmatch(value_key(text)) for text in texts):
        lengths = [length for length in _BY_LENGTH if length == name.casefold()]
    else:
        found = filter(None, map(_first_day, texts[:_FIRST_ROWS]))
        lengths = [length for length, _ in found if length != "day"]
    return max(lengths, key=_BY_LENGTH.index, default="month")


def read_periods(table: Table, name: str, every: Every) -> pd.Categorical:
    """Each row's period. The categories are those that have rows, in order of time."""
    codes, texts = _with_years(table, name)
    if all(_NUMBERED.fullmatch(value_key(text)) for text in texts):
        table.note(notices.periods_numbered(name, every))
        return _in_order(codes, [(int(value_key(text)), str(int(value_key(text)))) for text in texts])
    # 2006/07 is July to someone who asks for months.
    if (fiscal := _fiscal_periods(texts)) and not (every == "month" and all(map(_first_day, texts))):
        table.note(notices.fiscal_years(name, texts[0]))
        _refuse_longer(table, name, every, codes, texts, [one.length for one in fiscal])
        return _in_order(codes, [_fiscal_name(one, every) for one in fiscal])

    if all(map(_SERIAL.fullmatch, texts)):
        of_texts = np.array([int(text[:5]) for text in texts]) - _SERIAL_OF_1970
        table.note(notices.serial_dates(name))
        days = of_texts[codes]
    elif any(_first_day(text) for text in texts[:_FIRST_ROWS]):
        days = _days_of_periods(table, name, every, codes, texts)
    else:
        days = np.floor(read_dates(table, name, required=True)).astype(int)
    day_of_row, distinct_days = pd.factorize(days, sort=True)
    periods = _in_order(day_of_row, [(day, _name(_date(day), every)) for day in distinct_days])
    if (count := len(periods.categories)) > MAX_PERIODS:
        raise InputError(f"{name!r} spans {count:,} {every}s; the limit is {MAX_PERIODS:,}. Take longer periods.")
    return periods


def periods_between(names: list[str], every: Every) -> list[str]:
    """Those that these periods, which are in order of time, skip. Weekends are no gap, and fiscal years not known."""
    if all(map(_NUMBERED.fullmatch, names)):
        return [str(number) for number in range(int(names[0]), int(names[-1])) if str(number) not in names]
    first, last = (_first_day(name.replace("-", "") if every == "day" else name) for name in (names[0], names[-1]))
    if not (first and last and first[0] == last[0] == every):
        return []
    days = (first[1] + timedelta(number) for number in range((last[1] - first[1]).days))
    present = set(names)
    return [one for one in dict.fromkeys(_name(day, every) for day in days if day.weekday() < 5) if one not in present]


def _in_order(codes: np.ndarray, periods: list[tuple[int, str]]) -> pd.Categorical:
    """`periods` has each code's place in time and its name."""
    names = pd.Index(list(dict.fromkeys(name for _, name in sorted(periods))), dtype=TEXT)
    return pd.Categorical.from_codes(names.get_indexer([name for _, name in periods])[codes], names)


def _with_years(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    """As `distinct`. A month or a quarter alone gets its year from that column, as in folders year=2024/month=3."""
    codes, texts = distinct(table, name)
    keys = [value_key(text) for text in texts[:_FIRST_ROWS]]
    is_numbered = name.casefold() in _MARK_AFTER_YEAR and all(map(_NUMBERED.fullmatch, keys))
    is_named = all(
        key in MONTH_OF or any(re.fullmatch(part, key) for part in (*_PARTS.values(), _WEEK)) for key in keys
    )
    year = table.find("year")
    if is_named and not year:
        raise InputError(f"{name!r} has values such as {texts[0]!r}, which name no year. Add a column named 'year'.")
    if not (year and (is_numbered or is_named)):
        return codes, texts
    table.note(notices.period_with_year(name, year))
    year_codes, years = distinct(table, year)
    codes, pairs = pd.factorize(year_codes * len(texts) + codes)
    mark = " " if is_named else _MARK_AFTER_YEAR[name.casefold()]
    own = [re.sub(r"^0+(?=\d)", "", value_key(text)) for text in texts]
    return codes, [f"{value_key(years[pair // len(texts)])}{mark}{own[pair % len(texts)]}" for pair in pairs]


def _fiscal_periods(texts: list[str]) -> list[_FiscalPeriod]:
    """Empty unless every text is like 2019/20, FY20 or 2019-20 Q1. Months would not all follow their year by one."""
    periods = []
    for text in texts:
        key, length, part = value_key(text), _BY_LENGTH[-1], 0
        for shorter, spelling in _PARTS.items():
            if found := re.search(_GAP + spelling + _GAP, key):
                key, length, part = key.replace(found[0], ""), shorter, int(found["part"])
        if not (found := _FISCAL.fullmatch(key)) or not (found["mark"] or found["end"]):
            return []
        year = full_year(found["year"])
        if found["end"] and int(found["end"]) not in (year + 1, (year + 1) % 100):
            return []
        name = f"{year}/{(year + 1) % 100:02}" if found["end"] else f"{found['mark'].strip().upper()}{year}"
        periods.append(_FiscalPeriod(year, name, length, part))
    # One month may follow its year by chance.
    return [] if len(set(periods)) == 1 and _first_day(texts[0]) else periods


def _fiscal_name(period: _FiscalPeriod, every: Every) -> tuple[int, str]:
    if every == "year":
        return period.year, period.name
    part = (period.part - 1) * PERIODS_A_YEAR[every] // PERIODS_A_YEAR[period.length] + 1
    return 4 * period.year + part, f"{period.name}{_MARK_AFTER_YEAR[every]}{part}"


def _cell(table: Table, name: str, codes: np.ndarray, texts: list[str], code: int) -> str:
    return f"{table.place(int(np.argmax(codes == code)))}: {texts[code][:60]!r} in the column {name!r}"


def _refuse_longer(
    table: Table, name: str, every: Every, codes: np.ndarray, texts: list[str], lengths: list[Every]
) -> None:
    """A period can be put into a longer one that holds it whole."""
    for code, length in enumerate(lengths):
        if _BY_LENGTH.index(length) > _BY_LENGTH.index(every) or length == "week" != every:
            raise InputError(
                f"{_cell(table, name, codes, texts, code)} is a {length}, which doesn't lie in one {every}. "
                f"Give {option('every', length)}."
            )


def _days_of_periods(table: Table, name: str, every: Every, codes: np.ndarray, texts: list[str]) -> np.ndarray:
    """Days since 1970."""
    _refuse_days_without_year(name, texts)
    found = [_first_day(text) for text in texts]
    if None in found:
        cell = _cell(table, name, codes, texts, found.index(None))
        raise InputError(f"{cell} is not a period such as 2024-03, as others in it are.")
    _refuse_longer(table, name, every, codes, texts, [length for length, _ in filter(None, found)])
    return np.array([(first - _date(0)).days for _, first in filter(None, found)])[codes]


def _refuse_days_without_year(name: str, texts: list[str]) -> None:
    """Jan-18 and Feb-18 are months, but Jan-18, Jan-19 and Jan-20 may as well be days."""
    parts = [found for text in texts if (found := _DAY_OR_YEAR.fullmatch(value_key(text)))]
    months, numbers = {found[1] or found[3] for found in parts}, {int(found[2]) for found in parts}
    could_be_days = bool(numbers) and min(numbers) >= 1 and max(numbers) <= 31
    if could_be_days and (len(numbers) >= 28 or len(months) < min(len(numbers), 12)):
        raise InputError(
            f"{texts[0]!r} in the column {name!r} could be a month and its year, or a day with no year. "
            "Write the year in full."
        )


def _first_day(text: str) -> tuple[Every, date] | None:
    """The length of the period that the text names, and its first day."""
    key = value_key(text)
    for length, spelling in _SPELLINGS:
        if not (found := re.fullmatch(spelling, key)):
            continue
        parts = found.groupdict()
        if "name" in parts and parts["name"] not in MONTH_OF:
            continue
        year = full_year(parts["year"])
        month = MONTH_OF[parts["name"]] if "name" in parts else int(parts.get("month", 1))
        try:
            if length == "week":
                return length, date.fromisocalendar(year, int(parts["week"]), 1)
            month = (int(parts["part"]) - 1) * 12 // PERIODS_A_YEAR[length] + 1 if "part" in parts else month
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
        "half-year": f"{day.year}-H{(day.month + 5) // 6}",
        "year": str(day.year),
    }
    return names[every]
