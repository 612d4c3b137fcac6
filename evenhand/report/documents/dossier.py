"""What any document is made from, whether that is an audit's report or a track's results."""

import datetime
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from evenhand.core.errors import InputError, counted
from evenhand.core.results import Experiments, Provenance
from evenhand.fairness.results import Audit, Report
from evenhand.messages.lists import order_given
from evenhand.messages.models import model_given
from evenhand.messages.notice import Notice
from evenhand.report.brief.choices import Caller
from evenhand.report.brief.compose import brief_of
from evenhand.report.brief.content import Brief
from evenhand.report.deployed import Monitoring
from evenhand.report.mitigation import Alternatives, of_audit
from evenhand.report.parts import notes_of
from evenhand.report.section import Section
from evenhand.report.sentences.changes import FlipTable, flip_table, flips_of
from evenhand.report.wording import clipped

LONGEST_NAME, LONGEST_REASON = 120, 300
NOT_STATED = "not stated"


@dataclass(frozen=True)
class Byline:
    """What only the person who hands a document on can say."""

    model: str | None
    author: str
    date: datetime.date
    reason: str | None = None

    @classmethod
    def of(
        cls, model: str | None, author: str | None, date: str | datetime.date | None, reason: str | None = None
    ) -> Self:
        for what, name in {"model": model, "author": author}.items():
            if name and len(name) > LONGEST_NAME:
                raise InputError(f"the {what}'s name has {len(name):,} characters; the limit is {LONGEST_NAME}.")
        if reason and len(reason) > LONGEST_REASON:
            raise InputError(f"the reason has {len(reason):,} characters; the limit is {LONGEST_REASON}.")
        try:
            day = datetime.date.fromisoformat(date) if isinstance(date, str) else date or datetime.date.today()
        except ValueError:
            raise InputError(f"write the date as year-month-day, such as 2025-03-31, not {date!r}.") from None
        return cls(model, author or NOT_STATED, day, reason)

    @property
    def day(self) -> str:
        return f"{self.date:%Y-%m-%d}"


@dataclass(frozen=True)
class Dossier:
    """`rows` says what the audited rows are, and `model` is its name unless the byline has one."""

    audit: Audit
    brief: Brief
    rows: str
    notes: list[Notice]
    provenance: Provenance
    alternatives: Alternatives
    flips: FlipTable
    model: str = NOT_STATED
    experiments: Experiments | None = None
    monitoring: Monitoring | None = None

    @classmethod
    def of_report(cls, report: Report, caller: Caller) -> Self:
        rows = counted(report["rows"], "held-out row" if "repair" in report else "row")
        return cls(
            report,
            brief_of(report, caller),
            f"{rows}{_span(report)}.",
            notes_of(report),
            report["provenance"],
            of_audit(report),
            flip_table(report, flips_of(report)),
        )

    @classmethod
    def of_section(cls, section: Section, experiments: Experiments | None = None) -> Self:
        if section.audit is None:
            raise InputError(
                f"the {section.track.name} track audits no decisions, so it has no such document. Its page is --html."
            )
        dataset = section.details["dataset"]
        rows = f"{counted(section.audit['rows'], 'test row')} of {dataset['name']}{_span(section.audit)}"
        alternatives = section.alternatives() or of_audit(section.audit)
        notes = notes_of(section.audit, dataset)
        # Of a model that came fitted, or as its scores, the conclusion says what is known.
        rows += ", which the model was not trained on" * (not (model_given.among(notes) or order_given.among(notes)))
        rows = f"{rows}. {clipped(dataset['description'], 250)}".strip()
        if section.monitoring and section.monitoring.audit:
            rows = f"{section.monitoring.rows}, and {rows}"
        if not section.track.has_data_set:
            rows = f"{counted(section.audit['rows'], 'row')}{_span(section.audit)}."
        return cls(
            section.audit,
            section.brief(),
            rows,
            notes,
            section.details["provenance"],
            alternatives,
            flip_table(section.audit, flips_of(section.audit, section.search)),
            section.subject if section.track.has_data_set else NOT_STATED,
            experiments,
            section.monitoring,
        )

    def of_latest_rows(self) -> Self:
        """For a table of one audit's figures. A deployed model's are those of its new rows, if it has any."""
        if not (self.monitoring and self.monitoring.audit):
            return self
        return replace(self, audit=self.monitoring.audit, rows=f"The deployed model's {self.monitoring.rows}.")

    @property
    def data(self) -> str:
        """With the first file's hash, by which the reader can tell that it is the same."""
        files = list(self.provenance["files"].items())
        if not files:
            return self.rows
        name, digest = files[0]
        others = len(self.monitoring.monitored["files"]) - 1 if self.monitoring else 0
        more = f" and {counted(others, 'more file')}" * bool(others)
        return f"{self.rows} From {clipped(Path(name).name, 60)} (SHA-256 {digest[:16]}…){more}."

    @property
    def tool(self) -> str:
        return f"Evenhand {self.provenance['versions'].get('evenhand', '')}".strip()


def _span(audit: Audit) -> str:
    periods = audit.get("periods")
    return f", from {periods[0]['period']} to {periods[-1]['period']}" if periods else ""
