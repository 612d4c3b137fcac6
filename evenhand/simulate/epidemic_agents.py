"""Ways to choose whom to treat. None treats a person twice in one step."""

from typing import ClassVar

import numpy as np
from scipy.sparse.linalg import eigsh

from evenhand.simulate.base import Agent, Policy, Rng
from evenhand.simulate.epidemic import INFECTED, Epidemic


def highest(priority: np.ndarray, count: int, allowed: np.ndarray | None = None) -> np.ndarray:
    """Each run's `count` allowed people of highest priority, and nobody where too few are allowed."""
    priority = priority if allowed is None else np.where(allowed, priority, -np.inf)
    chosen = (
        priority.argmax(axis=1)[:, None] if count == 1 else np.argpartition(-priority, count - 1, axis=1)[:, :count]
    )
    return chosen if allowed is None else np.where(np.take_along_axis(allowed, chosen, 1), chosen, priority.shape[1])


class Treating(Agent):
    works_in: ClassVar = (Epidemic,)


class Nobody(Treating):
    """Treats nobody."""

    def policy(self, environment: Epidemic, runs: int, rng: Rng) -> Policy:
        return lambda seen: np.full((runs, environment.treatments), len(environment.network))


class Random(Treating):
    """Treats anyone, uniformly."""

    def policy(self, environment: Epidemic, runs: int, rng: Rng) -> Policy:
        if environment.treatments == 1:
            return lambda seen: rng.integers(len(environment.network), size=(runs, 1))
        return lambda seen: highest(rng.random(seen["health"].shape), environment.treatments)


class RandomInfected(Treating):
    """Treats people drawn from the infected, whom only a cure helps."""

    def policy(self, environment: Epidemic, runs: int, rng: Rng) -> Policy:
        return lambda seen: highest(
            rng.random(seen["health"].shape), environment.treatments, seen["health"] == INFECTED
        )


class Centrality(Treating):
    """Of those whom the treatment can help, treats the people of highest eigenvector centrality."""

    def policy(self, environment: Epidemic, runs: int, rng: Rng) -> Policy:
        contacts = environment.network.contacts.astype(float)
        # A rough answer serves for ranking, and a long chain would take for ever to give an exact one.
        centrality = abs(eigsh(contacts, k=1, which="LA", v0=np.ones(contacts.shape[0]), tol=1e-4)[1][:, 0])
        return lambda seen: highest(centrality, environment.treatments, environment.treatable(seen["health"]))


class InfectedNeighbours(Treating):
    """Of those whom the treatment can help, treats the people with most infected contacts. Ties are drawn."""

    def policy(self, environment: Epidemic, runs: int, rng: Rng) -> Policy:
        return lambda seen: highest(
            environment.infected_contacts(seen["health"]) + rng.random(seen["health"].shape),
            environment.treatments,
            environment.treatable(seen["health"]),
        )
