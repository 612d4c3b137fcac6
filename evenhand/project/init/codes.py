"""Whether a column's numbers are codes or quantities. Banding codes would hide the very groups to be compared."""

import shlex
from collections.abc import Iterable

import numpy as np

from evenhand.core.errors import InputError, counted, listing
from evenhand.data.columns import vocabulary
from evenhand.data.columns.attributes import MOST_UNBANDED
from evenhand.data.columns.numbers import numbers_if_numeric, parse_if_numeric
from evenhand.data.columns.vocabulary import ColumnKind
from evenhand.data.frames import TEXT
from evenhand.data.table import Table
from evenhand.project.init.options import Inferences

MOST_UNEXPLAINED_GROUPS = 50


def refuse_words_among_numbers(table: Table, name: str) -> None:
    """Such a word may mean no value, or show that the numbers are codes. Both ways on are spelled out."""
    parsed = parse_if_numeric(table, name)
    if parsed is None or not parsed.unreadable.any():
        return
    found = table.cells[name][parsed.unreadable].astype(TEXT).unique()
    missing = " ".join(f"--missing={shlex.quote(word)}" if word[0] == "-" else _flag("missing", word) for word in found)
    means_nothing = missing if len(missing) < 200 else "--missing for each"
    raise InputError(
        f"{table.place(int(parsed.unreadable.argmax()))}: {found[0][:60]!r} in the column {name!r} is not a number "
        f"({counted(parsed.unreadable.sum(), 'such row')}). If it means no value, give {means_nothing}. "
        f"If the column holds codes, give {_flag('categorical', name)}."
    )


def _flag(option: str, value: str) -> str:
    return f"--{option} {shlex.quote(value)}"


def _numbers(table: Table, name: str) -> np.ndarray:
    """The values that are present. A column of categories has none."""
    refuse_words_among_numbers(table, name)
    numbers = numbers_if_numeric(table, name)
    return np.array([]) if numbers is None else numbers[~np.isnan(numbers)]


def _kind(name: str, numbers: np.ndarray) -> ColumnKind | None:
    """Fractions are quantities unless the name says code outright, as diagnoses such as 250.01 need."""
    kind = vocabulary.kind_of_name(name)
    if (numbers % 1 == 0).all() or (kind == "code" and name.casefold().endswith("code")):
        return kind
    return "quantity"


def is_to_be_banded(table: Table, name: str, inferences: Inferences) -> bool:
    """For an attribute. In doubt each value stays a group, which can widen an interval but never hides a gap."""
    numbers = _numbers(table, name)
    if (count := len(np.unique(numbers))) <= MOST_UNBANDED:
        return False
    kind = _kind(name, numbers)
    if kind == "code":
        inferences.infer(f"by its name, {name!r} holds codes, so each of its {count} values is a group.")
    elif kind is None and count <= MOST_UNEXPLAINED_GROUPS:
        inferences.warn(
            f"{name!r} may hold codes, so each of its {count} values is a group. If it is a quantity, set `bins`."
        )
    elif kind is None:
        raise InputError(
            f"nothing says whether the {count:,} numbers in {name!r} are codes or a quantity. "
            f"Give {_flag('categorical', name)} for one group a code, or {_flag('bins', name)} for bands."
        )
    return kind == "quantity"


def coded_features(table: Table, names: Iterable[str], inferences: Inferences) -> list[str]:
    """Those to be read as categories. With two values it makes no difference."""
    numbers = {name: _numbers(table, name) for name in names}
    kinds = {name: _kind(name, values) for name, values in numbers.items() if len(np.unique(values)) > 2}
    coded = [name for name, kind in kinds.items() if kind == "code"]
    if coded:
        inferences.infer(f"by their names these hold codes, and are `categorical`: {listing(coded, most=len(coded))}.")
    if open_to_doubt := [name for name, kind in kinds.items() if kind is None]:
        inferences.warn(
            f"whole numbers that are read as quantities: {listing(open_to_doubt, most=len(open_to_doubt))}. "
            "List any that are codes under `categorical`."
        )
    return coded
