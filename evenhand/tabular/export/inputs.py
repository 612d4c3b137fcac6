"""The file's inputs, read as `predict` reads a table's cells: missing values, spellings, merges and bands."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from pandas._libs.parsers import STR_NA_VALUES

from evenhand.core.errors import InputError
from evenhand.data.about import Input
from evenhand.data.columns.categories import MISSING_TEXT, OTHERS, value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.data.features import as_given
from evenhand.data.features.inputs import read_inputs
from evenhand.data.table import first_repeat, table_of
from evenhand.tabular.export.graph import Category, Column, Graph, Tensor, Text, as_category, columns_of, side_by_side
from evenhand.tabular.manifest import ORIGINAL, Manifest

OUTPUTS = ("y_score", "y_pred")
# Stands for every category that training did not have.
UNSEEN = "(never seen)"
# A larger pattern outgrows RE2's memory, and is then slow. A value, and each space in it, take about 25 instructions.
MOST_INSTRUCTIONS, _FOR_A_WORD = 15_000, 25
_SPACE = r"[\s\pZ]"


def input_names(manifest: Manifest) -> dict[str, str]:
    """By column. An input can't have an output's name, so a repair's scores are named as `predict` keeps them."""
    names = {name: ORIGINAL + name if name in OUTPUTS else name for name in manifest.inputs}
    if repeat := first_repeat(names.values()):
        raise InputError(f"this model can't be exported: two of its inputs would be named {repeat!r}. Rename yours.")
    return names


def described_inputs(manifest: Manifest) -> dict[str, Input]:
    return {name: Input(**about.model_dump(exclude_none=True)) for name, about in manifest.inputs.items()}  # type: ignore[typeddict-item]


def is_text(about: Input) -> bool:
    return about["type"] == "category" and "bins" not in about


def takes_other_spellings(about: Input, manifest: Manifest) -> bool:
    """The user's own encoders take none, and nor does a column with hundreds of categories."""
    named = [*about["values"], *(old for olds in about.get("merge", {}).values() for old in olds)]
    size = sum(len(one.encode()) + _FOR_A_WORD * len(one.split()) for one in named)
    return manifest.own is None and size <= MOST_INSTRUCTIONS


def readings(about: Input) -> pd.Series:
    """What the model is given for each cell that can make a difference. The first is an unseen one, or a blank."""
    cells: list[str] | list[float]
    if "bins" in about:
        cells = [np.nan, float(np.nextafter(about["bins"][0], -np.inf)), *about["bins"]]
        about = Input(**about | {"missing": []})
    else:
        named = [*about["values"], *(old for olds in about.get("merge", {}).values() for old in olds if old != OTHERS)]
        padded = [one for key in map(value_key, named) if key.isdecimal() for one in (key.lstrip("0"), f"00{key}")]
        cells = list(dict.fromkeys([UNSEEN, *sorted(MISSING_TEXT), *about.get("missing", []), *named, *padded, *TRUTH]))
    read = read_inputs(table_of(pd.DataFrame({"cell": cells}), "cells"), {"cell": about})["cell"]
    read = pd.Series(read.to_numpy(dtype=object, na_value=np.nan), cells, dtype=object)
    if "bins" in about:
        return read
    read = read.where(read.isin(about["values"]) | read.isna(), UNSEEN)
    return read[(read != read.iloc[0]) | (read.index == UNSEEN)]


def read(graph: Graph, manifest: Manifest) -> dict[str, Column]:
    """A row is refused if it has no usable feature, or an infinite number."""
    inputs, names = described_inputs(manifest), input_names(manifest)
    given = {
        name: graph.input(names[name], object if is_text(one) else float, ["rows", 1]) for name, one in inputs.items()
    }
    columns: dict[str, Column] = {}
    usable, deciding = [], manifest.deciding_inputs()

    if numeric := [name for name, about in inputs.items() if about["type"] != "category"]:
        numbers = _numbers(
            side_by_side([given[name] for name in numeric]), [inputs[name] for name in numeric], manifest
        )
        columns |= zip(numeric, columns_of(numbers, len(numeric)), strict=True)
        if places := [place for place, name in enumerate(numeric) if name in deciding]:
            usable.append(~numbers.take(places).op("IsNaN"))

    for name, about in inputs.items():
        if about["type"] != "category":
            continue
        if manifest.own is not None:
            columns[name] = Text(partial(_own_category, given[name], manifest.own.columns[name]))
            blanks = as_category(columns[name])
            usable.append(blanks.code.look_up(pd.notna(pd.Series(blanks.values)).to_numpy()[:, None]))
            continue
        cells = readings(about)
        if "bins" in about:
            number = _numbers(given[name], [about], manifest)
            category = Category(number.place_among([-np.inf, *about["bins"]]), list(cells))
        else:
            category = _category(given[name], cells, is_lenient=takes_other_spellings(about, manifest))
        columns[name] = category
        if name in deciding:
            usable.append(category.code.look_up(pd.Series(category.values).isin(about["values"]).to_numpy()[:, None]))
    if usable:
        graph.refused.append(~side_by_side(usable).any())
    return columns


