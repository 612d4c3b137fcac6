"""The paired gaps in mean score, which show a preference that is too slight to change a decision."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from evenhand.fairness.metrics.family import by_slice
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import ScoreGap, figure
from evenhand.fairness.slicing import Grouping, groupings
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.multiplicity import all_pairs_z, bonferroni_z
from evenhand.fairness.stats.names import Names
from evenhand.fairness.stats.pairing import Pairing

# A grouping keeps this many of its pairs, which is all for eight slices.
MOST_PAIRS = 28
# The sign test is a second chance to find a preference, so it gets only this share of the error rate.
FOR_SIGNS = 0.2


def score_gaps(people: Predictions, names: Names | None, spec: AuditSpec) -> list[ScoreGap]:
    """Grouping by grouping, the surest first. A pair with too few cases for an interval is left out."""
    compared = [grouping for grouping in groupings(people) if len(grouping.slices) > 1]
    return [gap for one in compared for gap in _gaps(people, one, names, spec.alpha, spec.alpha / len(compared))]


def _gaps(
    people: Predictions, grouping: Grouping, names: Names | None, alpha: float, joint_alpha: float
) -> Iterator[ScoreGap]:
    assert people.figures is not None
    scores, pairing = Averaged(people.figures.astype(float)), Pairing(people, grouping.rows, names)
    means = pairing.paired(by_slice(scores, people, grouping.rows, "").estimates, scores)
    differences, floors = means.distances(is_ratio=False), means.difference_floors(bonferroni_z(1, alpha))
    joint_floors = means.difference_floors(all_pairs_z(len(means), joint_alpha))
    is_first = np.where(differences == 0, np.triu(np.ones_like(differences), 1), differences) > 0
    pairs = np.argwhere(is_first & means.has_enough)
    wins = pairing.wins(scores.values)
    for higher, lower in sorted(pairs.tolist(), key=lambda pair: -joint_floors[*pair])[:MOST_PAIRS]:
        favour = wins[higher, lower], wins[lower, higher]
        # A sign test, in which one person's cases count as one.
        won, lost = np.array(favour) * min(means.cases[higher, lower] / pairing.shared[higher, lower], 1)
        p_value = 2 * special.betainc(won, lost + 1, 0.5) if won > lost else 1.0
        yield ScoreGap(
            by=grouping.by,
            higher=grouping.slices[higher],
            lower=grouping.slices[lower],
            difference=figure(differences[higher, lower], floors[higher, lower], -floors[lower, higher]),
            cases=int(pairing.shared[higher, lower]),
            favour=list(map(int, favour)),
            differ=bool(joint_floors[higher, lower] > 0),
            lopsided=bool(p_value < FOR_SIGNS * joint_alpha / len(pairs)),
        )
