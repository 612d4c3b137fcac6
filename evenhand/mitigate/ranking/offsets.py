"""What a repair does to the scores of ranked lists. Stored models hold `Offsets`, so its fields must stay."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from evenhand.mitigate.ranking.lists import Lists
from evenhand.mitigate.repair.correction import Guesser

# A guess sees a score up to this many scales from the centre.
FURTHEST = 6.0
# Scores are coarse if two pairs of neighbours are the same distance apart with more than this chance.
COARSE = 0.002
# Lots are as wide as half the smallest step between scores, but within these shares of the scores' spread.
NARROWEST, WIDEST = 1e-4, 0.05


@dataclass(frozen=True)
class Offsets:
    """A row gets the `weights` of its groups: first of those that the `guesser` guesses, then of those it is told.

    Attributes:
        centre: With `scale`, how the guesser sees a score.
        lot_width: Coarse scores, such as stars, would move a whole group past another at once. So a row's lot adds up
            to this much, which lets any share of the group pass.
    """

    weights: np.ndarray
    guesser: Guesser | None
    centre: float
    scale: float
    lot_width: float

    def seen(self, score: np.ndarray) -> np.ndarray:
        """As a column."""
        return np.nan_to_num((score - self.centre) / self.scale, nan=-FURTHEST).clip(-FURTHEST, FURTHEST)[:, None]

    def terms(self, score: np.ndarray, features: np.ndarray | None, told: sparse.csr_array) -> sparse.csr_array:
        if self.guesser is None:
            return told
        assert features is not None
        return beside(self.guesser.membership(features, self.seen(score)), told)

    def apply(self, score: np.ndarray, terms: sparse.csr_array, lot: np.ndarray) -> np.ndarray:
        return self.with_lots(score, lot) + terms @ self.weights if self.weights.any() else score

    def with_lots(self, score: np.ndarray, lot: np.ndarray) -> np.ndarray:
        return score + self.lot_width * (lot - 0.5)


def has_offsets_for(offsets: object, told: int) -> bool:
    """Whether a stored object is offsets for so many groups that are told."""
    if not isinstance(offsets, Offsets):
        return False
    return not offsets.weights.any() or len(offsets.weights) == told + (
        offsets.guesser.slices if offsets.guesser else 0
    )


def beside(*matrices: np.ndarray | sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(sparse.hstack([sparse.csr_array(one, dtype=float) for one in matrices]))


def lot_width_for(lists: Lists) -> float:
    order = np.lexsort((lists.score, lists.query))
    steps = np.diff(lists.score[order])[np.diff(lists.query[order]) == 0] / lists.spread
    steps = steps[~np.isnan(steps)].round(9)
    counts = np.unique(steps, return_counts=True)[1]
    if counts @ (counts - 1.0) <= COARSE * len(steps) ** 2:
        return 0.0
    return lists.spread * float(np.clip(steps[steps > 0].min(initial=np.inf) / 2, NARROWEST, WIDEST))
