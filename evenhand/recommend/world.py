"""What has been estimated about every row, as plain arrays that later stages share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from evenhand.core import storage

WORLD_FILE, ENCODER_FILE = "estimates.safetensors", "encoder.skops"
# How far an unsupported action is put below the worst supported one, in units of the stakes.
CAUTION = 4.0


@dataclass(frozen=True)
class World:
    """One row for each of the data set's. No training row's estimates come from a model that saw it.

    `rewards`, `propensities` and `supported` have a column for each action. `membership` has one for each
    slice: how likely the context makes it.
    """

    contexts: np.ndarray
    rewards: np.ndarray
    propensities: np.ndarray
    supported: np.ndarray
    slice: np.ndarray
    membership: np.ndarray

    def take(self, rows: np.ndarray) -> "World":
        return World(**{name: array[rows] for name, array in vars(self).items()})

    def cautious(self, rewards: np.ndarray) -> np.ndarray:
        """`rewards`, with every action that the log hardly supports made worse than all that it does."""
        worst = np.where(self.supported, rewards, np.inf).min(axis=1, keepdims=True)
        return np.where(self.supported, rewards, worst - CAUTION * stakes(rewards))

    def save(self, folder: Path) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in vars(self).items()}
        storage.write_bytes(folder / WORLD_FILE, safetensors.save(arrays))

    @classmethod
    def load(cls, folder: Path) -> "World":
        return cls(**safetensors.load((folder / WORLD_FILE).read_bytes()))


def stakes(rewards: np.ndarray) -> float:
    """How much the choice of action typically matters: the rewards' spread within a context."""
    return float(np.sqrt(rewards.var(axis=1).mean())) or 1.0
