"""What has been estimated about every row, as plain arrays that later stages share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from evenhand.core import storage

ESTIMATES_FILE, ENCODER_FILE = "estimates.safetensors", "encoder.skops"
# How far an unsupported action is put below the worst supported one, in units of the stakes.
UNSUPPORTED_PENALTY = 4.0
# Of an even share. It keeps the logarithm of a propensity finite.
LEAST_SHARE = 0.01


@dataclass(frozen=True)
class RowEstimates:
    """One row for each of the data set's. Nothing is learned from a validation or test row.

    `rewards`, `propensities` and `supported` have a column for each action. `membership` has one for each
    slice: how likely the context makes it. `pull` is the weight with which a policy should keep to the logged one.
    Where some people have more rows than others, `weight` makes each count once. `has` marks the items that a
    row's person already has, and is None if nobody has any. `has_later` is that at the end of the log.
    `rows_each` counts the rows of each row's person.
    """

    contexts: np.ndarray
    rewards: np.ndarray
    propensities: np.ndarray
    supported: np.ndarray
    slice: np.ndarray
    membership: np.ndarray
    pull: float = 0.0
    weight: np.ndarray | None = None
    has: np.ndarray | None = None
    has_later: np.ndarray | None = None
    rows_each: np.ndarray | None = None

    @property
    def _tables(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}

    def take(self, rows: np.ndarray) -> "RowEstimates":
        return RowEstimates(**{name: array[rows] for name, array in self._tables.items()}, pull=self.pull)

    def pessimistic(self, rewards: np.ndarray, spread: float | None = None) -> np.ndarray:
        """`rewards`, with every action that the log hardly supports made worse than all that it does."""
        worst = np.where(self.supported, rewards, np.inf).min(axis=1, keepdims=True)
        return np.where(self.supported, rewards, worst - UNSUPPORTED_PENALTY * (spread or stakes(rewards)))

    def log_propensities(self) -> np.ndarray:
        return np.log(self.propensities + LEAST_SHARE / self.propensities.shape[1])

    def save(self, folder: Path) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in self._tables.items()}
        storage.write_bytes(folder / ESTIMATES_FILE, safetensors.save(arrays | {"pull": np.array([self.pull])}))

    @classmethod
    def load(cls, folder: Path) -> "RowEstimates":
        """Estimates that were stored without a `pull` kept to no logged policy."""
        arrays = safetensors.load_file(folder / ESTIMATES_FILE)
        pull = arrays.pop("pull", np.zeros(1)).item()
        return cls(**arrays, pull=pull)


def stakes(rewards: np.ndarray) -> float:
    """How much the choice of action typically matters: the rewards' spread within a context."""
    return float(np.sqrt(rewards.var(axis=1).mean())) or 1.0
