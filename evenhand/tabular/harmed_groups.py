"""The pipeline's search for harmed groups, among the test rows' features and attributes."""

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, did_you_mean
from evenhand.data.table import column_key
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import SearchResults
from evenhand.fairness.search.clauses import bin_column
from evenhand.fairness.search.finding import search, search_metric
from evenhand.fairness.settings import MAX_SEARCHED, AuditSettings
from evenhand.tabular.dataset import LabelledData
from evenhand.tabular.flips import copies_as_one, described
from evenhand.tabular.settings import TabularParams


def find_harmed(
    dataset: LabelledData,
    params: TabularParams,
    settings: AuditSettings,
    delivered: Predictions,
    baseline: Predictions | None = None,
) -> SearchResults:
    """Beside the `baseline`, it also looks for groups that the mitigation made worse."""
    if not params.search:
        return SearchResults()
    test = dataset.part("test")
    frame = pd.concat([described(test).features, test.sensitive], axis=1)
    names = list(frame) if params.search is True else [_spelled(name, list(frame)) for name in params.search]
    if len(set(names)) > MAX_SEARCHED:
        raise InputError(f"tabular.search has {len(set(names)):,} columns; the limit is {MAX_SEARCHED}. List fewer.")
    delivered = copies_as_one(delivered, test)
    columns = [bin_column(name, _typed(frame[name])) for name in sorted(set(names))]
    return search(columns, delivered, search_metric(params.search_metric, delivered), settings, baseline)


def _spelled(name: str, known: list[str]) -> str:
    for column in sorted(known, key=lambda column: column != name):
        if column_key(column) == column_key(name):
            return column
    raise InputError(f"tabular.search: {name!r} is no feature or attribute, or is a date. {did_you_mean(name, known)}")


def _typed(column: pd.Series) -> np.ndarray | pd.Categorical:
    return column.to_numpy(dtype=float) if pd.api.types.is_numeric_dtype(column) else pd.Categorical(column)
