"""Other forms that an adjustment could take."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from evenhand.data.columns.attributes import crossed
from evenhand.fairness.contrasts.least_squares import banded
from evenhand.fairness.judging.checks import is_within
from evenhand.fairness.judging.requirements import Case
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.rejudging import rejudge
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.messages import doubts
from evenhand.messages.notice import Notice

# Crossed columns get a coefficient for so many rows, and have so many in all. A number is cut into so many bands.
ROWS_A_COEFFICIENT, MOST_CROSSED, MOST_BANDS = 20, 300, 8


def other_adjustments(case: Case) -> Iterator[Notice]:
    """Experience may be worth more in one grade than in another, and rows that lack a number are not alike in it."""
    if case.rule.basis != "adjusted" or case.spec.adjustment:
        return
    people = case.people
    crossing = with_interactions(people, case.spec)
    if crossing is not people and (found := _overturned(case, crossing)) is not None:
        yield doubts.columns_interact(list(people.adjusting), found)
    blanks = {name: np.isnan(one) for name, one in people.adjusting.items() if isinstance(one, np.ndarray)}
    is_blank = np.any([np.zeros(len(people), dtype=bool), *blanks.values()], axis=0)
    if FEWEST_CASES <= (rows := people.size(np.flatnonzero(is_blank))) < people.size():
        found = _overturned(case, people.selecting(~is_blank))
        if found is not None:
            yield doubts.rows_not_adjusted([name for name, one in blanks.items() if one.any()], rows, found)


def _overturned(case: Case, people: Predictions) -> doubts.Finding | None:
    """A fail is overturned only by a figure within the bound, and not by a wider interval."""
    verdict, found = rejudge(case.result, people, case.spec)
    is_enough = case.result["verdict"] == "pass" or (found and is_within(case.rule, found["value"]))
    return found if verdict != case.result["verdict"] and is_enough else None


def with_interactions(people: Predictions, spec: AuditSpec) -> Predictions:
    added = {} if spec.adjustment else {f"({' × '.join(names)})": one for names, one in crossings(people).items()}
    return replace(people, adjusting=people.adjusting | added) if added else people


def crossings(people: Predictions) -> dict[tuple[str, ...], pd.Categorical]:
    """The bands of two adjusting columns at once, for as many pairs as the rows can bear."""
    if len(people.adjusting) < 2:
        return {}
    room = min(people.size() // ROWS_A_COEFFICIENT, MOST_CROSSED)
    count = int(np.clip(np.sqrt(room / (len(people.adjusting) - 1) / 2), 2, MOST_BANDS))
    bands = {name: banded(column, people.sizes, count) for name, column in people.adjusting.items()}
    pairs = {names: crossed(*(bands[name] for name in names)) for names in combinations(bands, 2)}
    kept: dict[tuple[str, ...], pd.Categorical] = {}
    for names, cells in sorted(pairs.items(), key=lambda pair: len(pair[1].categories)):
        if (room := room - len(cells.categories)) >= 0:
            kept[names] = cells
    return kept
