"""Columns as numbers, in the spellings that spreadsheets and people use."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import MISSING_OUTCOME, distinct, missing_keys, read_categories, value_key
from evenhand.data.frames import is_short_float, text_bytes, widened
from evenhand.data.table import Table
from evenhand.messages import reading as notices
from evenhand.messages.notice import option

_ALSO_MISSING = MISSING_OUTCOME | {"none", "-", "–", "—"}
# By their codes: the signs that currencies are written with. Several share the dollar's and the yen's.
_CODES = "usd cad aud nzd sgd hkd mxn brl eur gbp jpy cny inr krw chf sek nok dkk pln czk huf zar ils rub try ngn php"
_SIGN_OF = dict.fromkeys(_CODES.split()[:8], "$") | {"eur": "€", "gbp": "£", "jpy": "¥", "cny": "¥", "inr": "₹"}
_CURRENCY = rf"(?:us|ca?|au?|nz|hk|s|r)?\$|[€£¥₹₩₽₪₺₦₱฿₫]|kr\.?|zł|kč|rs\.?|{'|'.join(_CODES.split())}"
# How a spreadsheet's accounting format shows a negative amount, and 0.
_IN_BRACKETS = re.compile(rf"({_CURRENCY})? ?\( ?(.+?) ?\) ?({_CURRENCY})?")
_DASH = re.compile(rf"(?=.*(?:{_CURRENCY}))({_CURRENCY})? ?[-–—]{{1,2}} ?({_CURRENCY})?")
_MINUS_BEHIND = re.compile(r"(.*\d) ?-")
_SHAPE = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY})? ?(?P<late_sign>-?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)"
    rf"(?P<exponent>e[-+]?\d+)?(?: ?(?P<after>%|{_CURRENCY})| (?P<unit>[^\W\d]{{1,6}}))?"
)
_DIGITS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}([{other}' ]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})(\{mark}\d*)?")
    for mark, other in ((".", ","), (",", "."))
}
_WHOLE_OR_DOTTED = r"[-+]?(\d*|[1-9]\d{0,2}\.\d{3})"
_LONG_DECIMAL = re.compile(r"\.\d{4}")
_CODE = re.compile(r"0\d+")
EVIDENCE_ROWS = 1_000
LARGEST_QUANTITY = 1e30


@dataclass
class Numbers:
    """A column's values, NaN where missing or unreadable."""

    values: np.ndarray
    unreadable: np.ndarray


def read_numbers(table: Table, name: str, *, required: bool = False) -> np.ndarray:
    parsed = parse_numbers(table, name)
    _refuse_unreadable(table, name, parsed, "")
    if required and (absent := np.isnan(parsed.values)).any():
        place = table.place(int(absent.argmax()))
        raise InputError(f"{place}: {name!r} has no value ({table.such_rows(absent)}).")
    return parsed.values


def read_weights(table: Table, name: str, *, all_zero: bool = False) -> np.ndarray:
    weight = read_numbers(table, name, required=True)
    if (weight < 0).any():
        raise InputError(f"{table.place(int(weight.argmin()))}: the weight {name!r} is negative.")
    if not (1e-30 < weight.max() < 1e30 or (all_zero and not weight.any())):
        raise InputError(f"the weights in {name!r} are all zero, or beyond 1e-30 to 1e30.")
    return weight


def read_quantities(table: Table, name: str) -> np.ndarray:
    """Numbers to take means of. Their squares are cubed, so they have a limit."""
    values = read_numbers(table, name)
    if (is_huge := abs(values) > LARGEST_QUANTITY).any():
        raise InputError(f"{table.place(int(is_huge.argmax()))}: {name!r} is beyond the limit of {LARGEST_QUANTITY:g}.")
    if 0 < np.nan_to_num(abs(values)).max(initial=0) < 1 / LARGEST_QUANTITY:
        raise InputError(
            f"{table.name}: all of {name!r} is under the limit of {1 / LARGEST_QUANTITY:g}. Use a smaller unit."
        )
    return values


