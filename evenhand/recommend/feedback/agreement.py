"""How often each policy sides with the raters, on answers that none was tuned on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from evenhand.data.columns.attributes import intersect
from evenhand.data.splits import held_out_rows
from evenhand.raters.estimates import FEWEST_RATERS, ByRater, agreement
from evenhand.raters.feedback import Comparisons
from evenhand.recommend.feedback.preferences import OfferPairs, rater_groups
from evenhand.recommend.results import Agreement, GroupAgreement, PolicyAgreement

HELD_OUT_SHARE = 0.2
# With fewer comparisons, all are needed for learning.
FEWEST_TO_SHARE = 100
ALPHA = 0.05


@dataclass(frozen=True)
class HeldOutAnswers:
    """`whole` says whether they are all the answers of some raters. `units` are the training rows'."""

    pairs: OfferPairs
    whole: Literal["raters", "answers"]
    raters: pd.DataFrame | None
    units: np.ndarray

    def share_of(self, scores: np.ndarray) -> float | None:
        """Of the preferences that a table of training rows by items has too."""
        agreed = agreement(_comparisons(self.pairs, np.zeros(len(self.pairs), dtype=int)), self.pairs.margin(scores), 1)
        return float(agreed.means[0]) if agreed.counts[0] else None

    def agreement(self, policies: Iterable[tuple[str, np.ndarray]]) -> Agreement | None:
        """From each one's chances for the training rows. With too few raters, the unit is the customer or answer."""
        if not len(pairs := self.pairs.take(self.pairs.outcome != 0.5)):
            return None
        unit, names = pd.factorize(pairs.rater, sort=True)
        groups = rater_groups(self.raters, names)
        if not (is_by_rater := len(names) >= FEWEST_RATERS):
            unit, groups = pairs.occasions(self.units)[:, 0], []
        comparisons, everyone = _comparisons(pairs, unit), np.ones(unit.max() + 1, dtype=bool)
        agreed = {name: agreement(comparisons, np.sign(pairs.margin(one)), len(everyone)) for name, one in policies}

        def described(one: ByRater) -> PolicyAgreement:
            by_group = [
                GroupAgreement(
                    attribute=attribute,
                    group=name,
                    raters=int(members.sum()),
                    agreement=one.among(members).figure(ALPHA),
                )
                for attribute, name, members in groups
            ]
            return PolicyAgreement(overall=one.among(everyone).figure(ALPHA), groups=by_group)

        return Agreement(
            held_out=self.whole,
            is_by_rater=is_by_rater,
            raters=len(names),
            comparisons=len(pairs),
            policies={name: described(one) for name, one in agreed.items()},
            gain=described(agreed["feedback"].minus(agreed["ppo"])),
        )


def _comparisons(pairs: OfferPairs, unit: np.ndarray) -> Comparisons:
    return Comparisons(unit, pairs.actions[:, 0], pairs.actions[:, 1], pairs.outcome)


def hold_out(
    pairs: OfferPairs, raters: pd.DataFrame | None, units: np.ndarray, seed: int
) -> tuple[OfferPairs, HeldOutAnswers]:
    """The comparisons to learn from, and the rest: some raters of each group or, where they are few, some customers.

    A comparison of a held-out rating with another one is in neither.
    """
    rater, names = pd.factorize(pairs.rater, sort=True)
    if by_rater := len(names) >= FEWEST_RATERS / HELD_OUT_SHARE:
        unit = np.column_stack([rater, rater])
        strata = np.zeros(len(names), dtype=int) if raters is None else intersect(raters.loc[names])[0]
    else:
        unit = pairs.occasions(units)
        strata = np.zeros(unit.max() + 1, dtype=int)
    is_held = held_out_rows(strata, None, HELD_OUT_SHARE, seed)[unit] & (len(pairs) >= FEWEST_TO_SHARE)
    held = HeldOutAnswers(pairs.take(is_held.all(axis=1)), "raters" if by_rater else "answers", raters, units)
    return pairs.take(~is_held.any(axis=1)), held
