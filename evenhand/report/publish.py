"""Stored results, shown: the pipeline's pages, summary and gate, and what `evenhand report` opens."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from evenhand.core import ownership, storage
from evenhand.core.console import STATUS_OF_VERDICT, Status
from evenhand.core.errors import InputError, listing
from evenhand.core.params import PARAMS_FILE, REPORT_PAGE, load_params
from evenhand.core.results import RESULTS_FILE, Details, Experiments, Subject, TrackResults, Verdict, is_results
from evenhand.core.tracks import METRICS, TRACKS, Track
from evenhand.data.io.export import write_csv, write_table
from evenhand.fairness.results import Report
from evenhand.messages.notice import Notice
from evenhand.raters.results import RatersReport
from evenhand.raters.rules import as_results
from evenhand.report import terminal
from evenhand.report.brief.command_line import CommandLine
from evenhand.report.brief.compose import brief_of
from evenhand.report.brief.content import Brief
from evenhand.report.documents.dossier import Dossier
from evenhand.report.files import read_raters_report, read_report
from evenhand.report.migrate import load_results
from evenhand.report.page import audit_page, overall_verdict, tracks_page
from evenhand.report.section import Section, section_of, stale_audit, stale_brief

# The pipeline's last steps

# Says why the results that are stored at a path may no longer hold.
Staleness = Callable[[TrackResults[Details], Path], Notice | None]
# Finds the other runs of the project in which they lie.
ExperimentsOf = Callable[[TrackResults[Details], Path], Experiments | None]


def _stored_section(path: Path, staleness: Staleness | None) -> Section:
    results = load_results(path)
    return section_of(results, path.parent, stale=staleness(results, path) if staleness else None)


def _finished_sections(staleness: Staleness) -> list[Section]:
    """Of each track in params.yaml that has reached its page."""
    finished = [track for track in load_params().tracks if track.page.exists() and track.results.exists()]
    return [_stored_section(track.results, staleness) for track in finished]


def _pipeline_sections(staleness: Staleness) -> list[Section]:
    """Of every track in params.yaml. With one missing, the others' verdict would be taken for the whole's."""
    if not PARAMS_FILE.exists():
        raise InputError(f"there is no {PARAMS_FILE} here, and so no pipeline. Name a report's JSON file.")
    tracks = load_params().tracks
    if unfinished := [track.name for track in tracks if not track.results.exists()]:
        raise InputError(f"there are no results for {listing(unfinished)}. Run `dvc repro`, or name one results.json.")
    return [_stored_section(track.results, staleness) for track in tracks]


def _publish(section: Section, folder: Path) -> None:
    if section.has_figures:
        from evenhand.report.figures import save_png, styled  # matplotlib, which is slow to import.

        with styled([json.dumps(section.drawn_parts(), ensure_ascii=False)]):
            for name, figure in section.figures():
                save_png(folder / f"{name}.png", figure)
    for name, frame in section.tables().items():
        write_csv(folder / f"{name}.csv", frame)
    storage.write_text(folder / REPORT_PAGE.name, tracks_page({section: folder}))


def publish_track(track: Track, staleness: Staleness | None) -> None:
    _publish(_stored_section(track.results, staleness), track.plots)


def publish_folder(results: TrackResults[Any], folder: Path, config: Path | None = None) -> None:
    """What a command leaves: the results, figures and page, outside any pipeline."""
    results.write(folder / RESULTS_FILE)
    _publish(section_of(results, folder, config), folder)


def raters_section(report: RatersReport, stale: Notice | None = None) -> Section:
    return section_of(as_results(report, report["dataset"], report["provenance"]), stale=stale)


def publish_raters(
    result: RatersReport, report: Path | None, html: Path | None, export: Path | None, *, force: bool
) -> Section:
    """Write an audit of raters in the forms that are asked for."""
    section = raters_section(result)
    with ownership.together(force=force):
        if report:
            with ownership.draft(ownership.Output(report, "report")) as path:
                storage.write_json(path, result)
        if html:
            ownership.write_text(ownership.Output(html, "page"), tracks_page({section: html.parent}))
        if export:
            write_table(ownership.Output(export, "slices"), [section.tables()["slices"]])
    return section


def publish_report(staleness: Staleness) -> None:
    sections = _finished_sections(staleness)
    storage.write_text(REPORT_PAGE, tracks_page({section: section.track.plots for section in sections}))


def _title(section: Section) -> str:
    subject: Subject = section.details["dataset"]
    caveats = ["synthetic", *section.caveats()] if subject["synthetic"] else section.caveats()
    return ", ".join([f"{section.track.name} on {subject['name']}", *caveats])


def show_summary(staleness: Staleness) -> None:
    screen = terminal.console()
    sections = _finished_sections(staleness)
    for section in sections:
        title = _title(section)
        screen.print()
        if len(sections) > 1:
            terminal.show_gist(screen, title, section.brief())
        else:
            terminal.say(screen, [title])
            section.show(screen)
    pages = [REPORT_PAGE] if REPORT_PAGE.exists() else [track.page for track in TRACKS.values() if track.page.exists()]
    places = [f"Report: {page}" for page in pages]
    if any(not section.track.only_audits for section in sections):
        places.append(f"Metrics are in {METRICS / 'validation'}/ and {METRICS / 'test'}/, and models in models/.")
    terminal.say(screen, ["", *places])


def show_conclusion(staleness: Staleness) -> Status:
    """How a run ends: with the verdict and what to do next."""
    if not any(track.page.exists() for track in load_params().tracks):
        raise InputError("no track has finished, so there is nothing to pass. Run `dvc repro`.")
    sections, screen = _pipeline_sections(staleness), terminal.console()
    judged = [section for section in sections if section.is_judged]
    verdict = overall_verdict(sections)
    for section in judged:
        screen.print()
        if len(judged) == 1 or section.verdict in ("fail", "undecided"):
            terminal.say(screen, [section.subject])
            section.show_verdict(screen)
        else:
            terminal.show_gist(screen, _title(section), section.brief())
    ending = [f"Over all tracks: {verdict}."] if verdict and len(judged) > 1 else []
    if ending and verdict == "pass" and any(section.audit for section in judged):
        ending.append("Write each one's memo: evenhand report plots/TRACK/results.json --memo memo.html")
    terminal.say(screen, ["", *ending, f"Report: {REPORT_PAGE}"])
    return STATUS_OF_VERDICT[verdict or "pass"]


# What `evenhand report` opens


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

    def dossier(self, experiments_of: ExperimentsOf) -> Dossier:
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

    def dossier(self, experiments_of: ExperimentsOf) -> Dossier:
        audited = [section for section in self.folders if section.audit] or list(self.folders)[:1]
        if len(audited) > 1:
            names = " or ".join(section.track.results.as_posix() for section in audited)
            raise InputError(f"a document is about one model, and the pipeline has several. Name {names}.")
        (section,) = audited
        if section.results.is_shut:
            raise InputError("an experiment left the test rows shut, so there is no verdict to sign. Run `dvc repro`.")
        return Dossier.of_section(section, experiments_of(section.results, self.folders[section] / RESULTS_FILE))

    def page(self) -> str:
        for section, folder in self.folders.items():
            if section.has_figures and not (folder / section.track.page.name).exists():
                raise InputError(f"{folder} lacks the track's page, and so its figures. Run `dvc repro`.")
        return tracks_page(self.folders)


def open_stored(
    path: Path | None, of_results: Staleness, of_report: Callable[[Report, Path], Notice | None]
) -> StoredAudit | StoredTracks:
    """The two functions say why either kind of file may no longer hold."""
    if path is None:
        return StoredTracks({section: section.track.plots for section in _pipeline_sections(of_results)})
    if is_results(path):
        return StoredTracks({_stored_section(path, of_results): path.parent})
    if raters := read_raters_report(path):
        stale = of_report(cast(Report, raters), path)
        return StoredTracks({raters_section(raters, stale): path.parent})
    report = read_report(path)
    stale = of_report(report, path)
    return StoredAudit(stale_audit(report, stale) if stale else report, CommandLine.of_stored(report, path), stale)