def refuse_no_counts(table: Table, name: str, counts: np.ndarray) -> None:
    faults = {"negative": counts < 0, "too large": counts > 2**53, "not a whole number": counts % 1 > 0}
    for fault, is_wrong in faults.items():
        if is_wrong.any():
            row = int(is_wrong.argmax())
            advice = f" Survey weights go under {option('weight')}, and 1.234 may need {option('decimal')}."
            advice *= fault == "not a whole number"
            raise InputError(f"{table.place(row)}: the count {name!r} is {fault}: {counts[row]:.12g}.{advice}")


def with_floats(table: Table, names: Iterable[str]) -> Table:
    """Those columns that plainly hold long decimals, as numbers, which take a third of the memory of their text."""
    # Four decimals prove that the dot is no thousands separator.
    dotted = replace(table, options=table.options.model_copy(update={"decimal": table.options.decimal or "."}))
    cells = dict(table.cells.items())
    for name in names:
        is_long = isinstance(cells[name].dtype, pd.StringDtype) and _LONG_DECIMAL.search(str(cells[name][:9].tolist()))
        if is_long and (floats := _plain_numbers(dotted, cells[name])) is not None:
            cells[name] = floats
    return replace(table, cells=pd.DataFrame(cells, copy=False))


def parse_if_numeric(table: Table, name: str) -> Numbers | None:
    """None for a column of words or codes."""
    if holds_codes(table, name):
        return None
    parsed = parse_numbers(table, name)
    return parsed if is_numeric(parsed) else None


def numbers_if_numeric(table: Table, name: str) -> np.ndarray | None:
    """The column's numbers, or None if it holds categories or codes.

    A few words among many numbers are an error: reading the column as categories would hide a slip.
    """
    parsed = parse_if_numeric(table, name)
    if parsed is None:
        return None
    _refuse_unreadable(
        table, name, parsed, " Correct it, list it under `missing`, or list the column under `categorical`."
    )
    return parsed.values


def holds_codes(table: Table, name: str) -> bool:
    if table.column(name) in table.value_codes:
        return True
    column = table.cells[table.column(name)]
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.dtype.categories.to_series()
    if not pd.api.types.is_string_dtype(column):
        return False
    # In sort order, a zero followed by a digit lies between these two.
    return bool(column[(column >= "00") & (column < "0:")].str.fullmatch(_CODE.pattern).any())


def is_numeric(parsed: Numbers) -> bool:
    readable = parsed.values[~np.isnan(parsed.values)]
    share = len(readable) / max(len(readable) + parsed.unreadable.sum(), 1)
    return bool(share >= 0.95 or (share >= 0.5 and len(np.unique(readable)) > 10))


def _refuse_unreadable(table: Table, name: str, parsed: Numbers, advice: str) -> None:
    if parsed.unreadable.any():
        row = int(parsed.unreadable.argmax())
        value = str(table.cells[table.column(name)].iloc[row])
        if len(currencies := _currencies(filter(None, map(_shape, distinct(table, name)[1])))) > 1:
            raise InputError(
                f"{table.name}: {name!r} has amounts in {len(currencies)} currencies, {listing(currencies)}, which "
                "can't be compared. Convert them to one, or keep only the rows of one."
            )
        raise InputError(
            f"{table.place(row)}: {value[:60]!r} in the column {name!r} is not a number "
            f"({table.such_rows(parsed.unreadable)}).{advice}"
        )


def parse_numbers(table: Table, name: str) -> Numbers:
    parsed = _parse_cells(table, name)
    special = table.special_codes.get(table.column(name), {})
    if special and (is_code := np.isin(parsed.values, list(special))).any():
        table.note(notices.codes_are_no_numbers(name, {value_key(code): label for code, label in special.items()}))
        return Numbers(np.where(is_code, np.nan, parsed.values), parsed.unreadable)
    return parsed


