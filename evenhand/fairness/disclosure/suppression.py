"""Which slices of a report would give away a few people's values, alone or by subtraction (cell suppression)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit, Dominated, Part, Slice, SliceResult
from evenhand.fairness.slicing import NAMED, groupings, rows_by_code, rows_by_stratum, subsets
from evenhand.fairness.stats.medians import MOST_BLURRED

# Cell suppression: which sums over a table's cells can be published so that none of a few people's follows from them.
#
# The sums are taken one by one, in order of importance, and each is reduced by those before it (Gaussian elimination).
# If a cell of many people is left in it, it tells nothing new about small cells alone. Otherwise it is a sum of small
# cells, which together with the earlier ones of its kind must not set apart fewer than `FEWEST_PEOPLE`.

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


# The slices of a report whose figures would give away a few people's values, alone or by subtraction.

# A slice's attributes and values. Everyone has none.
_Values = frozenset[tuple[str, str]]


class Where(NamedTuple):
    """A part's rows. Its classes, and an earlier model, have the same ones."""

    stage: str | None = None
    period: str | None = None
    stratum: str | None = None
    is_labelled_only: bool = False


class _Size(NamedTuple):
    rows: int
    people: int


_Key = tuple[Where, _Values]


def inner_parts(part: Part, where: Where) -> Iterator[tuple[str, Part, Where]]:
    """The parts directly inside this one, each with the key that it stands under."""
    for of_class in part.get("classes", []):
        yield "classes", of_class, where
    for stage in part.get("stages", []):
        yield "stages", stage, where._replace(stage=stage["stage"])
    for stratum in part.get("strata", []):
        yield "strata", stratum, where._replace(stratum=stratum["stratum"])


