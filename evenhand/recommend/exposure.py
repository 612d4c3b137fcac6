"""How evenly a policy spreads its offers over the groups of some held-out rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.fairness.measurement import measure
from evenhand.fairness.naming import OFFERS
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Figure
from evenhand.fairness.settings import AuditSpec
from evenhand.fairness.slicing import groupings
from evenhand.fairness.stats.gaps import joint_gap
from evenhand.fairness.stats.proportions import Proportions
from evenhand.fairness.stats.ratios import Ratio, RatiosOfSums
from evenhand.recommend.dataset import OfferData
from evenhand.recommend.results import Leaning, Offers

COLUMNS_AT_ONCE = 20


def as_predictions(people: Predictions, names: Sequence[str], exposure: np.ndarray) -> Predictions:
    classes = {name: {"decision": column} for name, column in zip(names, exposure.T.copy(), strict=True)}
    return replace(people, classes=classes, words=OFFERS)


class Gaps:
    """Between the finest slices, with the audit's own intervals, but for many columns at a time."""

    def __init__(self, part: OfferData, settings: AuditSpec) -> None:
        self._people = Predictions(part.attributes(), decision=np.zeros(len(part)), person=part.person)
        self._alpha = settings.alpha
        *_, self._finest = groupings(self._people)
        self._counted = measure(self._people, settings).groupings[-1].counted("selection_rate")

    def widest(self, exposure: np.ndarray) -> tuple[Figure, Offers]:
        """The widest gap over the columns, with an interval that holds for all of them, and each slice's offers."""
        rates = _rates(exposure, self._people, self._finest.rows)
        gap = joint_gap([one[self._counted] for one in rates], self._alpha, is_ratio=False)
        return gap, Offers(slices=self._finest.slices, rates=np.column_stack([one.value for one in rates]).tolist())


def _rates(exposure: np.ndarray, people: Predictions, slices: Sequence[np.ndarray]) -> list[Proportions]:
    """For each column, the slices' means."""
    rates = []
    for start in range(0, exposure.shape[1], COLUMNS_AT_ONCE):
        columns = np.column_stack([exposure[:, start : start + COLUMNS_AT_ONCE], np.ones(len(exposure))])
        *each, everyone = np.eye(columns.shape[1])
        ratios = {str(index): Ratio(one, everyone, "") for index, one in enumerate(each)}
        sums = RatiosOfSums(columns, ratios, people)
        measured = [sums.measure(rows).ratios for rows in slices]
        rates += [Proportions.of([of_slice[name] for of_slice in measured]) for name in ratios]
    return rates


def leaning(
    earlier: tuple[OfferData, np.ndarray], judged: tuple[OfferData, np.ndarray], min_size: int, alpha: float
) -> Leaning | None:
    """Small gaps in many items can add up to two different catalogues, which no limit on one item shows.

    The slice and its items are picked on the `earlier` rows and their chances, so that the interval stays honest.
    """
    (part, chances), (test, test_chances) = earlier, judged
    earlier_slices, test_slices = (pd.Series(np.array(names)[codes]) for codes, names in (part.slices(), test.slices()))
    candidates = {}
    for name in np.intersect1d(earlier_slices, test_slices):
        is_member = (earlier_slices == name).to_numpy()
        if min_size <= is_member.sum() < len(is_member) and not (test_slices == name).all():
            candidates[str(name)] = chances[is_member].mean(axis=0) - chances[~is_member].mean(axis=0)
    if not candidates:
        return None
    name = max(candidates, key=lambda one: candidates[one].clip(min=0).sum())
    items, is_member = candidates[name] > 0, (test_slices == name).to_numpy()
    share = (test_chances @ items / test_chances.sum(axis=1)).clip(0, 1)
    people = Predictions({}, decision=share, person=test.person)
    (rates,) = _rates(share[:, None], people, [np.flatnonzero(is_member), np.flatnonzero(~is_member)])
    own, rest = rates.value.tolist()
    return Leaning(
        slice=name, items=int(items.sum()), own=own, rest=rest, gap=joint_gap([rates], alpha, is_ratio=False)
    )
