"""What each feature adds to a decision, for any model, in the user's own features.

A feature's share of a row's log-odds is its Shapley value against typical rows. It is exact for a model that is
additive in its log-odds, and for scikit-learn's boosted trees. Any other model's are sampled: a typical row is turned
into the row at hand one feature at a time, in several orders, and each feature gets the mean of the changes that it
made. The orders are fixed, so a row's shares depend on that row alone.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.ensemble import HistGradientBoostingClassifier

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.data.columns.categories import are_rare
from evenhand.data.copies import FEWEST_IDENTIFIERS, fingerprints
from evenhand.data.features.screening import is_identifier
from evenhand.data.frames import TEXT
from evenhand.data.table import table_of
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.classification.rescaling import SURE, log_odds_of

# One order of the features starts from each. Half the orders are the others reversed.
TYPICAL_ROWS = 16
# Probabilities are drawn in by this much, or a tree's scores of exactly 0 and 1 would outweigh all others.
DOUBT = 1e-3
# A share under this is rounding, and no reason.
NEGLIGIBLE = 1e-6
# Log-odds that add up to within this are additive, as far as single precision tells.
ADDITIVE = 1e-4
# The most cells that a model is given at once.
BATCH_CELLS = 2**20

# Each feature's columns in a matrix.
Blocks = Mapping[str, np.ndarray]
# From a matrix to each row's log-odds: one column for two classes, and else one for each class.
LogOdds = Callable[[np.ndarray], np.ndarray]


def log_odds_by_class(chances: np.ndarray) -> np.ndarray:
    return log_odds_of(chances)[:, None] if chances.ndim == 1 else np.log(chances.clip(min=SURE))


def toward_decision(decision: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Weights on the log-odds that rise with each row's decision. A class is set against the likeliest other."""
    if chances.ndim == 1:
        return np.where(decision, 1.0, -1.0)[:, None]
    classes = np.eye(chances.shape[1])
    return classes[decision] - classes[np.where(classes[decision], -1, chances).argmax(axis=1)]


@dataclass(frozen=True)
class Explained:
    """A model's log-odds, and the rows to explain them for. Columns outside the `blocks` keep each row's own value.

    Attributes:
        toward: As `toward_decision` gives it.
        exact: The shares, from a model that has a way of its own to give them.
        floor: A share up to this can't be told from none.
    """

    log_odds: LogOdds
    matrix: np.ndarray
    toward: np.ndarray
    typical: np.ndarray
    blocks: Blocks
    exact: np.ndarray | None = None
    floor: float = NEGLIGIBLE

    def take(self, rows: np.ndarray) -> Self:
        exact = None if self.exact is None else self.exact[rows]
        return replace(self, matrix=self.matrix[rows], toward=self.toward[rows], exact=exact)

    def shares(self) -> np.ndarray:
        """A column for each block."""
        if self.exact is not None:
            return self.exact.copy()
        shares = np.full((len(self.matrix), len(self.blocks)), np.nan)
        if not shares.size:
            return shares
        if _effects(self.log_odds, self.typical, self.typical[0], self.blocks)[1].all():
            rows = np.vstack([self.typical, self.matrix])
            effects, adds_up = _effects(self.log_odds, rows, self.typical[0], self.blocks)
            typical, own = np.split(effects, [len(self.typical)])
            shares = np.einsum("rbc,rc->rb", own - typical.mean(axis=0), self.toward)
            shares[~adds_up[len(typical) :]] = np.nan
        if (rest := np.isnan(shares[:, 0])).any():
            sampled = sampled_shares(self._drawn_in, self.matrix[rest], self.typical, self.blocks, self.toward[rest])
            shares[rest] = sampled.to_numpy()
        return shares

    def _drawn_in(self, matrix: np.ndarray) -> np.ndarray:
        log_odds = self.log_odds(matrix)
        if log_odds.shape[1] > 1:
            return np.logaddexp(log_odds, np.log(DOUBT))
        return special.logit(special.expit(log_odds) * (1 - 2 * DOUBT) + DOUBT)

    def shortfalls(self) -> np.ndarray:
        """For rows on which no feature has a share: how much each one's best typical value would undo the decision.

        Where none would, the row is ahead of all typical ones and yet short, so it needs more of what put it ahead.
        """
        owner = _owners(self.blocks, self.matrix.shape[1])
        block, source = _distinct(self.typical, self.blocks)[:2]
        masks, cells = owner == block[:, None], self.typical[source]
        starts, found = np.searchsorted(block, np.arange(len(self.blocks))), []
        for rows in _batches(len(self.matrix), self.matrix.shape[1]):
            matrix = self.matrix[rows]
            changes = self.log_odds(matrix) - _of_mixes(self.log_odds, matrix, cells, masks)
            undone = np.einsum("src,rc->rs", changes, self.toward[rows])
            best, worst = (extreme.reduceat(undone, starts, axis=1) for extreme in (np.maximum, np.minimum))
            is_beyond = np.column_stack(
                [
                    ~(matrix[:, None, columns] == self.typical[:, columns]).all(axis=2).any(axis=1)
                    for columns in self.blocks.values()
                ]
            )
            found.append(np.where((best > self.floor).any(axis=1, keepdims=True), best, -worst * is_beyond))
        return np.vstack(found)


