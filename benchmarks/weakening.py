"""Wrong passes of a repair that the judging rows weaken, on simulated people. python -m benchmarks.weakening

A walk ends next to the bound, so it passes a model that truly breaks the rule about as often as a verdict ever may.
"""

import sys
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.base import BaseEstimator, ClassifierMixin

from benchmarks.common import print_table
from evenhand import FairRepair

TRIALS = 100
POINTS = 2**15


class Given(ClassifierMixin, BaseEstimator):
    """A model whose chances are the true ones."""

    classes_ = np.array([0, 1])

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        chance = special.expit(2 * X["merit"].to_numpy())
        return np.column_stack([1 - chance, chance])

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)


@dataclass(frozen=True)
class World:
    """Each group's merit lies `behind` by so much. A second feature hints at who is behind at all.

    `rows` teach the correction, and as many judge it. With `probabilities`, the two groups are known only by
    calibrated ones, which are trusted. That trust is misplaced where the hint follows their log odds, as an address
    would, by the slope `address`.
    """

    rows: int
    behind: tuple[float, ...] = (0.0, 0.6)
    rule: str = "impact_ratio>=0.8"
    approval_rate: float | None = None
    use_attribute: bool = False
    rows_a_person: int = 1
    probabilities: bool = False
    address: float = 0.0

    def _features(self, group: np.ndarray, noise: np.ndarray, chance: np.ndarray) -> pd.DataFrame:
        behind = np.take(self.behind, group)
        hint = 3 * (behind > 0) + self.address * special.logit(chance.clip(0.01, 0.99)) + noise[:, 1]
        return pd.DataFrame({"merit": 0.3 - behind + noise[:, 0], "hint": hint})

    def draw(self, rng: np.random.Generator) -> tuple[dict[str, Any], np.ndarray]:
        """The arguments of `fit`, and each row's person."""
        person = np.arange(self.rows) // self.rows_a_person
        people = person.max() + 1
        chance = rng.beta(0.3, 0.3, people)
        group = 1 * (rng.random(people) < chance) if self.probabilities else rng.integers(len(self.behind), size=people)
        # A person's rows are much alike.
        noise = 0.95 * rng.standard_normal((people, 2))[person] + (1 - 0.95**2) ** 0.5 * rng.normal(size=(self.rows, 2))
        X = self._features(group[person], noise, chance[person])
        given = {"X": X, "y": 1 * (rng.random(self.rows) < Given().predict_proba(X)[:, 1])}
        if self.probabilities:
            return given | {"estimated": {"group": {"0": 1 - chance, "1": chance}}}, person
        return given | {"sensitive_features": group[person]}, person

    @cached_property
    def _noise(self) -> np.ndarray:
        return stats.qmc.MultivariateNormalQMC(np.zeros(3), seed=0).random(POINTS)

    @cached_property
    def _chances(self) -> list[np.ndarray]:
        """The probabilities of each group's members."""
        return [stats.beta.ppf(special.ndtr(self._noise[:, 2]), 0.3 + one, 1.3 - one) for one in (0, 1)]

    def truth(self, fair: FairRepair) -> float:
        """The rule's figure in the whole population, by quasi-Monte Carlo integration."""
        rates = []
        for number in range(len(self.behind)):
            group = np.full(POINTS, number)
            X = self._features(group, self._noise, self._chances[min(number, 1)])
            decided, chance = fair.predict(X, sensitive_features=group), Given().predict_proba(X)
            rates.append([decided.mean(), *(decided @ chance / chance.sum(axis=0))])
        selected, *error_rates = np.transpose(rates)
        return float(selected.min() / selected.max() if ">=" in self.rule else np.ptp(error_rates, axis=1).max())

    def trial(self, seed: int) -> tuple[bool, bool, bool]:
        """Whether it passes, whether it truly breaks the rule, and whether its interval has the truth."""
        rng = np.random.default_rng(seed)
        fair = FairRepair(
            Given(),
            require=self.rule,
            approval_rate=self.approval_rate,
            use_attribute=self.use_attribute,
            favourable=1,
            audit={"trust_estimates": True} if self.probabilities else None,
            random_state=seed,
        )
        (learning, _), (judging, person) = self.draw(rng), self.draw(rng)
        with warnings.catch_warnings(action="ignore"):
            report = fair.fit(**learning).judge(**judging, person=person if self.rows_a_person > 1 else None)
            truth = self.truth(fair)
        (requirement,) = report["requirements"]
        check = requirement["checks"][0]
        breaks = truth < requirement["bound"] if requirement["kind"] == "ratio" else truth > requirement["bound"]
        return report["verdict"] == "pass", breaks, check["low"] <= truth <= check["high"]


WORLDS = {
    "two groups, 3,000 rows": World(3000),
    "600 rows, with the attribute": World(600, use_attribute=True),
    "the model as it is has a ratio of 0.79": World(3000, behind=(0.0, 0.33)),
    "four groups, and a quota": World(6000, behind=(0.0, 0.0, 0.6, 0.6), approval_rate=0.5, use_attribute=True),
    "four rows a person": World(6000, rows_a_person=4),
    "equalised odds": World(4000, behind=(0.0, 1.0), rule="equalised_odds=0.1"),
    "estimated groups": World(5000, probabilities=True),
    **{f"and an address, by {slope}": World(5000, probabilities=True, address=slope) for slope in (0.05, 0.15, 0.5)},
}


def _row(name: str, world: World, trials: int) -> list[Any]:
    passes, breaks, covers = np.transpose([world.trial(seed) for seed in range(trials)])
    return [name, *(f"{one.mean():.1%}" for one in (passes, passes & breaks, covers))]


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else TRIALS
    rows = (_row(name, world, trials) for name, world in WORLDS.items())
    print_table([f"{trials} trials of", "pass", "wrong pass", "coverage"], rows)
