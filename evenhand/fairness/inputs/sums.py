"""Finding the rows that are sums of other rows, and telling them from chance.

Several searches propose matches. Each has a surprise: about one over the chance that figures so round would add up by
accident. Matches are then judged in families, such as all rows that have one label, whose surprises multiply.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

# The surprise that makes a total: of any rows, and of all the others that are like it. Then that which ends all doubt.
OF_ANY, OF_ALL, BEYOND_DOUBT = map(math.log, (1_000, 30, 100_000))
# A label marks totals if this share of its rows are sums.
MOSTLY = 0.8
# Tables up to this size get every search, and up to the second size also that of all subsets of so many rows.
SMALL_TABLE, TINY_TABLE, SUBSET_ROWS = 2_000, 300, 12
MOST_MATCHES = 5_000


class Label(NamedTuple):
    """A column that says what the rows are. By code: the value, whether it is blank, and whether it is like "Total"."""

    codes: np.ndarray
    keys: pd.Index
    is_blank: np.ndarray
    is_named: np.ndarray
    is_audited: bool


class Belief(IntEnum):
    POSSIBLE = 0
    LIKELY = 1
    SURE = 2


class Total(NamedTuple):
    """`rows` add up the `parts`."""

    rows: np.ndarray
    parts: np.ndarray
    belief: Belief


class _Match(NamedTuple):
    """It is one of so many `tries`. If it `is_whole`, no other row that is like it was left out."""

    row: int
    parts: np.ndarray
    tries: float
    is_whole: bool = False


@dataclass
class Figures:
    """The least and the most of each row's figures, in whole units. Of counts, each column is among the one before.

    A large table of amounts seldom needs its labels, so they are read on demand.
    """

    low: np.ndarray
    high: np.ndarray
    read_labels: Callable[[], Mapping[str, Label]]
    are_counts: bool

    @cached_property
    def labels(self) -> list[Label]:
        return list(self.read_labels().values())

    @cached_property
    def size(self) -> np.ndarray:
        return self.low[:, 0]


def find_sums(figures: Figures) -> list[Total]:
    """Subtotals are taken out first, after which a grand total is the sum of what is left."""
    found: list[Total] = []
    is_left = figures.high[:, 0] != 0
    while is_left.sum() > 1:
        totals = list(_judged(figures, np.flatnonzero(is_left), has_totals=bool(found)))
        if not (likely := [one for one in totals if one.belief >= Belief.LIKELY]):
            return found + totals
        found += likely
        is_left[np.concatenate([one.rows for one in likely])] = False
    return found


def _judged(figures: Figures, rows: np.ndarray, *, has_totals: bool) -> Iterator[Total]:
    best: dict[int, tuple[float, _Match]] = {}
    for match in _matches(figures, rows):
        if (surprise := _surprise(figures, match)) is None:
            continue
        marks = [label for label in figures.labels if _sets_apart(label, match)]
        is_named = any(label.is_named[label.codes[match.row]] for label in marks)
        if len(match.parts) == 1:
            # A group of one has its subtotal too, but equal rows are common.
            is_blank = any(label.is_blank[label.codes[match.row]] for label in marks)
            if (is_named and figures.are_counts) or (has_totals and (is_named or is_blank) and match.tries <= 2):
                yield Total(np.array([match.row]), match.parts, Belief.SURE if has_totals else Belief.LIKELY)
        elif is_named and (match.tries <= 2 or surprise > OF_ALL):
            yield Total(np.array([match.row]), match.parts, Belief.SURE)
        elif match.row not in best or (match.is_whole, surprise) > (best[match.row][1].is_whole, best[match.row][0]):
            best[match.row] = surprise, match
    if best:
        yield from _families(figures, rows, best)


def _families(figures: Figures, rows: np.ndarray, best: dict[int, tuple[float, _Match]]) -> Iterator[Total]:
    sizes = np.sort(abs(figures.size[rows]))

    def surprise_of(members: Sequence[int]) -> float:
        """Any row as large could have been the one."""
        rivals = len(sizes) - np.searchsorted(sizes, abs(figures.size[members]).max())
        return sum(best[row][0] for row in members) - math.log(rivals)

    def total_of(members: Sequence[int]) -> Total:
        parts = np.unique(np.concatenate([best[row][1].parts for row in members]))
        return Total(np.array(members), parts, Belief.SURE if surprise_of(members) > BEYOND_DOUBT else Belief.LIKELY)

    for row, (_, match) in best.items():
        if len(match.parts) > 2 - figures.are_counts and surprise_of([row]) > OF_ANY:
            yield total_of([row])
    # Subtotals that divide the whole table among them.
    anchored = [row for row, (_, match) in best.items() if match.tries <= 2]
    covered = sum(len(best[row][1].parts) + 1 for row in anchored)
    if len(anchored) > 1 and 0.95 * len(rows) - 1 <= covered <= len(rows) and surprise_of(anchored) > OF_ANY:
        yield total_of(anchored)

    # One total for each group, which nothing marks.
    whole = [row for row, (_, match) in best.items() if match.is_whole]
    if len(whole) > 1 and sum(len(best[row][1].parts) + 1 for row in whole) == len(rows):
        if surprise_of(whole) > OF_ALL:
            yield total_of(whole)
        elif _are_known(figures, total_of(whole)):
            yield total_of(whole)._replace(belief=Belief.POSSIBLE)

    for label in figures.labels:
        bearers = np.bincount(label.codes[rows[figures.size[rows] != 0]], minlength=len(label.is_blank))
        by_value = defaultdict(list)
        for row, (_, match) in best.items():
            if _sets_apart(label, match):
                by_value[label.codes[row]].append(row)
        for value, members in by_value.items():
            if len(members) < MOSTLY * bearers[value]:
                continue
            is_whole = figures.are_counts and all(best[row][1].is_whole for row in members)
            is_blank = label.is_blank[value] and all(best[row][1].tries <= 2 for row in members)
            if not (len(members) > 1 or is_whole or is_blank):
                continue
            total = total_of(members)
            if (is_blank and figures.are_counts) or surprise_of(members) > (OF_ALL if is_whole or is_blank else OF_ANY):
                is_name = figures.are_counts and not label.is_blank[value]
                yield total._replace(rows=rows[label.codes[rows] == value]) if is_name else total
            elif is_whole and len(total.parts) + len(members) == len(rows) and _are_known(figures, total):
                yield total._replace(belief=Belief.POSSIBLE)


def _are_known(figures: Figures, total: Total) -> bool:
    """Beside a large figure that is withheld, anything adds up."""
    slack = (figures.high - figures.low)[np.append(total.rows, total.parts)].sum(axis=0)
    return bool((slack <= 0.05 * figures.size[total.rows].sum()).all())


def _sets_apart(label: Label, match: _Match) -> bool:
    own = label.codes[match.row]
    shared = label.codes[match.parts] == own
    return not (shared.all() if label.is_blank[own] else shared.any())


def _surprise(figures: Figures, match: _Match) -> float | None:
    """Its logarithm. None if another figure does not add up, or if the row is of the same groups as some parts."""
    low, high = figures.low[match.parts], figures.high[match.parts]
    own_low, own_high = figures.low[match.row], figures.high[match.row]
    if ((low.sum(axis=0) > own_high + 0.5) | (high.sum(axis=0) < own_low - 0.5)).any():
        return None
    for label in figures.labels:
        if label.is_audited and not _sets_apart(label, match) and np.ptp(label.codes[match.parts]):
            return None
    step = np.gcd.reduce(low.round().astype(np.int64), axis=0).clip(min=1) + (high - low).sum(axis=0)
    # Given the size, the number selected varies only as a binomial does.
    among, chosen = own_low[:-1].clip(min=1), own_low[1:]
    spread = np.append(abs(own_low[0]), 2.5 * np.sqrt(chosen * (1 - chosen / among).clip(min=0)))
    return float(np.log((spread / (step + own_high - own_low)).clip(min=1)).sum() - math.log(match.tries))


def _matches(figures: Figures, rows: np.ndarray) -> Iterator[_Match]:
    size, is_small = figures.size, len(rows) <= SMALL_TABLE
    everyone = np.zeros(len(size), dtype=np.int8)
    yield from _runs(figures, rows, everyone)
    if not is_small and abs(size[rows]).max() < 10 * np.median(abs(size[rows[:SMALL_TABLE]])):
        return
    for number, group in enumerate([everyone, *_groupings(figures.labels, rows)]):
        yield from _sums_of_groups(size, rows, group)
        if is_small and figures.are_counts:
            yield from _runs(figures, rows, group) if number else ()
            for members in np.split(*_by_group(rows, group)):
                yield from _within(figures, members, tries_subsets=len(rows) <= TINY_TABLE)


def _groupings(labels: Sequence[Label], rows: np.ndarray) -> Iterator[np.ndarray]:
    """By each label whose values recur, by all of them but one, and likewise by the audited ones."""
    recurring = [label for label in labels if 1 < np.count_nonzero(np.bincount(label.codes)) <= len(rows) / 2 + 1]
    audited = [at for at, label in enumerate(recurring) if label.is_audited]
    sets: list[tuple[int, ...]] = [(at,) for at in range(len(recurring))]
    for among in (audited, range(len(recurring))):
        sets += [tuple(at for at in among if at != other) for other in (None, *among) if len(rows) <= 50 * SMALL_TABLE]
    for chosen in [one for one in dict.fromkeys(sets) if one]:
        group = recurring[chosen[0]].codes
        for at in chosen[1:]:
            group = np.unique(group * len(recurring[at].is_blank) + recurring[at].codes, return_inverse=True)[1]
        yield group


def _by_group(rows: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows group by group, and where each but the first begins."""
    ordered = rows[np.argsort(group[rows], kind="stable")]
    return ordered, np.flatnonzero(np.diff(group[ordered])) + 1


