"""Each decision's main reasons, for any model, in the user's own features.

A feature's share of a row's log-odds is its Shapley value against typical rows. A linear model's are exact. Any other
model's are sampled: a typical row is turned into the row at hand one feature at a time, in several orders, and each
feature gets the mean of the changes that it made. The orders are fixed, so a row's reasons depend on that row alone.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.data.columns.categories import MISSING
from evenhand.data.columns.texts import TEXT
from evenhand.data.rare import are_rare
from evenhand.data.screening import is_identifier
from evenhand.data.table import table_of
from evenhand.tabular.adjusted import Adjusted
from evenhand.tabular.fitting import positive_chance
from evenhand.tabular.rescaling import log_odds_of

# One order of the features starts from each. Half the orders are the others reversed.
TYPICAL_ROWS = 16
# Probabilities are drawn in by this much, or a tree's scores of exactly 0 and 1 would outweigh all others.
DOUBT = 1e-3
# A share under this is rounding, and no reason.
NEGLIGIBLE = 1e-9

# Each feature's columns in a matrix.
Blocks = Mapping[str, np.ndarray]
# From a matrix to one figure for each row, which is higher the surer that row's own decision is.
Support = Callable[[np.ndarray], np.ndarray]


def typical_rows(matrix: np.ndarray, blocks: Blocks) -> np.ndarray:
    """Each feature's values at evenly spaced quantiles, shuffled apart, so that no row is a real person's."""
    typical = np.zeros((TYPICAL_ROWS, matrix.shape[1]))
    for place, columns in enumerate(filter(len, blocks.values())):
        typical[:, columns] = matrix[np.ix_(_spread_over(np.lexsort(matrix[:, columns].T), place), columns)]
    return typical


def _spread_over(order: np.ndarray, seed: int) -> np.ndarray:
    places = ((np.arange(TYPICAL_ROWS) + 0.5) / TYPICAL_ROWS * len(order)).astype(int)
    # The few rows at each end hold the values that single somebody out.
    margin = min(FEWEST_PEOPLE - 1, (len(order) - 1) // 2)
    return np.random.default_rng(seed).permutation(order[places.clip(margin, len(order) - 1 - margin)])


def sampled_shares(support: Support, matrix: np.ndarray, typical: np.ndarray, blocks: Blocks) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    names = list(blocks)
    forwards = [rng.permutation(len(names)) for _ in range(TYPICAL_ROWS // 2)]
    orders = [*forwards, *(order[::-1] for order in forwards)]
    shares = np.zeros((len(matrix), len(names)))
    for number, order in enumerate(orders):
        mixed = np.tile(typical[number % len(typical)], (len(matrix), 1))
        before = support(mixed)
        for feature in order:
            columns = blocks[names[feature]]
            mixed[:, columns] = matrix[:, columns]
            after = support(mixed)
            shares[:, feature] += after - before
            before = after
    return pd.DataFrame(shares / len(orders), columns=names)


def typical_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """`typical_rows` for columns of any type, by their places. It has no identifier, and no rare category."""
    picks = {}
    table = table_of(frame.loc[:, ~frame.columns.duplicated()], "X")
    for place, (name, column) in enumerate(frame.reset_index(drop=True).items()):
        values = column if pd.api.types.is_numeric_dtype(column) else column.astype(TEXT)
        if values is not column:
            values = values[~are_rare(pd.factorize(values)[0])]
        if len(values) and not is_identifier(table, str(name)):
            picked = column.iloc[_spread_over(values.sort_values(kind="stable").index.to_numpy(), place)]
            # A categorical column carries all its categories with it.
            picks[place] = (picked.astype(object) if picked.dtype == "category" else picked).reset_index(drop=True)
    return pd.DataFrame(picks, index=range(TYPICAL_ROWS))


def _with_typical(own: pd.Series, typical: pd.Series) -> pd.Series:
    if own.dtype == "category":
        own = own.cat.add_categories(pd.Index(typical.dropna().unique()).difference(own.cat.categories))
        typical = typical.astype(own.dtype)
    return pd.concat([own, typical], ignore_index=True)


def shares_in_a_frame(
    support: Callable[[pd.DataFrame], np.ndarray], frame: pd.DataFrame, typical: pd.DataFrame
) -> pd.DataFrame:
    """`sampled_shares` for columns of any type. What is mixed is the number of the row that each cell comes from.

    A column without typical values keeps each row's own, and so has no share.
    """
    if typical.shape[1] == frame.shape[1]:
        # A repair that an earlier release pickled has them by name.
        typical = typical.set_axis(range(frame.shape[1]), axis=1)
    varied = {frame.columns[place]: _with_typical(frame.iloc[:, place], typical[place]) for place in typical}
    numbers = np.repeat(np.arange(len(frame) + len(typical))[:, None], len(varied), axis=1)

    def support_of_numbers(mixed: np.ndarray) -> np.ndarray:
        cells = {name: varied[name].array.take(rows) for name, rows in zip(varied, mixed.T, strict=True)}
        return support(pd.DataFrame(dict(frame.items()) | cells))

    blocks = {name: np.array([place]) for place, name in enumerate(varied)}
    return sampled_shares(support_of_numbers, numbers[: len(frame)], numbers[len(frame) :], blocks)


def support_for(chances: np.ndarray, decision: np.ndarray) -> np.ndarray:
    """The log-odds of each row's decision: yes or no, or a class's number where `chances` has a column for each."""
    by_class = np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances
    own = by_class[np.arange(len(chances)), decision.astype(int)]
    return log_odds_of(own * (1 - 2 * DOUBT) + DOUBT)


def shares_of_classifier(
    classifier: Any, matrix: np.ndarray, decision: np.ndarray, means: np.ndarray, typical: np.ndarray, blocks: Blocks
) -> pd.DataFrame:
    """What each feature adds to the support for each row's decision."""
    if isinstance(classifier, Adjusted) and classifier.correction is None:
        # Rescaling changes no row's rank.
        classifier = classifier.estimator
    if np.ndim(getattr(classifier, "coef_", 0)) == 2:
        terms = (matrix - means) * classifier.coef_[0] * np.where(decision, 1, -1)[:, None]
        return pd.DataFrame({name: terms[:, columns].sum(axis=1) for name, columns in blocks.items()})

    def support(mixed: np.ndarray) -> np.ndarray:
        return support_for(positive_chance(classifier, mixed), decision)

    return sampled_shares(support, matrix, typical, blocks)


def as_text(cells: pd.Series) -> pd.Series:
    return cells.astype(TEXT).fillna("").replace("", MISSING)


def main_reasons(shares: pd.DataFrame, cells: pd.DataFrame, count: int) -> dict[str, np.ndarray]:
    """The features that pushed hardest toward the decision given, with the row's own values. Blank where none did."""
    toward = shares.to_numpy()
    described = np.column_stack([(f"{name} = " + as_text(cells[name])).to_numpy(dtype=object) for name in shares])
    order = np.argsort(-toward, axis=1, kind="stable")[:, :count]
    found = np.where(np.take_along_axis(toward, order, 1) > NEGLIGIBLE, np.take_along_axis(described, order, 1), "")
    return {f"reason_{place}": column for place, column in enumerate(found.T, start=1)}