def explained_classifier(
    classifier: Any, matrix: np.ndarray, decision: np.ndarray, means: np.ndarray, typical: np.ndarray, blocks: Blocks
) -> Explained:
    """For a classifier of 0 and 1 that takes the matrix as it is. A linear one is set against the `means`."""
    toward, exact = np.where(decision, 1.0, -1.0)[:, None], None
    if np.ndim(getattr(classifier, "coef_", 0)) == 2:
        terms = (matrix - means) * classifier.coef_[0] * toward
        exact = np.column_stack([terms[:, columns].sum(axis=1) for columns in blocks.values()])
    elif has_plain_trees(classifier):
        exact = tree_shares(classifier, matrix, typical, blocks) * toward

    def log_odds(mixed: np.ndarray) -> np.ndarray:
        return log_odds_by_class(positive_chance(classifier, mixed))

    return Explained(log_odds, matrix, toward, typical, blocks, exact)


def shares_of_classifier(
    classifier: Any, matrix: np.ndarray, decision: np.ndarray, means: np.ndarray, typical: np.ndarray, blocks: Blocks
) -> pd.DataFrame:
    """What each feature adds to the support for each row's decision."""
    shares = explained_classifier(classifier, matrix, decision, means, typical, blocks).shares()
    return pd.DataFrame(shares, columns=list(blocks))


# Typical rows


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


def typical_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """`typical_rows` for columns of any type, by their places. It has no identifier, and no rare category."""
    picks = {}
    for place, (name, column) in enumerate(frame.reset_index(drop=True).items()):
        if len(order := _in_order(column)) and not _identifies(column, str(name)):
            picked = column.iloc[_spread_over(order, place)]
            # A categorical column carries all its categories with it.
            picks[place] = (picked.astype(object) if picked.dtype == "category" else picked).reset_index(drop=True)
    return pd.DataFrame(picks, index=range(TYPICAL_ROWS))


def _in_order(column: pd.Series) -> np.ndarray:
    """The rows by their values, without those of a rare category."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan).argsort(kind="stable")
    values = column.astype(TEXT)
    return values[~are_rare(pd.factorize(values)[0])].sort_values(kind="stable").index.to_numpy()


def _identifies(column: pd.Series, name: str) -> bool:
    """Numbers that are small or have fractions never do, which spares a wide table the full test."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = np.nan_to_num(column.to_numpy(float, na_value=np.nan))
        if (numbers % 1).any() or abs(numbers).max() < FEWEST_IDENTIFIERS / 2:
            return False
    return is_identifier(table_of(column.to_frame(name), "X"), name)


# Shares from predictions alone


def _owners(blocks: Blocks, width: int) -> np.ndarray:
    """Each column's block by its number, or -1."""
    owner = np.full(width, -1)
    for number, columns in enumerate(blocks.values()):
        owner[columns] = number
    return owner


