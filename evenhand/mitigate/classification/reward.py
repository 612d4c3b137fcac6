"""What the agent is told of each candidate when it aims at the requirements."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from evenhand.fairness.forecast import Compared
from evenhand.mitigate.classification.forecast import SELECTED, TOTAL, Forecast, RuleSums
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.harm import Limits
from evenhand.mitigate.requirements import skill
from evenhand.mitigate.rows import Rows

# So that no gain in a rule pays for the breach of a limit.
BREACH_WEIGHT = 10.0


class Shortfall:
    """One row for each candidate: its performance, its largest shortfall from a pass with `margin`, and its skill."""

    def __init__(
        self,
        objective: ClassifierObjective,
        rows: Rows,
        compared: Sequence[Compared],
        favoured: int,
        margin: float,
        limits: Limits | None = None,
    ) -> None:
        self._limits = limits
        self._objective = objective
        self._forecast = Forecast(compared, rows, favoured)
        self._margin = margin
        self.sums_for = partial(RuleSums, objective, with_scores=self._forecast.needs_scores)
        self.sums = self.sums_for(rows)

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return self.of_sums(self.sums.of(logits, self.sums.scales(logits)))

    def of_sums(self, sums: np.ndarray) -> np.ndarray:
        selected, totals = (sums[..., column].sum(axis=1) for column in (SELECTED, TOTAL))
        shortfall = self._forecast.shortfalls(sums, self._margin).max(axis=1, initial=-1.0)
        if self._limits is not None:
            breach = self._limits.breaches(sums).max(axis=1, initial=0.0)
            shortfall = np.where(breach > 0, shortfall.clip(min=0) + BREACH_WEIGHT * breach, shortfall)
        return np.column_stack([self._objective.performance(selected, totals), shortfall, skill(selected, totals)])
