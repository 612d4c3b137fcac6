"""A table's rows, put in order by a repair of ranked lists. The audit, `predict` and Python all rank here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import distinct, missing_keys, read_identifiers, value_key
from evenhand.data.columns.conditions import rows_meeting
from evenhand.data.columns.labels import refuse_absent
from evenhand.data.table import Table
from evenhand.fairness.analyses.ranked_lists import categories_in_cell
from evenhand.fairness.inputs.repaired import MARK_COLUMN
from evenhand.fairness.predictions import Predictions
from evenhand.messages import lists as said
from evenhand.messages.features import unseen_categories
from evenhand.mitigate.ranking.lists import Lists
from evenhand.mitigate.ranking.offsets import Offsets, beside
from evenhand.mitigate.ranking.order import KEYS, draw_lots, keys_of
from evenhand.mitigate.repair.correction import unknown_slices_note
from evenhand.tabular.manifest import ListsAbout
from evenhand.tabular.repair.standalone import RepairInputs

RANK_COLUMN = "y_rank"


class Ranked(NamedTuple):
    """Rows in their table's order, with their repaired `score`, and how many of their list come `ahead` of each."""

    lists: Lists
    score: np.ndarray
    ahead: np.ndarray

    def columns(self, about: ListsAbout) -> dict[str, np.ndarray | pd.Series]:
        """What a table gets. A row that was not on its list has no score and no rank."""
        rank = pd.Series(self.ahead + 1, dtype="Int64").mask(~self.lists.is_placed)
        columns: dict[str, np.ndarray | pd.Series] = {"y_score": self.score, RANK_COLUMN: rank}
        if about.shortlist:
            columns["y_pred"] = self.lists.selected(self.ahead).astype(int)
        if about.goes_by:
            places = range(1, self.ahead.max() + 2)
            columns[MARK_COLUMN] = np.array([f"by {about.goes_by}: place at {one}" for one in places], object)[
                self.ahead
            ]
        return columns

    @property
    def order(self) -> np.ndarray:
        """The rows' numbers: list by list as they first appear, and each from its first place down."""
        lengths = self.lists.sorter.lengths
        order = np.empty(len(self.ahead), dtype=int)
        order[(np.cumsum(lengths) - lengths)[self.lists.query] + self.ahead] = np.arange(len(order))
        return order


@dataclass(frozen=True)
class Reader:
    """How a repair takes a table: its score, features and attributes by the `inputs`, and the rest as `about` says."""

    inputs: RepairInputs
    about: ListsAbout
    seed: int

    def lists(self, table: Table, frame: pd.DataFrame, matrix: np.ndarray | None = None) -> Lists:
        """`frame` has the inputs as they were read, and `matrix` the same after the `inputs`."""
        about, matrix = self.about, self.inputs.transform(frame) if matrix is None else matrix
        query = read_identifiers(table, [about.query], "list")
        last = matrix.shape[1] - len(self.inputs.slices)
        if self.inputs.slices and (note := unknown_slices_note(matrix[:, last:])):
            table.note(note)
        lot = draw_lots(query, _keys(table, about.query), self._item_keys(table, query), self.seed)
        score, told = self._scores(table, matrix[:, 0]), beside(matrix[:, last:], self._members(table))
        features = None if self.inputs.encoder is None else matrix[:, 1:last]
        return Lists(Predictions({}, score=score, query=query), score, lot, about.shortlist, told, features)

    def _scores(self, table: Table, given: np.ndarray) -> np.ndarray:
        """Places count by their logarithms, since the first few matter most. An offset then multiplies a rank."""
        name, first = self.inputs.scores[0], self.about.first_place
        if first is None:
            refuse_absent(table, name, np.isnan(given), "A repair needs every row's score.")
            return given
        if (is_wrong := (given < first) | (given % 1 > 0)).any():
            raise InputError(
                f"{table.place(int(is_wrong.argmax()))}: {name!r} is {given[is_wrong][0]:g}, but the repair takes "
                f"whole ranks that count from {first}."
            )
        return 0.0 - np.log(given - first + 1)

    def _item_keys(self, table: Table, query: np.ndarray) -> np.ndarray:
        if (name := self.about.item) and table.find(name):
            codes, names = names_in(table, name)
            keys, in_list = keys_of(names), query.astype(np.int64) * KEYS
            if len(pd.unique(keys)) < len(keys) and (
                alike := len(pd.unique(in_list + codes)) - len(pd.unique(in_list + keys[codes]))
            ):
                table.note(said.ties_among_like_names(name, alike))
            return keys[codes]
        if name:
            table.note(said.ties_without_names(name))
        return np.zeros(len(table), dtype=np.int64)

    def _members(self, table: Table) -> sparse.csr_array:
        """A column for each of the groups that may overlap, and one for the rows that are in none."""
        about = self.about
        members = [rows_meeting(table, conditions, strict=False) for conditions in about.groups.values()]
        if about.categories_in:
            codes, texts = distinct(table, about.categories_in)
            cells, known = list(map(categories_in_cell, texts)), list(map(value_key, about.categories))
            usual = {*known, *missing_keys(table)}
            if (is_new := np.array([not usual.issuperset(cell) for cell in cells])[codes]).any():
                new = {one for at in np.unique(codes[is_new]) for key, one in cells[at].items() if key not in usual}
                table.note(unseen_categories(about.categories_in, sorted(new), int(is_new.sum()), False))
            members = [np.array([key in cell for cell in cells])[codes] for key in known]
        if not members:
            return sparse.csr_array((len(table), 0))
        return sparse.csr_array(np.column_stack([*members, ~np.any(members, axis=0)]))


def names_in(table: Table, column: str) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the column's names, as lots are drawn by them: 17.0 is 17."""
    codes, texts = distinct(table, column)
    return codes, [text.strip().removesuffix(".0") for text in texts]


def _keys(table: Table, column: str) -> np.ndarray:
    codes, names = names_in(table, column)
    return keys_of(names)[codes]


def ranked(lists: Lists, offsets: Offsets) -> Ranked:
    score = offsets.apply(lists.score, offsets.terms(lists.score, lists.features, lists.told), lists.lot)
    return Ranked(lists, score, lists.sorter.ahead(score))