def _runs(figures: Figures, rows: np.ndarray, group: np.ndarray) -> Iterator[_Match]:
    """Rows that add up those of their group just above them, or just below."""
    ordered, _ = _by_group(rows[figures.size[rows] != 0], group)
    is_small = len(rows) <= SMALL_TABLE
    for sequence in (ordered, ordered[::-1]):
        size = figures.size[sequence]
        before = np.append(0, np.cumsum(size))
        # In a large table, a row of the usual size could only be told from chance by its name.
        ends = np.arange(len(size)) if is_small else np.flatnonzero(size > 2 * np.median(size[:SMALL_TABLE]))
        order = np.argsort(before, kind="stable")
        wanted = before[ends] - size[ends]
        starts = order[np.searchsorted(before[order], wanted - 0.5).clip(max=len(size))]
        is_match = (abs(before[starts] - wanted) <= 0.5) & (starts < ends)
        starts, ends = starts[is_match], ends[is_match]
        stops = set(ends.tolist())
        for at in np.argsort(-abs(size[ends]))[:MOST_MATCHES]:
            start, row = starts[at], sequence[ends[at]]
            parts, previous = sequence[start : ends[at]], sequence[start - 1]
            if group[parts[0]] != group[row]:
                continue
            is_first = not start or group[previous] != group[row] or (start - 1 in stops and len(parts) > 1)
            is_block = is_first or any(
                label.codes[previous] != label.codes[parts[0]] and not np.ptp(label.codes[parts])
                for label in figures.labels
            )
            yield _Match(row, parts, 2 if is_block else 2 * len(parts) + 1)


