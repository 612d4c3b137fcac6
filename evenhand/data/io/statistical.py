"""Files of Stata, SPSS and SAS, with their value labels and their codes for a missing value."""

import io
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import value_key
from evenhand.data.frames import TEXT
from evenhand.data.io.layout import typed_table
from evenhand.data.table import ReadOptions, Table
from evenhand.messages import reading


class Package(NamedTuple):
    """A format's name, how its files open, and pyreadstat's function for it."""

    name: str
    opening: bytes
    function: str


_PACKAGES = [
    # Before Stata 13, a file opens with its version, its byte order and a 1.
    Package("Stata", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", "read_dta"),
    Package("SPSS", rb"\$FL[23]@\(#\)", "read_sav"),
    Package("SPSS", rb"(?s).{40}ASCII SPSS PORT FILE", "read_por"),
    Package("SAS", rb"\x00{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    Package("SAS", rb"HEADER RECORD\*{7}LIB", "read_xport"),
]


# Stata counts weeks, months, quarters and half-years from 1960. By the letter of their format: how many a year has.
_STATA_PERIOD = re.compile(r"%-?t([wmqh])")
_PERIODS = {"w": (52, "{}-W{:02}"), "m": (12, "{}-{:02}"), "q": (4, "{}-Q{}"), "h": (2, "{}-H{}")}
# SPSS and SAS keep a date, and only show its month or its quarter.
_SHOWN_AS_PERIOD = re.compile(r"(?P<m>MOYR|MONYY|YYMON|YYMM(?!D)|MMYY)|(?P<q>QYR|YYQ)")
_SPSS_SECONDS_TO_1960 = 11_903_760_000
_NO_QUANTITY = re.compile(
    r"(?i)\b(refus|don.?t know|dk\b|n/?a\b|niu\b|not (in|app|ask|ans|asc|rep|sta|kno|ava)|no answer|missing|unknown"
    r"|inapp|iap\b|var(ies|iable|y)|skip|blank|invalid|declin|prefer not|can.?t)"
)


def find_package(raw: bytes) -> Package | None:
    return next((package for package in _PACKAGES if re.match(package.opening, raw)), None)


def read_package(raw: bytes, package: Package, source: str, options: ReadOptions) -> Table:
    """pyreadstat makes the codes that a file declares as missing, such as Stata's .a, missing."""
    import pyreadstat

    # A transport file doesn't say how many rows it has, but it is made of 80-byte records.
    if package.function == "read_xport" and len(raw) % 80:
        raise InputError(f"{source} is a SAS transport file that is cut short.")
    encoding = {"encoding": options.encoding} if options.encoding and package.function != "read_por" else {}
    try:
        frame, about = getattr(pyreadstat, package.function)(io.BytesIO(raw), **encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(
            f"{source} can't be read as a file of {package.name}: {error}. Is it damaged, or does it need `encoding`?"
        ) from None
    columns = {name: _as_stored(column, about.readstat_variable_types.get(name)) for name, column in frame.items()}
    for name, shown_as in about.original_variable_types.items():
        if (unit := _STATA_PERIOD.match(shown_as or "")) and pd.api.types.is_integer_dtype(columns[name]):
            columns[name] = _as_periods(columns[name], unit[1])
        elif (unit := _SHOWN_AS_PERIOD.match(shown_as or "")) and pd.api.types.is_numeric_dtype(columns[name]):
            columns[name] = _as_periods(_periods_since_1960(columns[name], unit, package), unit.lastgroup or "")
    table = typed_table(pd.DataFrame(columns), source)
    _show_labels(table, about.variable_value_labels, options)
    return table


def _as_stored(column: pd.Series, kind: str | None) -> pd.Series:
    """Stata's usual number is a float32, which pyreadstat widens. SPSS and SAS keep whole numbers as floats."""
    if kind == "string" or pd.api.types.infer_dtype(column) not in ("floating", "integer"):
        return column
    values = column.astype(float)
    if ((values.dropna() % 1 == 0) & (values.dropna().abs() <= 2**53)).all():
        return values.astype("Int64" if values.hasnans else "int64")
    return values.astype(np.float32) if kind == "float" else values


def _periods_since_1960(column: pd.Series, unit: re.Match[str], package: Package) -> pd.Series:
    days = (column - _SPSS_SECONDS_TO_1960) // 86_400 if package.name == "SPSS" else column
    dates = pd.to_datetime(days.astype(float), unit="D", origin="1960-01-01", errors="coerce").dt
    months = (12 * (dates.year - 1960) + dates.month - 1).astype("Int64")
    return months // 3 if unit["q"] else months


def _as_periods(column: pd.Series, unit: str) -> pd.Series:
    each_year, form = _PERIODS[unit]
    names = {count: form.format(1960 + count // each_year, count % each_year + 1) for count in column.dropna().unique()}
    return column.map(names).astype(TEXT)


def _show_labels(table: Table, labels: dict[str, dict[Any, str]], options: ReadOptions) -> None:
    """A column shows its labels if all its values have one. A few labels, as on an age of 99, leave it a number."""
    missing = {value_key(code) for code in options.missing}
    shown, partial = [], []
    for name in [name for name in table.cells if labels.get(name)]:
        label_of = {code: label.strip() for code, label in labels[name].items() if label.strip()}
        absent = missing | {""}
        codes = [code for code in table.cells[name].dropna().unique() if value_key(code) not in absent]
        if special := _special_codes(codes, label_of):
            table.special_codes[name] = special
        if any(code not in label_of for code in codes):
            partial.append(name)
            continue
        texts = _told_apart(label_of)
        if pd.api.types.is_numeric_dtype(table.cells[name]) and not _are_numbers([texts[code] for code in codes]):
            table.value_codes[name] = {texts[code]: float(code) for code in codes}
        table.cells[name] = table.cells[name].map({code: texts[code] for code in codes}).astype(TEXT)
        shown.append(name)
    if shown:
        table.note(reading.value_labels_shown(table.name, shown))
    if partial:
        table.note(reading.partly_labelled(table.name, partial))


def _special_codes(codes: list[Any], label_of: dict[Any, str]) -> dict[float, str]:
    """The labelled numbers that are no quantity, such as 997 for "varies" or -1 for "refused".

    The ends of a scale, "none" for 0 and "90 or older" for 90 are labelled too, and are what they seem.
    """
    numbers = [float(code) for code in codes if not isinstance(code, str)]
    plain = np.sort([code for code in numbers if code not in label_of])

    def is_special(code: float, label: str) -> bool:
        if _NO_QUANTITY.search(label) or not len(plain):
            return bool(_NO_QUANTITY.search(label))
        if re.search(rf"(?<!\d){re.escape(value_key(code))}(?!\d)", label.replace(",", "")) or code == 0:
            return False
        step = np.diff(plain).max(initial=1)
        looks_like_code = re.fullmatch(r"-?(9+\d|(\d)\2+)", value_key(code)) and code > plain[-1] + 1
        return bool(looks_like_code or code < 0 <= plain[0] or not plain[0] - 2 * step <= code <= plain[-1] + 2 * step)

    return {code: label_of[code] for code in sorted(numbers) if code in label_of and is_special(code, label_of[code])}


def _told_apart(label_of: dict[Any, str]) -> dict[Any, str]:
    """Two codes with one label stay two groups."""
    uses = Counter(map(value_key, label_of.values()))
    return {
        code: label if uses[value_key(label)] == 1 else f"{label} ({value_key(code)})"
        for code, label in label_of.items()
    }


def _are_numbers(labels: list[str]) -> bool:
    """As after Stata's `encode` on years, where the label is the number and the code only its rank."""
    return not pd.isna(pd.to_numeric(labels, errors="coerce")).any()