def _batches(count: int, cells_each: int) -> Iterator[slice]:
    size = max(BATCH_CELLS // cells_each, 1)
    return (slice(start, start + size) for start in range(0, count, size))


def _distinct(matrix: np.ndarray, blocks: Blocks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each distinct value of each block, that block and a row that has it. Then which of them each row has."""
    block: list[np.ndarray] = []
    source: list[np.ndarray] = []
    numbers = []
    for number, columns in enumerate(blocks.values()):
        codes = pd.factorize(fingerprints(np.zeros(len(matrix)), *matrix[:, columns].T))[0]
        numbers.append(codes + sum(map(len, source)))
        source.append(np.unique(codes, return_index=True)[1])
        block.append(np.full(len(source[-1]), number))
    return np.concatenate(block), np.concatenate(source), np.column_stack(numbers)


def _effects(log_odds: LogOdds, matrix: np.ndarray, base: np.ndarray, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    """What each row's value of each block does alone to the `base` row, and the rows on which those effects add up."""
    owner = _owners(blocks, len(base))
    block, source, numbers = _distinct(matrix, blocks)
    alone = [
        log_odds(np.where(owner == block[some, None], matrix[source[some]], base))
        for some in _batches(len(block), len(base))
    ]
    start, whole = np.split(log_odds(np.vstack([base, matrix])), [1])
    effects = (np.vstack(alone) - start)[numbers]
    error = effects.sum(axis=1) - (whole - start)
    # Only the differences between several classes count.
    return effects, (abs(error[:, 0]) if error.shape[1] == 1 else np.ptp(error, axis=1)) < ADDITIVE


def _of_mixes(log_odds: LogOdds, matrix: np.ndarray, cells: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The log-odds of every row, once for each of the `masks`, with that row of `cells` put in where it says."""
    mixes = (np.where(masks[some, None], cells[some, None], matrix) for some in _batches(len(masks), matrix.size))
    return np.vstack(
        [log_odds(mixed.reshape(-1, matrix.shape[1])).reshape(len(mixed), len(matrix), -1) for mixed in mixes]
    )


def sampled_shares(
    log_odds: LogOdds, matrix: np.ndarray, typical: np.ndarray, blocks: Blocks, toward: np.ndarray | None = None
) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    forwards = [rng.permutation(len(blocks)) for _ in range(TYPICAL_ROWS // 2)]
    places = np.argsort([*forwards, *(order[::-1] for order in forwards)], axis=1)
    owner, steps = _owners(blocks, matrix.shape[1]), np.arange(len(blocks))[:, None]
    toward = np.ones((len(matrix), 1)) if toward is None else toward
    shares = np.zeros((len(blocks), len(matrix)))
    for rows in _batches(len(matrix), matrix.shape[1]):
        own = log_odds(matrix[rows]).reshape(1, -1, toward.shape[1])
        for orders in _batches(len(places), matrix[rows].size * len(blocks)):
            masks = np.vstack([(place[owner] >= steps) & (owner >= 0) for place in places[orders]])
            cells = typical[np.arange(len(places))[orders] % len(typical)].repeat(len(blocks), axis=0)
            paths = np.split(_of_mixes(log_odds, matrix[rows], cells, masks), len(places[orders]))
            for place, path in zip(places[orders], paths, strict=True):
                shares[:, rows] += (np.diff(path, axis=0, append=own) * toward[rows]).sum(axis=2)[place]
    return pd.DataFrame(shares.T / len(places), columns=list(blocks))


# Shares from boosted trees


def has_plain_trees(model: Any) -> bool:
    return type(model) is HistGradientBoostingClassifier and len(model.classes_) == 2 and model.is_categorical_ is None


def tree_shares(model: Any, matrix: np.ndarray, typical: np.ndarray, blocks: Blocks) -> np.ndarray:
    """Of a histogram gradient boosting model's raw output, against every combination of the typical values."""
    owner = _owners(blocks, matrix.shape[1])
    columns = np.vstack([typical, matrix]).T.copy()
    shares = np.zeros((columns.shape[1], len(blocks)))
    for (tree,) in model._predictors:
        nodes = tree.nodes
        splits: list[int] = np.flatnonzero(nodes["is_leaf"] == 0).tolist()
        goes_left = {number: _goes_left(nodes[number], columns) for number in splits}
        # Rows that take the same side of every split have the same shares.
        kind, example = _kinds(list(goes_left.values()), columns.shape[1])
        goes_left = {number: side[example] for number, side in goes_left.items()}
        of_kind = np.zeros((len(blocks), len(example)))
        pending: list[tuple[int, dict[int, np.ndarray]]] = [(0, {})]
        while pending:
            number, fits = pending.pop()
            node = nodes[number]
            if not node["is_leaf"]:
                block, left = owner[node["feature_idx"]], goes_left[number]
                sides = ((node["left"], left), (node["right"], ~left))
                pending += [(child, fits | {block: fits.get(block, True) & side}) for child, side in sides]
            elif fits:
                of_kind[list(fits)] += _leaf_shares(list(fits.values()), kind[: len(typical)], node["value"])
        shares += of_kind.T.copy()[kind]
    return shares[len(typical) :]


def _goes_left(node: np.void, columns: np.ndarray) -> np.ndarray:
    values = columns[node["feature_idx"]]
    return ~(values > node["num_threshold"]) if node["missing_go_to_left"] else values <= node["num_threshold"]


def _kinds(answers: Sequence[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row, the same where all the yes-or-no `answers` are, and a row of each number."""
    kind = np.zeros(rows, dtype=np.int64)
    for start in range(0, len(answers), 32):
        bits = np.zeros(rows, dtype=np.uint32)
        for answer in answers[start : start + 32]:
            bits += bits
            bits += answer
        kind = pd.factorize(kind << 32 | bits)[0]
    example = np.zeros(kind.max() + 1, dtype=int)
    example[kind] = np.arange(rows)
    return kind, example


def _leaf_shares(fits: list[np.ndarray], typical: np.ndarray, value: float) -> np.ndarray:
    """A leaf's value counts if each feature on its path `fits`. Such a product's Shapley values are an integral."""
    kind, example = _kinds(fits, len(fits[0]))
    usual = np.array([one[typical] for one in fits]).mean(axis=1)[:, None]
    steps = np.array([one[example] for one in fits]) - usual
    points, weights = _quadrature(len(fits) // 2 + 1)
    factors = usual + points[:, None, None] * steps
    others = factors.prod(axis=1, keepdims=True) / np.where(factors == 0, 1, factors)
    return (value * steps * np.einsum("p,pfk->fk", weights, others))[:, kind]


@cache
def _quadrature(count: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2
