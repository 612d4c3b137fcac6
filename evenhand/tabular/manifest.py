"""What a model's model.json says about serving it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from evenhand.core import config
from evenhand.core.config import Seed
from evenhand.core.errors import InputError
from evenhand.core.model_store import MANIFEST_FILE, read_manifest
from evenhand.data.columns.conditions import Condition
from evenhand.data.columns.labels import Task
from evenhand.data.features.as_given import Column, note_the_unfamiliar, read_as_given, with_dtype
from evenhand.data.features.new_rows import TrainingRows
from evenhand.data.table import Table, column_key
from evenhand.fairness.decisions import DEFAULT_THRESHOLD, DecisionRule
from evenhand.fairness.slicing import EVERYONE_ELSE
from evenhand.mitigate.encoding import as_lots
from evenhand.mitigate.ranking.order import Shortlist

# A repair's input columns get this before their names, where its output takes those names.
ORIGINAL = "original_"
# What an earlier release left in place of a mitigated model, where the label is a number.
NO_MODEL_FILE = "no_model.json"


class RepairAbout(BaseModel):
    """For a repair that stands alone.

    Attributes:
        scores: The inputs that hold the model's scores.
        classes: The names of three or more.
        fidelity: The share of the scores' variance that the features explain.
        warning: What to say whenever it is used.
    """

    scores: list[str]
    classes: list[str]
    fidelity: float
    warning: str | None


class ListsAbout(BaseModel):
    """For a model that orders ranked lists.

    Attributes:
        query: The column that names each row's list.
        item: The column that names what is ranked, if ties are drawn by that name.
        first_place: Where the model's own order comes as ranks: the rank of a list's first row.
        top_k: With `share`, the size of each list's shortlist, if one is made.
        categories_in: The column of the items' `categories`, if the offsets go by those.
        groups: The named groups that the offsets go by.
        has_scorer: Whether the model that gives the scores is stored too, in a folder of its own.
        goes_by: What `predict` marks the rows with. None where no protected attribute can be involved.
    """

    query: str
    item: str | None = None
    first_place: Literal[0, 1] | None = None
    top_k: int | None = Field(None, ge=1)
    share: float | None = Field(None, gt=0, lt=1)
    categories_in: str | None = None
    categories: list[str] = []
    groups: dict[str, dict[str, Condition]] = {}
    has_scorer: bool = False
    goes_by: Literal["attribute", "proxy"] | None = None

    @property
    def shortlist(self) -> Shortlist:
        return Shortlist(self.top_k, self.share)

    @property
    def grouping_columns(self) -> list[str]:
        """Those that say which of the `named` groups a row is in."""
        columns = [name for conditions in self.groups.values() for name in conditions]
        return list(dict.fromkeys([*filter(None, [self.categories_in]), *columns]))

    @property
    def named(self) -> list[str]:
        """The groups that may overlap, in the order of their offsets."""
        names = [*self.categories, *self.groups]
        return [*names, EVERYONE_ELSE] if names else []


class OwnAbout(BaseModel):
    """For a model that takes the user's own columns.

    Attributes:
        typical: Rows that reasons are set against, by column. It lacks the columns of identifiers and free text.
        answers: The model's for those rows, which show whether the code that it calls has changed since.
    """

    columns: dict[str, Column]
    typical: dict[str, list[Any]]
    answers: list[float] | None = None

    @classmethod
    def of(cls, columns: dict[str, Column], by_place: pd.DataFrame) -> Self:
        cells = by_place.astype(object).where(by_place.notna(), None)
        return cls(columns=columns, typical={list(columns)[at]: one.tolist() for at, one in cells.items()})

    def typical_by_place(self) -> pd.DataFrame:
        places = {name: at for at, name in enumerate(self.columns)}
        return self.typical_rows()[list(self.typical)].rename(columns=places)

    def typical_rows(self) -> pd.DataFrame:
        rows = pd.DataFrame(self.typical).reindex(columns=list(self.columns))
        blanks = {name: "" for name, one in self.columns.items() if one.dtype == "str" and name not in self.typical}
        return rows.assign(**blanks).apply(lambda one: with_dtype(one, self.columns[one.name].dtype))

    def with_answers(self, answer: Callable[[pd.DataFrame], np.ndarray]) -> Self:
        """Without them, if the model needs a column that has no typical values."""
        with suppress(InputError):
            if np.isfinite(answers := answer(self.typical_rows())).all():
                return self.model_copy(update={"answers": answers.round(9).tolist()})
        return self


class Origin(BaseModel):
    """For a model that was not trained here: a fitted one, or the column of its scores.

    Attributes:
        is_unseen: The user states that it was trained on none of the data set's rows.
        looks_memorised: It knows more of their labels than their features tell.
    """

    kind: Literal["fitted", "score"]
    name: str
    sha256: str | None = None
    is_unseen: bool
    looks_memorised: bool

    @property
    def is_in_doubt(self) -> bool:
        return self.looks_memorised and not self.is_unseen


class Manifest(TrainingRows):
    """Under a quota, a repaired model has the `own_threshold` that filled it before the correction."""

    task: Task = "classification"
    threshold: float = Field(DEFAULT_THRESHOLD, ge=0, le=1, strict=True)
    tie_share: float | None = Field(None, ge=0, le=1, strict=True)
    own_threshold: float | None = Field(None, ge=0, le=1)
    favourable: int | None = None
    seed: Seed = 0
    sensitive: list[str] = []
    encoded_means: list[float] | None = None
    typical_rows: list[list[float]] | None = None
    repair: RepairAbout | None = None
    lists: ListsAbout | None = None
    own: OwnAbout | None = None
    origin: Origin | None = None

    def read(self, table: Table) -> pd.DataFrame:
        if self.own is None:
            return super().read(table)
        features = read_as_given(table, self.own.columns)
        note_the_unfamiliar(table, features, self._inputs())
        return features

    def with_dates_as_in(self, table: Table) -> Self:
        """A table's dates may be days already."""
        dates = {name: about for name, about in self.inputs.items() if about.type == "date"}
        dates = {name: about.for_column(table.cells[table.column(name)]) for name, about in dates.items()}
        return self.model_copy(update={"inputs": self.inputs | dates})

    def are_unusable(self, features: pd.DataFrame) -> np.ndarray:
        """The user's own steps may well make sense of a text that they never saw."""
        return super().are_unusable(features) if self.own is None else features.isna().all(axis=1).to_numpy()

    @property
    def classes(self) -> list[str]:
        """Empty for two."""
        return [] if self.repair is None else self.repair.classes

    def deciding_inputs(self) -> list[str]:
        """A repair that is told the attribute goes by that and the score alone. Any other needs a feature.

        In a list, every row must get a place.
        """
        if self.lists is not None:
            return []
        if self.repair is None:
            return list(self.inputs)
        names = [name for name in self.inputs if name not in self.repair.scores]
        return [] if set(map(column_key, names)) & set(map(column_key, self.sensitive)) else names

    def decide(self, chances: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        """Whether each row is selected or, with several classes, the number of its likeliest."""
        return chances.argmax(axis=1) if self.classes else self.rule.decide(chances, as_lots(encoded))

    @property
    def rule(self) -> DecisionRule:
        return DecisionRule(self.threshold, self.tie_share, self.seed)


def load_manifest(folder: Path) -> Manifest:
    return config.parse(Manifest, read_manifest(folder), f"{folder / MANIFEST_FILE} is damaged")


def without_decisions(columns: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray | pd.Series]:
    """What a model adds to a table, blank in these rows. Whole numbers stay whole."""
    if not rows.any():
        return dict(columns)
    kept = {name: pd.Series(one, dtype="Int64" if one.dtype.kind == "i" else None) for name, one in columns.items()}
    return {name: column.mask(rows) for name, column in kept.items()}


def scored_columns(chances: np.ndarray, decision: np.ndarray, classes: list[str]) -> dict[str, np.ndarray]:
    """What a model adds to a table. The scores come first."""
    if not classes:
        return {"y_score": chances, "y_pred": decision.astype(int)}
    scores = {f"y_score_{name}": column for name, column in zip(classes, chances.T, strict=True)}
    return scores | {"y_pred": np.array(classes, dtype=object)[decision]}
