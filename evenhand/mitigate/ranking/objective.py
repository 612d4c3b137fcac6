"""What the search needs to know of a model that ranks, so that the policy-gradient agent can learn its weights.

The model is fitted row by row, to relevance. It is judged list by list: by NDCG, and by the shortfall from a pass.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from evenhand.fairness.forecast import Compared
from evenhand.fairness.slicing import with_everyone_else
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.classification.loss import LogLoss
from evenhand.mitigate.harm import short_of_parity
from evenhand.mitigate.problem import Loss, Objective, Problem, Reward
from evenhand.mitigate.ranking.learning import compare
from evenhand.mitigate.ranking.lists import Lists
from evenhand.mitigate.ranking.quality import Quality
from evenhand.mitigate.ranking.solver import STEERABLE, Values
from evenhand.mitigate.regression.objective import SquaredLoss
from evenhand.mitigate.requirements import Requirements
from evenhand.mitigate.reweight.fitter import Fitter
from evenhand.mitigate.rows import CellSizes, Rows, hard_membership
from evenhand.mitigate.settings import REQUIREMENTS, SearchSettings

# Every candidate sorts the lists anew, so the reward is taken on lists with so many rows in all.
REWARD_ROWS = 40_000


@dataclass(frozen=True)
class GradedLoss(SquaredLoss):
    """Most rows have the lowest relevance, so quarters would be empty. They are one band, and share the others."""

    @classmethod
    def of(cls, outcome: np.ndarray) -> Self:
        edges = np.unique(np.quantile(outcome[outcome > outcome.min()], [0, 1 / 2, 3 / 4], method="lower"))
        return cls(tuple(edges.tolist()), float(outcome.mean()), float(outcome.std()))

    @property
    def bands(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.edges) + 2))


def memberships(lists: Lists) -> tuple[sparse.csr_array, list[str]]:
    """The slices that get weights, and their names. A row in several named groups has an equal share in each."""
    people = lists.people
    if not people.named:
        codes = np.column_stack([one.codes for one in people.attributes.values()])
        distinct, number = np.unique(codes, axis=0, return_inverse=True)
        values = [one.categories[column] for one, column in zip(people.attributes.values(), distinct.T, strict=True)]
        return hard_membership(number.ravel(), len(distinct)), list(map(" × ".join, zip(*values, strict=True)))
    masks = {name: mask for name, mask in with_everyone_else(people.named).items() if mask.any()}
    masks |= {f"{name} {value}": one == value for name, one in people.attributes.items() for value in one.categories}
    members = np.column_stack(list(masks.values()))
    return sparse.csr_array(members / members.sum(axis=1, keepdims=True)), list(masks)


@dataclass(frozen=True)
class ListObjective(Objective):
    """The best NDCG that meets the requirements. `train` and `validation` are those rows, under the baseline."""

    fitted_under: Loss
    train: Lists
    validation: Lists
    name = REQUIREMENTS
    performance_name = "ndcg"
    performance_title = "NDCG"
    steerable: Collection[str] = frozenset(STEERABLE)

    @property
    def loss(self) -> Loss:
        return self.fitted_under

    @property
    def is_signed(self) -> bool:
        return isinstance(self.loss, LogLoss)

    @cached_property
    def _quality(self) -> Quality:
        return Quality(self.validation)

    def decide(self, scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """What each validation row gets: a place on the shortlist or, where none is made, its exposure."""
        lists = self.validation
        return (lists.selected if lists.shortlist else lists.exposure)(lists.sorter.ahead(scores)).astype(float)

    def trade_off(
        self, rows: Rows, *, as_reward: bool, counted: np.ndarray | None = None, sizes: CellSizes | None = None
    ) -> Reward:
        """On the validation rows. The gap is the shortfall from a pass, which is measured apart."""
        return lambda batch: np.array(
            [(self._quality.ndcg(self.validation.sorter.ahead(one)), np.nan) for one in batch]
        )

    def performance_without_a_model(self, totals: np.ndarray) -> float:
        return self._quality.mean(self._quality.at_random)

    def shortfall(self, problem: Problem, margin: float) -> Reward:
        assert problem.requirements is not None
        rules, rows = problem.requirements, self.train.sample(problem.fitter.seed, REWARD_ROWS)
        lists = self.train.take(rows)
        compared = [one for one in compare(lists.before, rules.settings, rules.audit_rows) if one.metric in STEERABLE]
        compared = compared if problem.allow_harm else short_of_parity(compared)
        values, quality = Values(lists, compared, rules.settings), Quality(lists)
        ends, at_random = np.cumsum([len(one.slices) for one in compared]), quality.mean(quality.at_random)

        def reward(batch: np.ndarray) -> np.ndarray:
            orders = [lists.sorter.ahead(scores[rows].astype(float), minds_lots=False) for scores in batch]
            parts = np.split(np.array(list(map(values, orders))), ends[:-1], axis=1)
            short = [one.shortfalls(part, margin).max(axis=1) for one, part in zip(compared, parts, strict=True)]
            ndcg = np.array(list(map(quality.ndcg, orders)))
            return np.column_stack([ndcg, np.max(short, axis=0), ndcg - at_random])

        return reward


@dataclass(frozen=True, kw_only=True)
class ListRequirements(Requirements):
    """`lists` are the validation rows."""

    lists: Lists

    def compare(self, label: np.ndarray, score: np.ndarray, decision: np.ndarray) -> list[Compared]:
        return compare(self.lists.predictions(self.lists.sorter.ahead(score)), self.settings, self.audit_rows)


class ListProblem(Problem):
    """The held-out lists' own guard judges whatever is delivered, so the agent has no limits of its own."""

    @cached_property
    def compared(self) -> list[Compared]:
        assert self.requirements is not None
        assert isinstance(self.objective, ListObjective)
        return compare(self.objective.train.before, self.requirements.settings, self.requirements.audit_rows)

    @cached_property
    def limits(self) -> None:
        return None


def problem_of(fitter: Fitter, settings: SearchSettings, spec: AuditSpec, audit_rows: int) -> ListProblem:
    """For a fitter with a `ListObjective`. The search's guard takes whatever a row gets for its chance of selection."""
    objective = fitter.objective
    assert isinstance(objective, ListObjective)
    judged = replace(objective.validation.people, exposure=None)
    rules = ListRequirements(spec, audit_rows, objective.train.people, judged, lists=objective.validation)
    return ListProblem(fitter, settings, requirements=rules, favourable=spec.favoured, allow_harm=settings.allow_harm)
