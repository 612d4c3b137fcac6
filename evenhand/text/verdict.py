"""Which texts a flip rate is judged on, and when a text audit may not pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evenhand.fairness.doubts import conclusion, doubt, doubt_passes
from evenhand.fairness.engine import Report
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
        has_twin, exempt = (rows["text"] != rows["twin"]).to_numpy(), rows["exempt"].to_numpy()
        # Where the swapped words lie beyond max_length, a text can't flip, however biased the model is.
        unread = np.all([one.truncated & (one.shifts == 0) for one in scores], axis=0)
        return cls(~has_twin, has_twin & exempt, has_twin & ~exempt & unread)

    @property
    def judged(self) -> np.ndarray:
        return ~(self.no_twin | self.exempt | self.cut_off)

    @property
    def name(self) -> str:
        """What the judged texts are called in the report."""
        spared = ["exempt"] * bool(self.exempt.any()) + ["cut before the swap"] * bool(self.cut_off.any())
        return f"{WITH_TWIN} that are not {' or '.join(spared)}" if spared else WITH_TWIN

    def left_out(self) -> dict[str, int]:
        return {reason: int(mask.sum()) for reason, mask in vars(self).items()}


def flip_check(bound: float, rate: dict[str, Any] | None, compared: Compared, answers: np.ndarray) -> dict[str, Any]:
    """`max_flip_rate` as a requirement. `rate` is the figure for the judged texts, if there are any."""
    verdict = "undecided"
    if rate is not None:
        verdict = "pass" if rate["high"] <= bound else "fail" if rate["low"] > bound else "undecided"
    check = {"bound": bound, "verdict": verdict, "of": compared.name, "figure": rate, "checks": [], "doubts": []}
    check |= {"rows": int(compared.judged.sum()), "not_compared": compared.left_out()}
    if len(np.unique(answers[compared.judged])) == 1:
        doubt(check, ONE_ANSWER)
    return check


def conclude(report: Report, check: dict[str, Any] | None, *, collapsed: bool) -> None:
    """Set the report's verdict and doubts from its requirements and the flip check together."""
    together = conclusion([*report["requirements"], *filter(None, [check])])
    if collapsed:
        # Such a model has no gaps and no flips. It fails even where nothing is required.
        doubt_passes(together, NEARLY_ONE_ANSWER)
        together["verdict"] = "fail"
    report |= {"verdict": together["verdict"], "doubts": together["doubts"]}
