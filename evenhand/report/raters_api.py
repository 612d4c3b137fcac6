"""`evenhand.audit_raters`: the audit of raters for data frames."""

import os
import warnings
from pathlib import Path
from typing import Any, cast

import pandas as pd

from evenhand.core import config
from evenhand.core.errors import InputError
from evenhand.data.columns.conditions import filtered
from evenhand.data.frames import to_pandas
from evenhand.data.table import Table, table_of
from evenhand.messages.notice import worded_for
from evenhand.raters.reading import feedback_data
from evenhand.raters.results import RatersReport
from evenhand.raters.settings import RatersOptions
from evenhand.raters.workflow import audit_report
from evenhand.report import terminal
from evenhand.report.files import claim_reports, paths_by_suffix
from evenhand.report.page import tracks_page
from evenhand.report.publish import publish_raters, raters_section


class RatersAudit(dict[str, Any]):
    """The report that `evenhand raters` writes as JSON, with other ways to look at it."""

    def to_frame(self) -> pd.DataFrame:
        """One row for each group of raters."""
        return raters_section(cast(RatersReport, self)).tables()["slices"]

    def to_html(self) -> str:
        """The report as one self-contained page."""
        return tracks_page({raters_section(cast(RatersReport, self)): Path()})

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the report. It replaces only a file that Evenhand wrote, unedited.

        Args:
            path: Ends in .json, in .html for the page, or else names a table such as .csv.
            force: Replace a file that was edited, or that Evenhand did not write.
        """
        paths = paths_by_suffix(Path(path))
        claim_reports([], **paths, force=force)
        publish_raters(cast(RatersReport, self), **paths, force=force)

    def __str__(self) -> str:
        return terminal.as_text(raters_section(cast(RatersReport, self)).show, self["notes"])

    __repr__ = __str__


def audit_raters(answers: Any, *, raters: Any = None, items: Any = None, **options: Any) -> RatersAudit:
    """Whether groups of raters disagree, whom their majority overrules, and who leans.

    Args:
        answers: A pandas, polars or Arrow table of ratings or comparisons.
        raters: A table of the raters' attributes, if the answers don't have them.
        items: A table of the items.
        **options: Those of `evenhand raters`, such as `rater="worker"`, `sensitive=["sex"]` or `bins={"age": [40]}`.
    """
    asked = config.parse(RatersOptions, {**options, "path": "the answers"}, "audit_raters")

    def table(rows: Any, name: str) -> Table:
        if not isinstance(frame := to_pandas(rows), pd.DataFrame) or frame.empty:
            raise InputError(f"the {name} must be a table with at least one row.")
        found = table_of(frame.reset_index(drop=not any(frame.index.names)).rename(columns=str), f"the {name}")
        found.options = asked
        return found

    with worded_for("python"):
        own = [None if rows is None else table(rows, name) for rows, name in ((raters, "raters"), (items, "items"))]
        data = feedback_data(filtered(table(answers, "answers"), asked.filter)[0], asked, own[0], own[1])
        report = audit_report(data, asked)
    for note in report["notes"]:
        warnings.warn(note, UserWarning, stacklevel=2)
    return RatersAudit(report)
