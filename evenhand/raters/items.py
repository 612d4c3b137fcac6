"""What is known of the items: their texts, their features, and the group of the person whom each is about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, counted, listing
from evenhand.data.about import Inputs
from evenhand.data.features.inputs import describe_inputs, read_features
from evenhand.data.features.screening import screened
from evenhand.data.table import Table, column_key
from evenhand.messages import raters as said
from evenhand.messages.notice import option
from evenhand.raters.answers import name_keys, read_names
from evenhand.raters.attributes import groups_in, regrouping_for
from evenhand.raters.settings import FeedbackSpec


@dataclass
class ItemFacts:
    """What is known of each item: from their `own` table, or from the answers' rows, where a pair has a column a side.

    `rows` and `item` have an entry for each side of each answer, and `firsts` the first of those for each item.
    """

    table: Table
    spec: FeedbackSpec
    own: Table | None
    described: pd.DataFrame
    rows: np.ndarray
    item: np.ndarray
    firsts: np.ndarray

    def __post_init__(self) -> None:
        if (own := self.own) is None:
            return
        likely = filter(None, map(own.find, filter(None, (self.spec.item, "item", "item_id", "id"))))
        self._id = own.column(self.spec.item_id) if self.spec.item_id else next(likely, next(iter(own.cells)))
        (codes,), names = read_names(own, self._id)
        if (is_repeat := pd.Series(codes).duplicated().to_numpy()).any():
            at = int(is_repeat.argmax())
            raise InputError(f"{own.place(at)}: the item {names[codes[at]][:60]!r} is listed twice in {self._id!r}.")
        self._place = pd.Index(name_keys(names)[codes]).get_indexer(name_keys(self.described["name"]))
        if len(absent := self.described["name"][self._place < 0].unique()):
            raise InputError(
                f"{self._id!r} in {own.name} lacks {counted(len(absent), 'item')}: {listing(absent, 3)}. "
                f"If another column names them, give {option('item_id')}."
            )

    def _about(self, names: Sequence[str]) -> Table:
        """These columns, with a row for each item."""
        base = self.table.take(self.rows[self.firsts]) if self.own is None else self.own.take(self._place)
        cells = {name: self._column(name) for name in names}
        return replace(base, cells=pd.DataFrame(cells), notes=self.table.notes)

    def _column(self, name: str) -> pd.Series:
        if self.own is not None and self.own.find(name):
            return self.own.cells[self.own.column(name)].iloc[self._place].reset_index(drop=True)
        parts = np.split(self.rows, 1 if self.spec.rating else 2)
        cells = pd.concat(
            [self.table.cells[one].iloc[rows] for one, rows in zip(self._sides(name), parts, strict=True)]
        )
        codes = pd.factorize(cells)[0]
        if (differs := codes != codes[self.firsts][self.item]).any():
            at = int(differs.argmax())
            raise InputError(
                f"{self.table.place(self.rows[at])}: {name!r} is not the same as on another row of the item "
                f"{self.described['name'][self.item[at]][:60]!r}. If those are different items, tell them apart "
                f"with {option('prompt')}."
            )
        return cells.iloc[self.firsts].reset_index(drop=True)

    def _sides(self, name: str) -> list[str]:
        table, spec = self.table, self.spec
        if spec.rating:
            return [table.column(name)]
        marks = [("chosen", "rejected")] if spec.chosen else [("a", "b"), ("1", "2"), ("left", "right")]
        for pair in marks:
            for form in ("{0}_{1}", "{1}_{0}"):
                if all(found := [table.find(form.format(name, mark)) for mark in pair]):
                    return list(map(str, found))
        wanted = " and ".join(repr(f"{name}_{mark}") for mark in marks[0])
        raise InputError(f"a pair needs {name!r} for each side: as {wanted}, or in a table of {option('items')}.")

    def texts(self, name: str) -> np.ndarray:
        (codes,), texts = read_names(self._about([name]), name)
        return texts[codes]

    def groups(self, name: str) -> pd.Categorical:
        return groups_in(self._about([name]), name, self.spec)

    def features(self) -> tuple[pd.DataFrame, Inputs]:
        """Those that are listed or, by default, all safe columns of the items' own table."""
        spec, names = self.spec, self.spec.features
        if names is None and self.own is not None:
            roles = {self._id, *self.own.unnamed, *(self.own.find(one) for one in (spec.text, spec.judged) if one)}
            if names := screened(self.own, set(self.own.cells) - roles, "features"):
                self.own.note(said.item_features(names))
        if not names:
            return pd.DataFrame(index=self.described.index), {}
        if spec.judged and column_key(spec.judged) in map(column_key, names):
            raise InputError(
                f"`features` lists {spec.judged!r}, the group of the person judged, which a model must never see."
            )
        about = self._about(names)
        regrouping = regrouping_for(about, spec)
        features, dated = read_features(about, names, regrouping, filter(about.find, spec.categorical), are_listed=True)
        return features, describe_inputs(features, about, regrouping, dated)
