"""A model of ranked lists as a graph. Each function follows the one that its docstring names.

A row's place depends on the other rows of its list, so a batch must hold whole lists.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import pandas as pd

from evenhand.data.columns.categories import MISSING_TEXT
from evenhand.data.columns.conditions import Condition
from evenhand.mitigate.ranking.offsets import FURTHEST, Offsets
from evenhand.mitigate.ranking.order import BITS, FIRST, FIRST_WORTH, KEYS, LAST, MULTIPLIER, PRIME
from evenhand.tabular.export import inputs, repairs
from evenhand.tabular.export.graph import Graph, Tensor, columns_of, side_by_side, type_of
from evenhand.tabular.export.model import NO_DECISION, encoded_by, finished, graph_for, inputs_in_words, scored
from evenhand.tabular.manifest import ListsAbout
from evenhand.tabular.ranking.serving import ServedLists

_COLUMN = ("rows", 1)


def named_columns(about: ListsAbout) -> list[str]:
    """Those whose names the lots are drawn by."""
    return [about.query, *filter(None, [about.item])]


def build_lists(served: ServedLists, about: Mapping[str, Any]) -> onnx.ModelProto:
    """`ServedLists.of_table`. `about` joins the metadata."""
    lists, manifest, encoder, offsets = (
        served.about,
        served.manifest,
        served.pipeline["encode"],
        served.pipeline["rank"],
    )
    manifests = [manifest, *([served.scorer[1]] if served.scorer else [])]
    graph = graph_for(
        [*named_columns(lists), *lists.grouping_columns, *(name for one in manifests for name in one.inputs)]
    )
    columns = inputs.read(graph, manifest)
    if served.scorer:
        (columns[encoder.scores[0]],) = columns_of(scored(graph, *served.scorer)[0], 1, is_exact=False)
    encoded = encoded_by(encoder, columns)
    last = len(encoded.columns) - len(encoder.slices)
    score = _scores(encoded.take(np.arange(1)).matrix, lists.first_place)
    members = _members(graph, lists)
    query, lot = _lists_and_lots(graph, lists, manifest.seed)
    if offsets.weights.any():
        told = [encoded.take(np.arange(last, len(encoded.columns))).matrix] if encoder.slices else []
        score = _with_offsets(offsets, score, encoded.take(np.arange(1, last)), [*told, *members], lot)

    is_refused = side_by_side([*graph.refused, score.op("IsInf")]).any()
    score = is_refused.where(np.nan, score).flat()
    ahead, is_placed = _ahead(query, score, lot), ~score.op("IsNaN")
    if lists.shortlist:
        selected = ((ahead < _places(query, lists)) & is_placed).cast(np.int64)
        answer = is_refused.flat().where(np.int64(NO_DECISION), selected)
    else:
        answer = is_placed.where(ahead + np.int64(1), np.int64(NO_DECISION))
    outputs = [
        score.op("Identity", named="y_score").declared(float, ["rows"]),
        answer.op("Identity", named="y_pred").declared(np.int64, ["rows"]),
    ]
    return finished(graph, outputs, {**about, **_metadata(graph, served)})


def _scores(given: Tensor, first_place: int | None) -> Tensor:
    """`Reader._scores`."""
    if first_place is None:
        given.graph.refused.append(given.op("IsNaN"))
        return given
    given.graph.refused.append((given < float(first_place)) | (given.op("Floor") < given))
    return 0.0 - (given - float(first_place) + 1.0).op("Log")


def _with_offsets(offsets: Offsets, score: Tensor, features: Any, told: list[Tensor], lot: Tensor) -> Tensor:
    """`Offsets.terms` and `Offsets.apply`."""
    terms = told
    if offsets.guesser is not None:
        seen = ((score - offsets.centre) / offsets.scale).clip(-FURTHEST, FURTHEST)
        terms = [repairs.guessed(offsets.guesser, features, score.op("IsNaN").where(-FURTHEST, seen), 1), *told]
    lot = lot.op("Unsqueeze", [1]).cast() / float(PRIME)
    # Unlike a product of matrices, this gives rows of the same groups the very same sum.
    return score + float(offsets.lot_width) * (lot - 0.5) + (side_by_side(terms) * offsets.weights[None]).sum()


def _members(graph: Graph, about: ListsAbout) -> list[Tensor]:
    """`Reader._members`."""
    members = [_meeting(graph, conditions) for conditions in about.groups.values()]
    if about.categories_in:
        cells = graph.input(about.categories_in, object, _COLUMN)
        patterns = (rf"(?s)(?:.*\|)?(?:{inputs.pattern_for([one])})(?:\|.*)?" for one in about.categories)
        members = [cells.op("RegexFullMatch", pattern=pattern) for pattern in patterns]
    return [side_by_side([*members, ~side_by_side(members).any()]).cast()] if members else []


def _meeting(graph: Graph, conditions: Mapping[str, Condition]) -> Tensor:
    """`rows_meeting`."""
    broken = []
    for name, one in conditions.items():
        is_number = one.has_bounds or graph.input_type(name) == type_of(float)
        cells = graph.input(name, float if is_number else object, _COLUMN)
        if one.has_bounds:
            low, high = (
                default if end is None else float(end) for end, default in ((one.min, -np.inf), (one.max, np.inf))
            )
            broken.append(~((cells >= low) & (cells <= high)))
        if one.one_of is not None:
            broken.append(~_is_one_of(cells, one.one_of, is_number=is_number))
        if one.none_of is not None:
            broken.append(_is_one_of(cells, one.none_of, is_number=is_number))
        if one.missing is not None:
            is_missing = cells.op("IsNaN") if is_number else _is_one_of(cells, sorted(MISSING_TEXT), is_number=False)
            broken.append(~is_missing if one.missing else is_missing)
    return ~side_by_side(broken).any()


def _is_one_of(cells: Tensor, values: list[str], *, is_number: bool) -> Tensor:
    if is_number:
        return cells.equals(np.asarray(pd.to_numeric(values, errors="coerce"), dtype=float)).any()
    return cells.op("RegexFullMatch", pattern=inputs.pattern_for(values))


def _lists_and_lots(graph: Graph, about: ListsAbout, seed: int) -> tuple[Tensor, Tensor]:
    """Each row's list by its number, and `draw_lots` before its division."""
    (query, list_key), *items = (_keys(graph.input(name, object, _COLUMN)) for name in named_columns(about))
    nothing = query * np.int64(0)
    item_key = items[0][1] if items else nothing
    repeat = _earlier_alike(query * np.int64(KEYS) + item_key)
    state = nothing + np.int64(seed % PRIME)
    for part in (list_key, item_key, repeat, nothing):
        state = _modulo((state + _modulo(part)) * np.int64(MULTIPLIER) + np.int64(1))
        state = _modulo(state * state + state / np.int64(2**15))
    return query, state


