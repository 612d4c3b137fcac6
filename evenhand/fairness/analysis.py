"""What an analysis is: a part of the audit that an option turns on, such as strata, periods or a search."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from evenhand.core.plugins import import_object
from evenhand.data.copies import Copies
from evenhand.data.table import Table
from evenhand.fairness.inputs.copies import telling_cells, with_copies_as_one
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import Doubt, Examined

# A column by which rows are told apart. If only some bounds in a number matter, it has those.
CountedBy = tuple[str, list[float] | None]


@dataclass(frozen=True)
class AuditRows:
    """The rows of one audit. By themselves they are the simplest source, and each other source gives a subclass.

    Attributes:
        against: An earlier model on the same rows, in the same order.
        selected: The decision rule, in words.
        copies: The evidence that some rows are copies of others.
        doubts: What the caller has left open.
        findings: A track's own keys of the report, which the verdict also covers.
    """

    predictions: Predictions
    against: Predictions | None = None
    selected: str | None = None
    copies: Copies | None = None
    doubts: Sequence[Doubt] = ()
    findings: Mapping[str, Any] = field(default_factory=dict)

    def read(self, spec: AuditSpec) -> tuple[Self, AuditSpec]:
        return self, spec

    def table(self) -> Table:
        """The same rows as their file has them."""
        raise NotImplementedError

    def independent(self, spec: AuditSpec) -> Predictions:
        """With copies as one person. A copy would confirm whatever its original had suggested."""
        if not self.copies or spec.distinct_people:
            return self.predictions
        table = self.table()
        return with_copies_as_one(self.predictions, telling_cells(table, spec.used(table)))

    def doubts_about(self, audit: Audit, spec: AuditSpec) -> list[Doubt]:
        """The other ways in which these rows could have been read."""
        return list(self.doubts)

    def report(self, audit: Audit, spec: AuditSpec) -> Any:
        """The audit, which has its verdict, with whatever the source can add."""
        return audit


Examine = Callable[[AuditRows, AuditSpec], Examined]


class Analysis:
    """Its option's declaration names its columns and its conflicts. It overrides the methods that it needs."""

    def read(self, people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
        """`people` with what its columns say of each row. Any outcomes are added afterwards."""
        return people

    def examine(self, rows: AuditRows, spec: AuditSpec, inner: Examine) -> Examined:
        """What `inner` finds, with its own keys of the report and its own doubts."""
        return inner(rows, spec)

    def counted_by(self, header: Table, spec: AuditSpec) -> list[CountedBy] | None:
        """Its summary of a chunk: the rows counted by these columns, which adds up over chunks.

        None if it needs all rows at once.
        """
        return None


def counted_as_categories(names: Iterable[str | None], header: Table, spec: AuditSpec) -> list[CountedBy]:
    """By each value or, where the spec cuts a column into bands, by its band."""
    bins = {header.column(name): edges for name, edges in spec.bins.items()}
    return [(name, bins.get(header.column(name))) for name in names if name]


def analyses_of(spec: AuditSpec) -> Iterator[tuple[str, Analysis]]:
    """Those that are asked for, each with its option. No other is even imported."""
    return ((key, import_object(path)()) for key, path in spec.analyses.items())


def with_analyses(people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
    for _, analysis in analyses_of(spec):
        people = analysis.read(people, table, spec)
    return people
