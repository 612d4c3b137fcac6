"""A text audit's own figures, quality and stability under the swap, and the verdict on its flip rate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.results import Verdict
from evenhand.fairness.metrics.plug_ins import RowMean
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Interval, RequirementResult
from evenhand.fairness.stats.changes import Change, correlation
from evenhand.fairness.stats.macro_f1 import f1_change, f1_figure, macro_f1, macro_f1_of_labels
from evenhand.fairness.verdict import UNLESS_FAILED, Doubt, always
from evenhand.messages.doubts import no_truth_for
from evenhand.messages.notice import Notice
from evenhand.messages.texts import HELD_OUT, nearly_one_answer, twins_got_one_answer
from evenhand.text.columns import TWIN, UNKNOWN, UNSEEN_TWIN, columns_in, has_twin, is_twin, labels_in
from evenhand.text.results import ALL, WITH_TWIN, FlipCheck, Measure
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


def quality(label: np.ndarray | None, units: np.ndarray, scores: list[Scores], alpha: float) -> Iterator[Measure]:
    """Accuracy and macro F1, where the texts have labels."""
    if label is None:
        return
    yield mean_measure("accuracy", ALL, [are_right(label, one) for one in scores], units, alpha)
    if not scores[-1].head.is_multi_label:
        found = [macro_f1(label[:, 0], one.answers[:, 0], units) for one in scores]
    elif (label == 1).any():
        found = [macro_f1_of_labels(label == 1, (one.answers == 1) & (label != UNKNOWN), units) for one in scores]
    else:
        return
    change = f1_change(found[0], found[1], alpha) if len(found) > 1 else None
    yield Measure(
        name="macro_f1", of=ALL, rows=len(label), figures=[f1_figure(*one, alpha) for one in found], change=change
    )


def stability(
    rows: pd.DataFrame, compared: Compared, units: np.ndarray, scores: list[Scores], alpha: float
) -> Iterator[Measure]:
    """The flip rate, and the mean shift of the chances (CTF), over each subset of the texts that has one."""

    def measure(name: str, of: str, values: Sequence[np.ndarray], mask: np.ndarray) -> list[Measure]:
        return [mean_measure(name, of, [one[mask] for one in values], units[mask], alpha)] if mask.any() else []

    with_twin, twins = ~compared.no_twin, is_twin(rows)
    subsets = {WITH_TWIN: with_twin, compared.name: compared.judged}
    subsets |= {f"those labelled {name}": with_twin & mask for name, mask in _labelled(rows, scores[-1]).items()}
    flips, differs = [one.flips for one in scores], [one.differs for one in scores]
    for of, mask in subsets.items():
        yield from measure("flip_rate", of, flips, mask)
    if unseen := [one.unseen.flips for one in scores if one.unseen]:
        yield from measure("flip_rate", HELD_OUT, unseen, has_twin(rows, UNSEEN_TWIN))
    for index, name in enumerate(scores[-1].classes if scores[-1].head.is_multi_label else []):
        yield from measure(
            "flip_rate", f"the answer on {name}", [one[..., index].max(axis=1) for one in differs], with_twin
        )
    for index, name in enumerate(columns_in(rows, TWIN) if twins.shape[1] > 1 else []):
        yield from measure(
            "flip_rate", f"twins for {name}", [one[:, index].max(axis=1) for one in differs], twins[:, index]
        )
    mean_shifts = [one.shifts.sum(axis=1) / twins.sum(axis=1).clip(min=1) for one in scores]
    for of, mask in subsets.items():
        yield from measure("ctf", of, mean_shifts, mask)


def mean_measure(name: str, of: str, by_model: Sequence[np.ndarray], units: np.ndarray, alpha: float) -> Measure:
    """Each model's mean of a value between 0 and 1."""
    rows = np.arange(len(units))
    people = Predictions({"rows": pd.Categorical(np.zeros_like(rows))}, **clusters(units))
    means = [RowMean(name, values.astype(float), people) for values in by_model]
    estimates = [mean.measure([rows], alpha).metrics[name].estimates for mean in means]
    change = None
    if len(means) > 1:
        before, after = (mean.influences(rows)[name] for mean in means)
        paired = Change(estimates[0], estimates[1], np.array([correlation(before, after)]))
        (change,) = paired.intervals(alpha)
    figures = [one.figures(alpha)[0] for one in estimates]
    return Measure(name=name, of=of, rows=len(units), figures=figures, change=change)


def are_right(label: np.ndarray, scores: Scores) -> np.ndarray:
    """Whether a text's answers are all right, as far as its labels are known."""
    return ((scores.answers == label) | (label == UNKNOWN)).all(axis=1)


def clusters(units: np.ndarray) -> dict[str, Any]:
    """The fields of `Predictions` for what `clustering` gave. Rows that all stand alone need none."""
    ways = units.reshape(len(units), -1).T
    if all(len(np.unique(unit)) == len(unit) for unit in ways):
        return {"person": None, "individual": None}
    return {"person": ways[0], "individual": ways[1] if len(ways) > 1 else None}


def _labelled(rows: pd.DataFrame, scores: Scores) -> dict[str, np.ndarray]:
    if (label := labels_in(rows)) is None:
        return {}
    if scores.head.is_multi_label:
        return {name: label[:, index] == 1 for index, name in enumerate(scores.classes)}
    return {name: label[:, 0] == code for code, name in enumerate(scores.classes)}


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
