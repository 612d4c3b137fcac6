"""What is to be mitigated, and what a mitigator makes of it. Nothing here knows the task.

A problem is an outcome and a matrix of slice membership, hard or soft (`Rows`), the `Loss` that a model is fitted
under, and an `Objective`, which has the way to decide and the gap to close. A new task subclasses those two, as
in classification/. A `Mitigator` turns a problem into proposals, which search.py measures and selects from.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from sklearn.base import clone

from evenhand.core.errors import InputError
from evenhand.core.journal import Journal
from evenhand.core.results import DIGITS
from evenhand.fairness.analyses.estimated.correction import as_audited
from evenhand.fairness.decisions import DecisionRule
from evenhand.fairness.forecast import Compared, Outlook, TooFewRows, comparisons, too_few_rows
from evenhand.fairness.predictions import Predictions
from evenhand.messages.notice import Notice
from evenhand.mitigate.harm import Guard, Limits, short_of_parity
from evenhand.mitigate.requirements import Aimed, Requirements
from evenhand.mitigate.results import Episode
from evenhand.mitigate.rows import Cells, CellSizes, Rows
from evenhand.mitigate.settings import ReweighSettings
from evenhand.mitigate.slices import summed_slices

if TYPE_CHECKING:
    from evenhand.mitigate.reweight.fitter import Fitter

# A model has collapsed when it has only this share left of what the baseline had.
COLLAPSE = 0.1


@dataclass(frozen=True)
class Problem:
    """What a mitigator is given. It never sees the validation rows.

    Attributes:
        fitter: The estimator on the training `rows`, with the `objective` and the seed.
        advance: To be called after each episode.
        requirements: Only where they are the objective.
        reported: Any requirements that the audit has.
        favourable: Without requirements, a tolerance needs it to tell who is harmed.
        is_guarded: On a second try, after proposals that did harm. A mitigator that can then keeps to the `limits`.
        guess_from: Where the features are no standardised matrix: a fitted transformer that makes one of them.
    """

    fitter: "Fitter"
    settings: ReweighSettings
    journal: Journal = field(default_factory=Journal)
    advance: Callable[[], None] = lambda: None
    requirements: Requirements | None = None
    reported: Requirements | None = None
    favourable: int | None = None
    allow_harm: bool = False
    is_guarded: bool = False
    guess_from: Any = None

    @property
    def rows(self) -> Rows:
        return self.fitter.rows

    @property
    def objective(self) -> "Objective":
        return self.fitter.objective

    @cached_property
    def compared(self) -> list[Compared]:
        """What the audit will compare, with the baseline's figures on the training rows."""
        assert self.requirements is not None
        compared = comparisons(self._unweighted, self.requirements.settings, self.requirements.audit_rows)
        return compared if self.allow_harm else short_of_parity(compared)

    @cached_property
    def limits(self) -> Limits | None:
        if self.requirements is None or not self.is_guarded:
            return None
        return Guard(self._unweighted, self.requirements.settings).limits(self.summed)

    @cached_property
    def summed(self) -> Rows:
        """The training rows, in slices whose sums give all that is `compared`."""
        assert self.requirements is not None
        if not self.requirements.train.estimated:
            return self.rows
        return self.rows.in_shares(summed_slices(self._unweighted))

    @cached_property
    def too_few_rows(self) -> TooFewRows | None:
        """None also where there are no requirements."""
        return None if self.requirements is None else too_few_rows(self.compared, self.requirements.audit_rows)

    @cached_property
    def _unweighted(self) -> Predictions:
        assert self.requirements is not None
        scores = self.fitter.unweighted_scores
        prediction, decision = self.objective.loss.mean(scores), self.objective.decide(scores, self.rows.weight)
        outcomes = {"label": self.rows.outcome, "score": prediction, "decision": decision}
        return as_audited(self.requirements.train.with_outcomes(outcomes), self.requirements.settings.alpha)


class Ridge(NamedTuple):
    """A linear model's penalty is half its squared slopes, over `strength`. That is infinite for no penalty."""

    strength: float = 1.0
    has_intercept: bool = True


