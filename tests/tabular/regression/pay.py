"""Simulated pay, with a model's predictions. One group gets less through its jobs."""

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

FEATURES = ["job", "skill", "sector"]


def pay(rows, seed=0, proxy=1.5, spread=0.0):
    """`proxy` is how far `sector` gives the group away. With a `spread`, the groups differ in that and not in level."""
    rng = np.random.default_rng(seed)
    is_behind = rng.random(rows) < 0.4
    job, skill, sector = rng.normal(size=(3, rows)) + np.outer([0 if spread else -1, 0, proxy], is_behind)
    skill = skill * (1 + spread * is_behind)
    mean = 50_000 + 4000 * job + 7000 * skill
    columns = {"job": job, "skill": skill, "sector": sector, "sex": np.where(is_behind, "F", "M")}
    return pd.DataFrame(columns | {"y_score": mean, "y_true": mean + rng.normal(0, 4000, rows)}).round(3)


def by_sex(amounts, rows):
    return pd.Series(np.asarray(amounts)).groupby(rows.sex.to_numpy())


def distance(amounts, rows):
    return ks_2samp(*(one for _, one in by_sex(amounts, rows))).statistic
