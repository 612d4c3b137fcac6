"""Can a sweep buy a pass? 50 models in breach are tried on one data set. python -m benchmarks.sweeps [PART ...]"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.common import print_table, run
from evenhand.fairness.analysis import AuditRows
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.run import run as audit
from evenhand.fairness.spec import AuditSpec
from evenhand.project.holdout import confidence_at

RUNS, DATA_SETS, BOUND, RATE = 50, 1000, 0.8, 0.5
SPEC = AuditSpec(require=[f"impact_ratio>={BOUND}"], favourable=1)


class Sweep(NamedTuple):
    """Each model's decisions for two equal groups, as runs × groups × rows."""

    validation: np.ndarray
    test: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator, ratio: float, rows: int, likeness: float, runs: int = RUNS) -> "Sweep":
        """Every model has this true ratio. `likeness` is the correlation between two models' scores for a row."""
        cuts = special.ndtri([[RATE * ratio], [RATE]])
        shared, own = rng.standard_normal((2, 1, 2, rows // 2)), rng.standard_normal((2, runs, 2, rows // 2))
        return cls(*(likeness**0.5 * shared + (1 - likeness) ** 0.5 * own < cuts))

    @property
    def best(self) -> np.ndarray:
        """The test decisions of the model that looks fairest on the validation rows."""
        rates = self.validation.mean(axis=2)
        return self.test[np.argmax(rates[:, 0] / rates[:, 1])]


def passes(decisions: np.ndarray, opening: int = 1) -> bool:
    """The audit is spared where the figure is under 1.5 standard errors above the bound."""
    (low, high), rows = decisions.mean(axis=1), decisions.shape[1]
    if low - BOUND * high < 1.5 * np.sqrt((low * (1 - low) + BOUND**2 * high * (1 - high)) / rows):
        return False
    groups = pd.Categorical.from_codes(np.repeat([0, 1], rows), ["a", "b"])
    people = Predictions({"group": groups}, decision=decisions.ravel())
    spec = SPEC.changed(confidence=confidence_at(opening, SPEC.confidence))
    return bool(audit(AuditRows(people), spec)["verdict"] == "pass")


def bought(sweep: Sweep) -> dict[str, bool]:
    """Whether each way of working ends with a pass. What does not pass at 95% passes at no higher level."""
    at_95 = [at for at, one in enumerate(sweep.test) if passes(one)]
    return {
        "every run opens them, uncounted": bool(at_95),
        "experiments, then the best": passes(sweep.best),
        "one run, experiments, then the best": 0 in at_95 or passes(sweep.best, 2),
        "every run opens them, counted": any(passes(sweep.test[at], at + 1) for at in at_95),
    }


def wrong_passes(ratio: float, rows: int, likeness: float, data_sets: int, seed: int) -> pd.Series:
    rng = np.random.default_rng(seed)
    return pd.DataFrame(bought(Sweep.draw(rng, ratio, rows, likeness)) for _ in range(data_sets)).mean()


def _wrong() -> None:
    settings = [(0.78, 2000, 0.5), (0.7999, 500, 0.0), (0.7999, 2000, 0.0), (0.7999, 2000, 0.9), (0.7999, 8000, 0.0)]
    found = [wrong_passes(*one, DATA_SETS, seed) for seed, one in enumerate(settings, 3000)]
    rows = ([*one, *(f"{share:.3f}" for share in shares)] for one, shares in zip(settings, found, strict=True))
    print_table(["true ratio", "test rows", "likeness", *found[0].index], rows)


def _earned() -> None:
    openings, rng = (1, 2, 3, 10, 50), np.random.default_rng(2000)

    def shares(ratio: float, rows: int) -> Iterator[str]:
        tests = [Sweep.draw(rng, ratio, rows, 0.0, runs=1).test[0] for _ in range(DATA_SETS // 2)]
        return (f"{np.mean([passes(one, opening) for one in tests]):.3f}" for opening in openings)

    rows = ([ratio, size, *shares(ratio, size)] for ratio, size in ((0.95, 2000), (0.88, 8000)))
    print_table(["true ratio", "test rows", *(f"model {opening}" for opening in openings)], rows)


if __name__ == "__main__":
    run({"wrong": _wrong, "earned": _earned})
