"""Whether a log's own propensities can be right."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# In standard errors, and then in logs.
SURELY, TOO_MUCH, TOO_LITTLE = 4, 1.1, 0.6


class Misfit(NamedTuple):
    are_too_small: bool
    are_too_large: bool


def misfit(outcomes: pd.DataFrame) -> Misfit:
    """Weighted by one over true propensities, an action's rows stand for at most the whole log.

    That fails for a column that holds one fixed action's chance, as a propensity score in a study of treatments does.
    An action that some rows could never get stands for less, so only a large shortfall counts.
    """
    known = outcomes.dropna(subset="propensity")
    rows, weights = max(len(known), 1), 1 / known["propensity"].to_numpy()
    logs, squares = (np.bincount(known["action"].cat.codes, weights**power) / rows for power in (1, 2))
    reach = SURELY * np.sqrt((squares - logs**2).clip(min=0) / rows)
    # Among many items, some were by chance hardly ever drawn.
    is_common = np.bincount(known["action"].cat.codes) >= SURELY**2
    return Misfit(bool((logs - reach > TOO_MUCH).any()), bool((logs + reach < TOO_LITTLE)[is_common].any()))
