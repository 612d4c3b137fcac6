"""The slices that a fix works with, from people's attributes, whether those are known or only probabilities."""

from dataclasses import replace
from itertools import product, starmap, zip_longest

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.data.columns.attributes import intersect
from evenhand.fairness.analyses.estimated.estimators import joint_membership
from evenhand.fairness.forecast import Compared
from evenhand.fairness.predictions import UNKNOWN, Membership, Predictions
from evenhand.mitigate.rows import Rows, hard_membership


def attribute_slices(people: Predictions) -> tuple[np.ndarray, list[str]]:
    """Each row's slice of the known attributes by its number, and the slices' names."""
    return intersect(pd.DataFrame(people.attributes, index=range(len(people))))


def finest_slices(people: Predictions) -> tuple[np.ndarray, int]:
    """Every known slice that an audit compares, in any stratum or named group, is a union of these."""
    strata = [] if people.stratum is None else [people.stratum]
    codes = [*(values.codes for values in (*people.attributes.values(), *strata)), *people.named.values()]
    codes += people.absent.values()
    slices = np.zeros(len(people), dtype=np.int64)
    for own in codes:
        slices = pd.factorize(slices * (int(own.max(initial=0)) + 1) + own, sort=True)[0]
    return slices, int(slices.max(initial=-1)) + 1


def with_estimated_groups(
    slices: np.ndarray, names: list[str], people: Predictions
) -> tuple[sparse.csr_array, list[str]]:
    """Each row's share in these known slices, crossed with any estimated groups. A true value counts in full."""
    if not people.estimated:
        return hard_membership(slices, len(names)), names
    joint = joint_membership([*map(_with_true_values, people.estimated.values())])
    membership = _crossed(slices, len(names), joint.chances)
    names = joint.groups if len(names) == 1 else [" × ".join(pair) for pair in product(names, joint.groups)]
    is_possible = np.flatnonzero(membership.sum(axis=0))
    return membership[:, is_possible], [names[index] for index in is_possible]


def summed_slices(people: Predictions) -> sparse.csr_array:
    """Shares of the rows, from whose sums every figure of an audit follows, by every estimator.

    The regression and the weighted estimate are both linear in the probabilities. The corrected one also needs what its
    weights add to those, which may be negative.
    """
    slices, count = finest_slices(people)
    if not people.estimated:
        return hard_membership(slices, count)
    memberships = list(people.estimated.values())
    added = [one.corrected - one.chances for one in memberships if one.corrected is not None]
    return _crossed(slices, count, np.column_stack([joint_membership(memberships).chances, *added]))


def compared_slices(one: Compared, rows: Rows) -> np.ndarray:
    """Each slice that is compared, and then their whole stratum, as multiples of the slices of these `rows`."""
    return np.array([*starmap(rows.in_slices, zip_longest([*one.rows, one.among], one.factors or ()))])


def drawn_slices(membership: sparse.csr_array, seed: int) -> np.ndarray:
    """One slice for each row, by its shares. That will do wherever a rough idea of the slices is enough."""
    if membership.nnz == membership.shape[0]:
        return membership.indices
    luck = np.random.default_rng(seed).random((membership.shape[0], 1))
    return (membership.toarray().cumsum(axis=1)[:, :-1] < luck).sum(axis=1)


def _with_true_values(membership: Membership) -> Membership:
    if membership.known is None:
        return membership
    is_known = membership.known != UNKNOWN
    return replace(membership, chances=np.where(is_known[:, None], membership.truth, membership.chances))


def _crossed(slices: np.ndarray, count: int, shares: np.ndarray) -> sparse.csr_array:
    rows, groups = np.nonzero(shares)
    places = rows, slices[rows] * shares.shape[1] + groups
    return sparse.csr_array((shares[rows, groups], places), shape=(len(slices), count * shares.shape[1]))