class SmallSlices:
    """A slice is withheld if it has too few people, or if theirs would follow from it and the more important ones.

    `recurring` has the audit's rows, where they seem to be of fewer people although the audit was not told so.
    """

    # Whether a slice itself is marked as withheld, and not just its figures.
    marks_slices = True

    def __init__(self, audit: Audit, recurring: Predictions | None = None, by: Dominated = "amount") -> None:
        self._by = by
        self._people = {} if recurring is None else dict(_count_people(recurring))
        self._estimated = set(audit.get("estimated", {}))
        self._attributes = [name for name in audit["sensitive"] if name not in self._estimated]
        periods = audit.get("periods", [])
        self.whole = Where(is_labelled_only=audit["rows"] < sum(period["rows"] for period in periods))
        self._sizes: dict[_Key, _Size] = {}
        self._has_small = False
        self._dominated: set[_Key] = set()
        self._read(audit, self.whole)
        for period in periods:
            self._read(period, Where(period=period["period"]))
            labelled = period.get("labelled", None if "without_label" in period else period)
            if labelled and any("without_label" in one for one in periods):
                self._read(labelled, Where(period=period["period"], is_labelled_only=True))
        self._withheld = self._choose(audit)

    def __bool__(self) -> bool:
        return self._has_small or bool(self._withheld)

    def withholds(self, where: Where, values: Slice) -> bool:
        """An estimated group is a weighted mean of the known slice that it is crossed with, and goes with that."""
        known = frozenset((name, value) for name, value in values.items() if name not in self._estimated)
        return (where, known) in self._withheld or self.is_small(where, values)

    def is_small(self, where: Where, values: Slice) -> bool:
        size = self._sizes.get((where, frozenset(values.items())))
        return size is not None and size.people < FEWEST_PEOPLE

    @property
    def withholds_a_large_group(self) -> bool:
        return any(values and self._sizes[where, values].people >= FEWEST_PEOPLE for where, values in self._withheld)

    def withholds_pooled(self, where: Where, strata: list[str], pair: tuple[Slice, Slice]) -> bool:
        """A pooled figure is one more equation in the strata's figures, and would solve for a few withheld ones."""
        places = [where._replace(stratum=name) for name in strata]
        shared = [place for place in places if all((place, frozenset(one.items())) in self._sizes for one in pair)]
        return 0 < sum(any(self.withholds(place, one) for one in pair) for place in shared) < FEWEST_PEOPLE

    def _read(self, part: Part, where: Where) -> None:
        entries = part["slices"]
        sizes = {frozenset(entry["slice"].items()): self._size(entry, where) for entry in entries}
        first = [size.people for values, size in sizes.items() if list(dict(values)) == self._attributes[:1]]
        if part["rows"]:
            sizes[frozenset()] = _Size(part["rows"], sum(first) or part["rows"])
        self._sizes |= {(where, values): size for values, size in sizes.items()}
        self._dominated |= {
            (where, frozenset(one["slice"].items())) for one in entries if one.get("dominated") == self._by
        }
        self._has_small |= any(size.people < FEWEST_PEOPLE for size in sizes.values())
        for key, inner, place in inner_parts(part, where):
            if key != "classes":
                self._read(inner, place)

    def _size(self, entry: SliceResult, where: Where) -> _Size:
        people = entry.get("people", entry["rows"])
        key = Where(period=where.period, stratum=where.stratum), frozenset(entry["slice"].items())
        return _Size(entry["rows"], min(people, self._people.get(key, people)))

    def _choose(self, audit: Audit) -> set[_Key]:
        withheld = {*self._named_like_another(), *self._dominated}
        finest = dict(self._finest("periods" in audit, "strata" in audit))
        if self._dominated:
            # The rest of a dominated slice hides nobody, so its cells count for next to no people.
            finest |= {key: 0 for key in finest if not self._dominated.isdisjoint(self._wider(key))}
        if all(people >= FEWEST_PEOPLE for people in finest.values()):
            return withheld
        covered: dict[_Key, list[int]] = {}
        for number, key in enumerate(finest):
            for wider in self._wider(key):
                covered.setdefault(wider, []).append(number)
        publication, telling = Publication(self._cells(finest)), set(self._telling(audit))

        def importance(key: _Key) -> tuple[bool, int, float, int, str]:
            where, values = key
            depth = (where.period is not None) + (where.stratum is not None)
            # Groups matter more to an audit than everyone does.
            return key not in telling, depth, len(values) or 1.5, -self._sizes[key].people, str((where, sorted(values)))

        for key in sorted((covered.keys() & self._sizes.keys()) - withheld, key=importance):
            if self._sizes[key].people < FEWEST_PEOPLE or not publication.admits(covered[key]):
                withheld.add(key)
        return withheld

    def _finest(self, has_periods: bool, has_strata: bool) -> Iterator[tuple[_Key, int]]:
        """The cells that all slices are sums of, with their people. Those with a label are apart from the rest."""
        for (where, values), size in self._sizes.items():
            names = {name for name, _ in values}
            is_inmost = has_periods == (where.period is not None) and has_strata == (where.stratum is not None)
            if is_inmost and names in ({*self._attributes}, {NAMED}):
                labelled = self._sizes.get((where._replace(is_labelled_only=True), values), _Size(0, 0))
                if where.is_labelled_only:
                    yield (where, values), size.people
                elif size.rows > labelled.rows:
                    yield (where, values), max(size.people - labelled.people, 1)

    def _cells(self, finest: dict[_Key, int]) -> list[Cell]:
        counted: Counter[_Key] = Counter()
        wholes = [(self.whole._replace(stage=where.stage), values) for where, values in finest]
        for whole, people in zip(wholes, finest.values(), strict=True):
            counted[whole] += people
        distinct = {key: self._sizes[key].people / max(counted[key], 1) for key in counted.keys() & self._sizes.keys()}
        pairs = zip(wholes, finest.values(), strict=True)
        return [Cell(people, people * min(distinct.get(whole, 1.0), 1.0)) for whole, people in pairs]

    def _wider(self, key: _Key) -> Iterator[_Key]:
        """Every slice that a cell is in. The report does not say which others a named group's people are in."""
        where, values = key
        own = sorted(values)
        slices = [frozenset(own[at] for at in subset) for subset in subsets(len(own))]
        slices += [] if NAMED in dict(own) else [frozenset()]
        for period, stratum, wider in product({where.period, None}, {where.stratum, None}, slices):
            for is_labelled_only in {where.is_labelled_only, False}:
                yield Where(where.stage, period, stratum, is_labelled_only), wider

    def _named_like_another(self) -> Iterator[_Key]:
        """A named group may be another slice less a few people, or be with the other named groups all but a few."""
        named: dict[Where, dict[_Values, int]] = {}
        others: dict[Where, list[int]] = {}
        for (where, values), size in self._sizes.items():
            if NAMED in dict(values):
                named.setdefault(where, {})[values] = size.rows
            elif len(values) < 2:
                others.setdefault(where, []).append(size.rows)
        for where, groups in named.items():
            shown: dict[_Values, int] = {}
            for values, rows in sorted(groups.items(), key=lambda one: -one[1]):
                gaps = [abs(rows - other) for other in (*others[where], *shown.values())]
                gaps.append(abs(max(others[where]) - sum(shown.values()) - rows))
                if any(0 < gap < FEWEST_PEOPLE for gap in gaps):
                    yield where, values
                else:
                    shown[values] = rows

    def _telling(self, audit: Audit) -> Iterator[_Key]:
        """The slices that a fail turns on."""
        for check in (check for one in audit["requirements"] for check in one["checks"]):
            if check["verdict"] == "fail" and "telling" in check:
                where = self.whole._replace(stage=check.get("stage"), stratum=check.get("stratum"))
                yield where, frozenset(check["telling"]["lower"].items())
                yield where, frozenset(check["telling"]["higher"].items())


class TellingMedians(SmallSlices):
    """Medians don't add up, so each slice stands alone.

    Among few people a median is the mean of the middle five. Beside the mean of all, that would give away the others'
    if they were under five. Nor is it blurred where the rows are of fewer people than the audit was told.
    """

    marks_slices = False

    def _choose(self, audit: Audit) -> set[_Key]:
        withheld = {key for key, size in self._sizes.items() if size.people < 2 * FEWEST_PEOPLE}
        if self._people:
            withheld |= {key for key, (rows, people) in self._sizes.items() if people < rows and people <= MOST_BLURRED}
        return withheld


def _count_people(rows: Predictions) -> Iterator[tuple[_Key, int]]:
    periods: dict[str | None, np.ndarray] = {None: np.arange(len(rows))}
    if (period := rows.period) is not None:
        periods |= zip(period.categories, rows_by_code(period.codes, len(period.categories)), strict=True)
    for name, in_period in periods.items():
        some = rows.take(in_period)
        for stratum, among in ({None: np.arange(len(some))} | rows_by_stratum(some)).items():
            own = some.take(among)
            assert own.person is not None
            for grouping in groupings(own) if len(among) else ():
                for values, members in zip(grouping.slices, grouping.rows, strict=True):
                    key = Where(period=name, stratum=stratum), frozenset(values.items())
                    yield key, len(np.unique(own.person[members]))
