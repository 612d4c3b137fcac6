"""A beam search for conjunctions of conditions under which the harm is high.

A conjunction is worth the log-likelihood that it gains, less the logarithm of the number of choices that went
into it. So a further condition, or a range where one cut would do, has to earn its place. Nothing here bears on the
error rate, since other rows test what it proposes.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special

from evenhand.fairness.analyses.search.clauses import Binned, Clause

MOST_CONDITIONS = 3
MOST_PROPOSALS, SECOND_TRIES = 5, 3
BEAM_WIDTH = 20
MOST_VALUES = 4
# In independent cases. Fewer could not be confirmed.
SMALLEST_GROUP = 20
# Conditions on different columns nearly always share a few rows. This is the most, as a share of the smaller group.
MOST_OVERLAP = 0.1
# After the first proposal, one that is worth less than this would only take error rate from the others.
LEAST_WORTH = -2.0
# Chance seldom gives more. A proposal that is worth less comes last, and takes no other's place.
CLEAR_WORTH = 3.0
# In standard deviations: how far below the mean the rows of earlier proposals are put, to steer the search off them.
REPULSION = 10.0


class Evidence(NamedTuple):
    """For each row: what it adds to a group's harm, and to that sum's variance. The variances add up to `cases`.

    Where a harm is yes or no, `rate` is its share of all rows.
    """

    pulls: np.ndarray
    variances: np.ndarray
    rate: float | None = None

    def take(self, rows: np.ndarray) -> "Evidence":
        return self._replace(pulls=self.pulls[rows], variances=self.variances[rows])

    @property
    def cases(self) -> float:
        return float(self.variances.sum())


class Proposal(NamedTuple):
    """`costs` has one for each clause."""

    worth: float
    clauses: tuple[Clause, ...]
    costs: tuple[float, ...]

    @property
    def cost(self) -> float:
        return sum(self.costs)

    def joined(self, clause: Clause, cost: float, worth: float) -> "Proposal":
        clauses, costs = zip(*sorted([*zip(self.clauses, self.costs, strict=True), (clause, float(cost))]), strict=True)
        return Proposal(float(worth), clauses, costs)

    def without(self, at: int) -> "Proposal":
        """As a parent, whose own worth does not matter."""
        return Proposal(0.0, self.clauses[:at] + self.clauses[at + 1 :], self.costs[:at] + self.costs[at + 1 :])


_EVERYONE = Proposal(0.0, (), ())


def meeting(clauses: Sequence[Clause], columns: Sequence[Binned]) -> np.ndarray:
    marked = np.ones(len(columns[0].bins), dtype=bool)
    for clause in clauses:
        marked &= clause.holds(columns[clause.column].bins, columns[clause.column].width)
    return marked


def overlap(one: np.ndarray, other: np.ndarray) -> float:
    shared, *sizes = (int(np.count_nonzero(rows)) for rows in (one & other, one, other))
    return shared / max(min(sizes), 1)


def propose(columns: Sequence[Binned], evidence: Evidence) -> list[Proposal]:
    """In the order in which to test them. Where two overlap, the later is for the case that the earlier fails."""
    menu = _Menu(columns)
    found = list(_stagewise(columns, menu, evidence))
    kept: list[_Group] = []
    displaced: list[Proposal] = []
    for group in (_Group.of(one, columns, evidence) for one in found if one.worth > CLEAR_WORTH):
        is_rival = [overlap(group.rows, other.rows) > MOST_OVERLAP for other in kept]
        rivals = list(compress(kept, is_rival))
        if all(group.least_harm > rival.harm for rival in rivals):
            kept = [*compress(kept, np.logical_not(is_rival)), group]
            displaced += [rival.proposal for rival in rivals]
        else:
            displaced.append(group.proposal)
    kept.sort(key=lambda group: -group.least_harm)

    # A group that gave way may still have a part that lies elsewhere.
    for proposal in displaced[:SECOND_TRIES]:
        taken = [group.rows for group in kept]
        best = _Search(columns, menu, _without(evidence, np.any(taken, axis=0)), taken).best(proposal)
        if best is not None and best.worth > CLEAR_WORTH:
            kept.append(_Group.of(best, columns, evidence))
    return [*(group.proposal for group in kept), *displaced, *(one for one in found if one.worth <= CLEAR_WORTH)]


class _Group(NamedTuple):
    """A proposal's `rows` and mean `harm`, and that less what luck may have added to the best of so many choices."""

    proposal: Proposal
    rows: np.ndarray
    harm: float
    least_harm: float

    @classmethod
    def of(cls, proposal: Proposal, columns: Sequence[Binned], evidence: Evidence) -> "_Group":
        rows = meeting(proposal.clauses, columns)
        own = evidence.take(rows)
        harm = own.pulls.sum() / own.cases
        # Values inside a harmed group often vary more than the others do.
        if (rate := evidence.rate) is None:
            variance = np.sum((own.pulls - harm * own.variances) ** 2) / own.cases
        else:
            own_rate = min(rate + harm * np.sqrt(rate * (1 - rate)), 0.5)
            variance = own_rate * (1 - own_rate) / (rate * (1 - rate))
        return cls(proposal, rows, harm, harm - np.sqrt(2 * proposal.cost * max(variance, 1) / own.cases))


