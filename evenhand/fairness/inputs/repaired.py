"""Knowing a repaired model's predictions when they are audited.

A file has a column that says so, and in Python the latest predictions are remembered. Either way it is the values that
are recognised. So a copy is known too, and another model's predictions in the same column are not.
"""

import re
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from evenhand.data.columns.categories import read_categories, read_identifiers
from evenhand.data.columns.numbers import parse_numbers
from evenhand.data.frames import TEXT
from evenhand.data.table import Table
from evenhand.fairness.decisions import cut_between
from evenhand.fairness.results import Repaired
from evenhand.fairness.spec import AuditSpec
from evenhand.messages.models import repaired_statement

MARK_COLUMN = "y_repaired"
_MARK = r"by (proxy|attribute): (.*) at (-?[\d.]+(?:e[-+]\d+)?)"
_WRITTEN_BY_PREDICT = re.compile(
    rf"{MARK_COLUMN}|y_rank|decided_by|(original_)?reason_\d+|original_y_(pred|rank|score\w*)"
)
# Scores that were saved with two decimals are still the same scores.
ROUNDING = 0.0051
# Besides the latest call's. A call counts as at least `_LEAST_ROWS`.
REMEMBERED_ROWS, _LEAST_ROWS = 2_000_000, 100
# Decisions are known by their pattern only if the rows could be split in that proportion in this many ways.
FEWEST_PATTERNS = 1e9
_SCORES_LOOKED_UP = 1000


def written_by_predict(table: Table) -> list[str]:
    """What `predict` adds beside its score and decision. These are no features, and nobody's decisions."""
    return [name for name in table.cells if _WRITTEN_BY_PREDICT.fullmatch(name)]


def as_repaired(uses_attribute: bool, *, is_all: bool = True) -> Repaired:
    return Repaired(uses_attribute=uses_attribute, statement=repaired_statement(uses_attribute, is_all))


