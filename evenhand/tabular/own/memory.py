"""Whether a model that came fitted has memorised the labels of the rows that judge it.

Nobody can tell which rows a model was trained on. But what it knows of a label beyond all that the features tell, it
has most likely seen. So a yardstick learns the labels from the same columns, each row's from the other rows.
"""

import warnings

import numpy as np
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from evenhand.data.splits import fold_rows

FOLDS = 5
MOST_ROWS = 50_000
# The share of the yardstick's error that a score follows. A model that is merely better follows a little of it too.
LEAST_PULL = 0.04
# In standard errors.
SURELY = 2.0


class Yardstick:
    def __init__(self, features: np.ndarray, label: np.ndarray, units: np.ndarray, seed: int) -> None:
        self._rows = rows = np.random.default_rng(seed).permutation(len(label))[:MOST_ROWS]
        label = label[rows].astype(float)
        self._expected = _predictions(features[rows], label, fold_rows(units[rows], FOLDS, seed), seed)
        self._error = self._unexplained(label)

    def is_outdone_by(self, score: np.ndarray, is_test: np.ndarray) -> bool:
        """Whether the scores follow its errors, among all rows or among the test rows."""
        beyond = self._unexplained(score[self._rows])
        return any(_follows(beyond[part], self._error[part]) for part in (slice(None), is_test[self._rows]))

    def _unexplained(self, values: np.ndarray) -> np.ndarray:
        return values - LinearRegression().fit(self._expected, values).predict(self._expected)


def _predictions(features: np.ndarray, label: np.ndarray, fold: np.ndarray, seed: int) -> np.ndarray:
    """A column from a linear model, and from shallow and from deep boosted trees."""
    is_yes_or_no = set(np.unique(label)) == {0, 1}
    boosting = HistGradientBoostingClassifier if is_yes_or_no else HistGradientBoostingRegressor
    models = [
        LogisticRegression(max_iter=200) if is_yes_or_no else Ridge(),
        *(boosting(max_depth=depth, min_samples_leaf=10, max_features=0.5, random_state=seed) for depth in (2, 6)),
    ]
    method = "predict_proba" if is_yes_or_no else "predict"
    with warnings.catch_warnings(action="ignore"):
        columns = [cross_val_predict(one, features, label, cv=PredefinedSplit(fold), method=method) for one in models]
    return np.column_stack([one.reshape(len(label), -1)[:, -1] for one in columns])


def _follows(beyond: np.ndarray, error: np.ndarray) -> bool:
    if len(error) < 3 or not np.ptp(error):
        return False
    line = stats.linregress(error, beyond)
    return bool(line.slope - SURELY * line.stderr > LEAST_PULL)
