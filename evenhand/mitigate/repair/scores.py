"""A whole repair of a model's scores: into probabilities, corrected, and rescaled. `repair` and FairRepair share it.

Stored models hold a `Repair` and a `Calibration`, so their module, names and fields must stay as they are.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from evenhand.core.errors import InputError
from evenhand.mitigate.classification.rescaling import Rescaling, log_odds_of
from evenhand.mitigate.repair.correction import Correction

# Probabilities whose mean is further than this from the real rate are taken for mere scores, and calibrated.
MISCALIBRATED = 0.02
# And that many standard errors from it, so that chance alone changes nothing.
SURELY = 3.0


@dataclass(frozen=True)
class Calibration:
    """Platt's: log-odds that are linear in the score or, if it is a probability already, in its log-odds."""

    of_probabilities: bool
    centre: float
    slope: float
    intercept: float

    def apply(self, score: np.ndarray) -> np.ndarray:
        value = log_odds_of(score) if self.of_probabilities else score
        return special.expit(self.intercept + self.slope * (value - self.centre))

    def score_at(self, chance: float) -> float:
        value = self.centre + (log_odds_of(chance) - self.intercept) / self.slope
        return float(special.expit(value) if self.of_probabilities else value)


def fit_calibration(
    score: np.ndarray, label: np.ndarray, weight: np.ndarray, *, are_probabilities: bool
) -> Calibration | None:
    """None where the scores will do as they are."""
    if are_probabilities and not _is_off(score - label, weight):
        return None
    value = log_odds_of(score) if are_probabilities else score
    centre, scale = float(value.mean()), float(value.std())
    fitted = LogisticRegression(C=100).fit(
        ((value - centre) / scale)[:, None], label, sample_weight=weight / weight.mean()
    )
    return Calibration(are_probabilities, centre, float(fitted.coef_[0, 0]) / scale, float(fitted.intercept_[0]))


def _is_off(error: np.ndarray, weight: np.ndarray) -> bool:
    share = weight / weight.sum()
    return bool(abs(share @ error) > max(MISCALIBRATED, SURELY * np.linalg.norm(share * error)))


def refuse_useless_scores(score: np.ndarray, label: np.ndarray, weight: np.ndarray) -> None:
    ranks = np.unique(score, return_inverse=True)[1]
    of_negatives, of_positives = (np.average(ranks[label == one], weights=weight[label == one]) for one in (0, 1))
    if of_positives <= of_negatives:
        raise InputError(
            "the scores are no higher for the positive label than for the other, so there is nothing to keep. If a "
            "high score stands for the other label, name that one as `positive`, and set `favourable` to match."
        )


@dataclass(frozen=True)
class Repair:
    """With several classes, scores have a column for each, and there is only the correction."""

    calibration: Calibration | None
    correction: Correction
    rescaling: Rescaling | None

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """The model's own, before any correction."""
        if scores.ndim > 1:
            return scores / scores.sum(axis=1, keepdims=True)
        return scores if self.calibration is None else self.calibration.apply(scores)

    def apply(self, scores: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """`inputs` are as the correction takes them."""
        return self.of_probabilities(self.probabilities(scores), inputs)

    def of_probabilities(self, chances: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        corrected = self.correction.apply(chances, inputs)
        return corrected if self.rescaling is None else self.rescaling.apply(corrected)

    @property
    def uses_attribute(self) -> bool:
        return self.correction.guesser is None

    @property
    def takes_probabilities(self) -> bool:
        return self.calibration is None or self.calibration.of_probabilities
