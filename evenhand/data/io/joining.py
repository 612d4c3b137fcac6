"""Several files' tables as one: the table that a single file of the same rows would give."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.texts import TEXT
from evenhand.data.io.common_type import in_one_type
from evenhand.data.table import Table, column_key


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
