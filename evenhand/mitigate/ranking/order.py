"""From scores to each row's place in its list. Learning, the audit and `predict` all sort through this file.

Ties are drawn by lot. A row's lot comes from the names of its list and its item, so it is the same whenever it is
drawn, and has nothing to do with its group or with the order of a file. Stored models depend on it, so it must never
change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from evenhand.fairness.decisions import Places
from evenhand.fairness.slicing import rows_by_code

# A name counts by so many bits of each of its last characters and of its first, which an exported graph can read too.
LAST, FIRST, BITS = 8, 96, 4
KEYS = 2 ** (BITS * LAST)
FIRST_WORTH = np.array([pow(2_654_435_761, 1 + place, KEYS) for place in range(FIRST)])
PRIME, MULTIPLIER = 2**31 - 1, 1_103_515_245
# Lists are sorted together if their lengths are within this factor.
ALIKE = 1.25


def keys_of(names: Sequence[str]) -> np.ndarray:
    """A number for each name. A character outside ASCII counts as 0."""
    keys = _codes([name[::-1] for name in names], LAST) @ (2 ** (BITS * np.arange(LAST)))
    first = min(max(map(len, names), default=0) - LAST, FIRST)
    if first > 0:
        keys += np.einsum("ij,j->i", _codes([name[:-LAST] for name in names], first), FIRST_WORTH[:first])
    return keys % KEYS


def _codes(texts: list[str], length: int) -> np.ndarray:
    codes = np.array(texts, dtype=f"<U{length}").view("<u4").reshape(len(texts), length)
    return np.where(codes < 128, codes % 2**BITS, 0)


def draw_lots(query: np.ndarray, list_key: np.ndarray, item_key: np.ndarray, seed: int) -> np.ndarray:
    """From 0 to 1. Rows of one list whose items have the same key, or no name, are told apart by their order."""
    alike = query.astype(np.int64) * KEYS + item_key
    repeat = pd.Series(alike).groupby(alike).cumcount().to_numpy()
    state = np.full(len(query), seed % PRIME)
    for part in (list_key, item_key, repeat, 0):
        state = ((state + part % PRIME) * MULTIPLIER + 1) % PRIME
        state = (state * state + state // 2**15) % PRIME
    return state / PRIME


class Sorter:
    """The same lists under many sets of scores. Of two rows that tie, the one with the higher lot comes first."""

    def __init__(self, query: np.ndarray, lot: np.ndarray) -> None:
        self.query = pd.factorize(query)[0]
        self.lengths = np.bincount(self.query)
        rows = np.lexsort((-lot, self.query))
        starts = np.cumsum(self.lengths) - self.lengths
        band = np.ceil(np.log(self.lengths) / np.log(ALIKE)).astype(int)
        # One row for each list, filled up with the number of a row that does not exist.
        self._blocks = []
        for lists in filter(len, rows_by_code(band, band.max() + 1)):
            place = np.arange(self.lengths[lists].max())
            inside = place < self.lengths[lists, None]
            self._blocks.append(np.where(inside, rows[np.where(inside, starts[lists, None] + place, 0)], len(rows)))

    def ahead(self, scores: np.ndarray, *, minds_lots: bool = True) -> np.ndarray:
        """How many rows come before each. One without a score comes last. Ignoring the lots is several times faster."""
        falling = np.append(np.where(np.isnan(scores), np.finfo(float).max, -scores), np.inf)
        ahead = np.empty(len(falling), dtype=int)
        for block in self._blocks:
            order = np.argsort(falling[block], axis=1, kind="stable" if minds_lots else None)
            ahead[np.take_along_axis(block, order, axis=1)] = np.arange(block.shape[1])
        return ahead[:-1]

    @cached_property
    def attention(self) -> np.ndarray:
        """The exposure of each place."""
        places = np.arange(self.lengths.max())
        return Places(places, np.ones_like(places), places).exposure()


@dataclass(frozen=True)
class Shortlist:
    """The first `top_k` of each list, or the nearest whole number to a `share` of it. With neither, none is made."""

    top_k: int | None = None
    share: float | None = None

    def __bool__(self) -> bool:
        return bool(self.top_k or self.share)

    def places(self, lengths: np.ndarray) -> np.ndarray:
        if self.share is not None:
            return np.floor(self.share * lengths + 0.5 + 1e-9).astype(int)
        return np.full(len(lengths), self.top_k or 0)

    @property
    def words(self) -> str:
        return f"the top {self.top_k:,}" if self.share is None else f"the top {100 * self.share:.6g}%"
