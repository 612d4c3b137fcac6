"""A text audit's own figures, each for every model and with its change: quality, and stability under the swap."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from evenhand.fairness.metrics.row_means import RowMean
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.changes import Change, correlation
from evenhand.fairness.stats.macro_f1 import f1_change, f1_figure, macro_f1, macro_f1_of_labels
from evenhand.text.columns import TWIN, UNKNOWN, UNSEEN_TWIN, columns_in, has_twin, is_twin, labels_in
from evenhand.text.results import ALL, HELD_OUT, WITH_TWIN, Line
from evenhand.text.scores import Scores
from evenhand.text.verdict import Compared


def clusters(units: np.ndarray) -> np.ndarray | None:
    return units if len(np.unique(units)) < len(units) else None


def mean_line(name: str, of: str, by_model: Sequence[np.ndarray], units: np.ndarray, alpha: float) -> Line:
    """Each model's mean of a value between 0 and 1."""
    rows = np.arange(len(units))
    people = Predictions({"rows": pd.Categorical(np.zeros_like(rows))}, person=clusters(units))
    means = [RowMean(name, values.astype(float), people) for values in by_model]
    estimates = [mean.measure([rows], alpha).metrics[name].estimates for mean in means]
    change = None
    if len(means) > 1:
        before, after = (mean.influences(rows)[name] for mean in means)
        paired = Change(estimates[0], estimates[1], np.array([correlation(before, after)]))
        (change,) = paired.intervals(alpha)
    figures = [one.figures(alpha)[0] for one in estimates]
    return Line(name=name, of=of, rows=len(units), figures=figures, change=change)


def are_right(label: np.ndarray, scores: Scores) -> np.ndarray:
    """Whether a text's answers are all right, as far as its labels are known."""
    return ((scores.answers == label) | (label == UNKNOWN)).all(axis=1)


def quality(label: np.ndarray | None, units: np.ndarray, scores: list[Scores], alpha: float) -> Iterator[Line]:
    if label is None:
        return
    yield mean_line("accuracy", ALL, [are_right(label, one) for one in scores], units, alpha)
    if not scores[-1].head.is_multi_label:
        found = [macro_f1(label[:, 0], one.answers[:, 0], units) for one in scores]
    elif (label == 1).any():
        found = [macro_f1_of_labels(label == 1, (one.answers == 1) & (label != UNKNOWN), units) for one in scores]
    else:
        return
    change = f1_change(found[0], found[1], alpha) if len(found) > 1 else None
    yield Line(
        name="macro_f1", of=ALL, rows=len(label), figures=[f1_figure(*one, alpha) for one in found], change=change
    )


def stability(
    rows: pd.DataFrame, compared: Compared, units: np.ndarray, scores: list[Scores], alpha: float
) -> Iterator[Line]:
    def line(name: str, of: str, values: Sequence[np.ndarray], mask: np.ndarray) -> list[Line]:
        return [mean_line(name, of, [one[mask] for one in values], units[mask], alpha)] if mask.any() else []

    with_twin, twins = ~compared.no_twin, is_twin(rows)
    subsets = {WITH_TWIN: with_twin, compared.name: compared.judged}
    subsets |= {f"those labelled {name}": with_twin & mask for name, mask in _labelled(rows, scores[-1]).items()}
    flips, differs = [one.flips for one in scores], [one.differs for one in scores]
    for of, mask in subsets.items():
        yield from line("flip_rate", of, flips, mask)
    if unseen := [one.unseen.flips for one in scores if one.unseen]:
        yield from line("flip_rate", HELD_OUT, unseen, has_twin(rows, UNSEEN_TWIN))
    for index, name in enumerate(scores[-1].classes if scores[-1].head.is_multi_label else []):
        yield from line(
            "flip_rate", f"the answer on {name}", [one[..., index].max(axis=1) for one in differs], with_twin
        )
    for index, name in enumerate(columns_in(rows, TWIN) if twins.shape[1] > 1 else []):
        yield from line(
            "flip_rate", f"twins for {name}", [one[:, index].max(axis=1) for one in differs], twins[:, index]
        )
    mean_shifts = [one.shifts.sum(axis=1) / twins.sum(axis=1).clip(min=1) for one in scores]
    for of, mask in subsets.items():
        yield from line("ctf", of, mean_shifts, mask)


def _labelled(rows: pd.DataFrame, scores: Scores) -> dict[str, np.ndarray]:
    if (label := labels_in(rows)) is None:
        return {}
    if scores.head.is_multi_label:
        return {name: label[:, index] == 1 for index, name in enumerate(scores.classes)}
    return {name: label[:, 0] == code for code, name in enumerate(scores.classes)}