class Loss(ABC):
    """What the estimator minimises, which says what an outcome is and what weights do to a fit.

    A model's scores are on the scale on which a linear model is linear, such as log-odds. The loss's slope in a score
    must be `mean(score) - outcome`, as for the log loss and for half the squared error.
    """

    @property
    @abstractmethod
    def bands(self) -> Sequence[Any]:
        """The names of the outcome's bands. Each slice gets a weight for each."""

    @abstractmethod
    def band_of(self, outcome: np.ndarray) -> np.ndarray:
        """Each outcome's band by its number."""

    @abstractmethod
    def scores(self, model: Any, features: Any) -> np.ndarray: ...

    @abstractmethod
    def mean(self, scores: np.ndarray) -> np.ndarray:
        """The outcome that each score predicts."""

    @abstractmethod
    def curvature(self, mean: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The weighted loss's second derivative in the score."""

    @abstractmethod
    def ridge_of(self, estimator: Any) -> Ridge | None:
        """None unless the estimator is a linear model under this very loss."""

    @property
    def unit(self) -> float:
        """A change in a score that is large, but not wild."""
        return 1.0

    def opposite(self, outcome: np.ndarray) -> np.ndarray:
        """What a row is learned as under a negative weight, which only a signed objective gives."""
        return outcome

    def targets(self, outcome: np.ndarray) -> np.ndarray:
        """As the estimator's `fit` should see them."""
        return outcome

    def unfitted(self, estimator: Any, outcome: np.ndarray) -> Any:
        """A fresh model that can be fitted to these outcomes."""
        return clone(estimator)

    def cells(self, rows: Rows) -> Cells:
        return Cells(rows, self.band_of(rows.outcome), len(self.bands))


class Objective(ABC):
    """What makes one model better than another: its performance under a way to decide, and its gap between slices."""

    @property
    @abstractmethod
    def loss(self) -> Loss: ...

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def performance_name(self) -> str:
        """Its key in a record."""
        return "performance"

    @property
    @abstractmethod
    def performance_title(self) -> str: ...

    @abstractmethod
    def decide(self, scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """What each row gets, such as its chance of being selected, or an amount."""

    @abstractmethod
    def trade_off(
        self, rows: Rows, *, as_reward: bool, counted: np.ndarray | None = None, sizes: CellSizes | None = None
    ) -> "Reward":
        """Performance and gap on these rows.

        Args:
            rows: The rows that the scores will be for.
            as_reward: Steady the figures, so that the agent does not chase single rows.
            counted: Marks the slices that the gap is taken over.
            sizes: The cells' own, where the sums will be over more rows than these.
        """

    @abstractmethod
    def performance_without_a_model(self, totals: np.ndarray) -> float:
        """From the weight of each band."""

    def shortfall(self, problem: Problem, margin: float) -> "Reward":
        """Performance, the largest shortfall from a pass with this `margin`, and skill, on the training rows."""
        raise InputError(f"the objective {self.name} can't aim at requirements.")

    # How it is searched

    @property
    def steerable(self) -> Collection[str]:
        """The metrics whose rules the `shortfall` heeds."""
        return ()

    @property
    def is_signed(self) -> bool:
        """Whether weights may go below zero, and change each band's total."""
        return False

    @property
    def is_a_spread(self) -> bool:
        """Whether a gap of 0 is within reach. The others measure a shortfall from a perfect model."""
        return True

    @property
    def weight_scale(self) -> float:
        """How much larger a fairness weight must be than for a range of rates, to have a like effect."""
        return 1.0

    # How a fitted model is read

    def rule_for(self, model: Any, train: Rows) -> DecisionRule:
        """Where a fitted model cuts its scores. An objective that selects nobody never reads it."""
        return DecisionRule()

    def scores(self, model: Any, rows: Rows, rule: DecisionRule | None = None) -> np.ndarray:
        """Such that `decide` does with them what the model would by this `rule`, or else by its own."""
        return self.loss.scores(model, rows.features)

    def predictions(self, scores: np.ndarray, rule: DecisionRule) -> np.ndarray:
        """The model's own, from the `scores` that it has by this rule."""
        return self.loss.mean(scores)

    def served(
        self, proposal: "Proposal", rows: Rows, scores: np.ndarray, train: Rows | None
    ) -> tuple["Proposal", np.ndarray]:
        """The proposal as it would be delivered, and its predictions for the `rows` that these scores are for.

        `train` is given only where the model is too simple to have memorised its training rows.
        """
        return proposal, self.predictions(scores, proposal.rule)

    # How a candidate is judged and shown

    def skill(self, rows: Rows, decision: np.ndarray, performance: float) -> float:
        """How much better the decisions are than any that need no model."""
        return performance - self.performance_without_a_model(self.loss.cells(rows).sizes().weight.sum(axis=0))

    def has_collapsed(self, one: "Candidate", baseline: "Candidate") -> bool:
        """Whether it closed its gap only by treating nearly everyone alike."""
        return one.skill <= COLLAPSE * baseline.skill

    def caveats(self, chosen: "Candidate", baseline: "Candidate") -> "Caveats":
        return Caveats()

    def figures(self, one: "Candidate", rows: Rows, min_size: int) -> Mapping[str, object]:
        """What its record shows beside the gap. Slices under `min_size` count in none of it."""
        return {self.performance_name: round(one.performance, DIGITS)}

    @property
    def gap_title(self) -> str:
        return self.name.replace("_", " ")


class Sums(Protocol):
    """Figures of fixed rows that add up over chunks, for a batch of candidates."""

    def scales(self, logits: np.ndarray) -> np.ndarray: ...

    def of(self, logits: np.ndarray, scales: np.ndarray) -> np.ndarray: ...


# From a batch of candidates' scores to one row for each, which starts with its performance and its gap.
Reward = Callable[[np.ndarray], np.ndarray]


@runtime_checkable
class SummedReward(Protocol):
    """A reward whose figures come from sums alone, so that chunks can be added up. `sums_for` can go to a worker."""

    @property
    def sums(self) -> Sums: ...

    @property
    def sums_for(self) -> Callable[[Rows], Sums]: ...

    def __call__(self, logits: np.ndarray) -> np.ndarray: ...

    def of_sums(self, sums: np.ndarray) -> np.ndarray: ...


class Caveats(NamedTuple):
    """What else a chosen model changes: a remark for the message, and what the user must be warned of."""

    remark: str | None = None
    warning: str | None = None


@dataclass(frozen=True)
class Mitigator:
    """A way to make fairer models. `propose` is given the problem and the baseline.

    A yardstick is a simple method that is always shown for comparison, and is delivered only to meet a tolerance
    or the requirements.
    """

    method: str
    propose: Callable[[Problem, "Candidate"], Iterable["Proposal"]]
    is_yardstick: bool = False


@dataclass(frozen=True)
class Proposal:
    """A fitted model that a mitigator puts forward.

    Attributes:
        rule: Where it cuts its scores. A quota that the user set takes its place.
        weights: The cell weights that it was trained under, if any.
        kind: What files and pages call it.
        proxy: If it infers people's groups when it decides: the sentence that says so. It must then be clearly better
            than a model that does not.
        fairness_weight: With `target`, `curve` and `aimed`: what it aimed at, and how it got there.
    """

    model: Any
    rule: DecisionRule
    weights: np.ndarray | None = None
    kind: Literal["reweighted", "repaired"] = "reweighted"
    proxy: str | None = None
    fairness_weight: float | None = None
    target: float | None = None
    curve: Sequence[Episode] = ()
    aimed: Aimed | None = None


@dataclass
class Candidate:
    """A proposal, measured on the validation rows. `gap_error` is its standard error, where there is a tolerance.

    With requirements, `compared` is what their audit will compare, and `outlook` how it should end. `harm` is
    what it surely does to a group, unless that is allowed.
    """

    method: str
    proposal: Proposal
    scores: np.ndarray
    performance: float
    gap: float
    mean_decision: float
    skill: float
    gap_error: float | None = None
    collapsed: bool = False
    compared: Sequence[Compared] = ()
    outlook: Outlook | None = None
    harm: Notice | None = None
    is_guarded: bool = False


def distinct(tried: Sequence[Candidate], chosen: Candidate | None = None) -> list[Candidate]:
    """Models that did exactly the same count once: as the chosen one, or else as the first."""
    kept: dict[Hashable, Candidate] = {}
    for one in tried:
        identity = one.method, *(round(figure, DIGITS) for figure in (one.gap, one.performance, one.mean_decision))
        if identity not in kept or one is chosen:
            kept[identity] = one
    return list(kept.values())
