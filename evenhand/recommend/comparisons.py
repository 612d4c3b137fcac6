"""Raters' verdicts on pairs of offers, from any source."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Comparisons:
    """`rows` (among the training rows) and `actions` have two columns, one for each side of the pair.

    `outcome` is 1 where the first side is preferred, 0 where the second is, and a half for a tie.
    """

    rows: np.ndarray
    actions: np.ndarray
    outcome: np.ndarray
    rater: np.ndarray

    def __len__(self) -> int:
        return len(self.outcome)

    def margin(self, table: np.ndarray) -> np.ndarray:
        """The first side's entry in a table of rows by actions, less the second's."""
        return table[self.rows, self.actions] @ np.array([1.0, -1.0])
