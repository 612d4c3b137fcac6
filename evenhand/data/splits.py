"""Seeded training, validation and test splits."""

import numpy as np

from evenhand.data.spec import SplitSettings

SPLITS = ("train", "validation", "test")


def split_rows(strata: np.ndarray, person: np.ndarray | None, shares: SplitSettings, seed: int) -> np.ndarray:
    """Each row's split. Every stratum is shared out in proportion, and a person's rows stay together.

    A person counts in the stratum of their first row.
    """
    rng = np.random.default_rng(seed)
    units = np.arange(len(strata)) if person is None else person
    _, first_rows, unit_of_row = np.unique(units, return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(first_rows)), strata[first_rows]))
    # Deal units out in turn, so that even strata of one or two add up to the right shares.
    wanted = np.array([1 - shares.validation - shares.test, shares.validation, shares.test])
    turns = [(np.arange(len(order) + 1) + 0.5) / share for share in wanted]
    deal = np.argsort(np.concatenate(turns), kind="stable")[: len(order)] // (len(order) + 1)
    split_of_unit = np.empty(len(order), dtype=int)
    split_of_unit[order] = deal
    return np.array(SPLITS)[split_of_unit[unit_of_row]]


def held_out_rows(strata: np.ndarray, person: np.ndarray | None, share: float, seed: int) -> np.ndarray:
    """Marks this share of the rows, dealt as in `split_rows`."""
    return split_rows(strata, person, SplitSettings(validation=share / 2, test=share / 2), seed) != "train"


def split_by_date(days: np.ndarray, shares: SplitSettings) -> np.ndarray:
    """The oldest rows train and the newest test. Rows of one moment stay together, so the shares are approximate."""
    _, moment, counts = np.unique(days, return_inverse=True, return_counts=True)
    middle = (np.cumsum(counts) - counts / 2) / len(days)
    return np.array(SPLITS)[np.digitize(middle, [1 - shares.validation - shares.test, 1 - shares.test])][moment]


def fold_rows(units: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each row's fold for cross-fitting, with the rows of one unit together."""
    distinct, unit_of_row = np.unique(units, return_inverse=True)
    return (np.random.default_rng(seed).permutation(len(distinct)) % folds)[unit_of_row]
