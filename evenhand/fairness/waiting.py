"""The whole funnel, when some people reached a stage and have no result there.

Leaving them out would lower their group's rate, since they all passed the stages before and those who did not stay in.
So, as in Kaplan and Meier's estimate, others of their group who got a result at that stage stand in for them.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.data.columns.attributes import intersect
from evenhand.fairness.predictions import Predictions

STAND_INS = (
    "In the whole funnel, people without a result at a stage are taken to fare like the rest of their group there."
)


def has_waiting(predictions: Predictions) -> bool:
    return bool(predictions.stages) and "decision" in predictions.absent


def with_stand_ins(predictions: Predictions) -> Predictions:
    """With weights that make up for the waiting. If a whole cell is waiting at a stage, all its rows are left out."""
    groups = [*predictions.attributes.values(), *([] if predictions.stratum is None else [predictions.stratum])]
    cell, _ = intersect(pd.DataFrame({str(index): values for index, values in enumerate(groups)}))
    weight = predictions.weights
    factor, is_unknown = np.ones(len(predictions)), predictions.absent["decision"].copy()
    reached = np.ones(len(predictions), dtype=bool)
    for passed in predictions.stages.values():
        has_result = ~np.isnan(passed)
        arrived, answered = (np.bincount(cell, weight * rows) for rows in (reached, has_result))
        factor[has_result] *= (arrived / np.where(answered > 0, answered, 1))[cell[has_result]]
        is_unknown |= ((arrived > 0) & (answered == 0))[cell]
        reached = passed == 1
    squares = None if predictions.squares is None else predictions.squares * factor**2
    absent = predictions.absent | {"decision": is_unknown}
    return replace(predictions, weight=weight * factor, squares=squares, absent=absent)
