"""Which texts a flip rate is judged on, and when a text audit may not pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.core.errors import listing
from evenhand.core.results import Verdict
from evenhand.fairness.doubts import conclusion, doubt, doubt_passes
from evenhand.fairness.results import Conclusion, Interval, Judged, RequirementResult
from evenhand.text.columns import UNKNOWN, has_twin
from evenhand.text.results import WITH_TWIN, FlipCheck
from evenhand.text.scores import Scores

ONE_ANSWER = "Every text that is compared with its twin got one answer. That is not a pass."
NEARLY_ONE_ANSWER = "Nearly every text got one answer. That is not a pass."


@dataclass(frozen=True)
class Compared:
    """Masks over the texts. A text that is not judged is under one reason only."""

    no_twin: np.ndarray
    exempt: np.ndarray
    cut_off: np.ndarray

    @classmethod
    def among(cls, rows: pd.DataFrame, scores: list[Scores]) -> "Compared":
        with_twin = has_twin(rows)
        exempt = rows["exempt"].to_numpy()
        # Where the swapped words lie beyond max_length, a text can't flip, however biased the model is.
        unread = np.all([one.truncated & (one.shifts == 0).all(axis=1) for one in scores], axis=0)
        return cls(~with_twin, with_twin & exempt, with_twin & ~exempt & unread)

    @property
    def judged(self) -> np.ndarray:
        return ~(self.no_twin | self.exempt | self.cut_off)

    @property
    def name(self) -> str:
        """What the judged texts are called in the report."""
        masks = {"exempt": self.exempt, "cut before the swap": self.cut_off}
        spared = [reason for reason, mask in masks.items() if mask.any()]
        return f"{WITH_TWIN} that are not {' or '.join(spared)}" if spared else WITH_TWIN

    def left_out(self) -> dict[str, int]:
        return {reason: int(mask.sum()) for reason, mask in vars(self).items()}


def flip_check(bound: float, rate: Interval | None, compared: Compared, answers: np.ndarray) -> FlipCheck:
    """`rate` is the figure for the judged texts, if there are any."""
    verdict: Verdict = "undecided"
    if rate is not None and rate["high"] <= bound:
        verdict = "pass"
    elif rate is not None and rate["low"] > bound:
        verdict = "fail"
    check = FlipCheck(
        bound=bound,
        verdict=verdict,
        of=compared.name,
        figure=rate,
        checks=[],
        doubts=[],
        rows=int(compared.judged.sum()),
        not_compared=compared.left_out(),
    )
    if len(np.unique(answers[compared.judged], axis=0)) == 1:
        doubt(check, ONE_ANSWER)
    return check


def conclude(
    requirements: Sequence[Judged], check: FlipCheck | None, doubts: Sequence[str], *, fails: bool
) -> Conclusion:
    """The verdict on the requirements and the flip check together. A model that `fails` does so even with neither."""
    together = [*requirements, check] if check else requirements
    for reason in doubts:
        doubt_passes(together, reason)
    found = conclusion(together)
    return Conclusion(verdict="fail", doubts=found["doubts"]) if fails else found


def one_answer_doubts(scores: Scores, label: np.ndarray | None) -> list[str]:
    """Such a model, or such a label of it, has no gaps and no flips. An unlabelled one may just be rare."""
    if scores.is_collapsed(label):
        return [NEARLY_ONE_ANSWER]
    if label is None or not scores.head.is_multi_label:
        return []
    stuck = np.array(scores.classes)[scores.stuck(label) & (label[0] != UNKNOWN)].tolist()
    return [f"Nearly every text got one answer on {listing(stuck)}. That is not a pass."] if stuck else []


def doubt_unlabelled(requirements: Sequence[RequirementResult], unlabelled: Sequence[str]) -> None:
    """A rule on error rates skips the labels that the data lacks, and so says nothing of them."""
    for requirement in requirements:
        judged = {check.get("class") for check in requirement["checks"]}
        if judged != {None} and (skipped := [name for name in unlabelled if name not in judged]):
            doubt(
                requirement, f"The data has no truth for {listing(skipped)}. To judge without, set exclude_undefined."
            )
