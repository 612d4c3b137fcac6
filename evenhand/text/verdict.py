"""Which texts a flip rate is judged on, and when a text audit may not pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.core.results import Verdict
from evenhand.fairness.results import Interval, RequirementResult
from evenhand.fairness.verdict import UNLESS_FAILED, Doubt, always
from evenhand.messages.doubts import no_truth_for
from evenhand.messages.notice import Notice
from evenhand.messages.text_doubts import nearly_one_answer, twins_got_one_answer
from evenhand.text.columns import UNKNOWN, has_twin
from evenhand.text.results import WITH_TWIN, FlipCheck
from evenhand.text.scores import Scores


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


def flip_check(bound: float, rate: Interval | None, compared: Compared) -> FlipCheck:
    """`rate` is the figure for the judged texts, if there are any."""
    verdict: Verdict = "undecided"
    if rate is not None and rate["high"] <= bound:
        verdict = "pass"
    elif rate is not None and rate["low"] > bound:
        verdict = "fail"
    return FlipCheck(
        bound=bound,
        verdict=verdict,
        of=compared.name,
        figure=rate,
        checks=[],
        doubts=[],
        rows=int(compared.judged.sum()),
        not_compared=compared.left_out(),
    )


def one_answer_doubts(scores: Scores, label: np.ndarray | None, compared: Compared) -> Iterator[Doubt]:
    """Such a model, or such a label of it, has no gaps and no flips. An unlabelled one may just be rare."""
    if len(np.unique(scores.answers[compared.judged], axis=0)) == 1:
        yield Doubt(lambda one: [] if "rule" in one else [twins_got_one_answer()], UNLESS_FAILED, about_rules=False)
    if scores.is_collapsed(label):
        yield always(nearly_one_answer([]))
    elif label is not None and scores.head.is_multi_label:
        stuck = np.array(scores.classes)[scores.stuck(label) & (label[0] != UNKNOWN)].tolist()
        if stuck:
            yield always(nearly_one_answer(stuck))


def unlabelled_doubt(unlabelled: Sequence[str]) -> Doubt:
    """A rule on error rates skips the labels that the data lacks, and so says nothing of them."""

    def test(requirement: RequirementResult) -> Iterator[Notice]:
        judged = {check.get("class") for check in requirement["checks"]}
        if judged != {None} and (skipped := [name for name in unlabelled if name not in judged]):
            yield no_truth_for(skipped)

    return Doubt(test, UNLESS_FAILED)
