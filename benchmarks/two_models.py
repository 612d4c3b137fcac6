"""Two models on the same rows, whose true change in a range is known."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.simulation import ALPHA, covers
from evenhand.fairness.metrics.aucs import RankingByPerson
from evenhand.fairness.results import excludes_zero
from evenhand.fairness.stats.changes import Change, correlation
from evenhand.fairness.stats.proportions import Proportions

# A metric's name, one sample's change in it, and the true change in its range.
Trial = tuple[str, Change, float]


def courses(slices: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Where each slice stands before and after, from 0 to 1."""
    equal, spread = np.zeros(slices), np.linspace(0, 1, slices)
    one_pair = np.concatenate([[0], np.full(slices - 2, 0.5), [1]])
    return {
        "equal throughout": (equal, equal),
        "gap unchanged": (one_pair, one_pair),
        "gap halved": (spread, spread / 2),
        "gap closed": (one_pair, equal),
        "gap opened": (equal, spread),
        "gap reversed": (one_pair, 1 - one_pair),
        "small gap widened": (one_pair / 5, one_pair),
    }


def rate_changes(
    before: np.ndarray, after: np.ndarray, sizes: np.ndarray, shared: float, count: int
) -> Iterator[Trial]:
    """On a share `shared` of the rows the models agree as far as their rates allow. Elsewhere they are independent."""
    rng = np.random.default_rng(0)
    both = shared * np.minimum(before, after) + (1 - shared) * before * after
    cells = np.column_stack([both, before - both, after - both, 1 - before - after + both])
    for _ in range(count):
        by_both, by_old_only, by_new_only, _ = rng.multinomial(sizes, cells).T / sizes
        old, new = np.minimum(by_both + by_old_only, 1), np.minimum(by_both + by_new_only, 1)
        spread = np.sqrt(old * (1 - old) * new * (1 - new))
        phi = np.divide(by_both - old * new, spread, out=np.zeros(len(sizes)), where=spread > 0)
        change = Change(Proportions(old, sizes * 1.0), Proportions(new, sizes * 1.0), phi)
        yield "rate", change, float(np.ptp(after) - np.ptp(before))


def auc_changes(before: np.ndarray, after: np.ndarray, size: int, shared: float, count: int) -> Iterator[Trial]:
    """Normal scores, whose noise has the correlation `shared`. A slice that stands at 1 is scored higher, and worse."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(len(before)), size)
    label = np.tile(np.arange(size) < 0.4 * size, len(before))
    slices = np.split(np.arange(len(group)), len(before))
    means = [(0.7 * standing, 1.5 + 0.3 * standing) for standing in (before, after)]
    old_truth, new_truth = (_true_aucs(*of_model) for of_model in means)
    for _ in range(count):
        common, rankings = rng.standard_normal(len(group)), []
        for of_negatives, of_positives in means:
            noise = shared**0.5 * common + (1 - shared) ** 0.5 * rng.standard_normal(len(group))
            score = np.where(label, of_positives[group], of_negatives[group]) + noise
            rankings.append(RankingByPerson(score, label, np.ones(len(group)), None))
        found = [[ranking.measure(rows) for rows in slices] for ranking in rankings]
        influences = [[ranking.influences(rows) for ranking in rankings] for rows in slices]
        for name in old_truth:
            old, new = (Proportions.of([one[name] for one in of_model]) for of_model in found)
            correlations = np.array([correlation(was[name], now[name]) for was, now in influences])
            yield name, Change(old, new, correlations), float(np.ptp(new_truth[name]) - np.ptp(old_truth[name]))


def _true_aucs(of_negatives: np.ndarray, of_positives: np.ndarray) -> dict[str, np.ndarray]:
    # Entry [i, j] is the chance that a positive of slice i outscores a negative of slice j.
    wins = special.ndtr((of_positives[:, None] - of_negatives) / 2**0.5)
    return {"auc": wins.diagonal(), "bpsn_auc": (wins.sum(axis=0) - wins.diagonal()) / (len(wins) - 1)}


def range_change_results(trials: Iterable[Trial]) -> pd.DataFrame:
    """For each metric: how often the interval holds the truth, its mean width, and how often it excludes 0."""
    results = []
    for name, change, truth in trials:
        found = change.of_range(np.arange(len(change.value)), ALPHA)
        assert found["value"] is not None
        results.append((name, covers(found, truth), found["high"] - found["low"], excludes_zero(found)))
    return pd.DataFrame(results, columns=["metric", "coverage", "width", "sure"]).groupby("metric").mean()
