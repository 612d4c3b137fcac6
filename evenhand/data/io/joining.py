"""Several files' tables as one: the table that a single file of the same rows would give."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.frames import TEXT, is_short_float, widened
from evenhand.data.table import Table, column_key

EVIDENCE_ROWS = 1_000
# A figure in which the mark can't be a thousands separator.
_DECIMAL = {mark: rf"[-+]?(0?[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}})|\d{{4,}}[{mark}]\d+)" for mark in ".,"}
_WHOLE = (r"-?\d+", r"-?\d+[.,]00?")


def join_tables(tables: Sequence[Table], needed: Collection[str] | None = None) -> Table:
    """The tables' rows, one after another.

    Every table must have every column or, if given, the `needed` ones. Any other is empty where a table lacks it.
    """
    first = tables[0]
    if len(tables) == 1:
        return first
    for table in tables[1:]:
        refuse_different_columns(first, table, needed)
    names = _all_columns(tables)
    value_codes = {name: codes for name in names if (codes := _value_codes(tables, name))}
    starts = np.cumsum([0, *(len(table.sources) for table in tables)])
    return replace(
        first,
        cells=pd.DataFrame({name: _joined_column(tables, name) for name in names}, copy=False),
        sources=[source for table in tables for source in table.sources],
        source_of_row=np.concatenate([one.source_of_row + start for one, start in zip(tables, starts, strict=False)]),
        lines=np.concatenate([table.lines for table in tables]),
        delimiter=_delimiter(tables),
        unnamed=list(dict.fromkeys(name for table in tables for name in table.unnamed)),
        hashes=[digest for table in tables for digest in table.hashes],
        notes=list(dict.fromkeys(note for table in tables for note in table.notes)),
        value_codes=value_codes,
        special_codes={name: labels for name in names if (labels := _special_codes(tables, name))},
        idle_options=frozenset.intersection(*(table.idle_options for table in tables)),
    )


def refuse_different_columns(one: Table, other: Table, needed: Collection[str] | None = None) -> None:
    keys = None if needed is None else set(map(column_key, needed))
    for having, lacking in ((one, other), (other, one)):
        for name in having.cells:
            if (keys is None or column_key(name) in keys) and not lacking.find(name):
                raise InputError(
                    f"{lacking.name} has no column {name!r}, which {having.name} has. "
                    f"Files that are read together need the same columns. {lacking.hint(name)}"
                )


def _all_columns(tables: Sequence[Table]) -> list[str]:
    names = list(tables[0].cells)
    for table in tables[1:]:
        matched = {table.find(name) for name in names}
        names += [name for name in table.cells if name not in matched]
    return names


def _joined_column(tables: Sequence[Table], name: str) -> pd.Series:
    parts = [
        table.cells[found] if (found := table.find(name)) else pd.Series(index=table.cells.index, dtype=TEXT)
        for table in tables
    ]
    return pd.concat(in_one_type(parts, tables, name), ignore_index=True)


def _delimiter(tables: Sequence[Table]) -> str | None:
    """It hints at what 1.234 means. Among several, the semicolon is the one under which least is assumed."""
    used = {table.delimiter for table in tables if table.delimiter}
    if len(used) == 1:
        return used.pop()
    return ";" if ";" in used else None


def _special_codes(tables: Sequence[Table], name: str) -> dict[float, str]:
    coded = (table.special_codes.get(table.find(name) or "", {}) for table in tables if table.special_codes)
    return {code: label for codes in coded for code, label in codes.items()}


def _value_codes(tables: Sequence[Table], name: str) -> dict[str, float]:
    """The number behind each value label, on which the files must agree."""
    coded = [(table, table.value_codes.get(table.find(name) or "", {})) for table in tables if len(table)]
    labelled = next((table for table, codes in coded if codes), None)
    joined: dict[str, float] = {}
    for table, codes in coded:
        if labelled and (not codes or any(joined.setdefault(label, code) != code for label, code in codes.items())):
            raise InputError(f"{table.name} and {labelled.name} label the values of {name!r} differently.")
    return joined


def in_one_type(parts: Sequence[pd.Series], tables: Sequence[Table], name: str) -> list[pd.Series]:
    """One column's parts in a type in which equal values stay equal. `tables` are where the parts come from.

    Writers choose types file by file: an identifier is 17 in one and, because of a single gap, 17.0 in the next.
    A part without values has no say.
    """
    parts = [_plain(part) for part in parts]
    if all(map(_is_text, parts)) and not _is_written_in_two_ways(parts):
        return list(parts)
    filled = {number: part for number, part in enumerate(parts) if part.notna().any()}
    if not filled:
        return [pd.Series(index=part.index, dtype=TEXT) for part in parts]
    values = list(filled.values())
    sources = [tables[number] for number in filled]
    if any(map(_is_text, values)):
        values = _as_text(values, sources, name)
    elif len({part.dtype for part in values}) > 1:
        are_numbers = all(map(pd.api.types.is_numeric_dtype, values))
        values = _as_numbers(values, sources, name) if are_numbers else _as_text(values, sources, name)
    if len(filled) == len(parts):
        return values
    # A type that can hold a gap, which for NumPy's integers would be a float.
    model = values[0].convert_dtypes() if values[0].dtype.kind in "iub" else values[0]
    converted = dict(zip(filled, values, strict=True))
    return [
        converted[number].astype(model.dtype) if number in converted else model.iloc[:0].reindex(part.index)
        for number, part in enumerate(parts)
    ]


def _is_written_in_two_ways(parts: Sequence[pd.Series]) -> bool:
    """One look at all the parts, which spares thousands of small files a look at each."""
    heads = pd.concat([part.iloc[:EVIDENCE_ROWS] for part in parts], ignore_index=True)
    return any(all(heads.str.fullmatch(form, na=False).any() for form in pair) for pair in (_DECIMAL.values(), _WHOLE))


def _plain(part: pd.Series) -> pd.Series:
    if not isinstance(part.dtype, pd.CategoricalDtype):
        return part
    values = part.dtype.categories.to_series().convert_dtypes(convert_string=False, convert_floating=False)
    return pd.Series(values.array.take(part.cat.codes.to_numpy(), allow_fill=True))


def _is_text(part: pd.Series) -> bool:
    return isinstance(part.dtype, pd.StringDtype)


def _as_numbers(parts: list[pd.Series], tables: list[Table], name: str) -> list[pd.Series]:
    if all(part.dtype.kind in "iub" for part in parts) or (
        any(part.dtype.kind in "iu" for part in parts) and all(map(_is_whole, parts))
    ):
        _refuse_rounded(parts, tables, name)
        is_unsigned = any(part.dtype.kind == "u" and part.max() >= 2**63 for part in parts)
        if is_unsigned and any(part.min() < 0 for part in parts):
            return _as_text(parts, tables, name)
        return [part.astype("UInt64" if is_unsigned else "Int64") for part in parts]
    return [_as_floats(part) for part in parts]


def _as_floats(part: pd.Series) -> pd.Series:
    return pd.Series(widened(part)) if is_short_float(part) else part.astype(float)


def _is_whole(part: pd.Series) -> bool:
    return part.dtype.kind in "iub" or (part.dtype.kind == "f" and bool((part.dropna() % 1 == 0).all()))


def _refuse_rounded(parts: list[pd.Series], tables: list[Table], name: str) -> None:
    """Beside exact whole numbers, floats must be small enough to have kept every digit."""
    exact = next(table for part, table in zip(parts, tables, strict=True) if part.dtype.kind != "f")
    for part, table in zip(parts, tables, strict=True):
        if part.dtype.kind == "f" and part.abs().max() > 2 ** (np.finfo(f"f{part.dtype.itemsize}").nmant + 1):
            raise InputError(
                f"{name!r} holds whole numbers in {exact.name}, but in {table.name} floats too large to have kept "
                "their last digits. Save it as integers or text in both."
            )


def _as_text(parts: list[pd.Series], tables: list[Table], name: str) -> list[pd.Series]:
    texts = [(part, table) for part, table in zip(parts, tables, strict=True) if _is_text(part)]
    mark = _decimal_mark(texts, name) or tables[0].options.decimal or "."
    if len(texts) < len(parts):
        _refuse_lost_zeros(parts, tables, name)
        if any(part.dtype.kind != "f" for part in parts) and all(map(_is_whole_or_text, parts)):
            _refuse_rounded(parts, tables, name)
    are_some_typed = len(texts) < len(parts)
    are_bits = are_some_typed and all(part.dropna().isin(["0", "1", ""]).all() for part, _ in texts)
    spelled = [part if _is_text(part) else _spelled(part, mark, truth_as_digits=are_bits) for part in parts]
    return _without_zero_fractions(spelled)


def _is_whole_or_text(part: pd.Series) -> bool:
    return _is_whole(part) or (_is_text(part) and bool(_head(part).str.fullmatch(r"-?\d*").all()))


def _head(part: pd.Series) -> pd.Series:
    return part.iloc[:EVIDENCE_ROWS].dropna()


def _decimal_mark(texts: list[tuple[pd.Series, Table]], name: str) -> str | None:
    """Under one file's mark, another's 1.234 would be off by a factor of a thousand."""
    users: dict[str, Table] = {}
    for part, table in texts:
        used = [mark for mark, pattern in _DECIMAL.items() if _head(part).str.fullmatch(pattern).any()]
        if len(used) == 1:
            users.setdefault(used[0], table)
    if len(users) > 1:
        raise InputError(
            f"{name!r} has decimal commas in {users[','].name} and decimal points in {users['.'].name}. "
            "Save the files alike."
        )
    return next(iter(users), None)


def _refuse_lost_zeros(parts: list[pd.Series], tables: list[Table], name: str) -> None:
    pairs = list(zip(parts, tables, strict=True))
    numeric = next((table for part, table in pairs if part.dtype.kind in "iuf"), None)
    for part, table in pairs:
        if not (numeric and _is_text(part)):
            continue
        codes = part[part.str.fullmatch(r"0\d+", na=False)]
        if len(codes):
            raise InputError(
                f"{name!r} holds codes such as {codes.iloc[0]!r} in {table.name}, but in {numeric.name} numbers, "
                "which have lost any leading zeros. Save it as text in both."
            )


def _spelled(part: pd.Series, mark: str, *, truth_as_digits: bool) -> pd.Series:
    if part.dtype.kind == "b" and truth_as_digits:
        return part.astype("Int64").astype(TEXT)
    if part.dtype.kind != "f":
        return part.astype(TEXT)
    texts = _as_floats(part).astype(TEXT).str.removesuffix(".0")
    return texts.str.replace(".", mark, regex=False)


def _without_zero_fractions(parts: list[pd.Series]) -> list[pd.Series]:
    """17.0 becomes 17, where one file writes whole numbers the first way and another the second."""
    heads = [_head(part) for part in parts]
    if not all(any(head.str.fullmatch(form).any() for head in heads) for form in _WHOLE):
        return parts
    shortened = [part.str.replace(r"^(-?\d+)[.,]00?$", r"\1", regex=True) for part in parts]
    # Beside a figure such as 1.234, a 17.0 is evidence of what the mark means.
    return parts if any(part.str.contains("[.,]").any() for part in shortened) else shortened
