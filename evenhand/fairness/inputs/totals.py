"""Rows that add up other rows. They would count people twice, or pass for a person with everyone's pay."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, reduce

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns import vocabulary
from evenhand.data.columns.categories import distinct, value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.numbers import parse_numbers
from evenhand.data.frames import TEXT
from evenhand.data.table import Table
from evenhand.fairness.inputs.columns import audited_labels, label_columns, read_label_codes
from evenhand.fairness.inputs.counts import read_steps
from evenhand.fairness.inputs.sums import SMALL_TABLE, Belief, Figures, Label, Total, find_sums
from evenhand.fairness.spec import DEFAULT_COLUMNS, AuditSpec
from evenhand.messages import audits as notices

_LIKE_A_TOTAL = (
    r"((.*\b)?((sub)?totals?|totaal|totale|gesamt\w*|insgesamt|summe)\b.*|all( .*)?|\(all\)|overall"
    r"|both( sexes)?|combined|sum|everyone|ytd|year to date|full year)"
)
_PLAINLY_A_TOTAL = re.compile(r"((grand|sub)[- ]?)?totals?:?|overall|\(?all\)?")
_ENDS_IN_TOTAL = re.compile(r"totals?\W*$", re.IGNORECASE)
# Counts are withheld for being small, and seldom if they are above this.
MOST_WITHHELD = 30
MOST_IN_A_SUBSET = 16
# A total may exceed its parts, where small ones were not published.
_NEAR = (0.98, 1.1)


def without_totals(table: Table, kept: np.ndarray, spec: AuditSpec) -> np.ndarray:
    """Those of the `kept` rows that are no totals of other kept rows. What a filter dropped still helps to tell."""
    if spec.totals == "keep":
        return kept
    own = table if len(kept) == len(table) else table.take(kept)
    found = [Total(kept[one.rows], kept[one.parts], one.belief) for one in find_totals(own, spec)]
    if own is not table:
        found += _of_kept_rows(table, kept, spec)
    if not found:
        return kept
    belief = np.full(len(table), -1)
    for one in sorted(found, key=lambda one: one.belief):
        belief[one.rows] = one.belief
    belief = belief[kept]
    is_left_out = belief >= (Belief.POSSIBLE if spec.totals == "drop" else Belief.LIKELY)
    if is_left_out.all():
        return kept

    def described(marked: np.ndarray) -> tuple[int, list[str], str]:
        names = _names(table, kept[marked], kept[~marked], spec)
        return int(marked.sum()), names, table.place(int(kept[marked][0]))

    if is_left_out.any():
        _refuse_separate_tables(table, kept[~is_left_out], kept, spec)
        table.note(notices.totals_left_out(*described(is_left_out), bool(belief[is_left_out].min() == Belief.SURE)))
    if (is_doubtful := (belief == Belief.POSSIBLE) & ~is_left_out).any():
        table.note(notices.may_be_totals(*described(is_doubtful)))
    return kept[~is_left_out]


def _of_kept_rows(table: Table, kept: np.ndarray, spec: AuditSpec) -> list[Total]:
    try:
        # Notes about rows that are not audited would mislead.
        found = find_totals(replace(table, notes=[]), spec)
    except InputError:
        return []
    is_kept = np.isin(np.arange(len(table)), kept)
    return [one for one in found if one.belief >= Belief.LIKELY and is_kept[one.parts].any()]


def find_totals(table: Table, spec: AuditSpec) -> list[Total]:
    if spec.total or spec.count:
        steps = read_steps(table, spec)
        low, high = (np.column_stack([getattr(one, end) for one in steps]) for end in ("low", "high"))
        high = np.minimum(high, np.where(np.isinf(high[:, :1]), low[:, :1] + MOST_WITHHELD, high[:, :1]))
        found = _among_counts(low, np.maximum(low, high), _labels(table, spec))
        return [one for one in found if spec.total or not _is_an_outcome(one, table, spec)]
    if spec.task != "regression":
        return []
    names = [spec.label or table.find("y_true"), spec.score, *map(table.find, DEFAULT_COLUMNS.values())]
    name = next(filter(None, names), None)
    return _among_amounts(table, name, spec) if name else []


def _is_an_outcome(total: Total, table: Table, spec: AuditSpec) -> bool:
    """If exactly half were rejected, their rows add up the others, and are no totals of them."""
    names = [spec.label, spec.decision, *spec.stages, *DEFAULT_COLUMNS.values()]
    for name in filter(None, map(table.find, filter(None, names))) if len(total.parts) else ():
        codes, keys = read_label_codes(table, name)
        own = keys[np.setdiff1d(codes[total.rows], codes[total.parts])]
        if any(key in TRUTH or vocabulary.is_good(key) is not None or vocabulary.is_waiting(key) for key in own):
            return True
    return False


def _labels(table: Table, spec: AuditSpec) -> dict[str, Label]:
    """The sensitive ones come first."""
    audited = audited_labels(table, spec)
    labels = {}
    for name in dict.fromkeys([*audited, *label_columns(table, spec)]):
        head = table.cells[name][:SMALL_TABLE]
        is_identifier = len(table) > SMALL_TABLE and name not in audited and head.nunique() > 0.9 * len(head)
        codes, keys = _blank_or_named(table.cells[name]) if is_identifier else read_label_codes(table, name)
        is_named = np.asarray(keys.str.fullmatch(_LIKE_A_TOTAL) & ~keys.str.startswith("all other"), dtype=bool)
        labels[name] = Label(codes, keys, np.asarray(keys == ""), is_named, name in audited)
    return labels


def _blank_or_named(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """All that matters of a million names."""
    texts = column.astype(TEXT).fillna("")
    is_named = texts.str.contains("otal", regex=False) | texts.str.contains("TOTAL", regex=False)
    return np.select([texts == "", is_named], [0, 1], 2), pd.Index(["", "total", "a name"], dtype=TEXT)


def _among_counts(low: np.ndarray, high: np.ndarray, labels: Mapping[str, Label]) -> list[Total]:
    if len(low) > SMALL_TABLE:
        return _among_many_counts(low, high, labels)
    found = find_sums(Figures(low, high, lambda: labels, are_counts=True))
    is_left = low[:, 0] > 0
    for one in found:
        is_left[one.rows] &= one.belief == Belief.POSSIBLE
    return [*found, *_named(low[:, 0], is_left, list(labels.values()))]


def _among_many_counts(low: np.ndarray, high: np.ndarray, labels: Mapping[str, Label]) -> list[Total]:
    """A large table is added up by its labels, and the totals among those sums are its own.

    Totals are large, so where a label has too many values, its smallest are taken together.
    """
    kind, kinds, codes = np.zeros(len(low), dtype=int), 1, {}
    for name, label in sorted(labels.items(), key=lambda entry: len(entry[1].keys)):
        if (room := SMALL_TABLE // kinds) < 2:
            break
        sums = np.bincount(label.codes, low[:, 0], len(label.keys))
        small = np.lexsort([-sums, ~(label.is_named | label.is_blank)])[room - 1 :]
        codes[name] = np.where(np.isin(label.codes, small), small[-1], label.codes) if len(small) else label.codes
        kind = pd.factorize(kind * len(label.keys) + codes[name])[0]
        kinds = kind.max() + 1
    first = np.unique(kind, return_index=True)[1]
    low, high = (pd.DataFrame(ends).groupby(kind).sum().to_numpy() for ends in (low, high))
    of_kinds = {name: label._replace(codes=codes[name][first]) for name, label in labels.items() if name in codes}
    return [
        Total(np.flatnonzero(np.isin(kind, one.rows)), np.flatnonzero(np.isin(kind, one.parts)), one.belief)
        for one in _among_counts(low, high, of_kinds)
    ]


def _named(size: np.ndarray, is_left: np.ndarray, labels: Sequence[Label]) -> Iterator[Total]:
    """Rows that are named like totals and have the size of one, though they don't add up exactly."""
    for label in labels:
        sums = np.bincount(label.codes[is_left], size[is_left], len(label.keys))
        subtotals = sums[np.asarray(label.keys.str.contains("total")) & label.is_named].sum()
        others = sums[~label.is_named & (sums > 0)]
        for value in np.flatnonzero(label.is_named & (sums > 0)) if len(others) else ():
            rows = np.flatnonzero(is_left & (label.codes == value))
            shares = np.array([sums[value], subtotals * ("total" in label.keys[value])]) / others.sum()
            is_near = len(others) > 1 and ((_NEAR[0] <= shares) & (shares <= _NEAR[1])).any()
            is_large = size[rows].max() >= _NEAR[0] * np.median(size[is_left & ~label.is_named[label.codes]])
            is_plain = bool(_PLAINLY_A_TOTAL.fullmatch(label.keys[value]))
            if is_near or (is_plain and is_large):
                yield Total(rows, rows[:0], Belief.SURE if is_plain and is_near else Belief.LIKELY)
                is_left[rows] = False
            elif sums[value] >= _NEAR[0] * others.max() or _is_a_sum_of_some(sums[value], others):
                yield Total(rows, rows[:0], Belief.POSSIBLE)


