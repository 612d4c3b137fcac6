"""What a policy is trained to do."""

from dataclasses import dataclass

import numpy as np

from evenhand.recommend.network import Network
from evenhand.recommend.offering import Shelves
from evenhand.recommend.settings import ParitySettings, Serve

# An entropy bonus that fades out, or the policy would settle before the prices have.
EARLY_ENTROPY, EXPLORING_SHARE = 0.5, 0.8


@dataclass(frozen=True)
class Lesson:
    """Maximise `rewards` less `kl_weight` times the divergence from `previous`, or from a uniform policy, and less
    `pull` times that from the logged policy.

    Both weights are in units of the rewards' spread within a context. Without `shelves`, there is one offer each.
    """

    rewards: np.ndarray
    updates: int
    learning_rate: float
    kl_weight: float
    parity: ParitySettings | None = None
    previous: Network | None = None
    serve: Serve = "sample"
    pull: float = 0.0
    shelves: Shelves | None = None

    def temperature(self, update: int) -> float:
        """The weight of all that keeps the policy from certainty."""
        early = max(1 - update / (EXPLORING_SHARE * self.updates), 0)
        return self.kl_weight + self.pull + EARLY_ENTROPY * early**2
