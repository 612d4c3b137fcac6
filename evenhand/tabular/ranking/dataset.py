"""Data sets of ranked lists. Whole lists are dealt to the splits."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from evenhand.core.config import Text, Texts
from evenhand.core.errors import InputError
from evenhand.data.about import SourceAbout
from evenhand.data.columns.categories import distinct, read_identifiers
from evenhand.data.columns.labels import DecisionNames
from evenhand.data.dataset import DataFiles, Dataset
from evenhand.data.features.screening import screened
from evenhand.data.source import assign_splits, describe_source, read_source
from evenhand.data.spec import DatasetSpec, SplitSettings
from evenhand.data.table import ReadOptions, Table
from evenhand.fairness.analyses.ranked_lists import has_graded_relevance, read_relevance
from evenhand.fairness.spec import DEFAULT_COLUMNS, AuditSpec
from evenhand.messages.notice import worded_for
from evenhand.tabular import dataset as labelled
from evenhand.tabular.ranking.reading import units_of
from evenhand.tabular.ranking.settings import RankingParams
from evenhand.tabular.repair.request import Request

ListsData = Dataset[SourceAbout]
# Columns that are added to the user's.
SCORE_COLUMN, _SPLIT_COLUMN, _UNIT_COLUMN = "(score)", "(split)", "(unit)"


class ListsSpec(DatasetSpec):
    """A row is one candidate for one list. With `rank`, the order comes from a model that stays elsewhere."""

    query: Text
    sensitive: Texts = []
    categories_in: Text | None = None
    label: Text | None = None
    positive: Text | None = None
    rank: Text | None = None
    item: Text | None = None
    receiver: Text | None = None
    favourable: int | None = Field(None, ge=0, le=1)
    decision_names: DecisionNames = []
    weight: Text | None = None

    @model_validator(mode="after")
    def _names_people_once(self) -> Self:
        if len(self.person) > 1:
            raise ValueError("in ranked lists, `person` is one column.")
        return self

    def outcome_columns(self) -> list[str]:
        return [name for name in (self.label, self.weight, self.rank) if name]

    def not_features(self, table: Table) -> set[str]:
        """The categories may be one, since a model needs them to be steered by them."""
        roles = [
            self.query,
            self.item,
            self.receiver,
            self.split_column,
            self.split_date,
            *self.person,
            *self.sensitive,
        ]
        return {table.column(name) for name in (*roles, *self.outcome_columns(), *self.drop) if name}


def prepare(spec: ListsSpec, folder: Path, shares: SplitSettings, seed: int) -> ListsData:
    """Only the splits are kept, with codes by which to tell that two runs have the same rows."""
    table, kept = read_source(spec, folder)
    query = read_identifiers(table, [spec.query], "list")
    person = read_identifiers(table, spec.person) if spec.person else None
    unit = units_of(table, query, person, next(iter(spec.person), None))
    if query.max() < 2:
        raise InputError(f"{table.name} has too few lists for training, validation and test splits.")
    split = assign_splits(table, spec, np.zeros(len(table), dtype=int), unit, shares, seed)

    rows = pd.DataFrame({"row": kept, "split": split, "person": unit})
    groups = pd.DataFrame({name: distinct(table, name)[0] for name in (*spec.sensitive, spec.categories_in) if name})
    outcomes = pd.DataFrame({"query": query} | ({"label": distinct(table, spec.label)[0]} if spec.label else {}))
    about = describe_source(table, spec, folder, split)
    return Dataset(outcomes[["query"]], groups.reindex(rows.index), outcomes, rows, about, DataFiles(spec, folder))


def spec_of(dataset: ListsData) -> ListsSpec:
    spec = dataset.source_spec()
    assert isinstance(spec, ListsSpec)
    return spec


def is_scored_elsewhere(spec: ListsSpec, params: RankingParams) -> bool:
    if spec.rank and params.model.score:
        raise InputError("`rank` in dataset.yaml and `model.score` each give the lists' order. Keep one.")
    return bool(spec.rank or params.model.score)


def feature_names(table: Table, spec: ListsSpec, params: RankingParams) -> list[str]:
    """The data set's own list or, without one, every column that has no role and is safe."""
    barred = spec.not_features(table) | {table.column(name) for name in [params.model.score] if name}
    kept = list(map(table.column, [*(spec.features or []), *spec.keep]))
    if spec.features is None:
        barred |= {*table.unnamed, *filter(None, map(table.find, DEFAULT_COLUMNS.values()))}
        barred |= set(map(table.column, params.audit.columns_of_named_groups))
        free = [name for name in table.cells if name not in {*barred, *kept}]
        kept += screened(table, free, "keep", spec.regrouped_columns(table))
    return sorted(set(kept) - (spec.not_features(table) if spec.features else set()))


@worded_for("file")
def request_of(table: Table, spec: ListsSpec, params: RankingParams, seed: int) -> Request:
    """What `evenhand repair` would be asked. The `table` is as the data set has it."""
    grouped = set(map(table.column, [*spec.sensitive, *params.audit.within, *filter(None, [spec.label])]))
    keys: dict[str, Any] = {
        key: {name: one for name, one in getattr(spec, key).items() if table.column(name) in grouped}
        | getattr(params.audit, key)
        for key in ("merge", "bins")
    }
    roles = {
        "query",
        "sensitive",
        "categories_in",
        "label",
        "positive",
        "rank",
        "favourable",
        "decision_names",
        "weight",
    }
    keys |= spec.model_dump(include=roles | set(ReadOptions.model_fields)) | params.decision.model_dump()
    score = None if spec.rank else params.model.score or SCORE_COLUMN
    audit = params.audit.completed(**keys, person=next(iter(spec.person), None), score=score).checked("repair")
    grouping = set(map(table.column, audit.columns_of_named_groups))
    features = [name for name in feature_names(table, spec, params) if name not in grouping]
    coded = [name for name in spec.categorical if table.column(name) in features]
    return Request(Path(), audit, features, coded, params.repairing(seed), None, spec.receiver, spec.item)


def for_a_model(dataset: ListsData, table: Table, params: RankingParams, seed: int) -> labelled.LabelledData:
    """The same rows and splits, as a model of single rows learns from them: a class, or graded relevance."""
    spec = spec_of(dataset)
    if spec.label is None:
        raise InputError("training a model needs a label that says how relevant each row is. Or give its scores.")
    is_graded = has_graded_relevance(
        table, AuditSpec(**spec.model_dump(include={"query", "label", "positive", "merge", "bins"}))
    )
    if is_graded:
        read_relevance(table, spec.label)
    shared = spec.model_dump(exclude_defaults=True, include=labelled.LabelledSpec.model_fields.keys() - {"filter"})
    own = {
        "task": "regression" if is_graded else "classification",
        "features": feature_names(table, spec, params),
        "person": [_UNIT_COLUMN],
        "split_column": _SPLIT_COLUMN,
        "split_date": None,
        "decision_names": [],
        "drop": [],
        "keep": [],
    }
    added = {_SPLIT_COLUMN: dataset.rows["split"].to_numpy(), _UNIT_COLUMN: dataset.rows["person"].to_numpy()}
    table = replace(table, cells=table.cells.assign(**added), notes=[])
    assert dataset.files is not None
    derived, folder = labelled.LabelledSpec.model_validate(shared | own), dataset.files.folder
    return replace(
        labelled.prepare(derived, folder, params.split, seed, table), files=DataFiles(derived, folder, table)
    )