def marks(uses_attribute: bool, chances: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """The cells of MARK_COLUMN, as in "by proxy: 1 at 0.7341". With several classes, the score is the likeliest's."""
    score, scores = pd.factorize((chances if chances.ndim == 1 else chances.max(axis=1)).round(4))
    decision, decisions = pd.factorize(y_pred)
    kind = "attribute" if uses_attribute else "proxy"
    texts = [[f"by {kind}: {one} at {value:.4f}" for value in scores] for one in decisions]
    return np.array(texts, dtype=object).reshape(len(decisions), len(scores))[decision, score]


def marks_of_amounts(uses_attribute: bool, amounts: np.ndarray) -> np.ndarray:
    """The same for a predicted number, as in "by proxy: amount at 51340"."""
    place, distinct = pd.factorize(amounts)
    kind = "attribute" if uses_attribute else "proxy"
    return np.array([f"by {kind}: amount at {value:.7g}" for value in distinct], dtype=object)[place]


def without_marks(table: Table, needed: Sequence[str]) -> Table:
    """Marks recur within one group, as a person's identifier would."""
    name = table.find(MARK_COLUMN)
    return (
        table if not name or name in map(table.find, needed) else replace(table, cells=table.cells.drop(columns=name))
    )


def marked_as_repaired(table: Table, spec: AuditSpec, *, is_whole: bool = True) -> Repaired | None:
    """If the audited decisions, or else the scores, are those of the marks. `is_whole` is false for one chunk."""
    if not (name := table.find(MARK_COLUMN)):
        return None
    number, texts = pd.factorize(table.cells[name].astype(TEXT).fillna(""))
    parts = pd.Series(texts, dtype=object).str.extract(f"^{_MARK}$")
    decision, score = _outputs(table, spec)
    if (audited := score if decision is None else decision) is None:
        return None
    has_mark = parts[0].notna().to_numpy()[number]
    if not (rows := has_mark & ~np.isnan(audited)).any():
        return None
    marked_score = parts[2].to_numpy(dtype=float)[number[rows]]
    if spec.task == "regression":
        is_same = bool((abs(audited[rows] - marked_score) <= 2 * ROUNDING * abs(marked_score).mean()).all())
    elif spec.query and decision is None:
        lists = read_identifiers(table, [spec.query], "list")[rows]
        order = np.lexsort((marked_score, lists))
        is_same = not (np.diff(audited[rows][order])[np.diff(lists[order]) == 0] > 0).any()
    elif decision is None:
        is_same = _are_near(audited[rows], marked_score)
    else:
        marked = pd.factorize(parts[1])[0][number[rows]]
        is_same = _is_same_split(audited[rows], marked) or _is_cut(audited[rows], marked_score, splits_ties=True)
    is_all = is_whole and bool((has_mark | np.isnan(audited)).all())
    uses_attribute = bool((parts[0] == "attribute").to_numpy()[number[rows]].any())
    return as_repaired(uses_attribute, is_all=is_all) if is_same else None


class _Call(NamedTuple):
    """The chances `before` the correction and `after` it, with a column for each class if there are several."""

    uses_attribute: bool
    before: np.ndarray
    after: np.ndarray
    decision: np.ndarray

    @property
    def size(self) -> int:
        return max(self.after.size, _LEAST_ROWS)

    def gave_decisions(self, decision: np.ndarray) -> bool:
        """Or its scores give them at another threshold. Those that the model gives unrepaired prove nothing."""
        rows = ~np.isnan(decision)
        decision, before, after = decision[rows], self.before[rows], self.after[rows]
        counts = np.bincount(decision.astype(int))
        if special.gammaln(counts.sum() + 1) - special.gammaln(counts + 1).sum() < np.log(FEWEST_PATTERNS):
            return False
        is_same = _is_same_split(decision, self.decision[rows])
        if after.ndim > 1:
            return is_same and not _is_same_split(decision, before.argmax(axis=1))
        return (is_same or _is_cut(decision, after)) and not _is_cut(decision, before)

    def gave_rounded(self, score: np.ndarray) -> bool:
        rows = ~np.isnan(score)
        is_near = self.after.ndim == 1 and rows.sum() >= _LEAST_ROWS and _are_near(score[rows], self.after[rows])
        return bool(is_near) and not _are_near(score[rows], self.before[rows])


class _Memory:
    def __init__(self) -> None:
        self._calls: deque[_Call] = deque()
        self._size = 0
        self._lock = threading.Lock()

    def add(self, call: _Call) -> None:
        with self._lock:
            while self._size > REMEMBERED_ROWS:
                self._size -= self._calls.popleft().size
            self._calls.append(call)
            self._size += call.size

    def latest_first(self) -> list[_Call]:
        with self._lock:
            return list(reversed(self._calls))


_MEMORY = _Memory()


def remember(uses_attribute: bool, before: np.ndarray, after: np.ndarray, decision: np.ndarray) -> None:
    """What a repaired model has just predicted. It stays in this process's memory, and is never stored."""
    _MEMORY.add(_Call(uses_attribute, before, after, decision))


def remembered_as_repaired(table: Table, spec: AuditSpec) -> Repaired | None:
    """Decisions are known in the order that they were given. Scores are known in any order, and any part of them."""
    if not (calls := _MEMORY.latest_first()):
        return None
    decision, score = _outputs(table, spec)
    alike = [call for call in calls if len(call.after) == len(table)]
    if decision is not None and (call := next((one for one in alike if one.gave_decisions(decision)), None)):
        return as_repaired(call.uses_attribute)
    if score is None or np.isnan(score).all():
        return None
    if decision is not None:
        rows = ~np.isnan(decision + score)
        if not _is_cut(decision[rows], score[rows], splits_ties=True):
            return None
    for uses_attribute in (False, True):
        if _gave_scores([call for call in calls if call.uses_attribute == uses_attribute], score[~np.isnan(score)]):
            return as_repaired(uses_attribute)
    return next((as_repaired(call.uses_attribute) for call in alike if call.gave_rounded(score)), None)


def _gave_scores(calls: Sequence[_Call], score: np.ndarray) -> bool:
    """To the last digit, and not only such as the correction left as they were."""
    if not calls:
        return False
    wanted = np.unique(score[:: len(score) // _SCORES_LOOKED_UP + 1])
    before, after = (np.concatenate([getattr(one, side).ravel() for one in calls]) for side in ("before", "after"))
    for flipped in (False, True):
        given = 1 - after if flipped else after
        found = pd.Series(given).isin(wanted).to_numpy()
        if len(pd.unique(given[found])) == len(wanted) and (abs(after[found] - before[found]) > 1e-9).any():
            return True
    return False


def _outputs(table: Table, spec: AuditSpec) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The audited decisions by their numbers, and the scores. Both are NaN where a row has none."""
    decision = score = None
    if spec.decision:
        codes = read_categories(table, spec.decision, outcome=True).codes
        decision = np.where(codes < 0, np.nan, codes)
    if spec.score:
        score = parse_numbers(table, spec.score).values
    elif spec.rank:
        score = -parse_numbers(table, spec.rank).values
    return decision, score


def _are_near(score: np.ndarray, chance: np.ndarray) -> bool:
    """To the chances of either class."""
    return any(bool((abs(score - one) <= ROUNDING).all()) for one in (chance, 1 - chance))


def _is_same_split(one: np.ndarray, other: np.ndarray) -> bool:
    """Whatever the two call their decisions."""
    return np.array_equal(pd.factorize(one)[0], pd.factorize(other)[0])


def _is_cut(decision: np.ndarray, score: np.ndarray, *, splits_ties: bool = False) -> bool:
    """Whether some threshold on the score gives these decisions."""
    number, decisions = pd.factorize(decision)
    if len(decisions) != 2:
        return False
    one, other = score[number == 0], score[number == 1]
    shares_a_score = splits_ties and (one.min() == other.max() or other.min() == one.max())
    return bool(cut_between(one, other) or cut_between(other, one) or shares_a_score)
