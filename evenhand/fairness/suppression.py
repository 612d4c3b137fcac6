"""Cell suppression: which sums over a table's cells can be published so that none of a few people's follows from them.

The sums are taken one by one, in order of importance, and each is reduced by those before it (Gaussian elimination).
If a cell of many people is left in it, it tells nothing new about small cells alone. Otherwise it is a sum of small
cells, which together with the earlier ones of its kind must not set apart fewer than `FEWEST_PEOPLE`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evenhand.core.privacy import FEWEST_PEOPLE

# The arithmetic is modulo a prime, so that it is exact.
_PRIME = 2**30 - 35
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
        # Each large cell that has been solved for, as a sum of others, and for each of those the sums that have it.
        self._solved: dict[int, _Sum] = {}
        self._users: defaultdict[int, set[int]] = defaultdict(set)
        # Small cells that nothing published tells apart form a block. Those in no block are in no sum of small cells.
        self._block: dict[int, int] = {}
        self._blocks: list[set[int]] = []

    def admits(self, cells: Iterable[int]) -> bool:
        """Whether the sum over these cells is safe. If so, it counts as published from now on."""
        counts: defaultdict[int, int] = defaultdict(int)
        for cell in cells:
            for other, value in self._solved.get(cell, {cell: 1}).items():
                counts[other] += value
        rest = {cell: value % _PRIME for cell, value in counts.items() if value % _PRIME}
        large = [cell for cell in rest if self._cells[cell].people >= FEWEST_PEOPLE]
        if not large:
            return self._admits_small(rest)
        # The smallest cell comes up last, which keeps the later sums short.
        self._solve(min(large, key=lambda cell: (len(self._users[cell]), self._cells[cell].people)), rest)
        return True

    def _solve(self, pivot: int, rest: _Sum) -> None:
        inverse = -pow(rest.pop(pivot), -1, _PRIME)
        self._solved[pivot] = {pivot: 1}
        for user in (pivot, *self._users.pop(pivot)):
            own = self._solved[user]
            factor = own.pop(pivot) * inverse % _PRIME
            for cell, value in rest.items():
                if total := (own.get(cell, 0) + factor * value) % _PRIME:
                    own[cell] = total
                    self._users[cell].add(user)
                else:
                    del own[cell]
                    self._users[cell].discard(user)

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
