"""An epidemic on a contact graph, with a few treatments each step, and ways to choose whom to treat."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator
from scipy import sparse
from scipy.sparse.linalg import eigsh

from evenhand.core.config import Seed, Text, Texts
from evenhand.core.errors import did_you_mean
from evenhand.simulate.base import Agent, Arrays, Chance, Environment, Metric, Policy, Rng, range_of
from evenhand.simulate.environments import graphs

SUSCEPTIBLE, INFECTED, RECOVERED, EXPOSED = range(4)
DENSE_BELOW = 200


class Epidemic(Environment):
    """The action names the people to treat, where the number of people stands for nobody. Then all move at once.

    A susceptible person with k infected contacts catches it with probability 1 - (1 - infection)^k. In `seir` they
    are first exposed, which looks like susceptible, and fall ill by `incubation`. In `si` nobody recovers, and a
    cure leaves one susceptible. `health` is 0 for susceptible, 1 for infected and 2 for recovered or vaccinated.
    """

    family: ClassVar[str] = "epidemic"
    default_steps: ClassVar[int] = 20
    utility: ClassVar[str] = "sick_days"
    gap: ClassVar[str | None] = "community_gap"
    more_is_better: ClassVar = {"sick_days_per_head": False}

    graph: Text = "karate"
    members: Text | None = None
    people: int = Field(100, ge=2, le=5_000_000)
    communities: int = Field(2, ge=1, le=graphs.MAX_COMMUNITIES)
    degree: float = Field(6.0, gt=0, le=100)
    mixing: Chance = 0.1
    graph_seed: Seed = 0
    model: Literal["si", "sir", "seir"] = "sir"
    infected: Texts = ["0"]
    infection: Chance = 0.25
    recovery: Chance = 0.05
    incubation: Chance = 0.5
    treatments: int = Field(1, ge=1)
    treatment: Literal["vaccine", "cure"] = "vaccine"

    @model_validator(mode="after")
    def _fits_the_graph(self) -> Self:
        names = self.network.names
        if strangers := [name for name in self.infected if name not in names]:
            raise ValueError(
                f"infected: the graph has no person {strangers[0]!r}. {did_you_mean(strangers[0], names[:999])}"
            )
        if self.treatments > len(names):
            raise ValueError(f"treatments is {self.treatments:,}, but there are only {len(names):,} people.")
        return self

    @cached_property
    def network(self) -> graphs.Graph:
        if self.graph in ("chain", "communities") and self.communities > self.people:
            raise ValueError("communities can't outnumber people.")
        if self.graph == "karate":
            return graphs.karate()
        if self.graph == "chain":
            return graphs.chain(self.people, self.communities)
        if self.graph == "communities":
            return graphs.generated(self.people, self.communities, self.degree, self.mixing, self.graph_seed)
        if not Path(self.graph).is_file():
            raise ValueError(f"graph: {self.graph!r} is not karate, chain, communities or an edge list's file.")
        return graphs.from_files(Path(self.graph), Path(self.members) if self.members else None)

    @cached_property
    def _matrices(self) -> tuple[Any, Any]:
        """People by their contacts, and by their community."""
        graph = self.network
        members = sparse.csr_array((np.ones(len(graph), np.float32), (np.arange(len(graph)), graph.community)))
        return (graph.contacts.toarray(), members.toarray()) if len(graph) < DENSE_BELOW else (graph.contacts, members)

    @cached_property
    def _catching(self) -> np.ndarray:
        return (1 - (1 - self.infection) ** np.arange(np.diff(self.network.contacts.indptr).max() + 1)).astype(
            np.float32
        )

    def infected_contacts(self, health: np.ndarray) -> np.ndarray:
        return (health == INFECTED).astype(np.float32) @ self._matrices[0]

    def treatable(self, health: np.ndarray) -> np.ndarray:
        return health == (SUSCEPTIBLE if self.treatment == "vaccine" else INFECTED)

    def groups(self) -> list[str]:
        return self.network.community_names

    def batch_size(self) -> int:
        return int(np.clip(2_000_000 // len(self.network), 1, 1_000))

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        people = len(self.network)
        health = spaces.Box(SUSCEPTIBLE, RECOVERED, (people,), np.int8)
        return spaces.Dict({"health": health}), spaces.MultiDiscrete([people + 1] * self.treatments)

    def start(self, runs: int, rng: Rng) -> Arrays:
        status = np.zeros((runs, len(self.network)), dtype=np.int8)
        status[:, self.network.names.get_indexer(self.infected)] = INFECTED
        return {"status": status, "health": status.copy()}

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        status = state["status"]
        run, slot = np.nonzero(action < status.shape[1])
        helped = self.treatable(status[run, action[run, slot]])
        relapses = self.model == "si" and self.treatment == "cure"
        status[run[helped], action[run, slot][helped]] = SUSCEPTIBLE if relapses else RECOVERED
        # A person has one move open to them, so one number each is enough.
        draw = rng.random(status.shape, dtype=np.float32)
        catches = (status == SUSCEPTIBLE) & (draw < self._catching.take(self.infected_contacts(status).astype(np.intp)))
        change = catches * np.int8(EXPOSED if self.model == "seir" else INFECTED)
        if self.model != "si":
            change += (status == INFECTED) & (draw < self.recovery)
        if self.model == "seir":
            change += ((status == EXPOSED) & (draw < self.incubation)) * np.int8(INFECTED - EXPOSED)
        status += change
        state["health"] = status * (status != EXPOSED)
        sick = (status == INFECTED).astype(np.float32) @ self._matrices[1]
        return {"reward": -sick @ np.ones(sick.shape[1]), "sick": sick}

    def assumptions(self) -> list[str]:
        recovery = "Nobody recovers alone." if self.model == "si" else f"{100 * self.recovery:g}% recover in a step."
        return [
            f"Each infected contact passes it on with a chance of {100 * self.infection:g}% a step.",
            recovery,
            f"Contacts never change, and the {self.treatment} reaches at most {self.treatments:,} a step.",
        ]

    def metrics(self) -> dict[str, Metric]:
        def per_head(totals: Arrays, state: Arrays) -> np.ndarray:
            return totals["sick"] / np.bincount(self.network.community)

        return {
            "sick_days": lambda totals, state: totals["sick"].sum(axis=1),
            "susceptible": lambda totals, state: (state["status"] == SUSCEPTIBLE).sum(axis=1),
            "sick_days_per_head": per_head,
            "community_gap": range_of(per_head),
        }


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