def _parse_cells(table: Table, name: str) -> Numbers:
    column = table.cells[table.column(name)]
    if code_of := table.value_codes.get(table.column(name)):
        column = column.map(code_of).mask(read_categories(table, name).isna())
    values = _typed_numbers(table, column) if _is_typed(column) else _plain_numbers(table, column)
    if values is not None:
        infinite = np.isinf(values)
        return Numbers(np.where(infinite, np.nan, values), infinite)
    codes, texts = distinct(table, name)
    missing = missing_keys(table) | _ALSO_MISSING
    absent = np.array([value_key(text) in missing for text in texts])
    shapes = [None if gone else _shape(text) for text, gone in zip(texts, absent, strict=True)]
    found = [shape for shape in shapes if shape]
    parsed = np.full(len(texts), np.nan)
    currencies = _currencies(found)
    units = {currencies[0] if len(currencies) == 1 and _currency(shape) else _unit(shape) for shape in found}
    # With two units the figures can't be compared; a bare figure beside a word may be a band ("5 plus").
    if len(units - {None}) > 1 or (len(units) > 1 and any(shape["unit"] for shape in found)):
        shapes = [None if shape and _unit(shape) else shape for shape in shapes]
    elif currencies and any(_DASH.fullmatch(_folded(text)) for text in texts if "0" not in text):
        table.note(notices.dash_as_zero(name))
    if found := [shape for shape in shapes if shape]:
        mark = _decimal_mark(table, name, found)
        parsed = np.array([_value(shape, mark) if shape else np.nan for shape in shapes])
    parsed[np.isinf(parsed)] = np.nan
    return Numbers(parsed[codes], (np.isnan(parsed) & ~absent)[codes])


def _unit(shape: re.Match[str]) -> str | None:
    return shape["before"] or shape["after"] or shape["unit"]


def _currency(shape: re.Match[str]) -> str | None:
    return shape["before"] or (None if shape["after"] == "%" else shape["after"])


def _currencies(shapes: Iterable[re.Match[str]]) -> list[str]:
    """Those that surely differ. A sign beside its own code, as € is beside EUR, is the same one."""
    found = set(filter(None, map(_currency, shapes)))
    return sorted(one.upper() for one in found - {_SIGN_OF.get(one) for one in found})


def _is_typed(column: pd.Series) -> bool:
    held = column.dtype.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pd.api.types.is_numeric_dtype(held) or (
        held.dtype == object and pd.api.types.infer_dtype(held) in ("floating", "integer", "mixed-integer-float")
    )


def _typed_numbers(table: Table, column: pd.Series) -> np.ndarray:
    """Numbers that a format holds as such, to which no decimal mark applies."""
    if column.dtype == object:
        column = pd.Series(column.dropna().tolist(), column.dropna().index).reindex(column.index)
    values = widened(column) if is_short_float(column) else column.astype(float).to_numpy()
    if not table.options.missing:
        return values
    codes = pd.to_numeric([code.replace(table.options.decimal or ".", ".") for code in table.options.missing], "coerce")
    return np.where(np.isin(values, codes), np.nan, values)


def _plain_numbers(table: Table, column: pd.Series) -> np.ndarray | None:
    """The fast path, for numbers as programs write them."""
    if table.options.missing or table.options.decimal == "," or not isinstance(column.dtype, pd.StringDtype):
        return None
    if not table.options.decimal and _may_be_thousands(table, column):
        return None
    try:
        # A cast that fails is slow, so the first rows are tried first.
        for part in (column[:EVIDENCE_ROWS], column):
            values = pa.array(part.mask(blank) if (blank := part == "").any() else part).cast(pa.float64())
        return values.to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _may_be_thousands(table: Table, column: pd.Series) -> bool:
    """Whether every dot is like the one in 8.678, in a file with signs of decimal commas. Quick checks come first."""

    def fits(part: pd.Series) -> bool:
        return bool(part.dropna().str.fullmatch(_WHOLE_OR_DOTTED).all())

    if not fits(column[:EVIDENCE_ROWS]) or not _may_hold(column, "."):
        return False
    return (table.delimiter == ";" or bool(_marks_used(table, ","))) and fits(column)


