"""What `evenhand report` opens: an audit's JSON, one track's results, or all of the pipeline's."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.core.results import Verdict, is_results
from evenhand.fairness.results import Report
from evenhand.messages.notice import Notice
from evenhand.report.brief.command_line import CommandLine
from evenhand.report.brief.content import Brief
from evenhand.report.brief.making import brief_of
from evenhand.report.documents.dossier import Dossier
from evenhand.report.files import read_report
from evenhand.report.page import audit_page, overall_verdict, tracks_page
from evenhand.report.publish import Staleness, pipeline_sections, stored_section
from evenhand.report.section import Section
from evenhand.report.stale import stale_audit, stale_brief


@dataclass(frozen=True)
class StoredAudit:
    report: Report
    caller: CommandLine
    stale: Notice | None
    refusal = None

    @property
    def verdict(self) -> Verdict | None:
        return self.report["verdict"]

    def briefs(self) -> dict[str, Brief]:
        name = next((Path(name).name for name in self.report["provenance"]["files"]), None)
        brief = brief_of(self.report, self.caller)
        return {f"Audit of {name}" if name else "Audit": stale_brief(brief, self.stale) if self.stale else brief}

    def dossier(self) -> Dossier:
        return Dossier.of_report(self.report, self.caller)

    def page(self) -> str:
        return audit_page(self.report, self.caller)


@dataclass(frozen=True)
class StoredTracks:
    """Each with the folder of its results and figures."""

    folders: dict[Section, Path]

    @property
    def verdict(self) -> Verdict | None:
        return overall_verdict(self.folders)

    @property
    def refusal(self) -> Notice | None:
        """One command brings a pipeline up to date, so nobody gets a document to sign from one that is not."""
        return next((section.stale for section in self.folders if section.stale), None)

    def briefs(self) -> dict[str, Brief]:
        return {section.subject: section.brief() for section in self.folders}

    def dossier(self) -> Dossier:
        audited = [section for section in self.folders if section.audit] or list(self.folders)
        if len(audited) > 1:
            names = " or ".join(section.track.results.as_posix() for section in audited)
            raise InputError(f"a document is about one model, and the pipeline has several. Name {names}.")
        return Dossier.of_section(audited[0])

    def page(self) -> str:
        for section, folder in self.folders.items():
            if not (folder / section.track.page.name).exists():
                raise InputError(f"{folder} lacks the track's page, and so its figures. Run `dvc repro`.")
        return tracks_page(self.folders)


def open_stored(
    path: Path | None, of_results: Staleness, of_report: Callable[[Report, Path], Notice | None]
) -> StoredAudit | StoredTracks:
    """The two functions say why either kind of file may no longer hold."""
    if path is None:
        return StoredTracks({section: section.track.plots for section in pipeline_sections(of_results)})
    if is_results(path):
        return StoredTracks({stored_section(path, of_results): path.parent})
    report = read_report(path)
    stale = of_report(report, path)
    return StoredAudit(stale_audit(report, stale) if stale else report, CommandLine.of_stored(report, path), stale)
