"""Which texts a flip rate is judged on, and when a text audit may not pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.core.results import Verdict
from evenhand.fairness.doubts import conclusion, doubt, doubt_passes
from evenhand.fairness.results import Conclusion, Interval, Judged
from evenhand.text.results import FlipCheck
from evenhand.text.scores import Scores

WITH_TWIN = "texts with a twin"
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
        has_twin = (rows["text"] != rows["twin"]).to_numpy()
        exempt = rows["exempt"].to_numpy()
        # Where the swapped words lie beyond max_length, a text can't flip, however biased the model is.
        unread = np.all([one.truncated & (one.shifts == 0) for one in scores], axis=0)
        return cls(~has_twin, has_twin & exempt, has_twin & ~exempt & unread)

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
    if len(np.unique(answers[compared.judged])) == 1:
        doubt(check, ONE_ANSWER)
    return check


def conclude(requirements: Sequence[Judged], check: FlipCheck | None, *, collapsed: bool) -> Conclusion:
    """The verdict on the requirements and the flip check together."""
    together = [*requirements, check] if check else requirements
    if not collapsed:
        return conclusion(together)
    # Such a model has no gaps and no flips. It fails even where nothing is required.
    doubt_passes(together, NEARLY_ONE_ANSWER)
    return Conclusion(verdict="fail", doubts=conclusion(together)["doubts"])
