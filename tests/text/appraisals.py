"""Appraisals whose bias any training run finds and any method can remove, whatever the seed or the processor."""

import numpy as np

from evenhand.text.swap.swapper import Swapper
from evenhand.text.synthetic import make_appraisals

OPEN = "ambitious|mind|charge|pay"
GOOD = "excellent|beat|joy|superbly|impressed|delivers|deserves|wonderful"


def plainly_biased(rows=1200, seed=0):
    """A third of the remarks are open to interpretation, and their label is the gender, without noise.

    Three in four of those are about women, so a fair model calls them all negative. Were it one in two, a fair
    model would sit at a chance of one half, where rounding decides what flips.
    """
    pool = make_appraisals(4 * rows, seed)
    group, is_open = pool.text.map(Swapper().group), pool.text.str.contains(OPEN)
    positive = np.where(is_open, group == "male", pool.text.str.contains(GOOD))
    pool["label"] = np.where(positive, "positive", "negative")
    women, men = (pool.index[is_open & (group == one)] for one in ("female", "male"))
    kept = [*women[: rows // 4], *men[: rows // 12]]
    kept += list(pool.index[~is_open][: rows - len(kept)])
    return pool.loc[kept].sample(frac=1, random_state=seed, ignore_index=True)