def _is_a_sum_of_some(size: float, others: np.ndarray) -> bool:
    """As "All minorities" is."""
    if len(others) > MOST_IN_A_SUBSET:
        return False
    sums = reduce(lambda known, one: np.concatenate([known, known + one]), others, np.zeros(1))
    return bool((sums == size).sum() > (others == size).sum())


def _among_amounts(table: Table, name: str, spec: AuditSpec) -> list[Total]:
    amounts = np.nan_to_num(parse_numbers(table, name).values)
    head = abs(amounts[:SMALL_TABLE])
    if not head.any():
        return []
    # In cents, or else with seven digits.
    usual = np.median(head[head > 0])
    scale = next((one for one in (1, 100) if np.allclose(head * one, (head * one).round(), 0, 1e-6)), 1e7 / usual)
    if abs(amounts).max() * scale > 2**53:
        return []
    labels = cache(lambda: _labels(table, spec))
    scaled = scale * amounts[:, None]
    found = find_sums(Figures(scaled, scaled, labels, are_counts=False))
    is_large = amounts > 2 * usual
    for one in found:
        is_large[one.rows] = False
    return [*found, *_named_amounts(table, amounts, np.flatnonzero(is_large), label_columns(table, spec))]


def _named_amounts(table: Table, amounts: np.ndarray, large: np.ndarray, names: Sequence[str]) -> Iterator[Total]:
    """Large amounts under a name like "Total" that nobody with a usual amount has, as those in Total Rewards do."""
    largest = table.take(large[np.argsort(-amounts[large])[:SMALL_TABLE]])
    for name in names if len(largest) else ():
        for text in distinct(largest, name)[1]:
            if "total" in text.casefold() and re.fullmatch(_LIKE_A_TOTAL, value_key(text)):
                rows = np.flatnonzero(table.cells[name] == text)
                if np.isin(rows, large).all():
                    yield Total(rows, rows[:0], Belief.LIKELY if _ENDS_IN_TOTAL.search(text) else Belief.POSSIBLE)


def _names(table: Table, rows: np.ndarray, others: np.ndarray, spec: AuditSpec) -> list[str]:
    """The labels that only these rows have. Among amounts, any but a word like "Total" might be someone's name."""
    names = []
    for name in label_columns(table, spec):
        codes, texts = distinct(table, name)
        names += [texts[code] for code in pd.unique(codes[rows][~np.isin(codes[rows], codes[others])])]
    is_counted = spec.total or spec.count
    return [
        name for name in dict.fromkeys(names) if name and (is_counted or re.fullmatch(_LIKE_A_TOTAL, value_key(name)))
    ]


def _refuse_separate_tables(table: Table, left: np.ndarray, kept: np.ndarray, spec: AuditSpec) -> None:
    """A table by sex above one by race has "Total" for the race in the first, and for the sex in the second."""
    for name in filter(table.find, spec.sensitive):
        codes, keys = read_label_codes(table, name)
        remaining = keys[np.unique(codes[left])]
        if len(remaining) == 1 and _PLAINLY_A_TOTAL.fullmatch(remaining[0]) and np.ptp(codes[kept]):
            raise InputError(
                f"{table.name} counts the same people by each of {listing(spec.sensitive)}, but never by all "
                "together. Audit one attribute at a time."
            )
