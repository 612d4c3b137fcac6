"""Cell suppression: which sums over a table's cells can be published so that none of a few people's follows from them.

The sums are taken one by one, in order of importance, and each is reduced by those before it (Gaussian elimination).
If a cell of many people is left in it, it tells nothing new about small cells alone. Otherwise it is a sum of small
cells, which together with the earlier ones of its kind must not set apart fewer than `FEWEST_PEOPLE`.
"""

import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evenhand.core.privacy import FEWEST_PEOPLE

# The arithmetic is modulo a prime, so that it is exact.
_PRIME = 2**61 - 1
# Each cell's coefficient, without the zeros.
_Sum = dict[int, int]


class Cell(NamedTuple):
    """Where people recur, their `share` splits them among their cells, so that it can be added up."""

    people: int
    share: float


class Publication:
    """What has been published of these cells so far."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells = cells
        self._reduced: list[tuple[int, _Sum]] = []
        self._turn_of_pivot: dict[int, int] = {}
        # Small cells that nothing published tells apart form a block. Those in no block are in no sum of small cells.
        self._block: dict[int, int] = {}
        self._blocks: list[set[int]] = []

    def admits(self, cells: Iterable[int]) -> bool:
        """Whether the sum over these cells is safe. If so, it counts as published from now on."""
        rest = self._reduce(dict.fromkeys(cells, 1))
        large = [cell for cell in rest if self._cells[cell].people >= FEWEST_PEOPLE]
        if not large:
            return self._admits_small(rest)
        # The smallest cell comes up last, which keeps the later sums short.
        pivot = min(large, key=lambda cell: self._cells[cell].people)
        inverse = pow(rest[pivot], -1, _PRIME)
        self._turn_of_pivot[pivot] = len(self._reduced)
        self._reduced.append((pivot, {cell: value * inverse % _PRIME for cell, value in rest.items()}))
        return True

    def _reduce(self, rest: _Sum) -> _Sum:
        turns = sorted(self._turn_of_pivot[cell] for cell in rest if cell in self._turn_of_pivot)
        while turns:
            pivot, earlier = self._reduced[heapq.heappop(turns)]
            if not (factor := rest.get(pivot)):
                continue
            for cell, value in earlier.items():
                if cell not in rest and cell in self._turn_of_pivot:
                    heapq.heappush(turns, self._turn_of_pivot[cell])
                rest[cell] = (rest.get(cell, 0) - factor * value) % _PRIME
                if not rest[cell]:
                    del rest[cell]
        return rest

    def _admits_small(self, rest: _Sum) -> bool:
        pieces: dict[tuple[int | None, int], set[int]] = {}
        for cell, value in rest.items():
            pieces.setdefault((self._block.get(cell), value), set()).add(cell)
        touched = {block for block, _ in pieces if block is not None}
        left = {block: self._blocks[block] - rest.keys() for block in touched}
        if any(self._are_few(cells) for cells in (*pieces.values(), *left.values()) if cells):
            return False
        for block, cells in left.items():
            self._blocks[block] = cells
        for cells in pieces.values():
            self._block |= dict.fromkeys(cells, len(self._blocks))
            self._blocks.append(cells)
        return True

    def _are_few(self, cells: Iterable[int]) -> bool:
        return sum(self._cells[cell].share for cell in cells) < FEWEST_PEOPLE - 1e-9
