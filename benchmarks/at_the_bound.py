"""Verdicts on counts whose true rates are known: how often they are wrong, and how many rows a pass takes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.simulation import ALPHA
from evenhand.fairness.results import Figure
from evenhand.fairness.stats.deciding import ComparedPairs, deciding_interval
from evenhand.fairness.stats.gaps import joint_gap
from evenhand.fairness.stats.proportions import Proportions


class Kind(NamedTuple):
    """A kind of rule. A second metric is equal in all slices and known precisely, so it seldom stops a wrong pass."""

    is_ratio: bool = False
    metrics: int = 1
    reference: int | None = None


KINDS = {
    "gap": Kind(),
    "ratio": Kind(is_ratio=True),
    "equalised odds": Kind(metrics=2),
    "gap vs reference": Kind(reference=0),
    "ratio vs reference": Kind(is_ratio=True, reference=0),
}
PRECISE = 100_000


def draw(rng: np.random.Generator, rates: np.ndarray, sizes: np.ndarray) -> Proportions:
    return Proportions(rng.binomial(sizes, rates) / sizes, sizes * 1.0)


def check_interval(kind: Kind, metrics: list[Proportions]) -> Figure:
    parts = [ComparedPairs(one, kind.reference) for one in metrics]
    return deciding_interval(parts, ALPHA, ALPHA, is_ratio=kind.is_ratio)


def wrong_verdicts(kind: Kind, rates: np.ndarray, sizes: np.ndarray, trials: int) -> pd.Series:
    """The bound is the true figure, where either verdict is nearest to being wrong. The first rate is the lowest."""
    rng, passes, fails = np.random.default_rng(0), 0, 0
    truth = rates[0] / rates.max() if kind.is_ratio else rates.max() - rates[0]
    for _ in range(trials):
        others = [draw(rng, np.full(len(rates), 0.3), np.full(len(rates), PRECISE)) for _ in range(kind.metrics - 1)]
        found = check_interval(kind, [draw(rng, rates, sizes), *others])
        if found["value"] is not None:
            passes += found["low"] >= truth if kind.is_ratio else found["high"] <= truth
            fails += found["high"] < truth if kind.is_ratio else found["low"] > truth
    return pd.Series({"pass": passes / trials, "fail": fails / trials})


def rows_to_pass(kind: Kind, rates: np.ndarray, bound: float, trials: int, *, corrected: bool = False) -> int:
    """The rows a slice at which four samples in five pass. `corrected` judges by the interval for all pairs at once."""

    def passes(rng: np.random.Generator, size: int) -> bool:
        metrics = [draw(rng, rates, np.full(len(rates), size)) for _ in range(kind.metrics)]
        found = joint_gap(metrics, ALPHA, is_ratio=kind.is_ratio) if corrected else check_interval(kind, metrics)
        return found["value"] is not None and (found["low"] >= bound if kind.is_ratio else found["high"] <= bound)

    def is_enough(size: int) -> bool:
        rng = np.random.default_rng(0)
        return sum(passes(rng, size) for _ in range(trials)) >= 0.8 * trials

    return _least(is_enough, 100, 30_000)


def _least(is_enough: Callable[[int], bool], too_few: int, enough: int) -> int:
    while enough > 1.02 * too_few:
        middle = round((too_few * enough) ** 0.5)
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return enough