def missing_numbers(about: Input, manifest: Manifest) -> list[float]:
    texts = [] if about["type"] == "date" else about.get("missing", [])
    codes = pd.to_numeric([text.replace(manifest.reading.decimal or ".", ".") for text in texts], "coerce")
    return [float(code) for code in codes if np.isfinite(code)]


def _numbers(given: Tensor, inputs: list[Input], manifest: Manifest) -> Tensor:
    given.graph.refused.append(given.op("IsInf"))
    for codes in zip_longest(*(missing_numbers(about, manifest) for about in inputs), fillvalue=np.nan):
        given = given.equals(np.array(codes)).where(np.nan, given)
    return given


def _own_category(given: Tensor, column: as_given.Column, known: Sequence[Any]) -> Category:
    """With or without the space that pandas would have kept before it."""
    texts = [one for value in known if isinstance(value, str) for one in (value, value.removeprefix(column.padding))]
    cells = list(dict.fromkeys([UNSEEN, *sorted(STR_NA_VALUES), *column.missing, *texts]))
    read = as_given.read_as_given(table_of(pd.DataFrame({"cell": cells}), "cells"), {"cell": column})["cell"]
    return _category(given, pd.Series(read.to_numpy(object, na_value=np.nan), cells, dtype=object), is_lenient=False)


def _category(given: Tensor, cells: pd.Series, *, is_lenient: bool) -> Category:
    """A text is looked up as it is, and else without the spaces around it, or in any spelling if that `is_lenient`."""
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    table = {"keys_strings": list(cells.index), "values_int64s": codes.tolist(), "default_int64": 0}
    exact = given.flat().op("LabelEncoder", **table)
    if is_lenient:
        # Each binary digit of the code is one regular expression.
        patterns = np.array([_spellings(cell, cells.index) for cell in cells.index], dtype=object)
        digits = 2 ** np.arange(int(codes.max()).bit_length())
        matches = [given.op("RegexFullMatch", pattern=_any_of(patterns[codes & digit > 0])) for digit in digits]
        found = side_by_side(matches).worth(digits)
        found = (found < len(values)).where(found, 0)
    else:
        found = without_spaces(given).flat().op("LabelEncoder", **table)
    return Category(exact.equals(0).where(found, exact), list(values))


def without_spaces(given: Tensor) -> Tensor:
    """ONNX can trim only plain spaces, so a text with a tab or the like around it gets no decision."""
    graph, blank = given.graph, np.array([[""]], dtype=object)
    parts, _ = graph.several("StringSplit", 2, given.flat(), maxsplit=0)
    # Where every text is blank, there are no parts at all.
    trimmed = side_by_side([parts, given.equals(blank).where(blank, blank)]).take([0])
    graph.refused.append(trimmed.op("RegexFullMatch", pattern=f"(?s){_SPACE}.*|.*{_SPACE}"))
    return trimmed


def _spellings(cell: str, known: pd.Index) -> str:
    """A pattern for the texts that have this one's `value_key`, as far as case, spaces and a number's zeros go."""
    key = value_key(cell)
    if re.fullmatch(r"-?\d+", key):
        # `readings` has tried two more zeros, where more or fewer would do as well.
        is_padded = key.startswith("00") and key[2:] in known
        return rf"{'0+' + key[2:] if is_padded else key}(?:[.,](?:0{{1,2}}|0{{4,}}))?\.?"
    written = unicodedata.normalize("NFC", cell).lower().strip().removesuffix(".") or key
    forms = dict.fromkeys(unicodedata.normalize(form, one) for one in (key, written) for form in ("NFC", "NFD"))
    spaced = (f"{_SPACE}+".join(map(re.escape, form.split())) for form in forms)
    return "|".join(form and rf"{form}\.?" for form in spaced)


def _any_of(patterns: Iterable[str]) -> str:
    return f"(?i){_SPACE}*(?:{'|'.join(dict.fromkeys(patterns))}){_SPACE}*"


def pattern_for(values: Iterable[str]) -> str:
    """For any spelling of any of these."""
    return _any_of(_spellings(value, pd.Index([])) for value in values)
