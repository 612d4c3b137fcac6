"""Whether a model that came fitted has memorised the labels of the rows that judge it.

Nobody can tell which rows a model was trained on. But what it knows of a label beyond all that the features tell, it
has most likely seen. So a yardstick learns the labels from the same columns, each row's from the other rows.
"""

import warnings

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from evenhand.data.splits import fold_rows

FOLDS = 5
MOST_ROWS = 50_000
# A correlation of this size explains 1% of the yardstick's error, which a model that is merely better can too.
LEAST_EDGE = 0.1
# In standard errors.
SURELY = 2.0


def looks_memorised(
    features: np.ndarray, label: np.ndarray, score: np.ndarray, units: np.ndarray, is_test: np.ndarray, seed: int
) -> bool:
    """Whether the scores foretell the yardstick's errors, among all rows or among the test rows."""
    rows = np.random.default_rng(seed).permutation(len(label))[:MOST_ROWS]
    label, score, is_test = label[rows].astype(float), score[rows], is_test[rows]
    expected = _yardstick(features[rows], label, fold_rows(units[rows], FOLDS, seed), seed)
    error, beyond = (one - LinearRegression().fit(expected, one).predict(expected) for one in (label, score))
    return any(_is_an_edge(error[part], beyond[part]) for part in (slice(None), is_test))


def _yardstick(features: np.ndarray, label: np.ndarray, fold: np.ndarray, seed: int) -> np.ndarray:
    """A column of predictions from a linear model, and one from boosted trees."""
    expected = np.zeros((len(label), 2))
    is_yes_or_no = set(np.unique(label)) == {0, 1}
    for held_out in (fold == number for number in np.unique(fold)):
        known, new = (features[~held_out], label[~held_out]), features[held_out]
        with warnings.catch_warnings(action="ignore"):
            if is_yes_or_no and np.ptp(known[1]):
                expected[held_out, 0] = LogisticRegression(max_iter=200).fit(*known).predict_proba(new)[:, 1]
            else:
                expected[held_out, 0] = Ridge().fit(*known).predict(new)
        trees = HistGradientBoostingRegressor(max_leaf_nodes=12, random_state=seed)
        expected[held_out, 1] = trees.fit(*known).predict(new)
    return expected


def _is_an_edge(error: np.ndarray, beyond: np.ndarray) -> bool:
    if len(error) < 3 or not (np.ptp(error) and np.ptp(beyond)):
        return False
    return bool(np.corrcoef(error, beyond)[0, 1] > max(LEAST_EDGE, SURELY / np.sqrt(len(error))))
