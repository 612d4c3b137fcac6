"""Does the feedback depend on the customer's group beyond what the context explains, and whose does?

The test correlates what the context leaves unexplained in the verdict with what it leaves unexplained in the
group (the generalised covariance measure of Shah and Peters 2020). It stays valid when either model is a little
off. A stereotype that acts only through proxies is part of the context, so it can't be seen here.
"""

import numpy as np
import pandas as pd
from scipy import sparse, special

from evenhand.fairness.stats.multiplicity import holm
from evenhand.recommend.comparisons import Comparisons
from evenhand.recommend.preference import pair_design
from evenhand.recommend.results import AttributeLean, RaterLean
from evenhand.recommend.world import World

ALPHA = 0.05


def audit_feedback(
    train: World, sensitive: pd.DataFrame, units: np.ndarray, comparisons: Comparisons, held_out: np.ndarray
) -> list[AttributeLean]:
    """One result for each attribute. `held_out` comes from a preference model without a group term."""
    results = []
    residual = comparisons.outcome - held_out
    customer = units[comparisons.rows[:, 0]]
    for attribute, column in sensitive.items():
        group = pd.factorize(column, sort=True)[0]
        groups = np.zeros((train.membership.shape[1], group.max() + 1))
        groups[train.slice, group] = 1
        surprise = (groups[train.slice] - train.membership @ groups)[:, 1:]
        if not surprise.size:
            continue
        design = pair_design(surprise, comparisons, train.rewards.shape[1])
        pulls = sparse.csr_array(design * residual[:, None])
        names = np.unique(comparisons.rater)
        masks = [comparisons.rater == name for name in names]
        adjusted = holm(np.array([_p_value(pulls[mask], customer[mask]) for mask in masks]))
        raters = [
            RaterLean(
                rater=str(name),
                comparisons=int(mask.sum()),
                p_holm=float(p),
                differs=bool(p < ALPHA),
                lean=_lean(design[mask], pulls[mask]),
            )
            for name, mask, p in zip(names, masks, adjusted, strict=True)
        ]
        p_value = _p_value(pulls, customer)
        lean = _lean(design, pulls)
        results.append(
            AttributeLean(attribute=attribute, p_value=p_value, differs=p_value < ALPHA, lean=lean, raters=raters)
        )
    return results


def _lean(design: sparse.csr_array, pulls: sparse.csr_array) -> float:
    """The most that the group shifts any action's chance of being preferred."""
    return float(np.max(abs(pulls.sum(axis=0)) / (design.power(2).sum(axis=0) + 1)))


def _p_value(pulls: sparse.csr_array, customer: np.ndarray) -> float:
    """A score test whose variance treats each customer's comparisons as one observation."""
    index = np.unique(customer, return_inverse=True)[1]
    by_customer = sparse.csr_array((np.ones(len(index)), (index, np.arange(len(index))))) @ pulls
    # Most of a large catalogue is in no comparison.
    by_customer = by_customer[:, np.unique(by_customer.indices)]
    if not by_customer.shape[1]:
        return 1.0
    spread, axes = np.linalg.eigh((by_customer.T @ by_customer).toarray())
    real = spread > max(1e-9 * spread.max(), 1e-12)
    statistic = ((by_customer.sum(axis=0) @ axes[:, real]) ** 2 / spread[real]).sum()
    return float(special.chdtrc(real.sum(), statistic)) if real.any() else 1.0
