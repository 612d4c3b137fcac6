"""Tables of counts, in which a row stands for many people. They are never expanded."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns import vocabulary
from evenhand.data.columns.attributes import read_attributes
from evenhand.data.columns.categories import MISSING, distinct, is_no_answer, value_key
from evenhand.data.columns.counts import Counts, read_selected, read_sizes
from evenhand.data.table import Table
from evenhand.fairness.inputs.columns import group_labels
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import audits as notices
from evenhand.messages.audits import Withheld

# Sums of whole numbers are exact far beyond this.
MOST_PEOPLE = 10**12
_STILL_IN = ("active", "ongoing", "outstanding", "interviewing", "in pipeline")


def read_steps(table: Table, spec: AuditSpec) -> list[Counts]:
    """Each of the columns that hold counts."""
    size, *passing = spec.counts
    sizes = read_sizes(table, size)
    if spec.selected:
        return [sizes, read_selected(table, spec.selected, sizes)]
    return [sizes, *(read_sizes(table, name) for name in passing)]


def with_counts(table: Table, spec: AuditSpec) -> Table:
    """The table in long form, with its `counts`. Rows that stand for nobody, or for an unknown number, are gone."""
    if not spec.counts:
        return table
    steps = read_steps(table, spec)
    reached = np.column_stack([one.value for one in steps])
    if (decimals := steps[-1].decimals) is not None:
        table.note(notices.counts_from_rates(str(spec.selected), decimals))
    if spec.missing_at_random and (waiting := waiting_counts(table, spec)):
        table.note(notices.waiting_left_out(waiting.columns))
        reached = np.minimum(reached, (reached[:, 0] - waiting.known)[:, None])
    if (is_withheld := _withheld_rows(table, steps, spec)).any():
        if not reached[~is_withheld, 0].any():
            raise InputError(f"{table.place(int(is_withheld.argmax()))}: a count has no value, as in every group.")
        is_bounded = np.isfinite(steps[0].high) & bool(spec.selected)
        table.note(notices.counts_suppressed(_withheld_groups(table, steps[0], is_withheld, is_bounded, spec)))
        table = replace(table, withheld=_named_values(table.take(np.flatnonzero(is_withheld)), spec))
        reached[is_withheld] = 0
    return _in_long_form(table, spec.counts, np.nan_to_num(reached))


def other_counts(table: Table, spec: AuditSpec) -> Iterator[Table]:
    """What `with_counts` could as well have given, where rates are rounded or the number selected is withheld.

    For any two slices, one of these has the first at its lowest and the second at its highest.
    """
    if not spec.selected:
        return
    table = replace(table, notes=[])
    sizes, selected = steps = read_steps(table, spec)
    is_withheld = _withheld_rows(table, steps, spec)
    attributes = _attributes(table, spec)
    is_counted = ~is_withheld
    if not spec.missing_at_random:
        is_counted |= np.isfinite(sizes.high) & _is_shared(attributes, ~is_withheld) & ~_is_unknown(attributes)
    table = replace(table, withheld=_named_values(table, spec))
    waiting = waiting_counts(table, spec) if spec.missing_at_random else None
    size = np.where(is_counted, sizes.high - (waiting.known if waiting else 0), 0)
    low, high = (np.minimum(ends, size) for ends in (selected.low, selected.high))
    if (low == high).all() and not is_withheld[is_counted].any():
        return
    yield from _at_both_ends(table, spec, attributes, np.column_stack([size, low]), np.column_stack([size, high]))


def _at_both_ends(
    table: Table, spec: AuditSpec, attributes: pd.DataFrame, low: np.ndarray, high: np.ndarray
) -> Iterator[Table]:
    # Any two values differ in one of the bits of their codes.
    for _, values in attributes.items():
        for bit in range((len(values.cat.categories) - 1).bit_length()):
            is_set = (values.cat.codes.to_numpy() >> bit) & 1 == 1
            for is_low in (is_set, ~is_set):
                yield _in_long_form(table, spec.counts, np.where(is_low[:, None], low, high))


class Waiting(NamedTuple):
    """The `columns` that count people with no result yet, and in each row how many are `known` and the `most`."""

    columns: list[str]
    known: np.ndarray
    most: np.ndarray


def waiting_counts(table: Table, spec: AuditSpec) -> Waiting | None:
    """From the unused columns that are named like "pending". They can only be of those who were not selected."""
    used = set(map(table.find, spec.counts))
    if not spec.total or not (names := [one for one in table.cells if _counts_the_waiting(one) and one not in used]):
        return None
    sizes, *_, last = read_steps(table := replace(table, notes=[]), spec)
    found = {}
    for name in names:
        with suppress(InputError):
            found[name] = read_selected(table, name, sizes)
    room = np.nan_to_num(np.floor(sizes.value - last.value)).clip(min=0)
    known = np.minimum(sum(np.nan_to_num(one.value).round() for one in found.values()), room)
    most = np.minimum(sum(one.high for one in found.values()), room)
    return Waiting(list(found), known, most) if most.any() else None


def _counts_the_waiting(name: str) -> bool:
    """As a label's value, "Active" is a result."""
    return vocabulary.is_waiting(name) or value_key(name) in _STILL_IN