def _sums_of_groups(size: np.ndarray, rows: np.ndarray, group: np.ndarray) -> Iterator[_Match]:
    """Rows that add up a whole group, wherever they stand, and whether or not they bear its label."""
    own, values = group[rows], size[rows]
    sums, members = np.bincount(own, values), np.bincount(own)
    for at in np.flatnonzero((abs(sums[own] - 2 * values) <= 0.5) & (members[own] > 2))[:MOST_MATCHES]:
        yield _Match(rows[at], rows[(own == own[at]) & (rows != rows[at])], 1)
    several = np.flatnonzero(members > 1)
    code_of_sum = dict(zip(sums[several].round(), several, strict=True))
    for at in np.flatnonzero(np.isin(values.round(), list(code_of_sum)))[:MOST_MATCHES]:
        if (code := code_of_sum[values[at].round()]) != own[at]:
            yield _Match(rows[at], rows[own == code], max(len(several), 2))


def _within(figures: Figures, rows: np.ndarray, *, tries_subsets: bool) -> Iterator[_Match]:
    """Rows that add up all the smaller ones of their group, or some of them."""
    if len(rows) < 3:
        return
    rows = rows[np.argsort(figures.size[rows], kind="stable")]
    size = figures.size[rows]
    smaller = np.searchsorted(size, size)
    low, high = (np.append(0, np.cumsum(ends[rows, 0]))[smaller] for ends in (figures.low, figures.high))
    for at in np.flatnonzero((low <= size) & (size <= high) & (smaller > 1)):
        is_whole = size[at] == size[-1]
        yield _Match(rows[at], rows[: smaller[at]], 1 if is_whole else len(rows), is_whole)
    if tries_subsets and len(rows) <= SUBSET_ROWS + 1:
        chosen = (np.arange(2 ** (len(rows) - 1))[:, None] >> np.arange(len(rows) - 1)) & 1
        sums = chosen @ figures.low[rows[:-1]]
        for total in range(2, len(rows)):
            subsets = chosen[: 2 ** smaller[total]]
            for subset in subsets[(sums[: len(subsets)] == figures.low[rows[total]]).all(axis=1)][:3]:
                yield _Match(rows[total], rows[:-1][subset == 1], max(len(subsets), 3))