def _stagewise(columns: Sequence[Binned], menu: "_Menu", evidence: Evidence) -> Iterator[Proposal]:
    """The best conjunction, then the best for the harm that it leaves unexplained, and so on.

    A large group with a mild harm comes first, and would otherwise hide a small one that is far worse off.
    """
    pulls, variances, _ = evidence
    for number in range(MOST_PROPOSALS):
        best = _Search(columns, menu, evidence._replace(pulls=pulls), []).best()
        if best is None or (number and best.worth < LEAST_WORTH):
            return
        yield best
        rows = meeting(best.clauses, columns)
        excess = pulls[rows].sum()
        pulls = pulls - excess * variances * np.where(rows, 1 / variances[rows].sum(), -1 / variances[~rows].sum())


def _without(evidence: Evidence, is_taken: np.ndarray) -> Evidence:
    """The other rows are measured from their own mean, if that is higher."""
    pulls, variances, _ = evidence
    mean = max(pulls[~is_taken].sum() / max(variances[~is_taken].sum(), 1.0), 0.0)
    return evidence._replace(pulls=np.where(is_taken, -REPULSION * variances, pulls - mean * variances))


def _divergence(seen: np.ndarray, rate: float) -> np.ndarray:
    seen = seen.clip(0, 1)
    return special.rel_entr(seen, rate) + special.rel_entr(1 - seen, 1 - rate)


class _Menu:
    """Every span of every column, as positions in all the columns' bins laid end to end."""

    def __init__(self, columns: Sequence[Binned], *, is_fine: bool = False) -> None:
        spans = [np.array(column.spans(is_fine=is_fine), dtype=int) for column in columns]
        self.first_bin = np.cumsum([0, *(column.width for column in columns)])
        self.first_span = np.cumsum([0, *map(len, spans)])
        self.column = np.repeat(np.arange(len(columns)), np.diff(self.first_span))
        start, stop, is_negated, rivals = np.concatenate(spans).T
        self.start, self.stop = start + self.first_bin[self.column], stop + self.first_bin[self.column]
        self.is_negated = is_negated.astype(bool)
        self.cost = np.log(len(columns) * rivals)
        self._fine: dict[str, _Menu] = {}

    def of_one_column(self, column: Binned) -> "_Menu":
        """With all its cuts."""
        if column.name not in self._fine:
            self._fine[column.name] = _Menu([column], is_fine=True)
        return self._fine[column.name]

    def sums(self, by_bin: np.ndarray, total: float) -> np.ndarray:
        reached = np.append(0.0, np.cumsum(by_bin))
        inside = reached[self.stop] - reached[self.start]
        return np.where(self.is_negated, total - inside, inside)

    def clause(self, span: int) -> Clause:
        column = int(self.column[span])
        offset = self.first_bin[column]
        return Clause(
            column, tuple(range(self.start[span] - offset, self.stop[span] - offset)), bool(self.is_negated[span])
        )


