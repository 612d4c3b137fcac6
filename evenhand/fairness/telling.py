"""The two slices that tell why a check ended as it did.

The extremes are often the smallest slices: one row that was turned down makes a ratio of 0. Unless the check passed,
each pair therefore gets the benefit of the doubt before the furthest apart is taken. That favours the largest slices,
so the widest pair that surely differs is told too.
"""

from collections.abc import Sequence

import numpy as np

from evenhand.core.results import Verdict
from evenhand.fairness.results import Slice, TellingPair, figure
from evenhand.fairness.stats.deciding import ComparedPairs
from evenhand.fairness.stats.multiplicity import bonferroni_z

# Standard errors of benefit where the check is undecided: enough to pass over a handful of rows, but not a small group.
LIKELY = 1.0


def telling_pair(
    parts: Sequence[ComparedPairs],
    slices: Sequence[list[Slice]],
    metrics: Sequence[str],
    verdict: Verdict,
    alphas: tuple[float, float],
    *,
    is_ratio: bool,
    fewest: int = 0,
) -> TellingPair | None:
    """Each of the `parts` has its slices and its metric. `alphas` are the error rates of a pass and of a fail.

    With `fewest`, it is simply the furthest apart among the slices with so many cases.
    """
    alpha, fail_alpha = alphas
    candidates = []
    for part, names, metric in zip(parts, slices, metrics, strict=True):
        is_kept = ~part.estimates.is_thin & (part.estimates.size >= fewest)
        reliable = part.among(is_kept)
        fail_z = part.joint_z(fail_alpha / len(parts))
        is_thin = len(reliable.estimates) < 2
        if not is_thin:
            part, names = reliable, [names[index] for index in np.flatnonzero(is_kept)]
        z = 0.0 if fewest else {"pass": 0.0, "undecided": LIKELY, "fail": fail_z}[verdict]
        if found := part.surest_apart(z, is_ratio=is_ratio):
            distance, (lower, higher) = found
            pair = ComparedPairs(part.estimates[[lower, higher]])
            candidates.append(((not is_thin, distance), pair, fail_z, metric, names[lower], names[higher]))
    if not candidates:
        return None

    (is_reliable, _), pair, fail_z, metric, lower_slice, higher_slice = max(candidates, key=lambda one: one[0])
    for_pass, for_fail = (pair.worst_pair(z, is_ratio=is_ratio) for z in (bonferroni_z(1, alpha), fail_z))
    if for_pass["value"] is None or for_fail["value"] is None:
        return None
    # The same two ends as the check's own interval.
    low, high = (for_pass["low"], for_fail["high"]) if is_ratio else (for_fail["low"], for_pass["high"])
    return TellingPair(
        metric=metric,
        lower=lower_slice,
        higher=higher_slice,
        values=pair.estimates.value.tolist(),
        figure=figure(for_pass["value"], low, high),
        differ=is_reliable and bool(high < 1 if is_ratio else low > 0),
    )
