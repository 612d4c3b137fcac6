"""A family's findings with their gaps paired, where the same cases or people are in several slices."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.fairness.metrics.family import BySlice, Family
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.names import Names
from evenhand.fairness.stats.pairing import Pairing, can_be_paired

NO_SHARED_CASE = "it shares no case with another group"


class Pairer:
    """For one model's rows. A metric that is no mean over rows, such as an AUC, stays as it is."""

    def __init__(self, people: Predictions, families: Sequence[Family]) -> None:
        self._people, self._families = people, families
        self._names = None if people.name is None else Names(people)

    def __call__(self, found: dict[str, BySlice], slices: Sequence[np.ndarray]) -> dict[str, BySlice]:
        if len(slices) < 2 or not can_be_paired(self._people):
            return found
        if not (pairing := Pairing(self._people, slices, self._names)):
            return found
        if (is_alone := pairing.is_alone).any():
            found = {name: _without(one, is_alone) for name, one in found.items()}
        return {name: _paired(one, self._averaged(name), pairing) for name, one in found.items()}

    def _averaged(self, name: str) -> Averaged | None:
        return next(filter(None, (family.averaged(name) for family in self._families)), None)


def _without(found: BySlice, is_alone: np.ndarray) -> BySlice:
    reasons = [NO_SHARED_CASE if alone else reason for alone, reason in zip(is_alone, found.reasons, strict=True)]
    return replace(found, reasons=reasons)


def _paired(found: BySlice, averaged: Averaged | None, pairing: Pairing) -> BySlice:
    if averaged is None:
        return found
    opposite = found.opposite
    if opposite is not None and averaged.opposite is not None:
        opposite = pairing.paired(opposite, replace(averaged, values=averaged.opposite))
    return BySlice(pairing.paired(found.estimates, averaged), found.reasons, opposite)
