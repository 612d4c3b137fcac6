"""The one door to an audit, for every command and track: a source and a spec in, a report out."""

from functools import partial
from typing import Any, Protocol, cast

from evenhand.fairness.analysis import AuditRows, Examine, analyses_of
from evenhand.fairness.disclosure.redaction import without_small_figures
from evenhand.fairness.engine import examine
from evenhand.fairness.results import Audit
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import conclude


class Source(Protocol):
    """Where predictions come from: a file or a folder, a table, or a model that a track has just run."""

    def read(self, spec: AuditSpec) -> tuple[AuditRows, AuditSpec]:
        """The rows, and the spec with whatever they settle, such as the columns that have the default names."""


def run(source: Source, spec: AuditSpec) -> Any:
    """An `Audit`. That of a file or a table stands alone, and is a `Report`."""
    rows, spec = source.read(spec)
    with_all: Examine = examine
    for _, analysis in analyses_of(spec):
        with_all = partial(analysis.examine, inner=with_all)
    audit, doubts = with_all(rows, spec)
    audit = conclude(cast(Audit, {**audit, **rows.findings}), [*doubts, *rows.doubts_about(audit, spec)])
    return without_small_figures(rows.report(audit, spec), spec)