def _may_hold(column: pd.Series, mark: str) -> bool:
    return any((text == ord(mark)).any() for text in text_bytes(column))


def _marks_used(table: Table, marks: str) -> list[str]:
    """Which of the marks are, somewhere in the table, in a figure that they can only be the decimal mark of."""
    columns = [column for _, column in table.cells.items() if isinstance(column.dtype, pd.StringDtype)]
    return [mark for mark in marks if any(_may_hold(column, mark) and _uses_mark(column, mark) for column in columns)]


def _uses_mark(column: pd.Series, mark: str) -> bool:
    marked = column[column.str.contains(mark, regex=False)].unique()[:EVIDENCE_ROWS]
    shapes = [shape for text in marked if (shape := _shape(text))]
    # A few figures among sentences or lists say nothing about how numbers are written.
    return 2 * len(shapes) > len(marked) and _votes(shapes)[mark] > 0


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).replace("−", "-").replace("’", "'")


def _shape(text: str) -> re.Match[str] | None:
    if shape := _SHAPE.fullmatch(text := _folded(text)):
        return shape
    if negative := _IN_BRACKETS.fullmatch(text):
        return _SHAPE.fullmatch("-" + "".join(negative.groups("")))
    if zero := _DASH.fullmatch(text):
        return _SHAPE.fullmatch("0".join(zero.groups("")))
    # Without a decimal mark or a currency, "65-" is a band.
    negative = _MINUS_BEHIND.fullmatch(text)
    return _SHAPE.fullmatch(f"-{negative[1]}") if negative and not negative[1].isdigit() else None


def _votes(shapes: list[re.Match[str]]) -> dict[str, int]:
    """How many figures can be read with one decimal mark only."""
    readable = {mark: [bool(_DIGITS[mark].fullmatch(shape["digits"])) for shape in shapes] for mark in _DIGITS}
    both = sum(map(min, readable["."], readable[","]))
    return {mark: sum(readable[mark]) - both for mark in _DIGITS}


def _decimal_mark(table: Table, name: str, shapes: list[re.Match[str]]) -> str:
    if table.options.decimal:
        return table.options.decimal
    votes = _votes(shapes)
    marked = next((shape for shape in shapes if re.search("[.,]", shape["digits"])), None)
    if marked is None or any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # Every figure is like 1,234 or 1.234, so only the rest of the file can tell.
    used = _marks_used(table, ".,")
    is_dotted = "." in marked["digits"]
    if used == ["."] or (used == [","] and not is_dotted):
        return used[0]
    # A workbook's numbers have a dot whatever its text has, and "1,5" between commas may be a list.
    if used == [","] and table.delimiter not in (None, ","):
        table.note(notices.dots_as_thousands(name))
        return ","
    if table.delimiter != ";" and ("," not in used if is_dotted else table.delimiter == ","):
        if "," in marked["digits"]:
            table.note(notices.commas_as_thousands(name))
        return "."
    raise InputError(
        f"{table.name}: {marked.string!r} in the column {name!r} could have a decimal mark or a thousands "
        'separator. Set `decimal` (--decimal) to "." or ",".'
    )


def _value(shape: re.Match[str], mark: str) -> float:
    if not _DIGITS[mark].fullmatch(shape["digits"]):
        return np.nan
    digits = re.sub(rf"[^\d{mark}]", "", shape["digits"]).replace(mark, ".")
    value = float(digits + (shape["exponent"] or ""))
    if shape["after"] == "%":
        value = round(value / 100, 15)
    return -value if "-" in (shape["sign"], shape["late_sign"]) else value