def _modulo(number: Tensor, divisor: int = PRIME) -> Tensor:
    return number - number / np.int64(divisor) * np.int64(divisor)


def _keys(names: Tensor) -> tuple[Tensor, Tensor]:
    """Each name's number among the distinct ones, and `keys_of` what `names_in` makes of it."""
    distinct, _, number = names.graph.several("Unique", 3, inputs.without_spaces(names).flat())
    distinct = distinct.op("Unsqueeze", [1])
    have_bit = ["".join(f"\\x{code:02x}" for code in range(128) if code >> bit & 1) for bit in range(BITS)]
    patterns = [f"(?s).*[{codes}].{{{after}}}" for after in range(LAST + 2) for codes in have_bit]
    bits = side_by_side([distinct.op("RegexFullMatch", pattern=pattern) for pattern in patterns])
    worth, skipped = 2 ** np.arange(BITS * LAST), np.zeros(2 * BITS, dtype=int)
    ends_in_zero = distinct.op("RegexFullMatch", pattern=r"(?s).*\.0").flat()
    keys = ends_in_zero.where(bits.worth(np.append(skipped, worth)), bits.worth(np.append(worth, skipped)))
    before_last = rf"(?:.{{{LAST + 2},}}|.{{{LAST - 2},{LAST - 1}}}(?:[^.].|.[^0]))"
    patterns = [f"(?s).{{{place}}}[{codes}]{before_last}" for place in range(FIRST) for codes in have_bit]
    bits = side_by_side([distinct.op("RegexFullMatch", pattern=pattern) for pattern in patterns])
    keys = keys + bits.worth(np.outer(FIRST_WORTH, 2 ** np.arange(BITS)).ravel())
    return number, _modulo(keys, KEYS).op("Gather", number)


def _falling(values: Tensor) -> Tensor:
    """The positions of a vector's values from the highest down. Equal ones keep their order."""
    return values.graph.several("TopK", 2, values, values.op("Shape"))[1]


def _earlier_alike(keys: Tensor) -> Tensor:
    """For each entry of a vector: how many before it are equal to it."""
    graph = keys.graph
    _, _, number, counts = graph.several("Unique", 4, keys)
    order, starts = _falling(-number), counts.op("CumSum", np.int64(0), exclusive=1)
    position = graph.op("Range", np.int64(0), keys.op("Size"), np.int64(1))
    return position.op("ScatterElements", order, position - starts.op("Gather", number.op("Gather", order)))


def _ahead(query: Tensor, score: Tensor, lot: Tensor) -> Tensor:
    """`Sorter.ahead`."""
    by_lot = _falling(lot)
    order = by_lot.op("Gather", _falling(score.op("IsNaN").where(np.array([-np.inf]), score).op("Gather", by_lot)))
    return query.op("ScatterElements", order, _earlier_alike(query.op("Gather", order)))


def _places(query: Tensor, about: ListsAbout) -> Any:
    """`Shortlist.places`, for each row."""
    if about.share is None:
        return np.int64(about.top_k or 0)
    _, _, number, counts = query.graph.several("Unique", 4, query)
    lengths = counts.op("Gather", number).op("Unsqueeze", [1]).cast()
    return (about.share * lengths + 0.5 + 1e-9).op("Floor").cast(np.int64).flat()


def _metadata(graph: Graph, served: ServedLists) -> dict[str, Any]:
    about, offsets = served.about, served.pipeline["rank"]
    described = inputs_in_words(served.manifest) | (inputs_in_words(served.scorer[1]) if served.scorer else {})
    for name in (one.name for one in graph.inputs if one.name not in described):
        is_text = graph.input_type(name) == type_of(object)
        described[name] = {
            "column": name,
            "type": "string" if is_text else "double",
            "missing": "" if is_text else "NaN",
        }
    answer = f"1 for {about.shortlist.words} of a list, and else 0" if about.shortlist else "the row's rank, from 1"
    return {
        "inputs": described,
        "outputs": (
            f"A batch must hold whole lists, which {about.query!r} names. The highest y_score of a list comes first, "
            f"and y_pred is {answer}. A row that gets no answer has y_pred {NO_DECISION} and y_score NaN."
        ),
        "task": "ranking",
        "favourable": served.manifest.favourable,
        "repaired": bool(offsets.weights.any()),
        "uses_attribute": about.goes_by == "attribute",
    }
