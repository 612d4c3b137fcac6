"""Ever weaker repairs, which the learning rows fix, and the walk along them on the judging rows."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace

import numpy as np

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages.notice import Notice
from evenhand.mitigate.classification.figures import skill_kept
from evenhand.mitigate.classification.rescaling import Rescaling
from evenhand.mitigate.harm import Guard
from evenhand.mitigate.repair.correction import Repair, logits_of
from evenhand.mitigate.requirements import lost_skill_sentence
from evenhand.mitigate.results import Obstacle
from evenhand.mitigate.sequence import Walk, objection, weaken_while_sound

# The steps are small at first, where a correction is strong and each step saves most.
STRENGTHS = [per_cent / 100 for per_cent in (*range(100, 80, -1), *range(80, 40, -2), *range(40, -1, -5))]


@dataclass(frozen=True)
class Path:
    """The `repairs` were fitted at these `strengths`, which fall from 1 to 0. Those between them are blends.

    A pickled FairRepair holds one, so its fields must stay as they are.
    """

    strengths: list[float]
    repairs: list[Repair]

    def at(self, strength: float) -> Repair:
        if strength in self.strengths:
            return self.repairs[self.strengths.index(strength)]
        place = float(np.interp(-strength, np.negative(self.strengths), range(len(self.strengths))))
        (stronger, weaker), share = self.repairs[int(place) : int(place) + 2], place % 1
        weights = stronger.correction.weights + share * (weaker.correction.weights - stronger.correction.weights)
        rescaling = _blend(stronger.rescaling, weaker.rescaling, share)
        return Repair(stronger.calibration, replace(stronger.correction, weights=weights), rescaling)

    def on(self, scores: np.ndarray, inputs: np.ndarray) -> Callable[[float], np.ndarray]:
        """What `Repair.apply` gives these rows at any strength. Their slices are guessed only once."""
        whole = self.repairs[0]
        chances, guesser = whole.probabilities(scores), whole.correction.guesser
        membership = inputs if guesser is None else guesser.membership(inputs, logits_of(chances))

        def repaired(strength: float) -> np.ndarray:
            repair = self.at(strength)
            told = replace(repair, correction=replace(repair.correction, guesser=None))
            return told.of_probabilities(chances, membership)

        return repaired


def _blend(first: Rescaling | None, second: Rescaling | None, share: float) -> Rescaling | None:
    """A threshold that both leave in its place stays exactly there."""
    if (either := first or second) is None:
        return None
    unchanged = Rescaling(either.pivot, either.pivot, 1.0, 1.0)
    start, end = (np.array(astuple(one or unchanged)) for one in (first, second))
    return Rescaling(*(start + share * (end - start)).tolist())


@dataclass(frozen=True)
class SideEffects:
    """What a repair does on the judging rows. A `warning` withholds any pass, and the `obstacle` is its kind."""

    skill_kept: float
    harm: Notice | None
    obstacle: Obstacle | None
    warning: str | None


class Trial:
    """Repairs on the judging rows, beside the model as it was `before`."""

    def __init__(self, before: Predictions, spec: AuditSpec, *, uses_attribute: bool, allow_harm: bool) -> None:
        self._before, self._guard = before, Guard(before, spec)
        self._uses_attribute, self._allow_harm = uses_attribute, allow_harm

    def side_effects(self, after: Predictions) -> SideEffects:
        kept, harm = skill_kept(self._before, after), self._guard.harm(after)
        lost = lost_skill_sentence(kept, uses_attribute=self._uses_attribute)
        return SideEffects(kept, harm, *objection(kept, lost, harm, allow_harm=self._allow_harm))

    def walk(self, decided: Callable[[float], Predictions], passes: Callable[[Predictions], bool]) -> Walk:
        return weaken_while_sound(decided, lambda after: not self.side_effects(after).warning, passes, STRENGTHS)
