"""A model of ranked lists, for new rows: what `load_model` returns, and what `predict` writes."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from evenhand.core.errors import InputError, listing
from evenhand.data.frames import to_pandas
from evenhand.data.table import Table
from evenhand.fairness.inputs.repaired import MARK_COLUMN
from evenhand.messages.features import new_rows_with_holes
from evenhand.tabular.manifest import ORIGINAL, ListsAbout, Manifest
from evenhand.tabular.ranking.reranker import RANK_COLUMN, Ranked, Reader, ranked
from evenhand.tabular.repair.reading import refuse_repaired
from evenhand.tabular.serving import decide, load_with_manifest

# In a model's folder, that of the model which gives the scores.
SCORER_FOLDER = "scorer"


@dataclass(frozen=True)
class ServedLists:
    """Its methods take a data frame that holds whole lists, in any order, with the columns that the repair was given.

    A `scorer` is the stored model that gives the scores, where those are no column.
    """

    pipeline: Pipeline
    manifest: Manifest
    scorer: tuple[Pipeline, Manifest] | None = None

    @classmethod
    def of(cls, folder: Path, pipeline: Pipeline, manifest: Manifest, trust: Iterable[str]) -> Self:
        has_scorer = manifest.lists is not None and manifest.lists.has_scorer
        return cls(pipeline, manifest, load_with_manifest(folder / SCORER_FOLDER, trust) if has_scorer else None)

    @property
    def about(self) -> ListsAbout:
        assert self.manifest.lists is not None
        return self.manifest.lists

    def predict(self, X: Any) -> np.ndarray:
        """For each row of `X`: 1 if it is on its list's shortlist, and else 0. Where none is made, its rank from 1."""
        found = self._of_frame(X)[1]
        if self.about.shortlist:
            return found.lists.selected(found.ahead).astype(int)
        return (
            found.ahead + 1 if found.lists.is_placed.all() else np.where(found.lists.is_placed, found.ahead + 1, np.nan)
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """The repaired score of each row of `X`. The highest of a list comes first."""
        return self._of_frame(X)[1].score

    def rank(self, X: Any) -> pd.DataFrame:
        """`X` as `evenhand predict` would write it: each list in order, with `y_score`, `y_rank` and any `y_pred`."""
        table, found = self._of_frame(X)
        return self._with_columns(table, to_pandas(X).rename(columns=str), found)

    def ordered(self, table: Table) -> pd.DataFrame:
        return self._with_columns(table, table.cells, self.of_table(table))

    def of_table(self, table: Table) -> Ranked:
        if not len(table):
            raise InputError(f"{table.name} has no rows.")
        refuse_repaired(table)
        inputs = self.pipeline["encode"]
        frame = self.manifest.features(table).reindex(range(len(table)))
        if not frame.drop(columns=inputs.scores, errors="ignore").isna().any(axis=None):
            # A row without a rank did not make its list.
            table.notes = [note for note in table.notes if note.kind != new_rows_with_holes.name]
        if self.scorer is not None:
            frame[inputs.scores[0]] = scores_of(*self.scorer, table)
        return ranked(Reader(inputs, self.about, self.manifest.seed).lists(table, frame), self.pipeline["rank"])

    def changed(self, change: Callable[[Manifest], Manifest]) -> Self:
        """With this done to its own manifest, and to its scorer's."""
        scorer = self.scorer and (self.scorer[0], change(self.scorer[1]))
        return replace(self, manifest=change(self.manifest), scorer=scorer)

    def _of_frame(self, rows: Any) -> tuple[Table, Ranked]:
        if not isinstance(frame := to_pandas(rows), pd.DataFrame):
            raise InputError(f"ranking needs a data frame, whose column {self.about.query!r} names each row's list.")
        table = self.manifest.table_of_frame(frame)
        found = self.changed(lambda manifest: manifest.without_steps_taken(table)).of_table(table)
        for note in table.notes:
            warnings.warn(note, UserWarning, stacklevel=3)
        return table, found

    def _with_columns(self, table: Table, cells: pd.DataFrame, found: Ranked) -> pd.DataFrame:
        """The model's own scores, ranks and decisions keep their place, under another name if theirs is taken."""
        added = {name: pd.Series(one).set_axis(cells.index) for name, one in found.columns(self.about).items()}
        renamed = {own: f"{ORIGINAL}{name}" for name in ("y_score", RANK_COLUMN, "y_pred") if (own := table.find(name))}
        if taken := [own for name in (MARK_COLUMN, *renamed.values()) if (own := table.find(name))]:
            raise InputError(f"{table.name} has {listing(taken)}, so its lists seem to be repaired already.")
        return cells.rename(columns=renamed).assign(**added).iloc[found.order]


def scores_of(model: Pipeline, manifest: Manifest, table: Table) -> np.ndarray:
    """A stored model's: the chance of being relevant, or how relevant a row is."""
    encoded = model["encode"].transform(manifest.features(table))
    if manifest.task == "regression":
        return np.ravel(model["regress"].predict(encoded)).astype(float)
    return decide(model, manifest, encoded).chances
