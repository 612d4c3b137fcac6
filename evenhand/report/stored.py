"""What `evenhand report` opens: an audit's JSON, one track's results, or all of the pipeline's."""

from dataclasses import dataclass
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.core.params import PIPELINE_FILE
from evenhand.core.results import TrackResults, Verdict, is_results
from evenhand.core.tracks import TRACKS, Track
from evenhand.fairness.results import Report
from evenhand.report.brief.command_line import CommandLine
from evenhand.report.brief.content import Brief
from evenhand.report.brief.making import brief_of
from evenhand.report.documents.dossier import Dossier
from evenhand.report.files import read_report
from evenhand.report.page import audit_page, overall_verdict, tracks_page
from evenhand.report.publish import pipeline_sections
from evenhand.report.section import Section, section_of


@dataclass(frozen=True)
class StoredAudit:
    report: Report
    caller: CommandLine

    @property
    def verdict(self) -> Verdict | None:
        return self.report["verdict"]

    def in_the_pipeline(self) -> list[Track]:
        return []

    def briefs(self) -> dict[str, Brief]:
        name = next((Path(name).name for name in self.report["provenance"]["files"]), None)
        return {f"Audit of {name}" if name else "Audit": brief_of(self.report, self.caller)}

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

    def in_the_pipeline(self) -> list[Track]:
        """The tracks whose results these are, if they lie where this folder's pipeline keeps them."""
        own = [
            section.track
            for section, folder in self.folders.items()
            if folder.resolve() == section.track.plots.resolve()
        ]
        return [TRACKS[track.name] for track in own] if PIPELINE_FILE.exists() else []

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


def open_stored(path: Path | None) -> StoredAudit | StoredTracks:
    if path is None:
        return StoredTracks({section: section.track.plots for section in pipeline_sections()})
    if is_results(path):
        return StoredTracks({section_of(TrackResults.load(path), path.parent): path.parent})
    report = read_report(path)
    return StoredAudit(report, CommandLine.of_stored(report, path))