class _Search:
    """One round. `taken` marks the rows of each earlier proposal."""

    def __init__(self, columns: Sequence[Binned], menu: _Menu, evidence: Evidence, taken: Sequence[np.ndarray]) -> None:
        self._columns = columns
        self._menu = menu
        self._evidence = evidence
        self._cases = evidence.cases
        self._taken = taken

    def best(self, near: Proposal | None = None) -> Proposal | None:
        """It starts from everyone, and also from a proposal that the answer may be `near`."""
        beam, seen = [_EVERYONE], list[Proposal]()
        if near is not None:
            beam += [near, *map(near.without, range(len(near.clauses)))]
        for _ in range(MOST_CONDITIONS):
            parents = [parent for parent in beam if len(parent.clauses) < MOST_CONDITIONS]
            children = {child.clauses: child for parent in parents for child in self._children(parent)}
            beam = sorted(children.values(), reverse=True)[:BEAM_WIDTH]
            seen += beam
        best = next(filter(self._is_apart, sorted(seen, reverse=True)), None)
        return None if best is None else self._refined(best)

    def _is_apart(self, proposal: Proposal) -> bool:
        rows = meeting(proposal.clauses, self._columns)
        return all(overlap(rows, earlier) <= MOST_OVERLAP for earlier in self._taken)

    def _refined(self, best: Proposal) -> Proposal:
        """The first conditions were chosen without the later ones, so each is chosen again given the others."""
        while True:
            rivals = []
            for at, dropped in enumerate(best.clauses):
                parent = best.without(at)
                is_number = self._columns[dropped.column].edges is not None
                closer_look = self._with_finer_cuts if is_number else self._with_several_values
                rivals += [*self._children(parent), *closer_look(parent, dropped.column)]
            better = sorted((one for one in rivals if one.worth > best.worth + 1e-6), reverse=True)
            if (found := next(filter(self._is_apart, better), None)) is None:
                return best
            best = found

    def _gain(self, harm: np.ndarray, cases: np.ndarray) -> np.ndarray:
        others = self._cases - cases
        is_candidate = (harm > 0) & (np.minimum(cases, others) >= SMALLEST_GROUP)
        harm, cases, others = harm[is_candidate], cases[is_candidate], others[is_candidate]
        gain = np.full(len(is_candidate), -np.inf)
        if (rate := self._evidence.rate) is None:
            gain[is_candidate] = harm**2 * self._cases / (2 * cases * others)
        else:
            # The normal form would overrate chance in a small group, and inside a harmed one.
            events = harm * np.sqrt(rate * (1 - rate))
            gain[is_candidate] = cases * _divergence(rate + events / cases, rate) + others * _divergence(
                rate - events / others, rate
            )
        return gain

    def _by_bin(self, parent: Proposal, columns: Sequence[Binned]) -> np.ndarray:
        """Two rows: the sums of the parent's pulls in each bin, and of its variances."""
        rows = np.flatnonzero(meeting(parent.clauses, self._columns))
        own = self._evidence.pulls[rows], self._evidence.variances[rows]
        sums = []
        for column in columns:
            bins = column.bins.take(rows).astype(np.intp)
            sums.append([np.bincount(bins, values, column.width) for values in own])
        return np.concatenate(sums, axis=1)

    def _children(self, parent: Proposal) -> Iterator[Proposal]:
        """The parent with the best condition on each of the most promising other columns."""
        menu = self._menu
        by_bin = self._by_bin(parent, self._columns)
        harm, cases = (menu.sums(values, values[: menu.first_bin[1]].sum()) for values in by_bin)
        worth = self._gain(harm, cases) - menu.cost - parent.cost
        best_by_column = np.maximum.reduceat(worth, menu.first_span[:-1])
        best_by_column[[clause.column for clause in parent.clauses]] = -np.inf
        for column in np.argsort(-best_by_column, kind="stable")[:BEAM_WIDTH]:
            if best_by_column[column] > -np.inf:
                first, last = menu.first_span[column : column + 2]
                span = first + int(worth[first:last].argmax())
                yield parent.joined(menu.clause(span), menu.cost[span], worth[span])

    def _with_finer_cuts(self, parent: Proposal, position: int) -> Iterator[Proposal]:
        """The parent with the best range of one number, at any of its cuts."""
        column = self._columns[position]
        menu = self._menu.of_one_column(column)
        harm, cases = (menu.sums(values, values.sum()) for values in self._by_bin(parent, [column]))
        costs = menu.cost + np.log(len(self._columns))
        worth = self._gain(harm, cases) - costs - parent.cost
        span = int(worth.argmax())
        yield parent.joined(menu.clause(span)._replace(column=position), costs[span], worth[span])

    def _with_several_values(self, parent: Proposal, position: int) -> Iterator[Proposal]:
        """The parent with a category's worst two values, its worst three, and so on."""
        column = self._columns[position]
        harm, cases = (values[1:-1] for values in self._by_bin(parent, [column]))
        worst = np.argsort(-harm / (cases + SMALLEST_GROUP), kind="stable")[:MOST_VALUES]
        gains = self._gain(np.cumsum(harm[worst]), np.cumsum(cases[worst]))
        for count in range(2, len(worst) + 1):
            cost = np.log(len(self._columns)) + count * np.log(len(column.values))
            clause = Clause(position, tuple(sorted((worst[:count] + 1).tolist())))
            yield parent.joined(clause, cost, gains[count - 1] - cost - parent.cost)