def with_waiting(table: Table, spec: AuditSpec, waiting: Waiting) -> Iterator[Table]:
    """As `other_counts`, for people who may yet pass every stage."""
    steps = read_steps(table := replace(table, notes=[]), spec)
    low = np.nan_to_num(np.column_stack([one.value for one in steps]))
    low[_withheld_rows(table, steps, spec)] = 0
    high = np.minimum(low + waiting.most[:, None], low[:, :1])
    table = replace(table, withheld=_named_values(table, spec))
    return _at_both_ends(table, spec, _attributes(table, spec), low, high)


def _withheld_rows(table: Table, steps: Sequence[Counts], spec: AuditSpec) -> np.ndarray:
    """In the long form, a group's other rows go too: its rejected alone would give it a rate of 0."""
    is_withheld = np.any([one.is_withheld for one in steps], axis=0) & (steps[0].high > 0)
    if spec.total or not is_withheld.any():
        return is_withheld
    cell = np.zeros(len(table), dtype=int)
    for name in group_labels(table, spec):
        codes, texts = distinct(table, name)
        cell = pd.factorize(cell * len(texts) + pd.factorize(np.array([*map(value_key, texts)]))[0][codes])[0]
    return np.isin(cell, cell[is_withheld])


def _named_values(table: Table, spec: AuditSpec) -> dict[str, list[str]]:
    """By attribute, those that a setting names."""
    lists = [*spec.exclude.values(), *(olds for merge in spec.merge.values() for olds in merge.values())]
    named = {value_key(value) for values in lists for value in values}
    names = map(table.column, spec.sensitive)
    return {name: [text for text in distinct(table, name)[1] if value_key(text) in named] for name in names}


def _attributes(table: Table, spec: AuditSpec) -> pd.DataFrame:
    return pd.DataFrame(read_attributes(table, spec.sensitive, spec), index=table.cells.index)


def _is_unknown(attributes: pd.DataFrame) -> np.ndarray:
    """Published audits count the people whose group is unknown, and give no outcome for them."""
    is_unknown = np.zeros(len(attributes), dtype=bool)
    for _, values in attributes.items():
        is_unknown |= values.isin([one for one in values.cat.categories if one == MISSING or is_no_answer(one)])
    return is_unknown


def _is_shared(attributes: pd.DataFrame, is_known: np.ndarray) -> np.ndarray:
    """Marks the rows that have the value of some attribute in common with a known row."""
    is_shared = np.zeros(len(attributes), dtype=bool)
    for _, values in attributes.items():
        is_shared |= values.isin(values[is_known])
    return is_shared


def _withheld_groups(
    table: Table, sizes: Counts, is_withheld: np.ndarray, is_bounded: np.ndarray, spec: AuditSpec
) -> list[Withheld]:
    attributes = _attributes(table, spec)
    if not spec.sensitive:
        raise InputError(f"{table.place(int(is_withheld.argmax()))}: a count has no value.")
    is_unknown, found = _is_unknown(attributes), []
    for rows in attributes.groupby(list(attributes), observed=True).indices.values():
        if len(own := rows[is_withheld[rows]]):
            most = sizes.high[own].sum()
            found.append(
                Withheld(
                    slice=attributes.iloc[own[0]].to_dict(),
                    least=int(sizes.low[own].sum()),
                    most=int(most) if np.isfinite(most) else None,
                    judged=int(np.nansum(sizes.value[rows[~is_withheld[rows]]])),
                    is_bounded=bool(is_bounded[own].all()),
                    is_unknown=bool(is_unknown[own[0]]),
                )
            )
    return found


def _in_long_form(table: Table, names: Sequence[str], reached: np.ndarray) -> Table:
    """`reached` has a column for each of the `names`."""
    if reached[:, 0].sum() > MOST_PEOPLE:
        raise InputError(f"the counts in {table.name} add up to more than the limit of {MOST_PEOPLE:,}.")
    table = _unfolded(table, names, reached) if len(names) > 1 else replace(table, counts=reached[:, 0].astype(int))
    table = replace(table, is_unfolded=True)
    assert table.counts is not None
    return table if table.counts.all() else table.take(np.flatnonzero(table.counts))


def _unfolded(table: Table, names: Sequence[str], reached: np.ndarray) -> Table:
    """Each row as one for every point at which its people may have stopped. The later columns become 1 or 0."""
    stopped = -np.diff(reached, axis=1, append=0)
    if (stopped < 0).any():
        row, step = np.argwhere(stopped < 0)[0]
        raise InputError(
            f"{table.place(int(row))}: {names[step + 1]!r} is {reached[row, step + 1]:,.12g}, which is more than the "
            f"{reached[row, step]:,.12g} of {names[step]!r}."
        )
    counts, steps_passed, shares = np.floor(stopped), np.arange(len(names)), None
    if (fraction := reached[:, -1] % 1).any():
        # So that a published rate stays what it was, one person is selected in part.
        counts[:, 0] = reached[:, 0] - np.ceil(reached[:, -1])
        shares = np.column_stack([np.ones(counts.shape), fraction]).ravel()
        counts, steps_passed = np.column_stack([counts, fraction > 0]), np.append(steps_passed, 1)
    unfolded = table.take(np.repeat(np.arange(len(table)), len(steps_passed)))
    for step, name in enumerate(names[1:]):
        unfolded.cells[table.column(name)] = np.tile(steps_passed > step, len(table)).astype(int)
    return replace(unfolded, counts=counts.ravel().astype(np.int64), shares=shares)
