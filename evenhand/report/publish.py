"""The pipeline's last steps: each track's page, the joint report, the summary and the gate."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evenhand.core import storage
from evenhand.core.errors import InputError, listing
from evenhand.core.exits import STATUS_OF_VERDICT, Status
from evenhand.core.params import PARAMS_FILE, REPORT_PAGE, load_params
from evenhand.core.results import RESULTS_FILE, Details, Subject, TrackResults
from evenhand.core.tracks import METRICS, TRACKS, Track
from evenhand.data.io.export import write_csv
from evenhand.messages.notice import Notice
from evenhand.report import terminal
from evenhand.report.page import overall_verdict, tracks_page
from evenhand.report.section import Section, section_of

# Says why the results that are stored at a path may no longer hold.
Staleness = Callable[[TrackResults[Details], Path], Notice | None]


def stored_section(path: Path, staleness: Staleness | None) -> Section:
    results = TrackResults.load(path)
    return section_of(results, path.parent, stale=staleness(results, path) if staleness else None)


def _finished_sections(staleness: Staleness) -> list[Section]:
    """Of each track in params.yaml that has reached its page."""
    finished = [track for track in load_params().tracks if track.page.exists() and track.results.exists()]
    return [stored_section(track.results, staleness) for track in finished]


def pipeline_sections(staleness: Staleness) -> list[Section]:
    """Of every track in params.yaml. With one missing, the others' verdict would be taken for the whole's."""
    if not PARAMS_FILE.exists():
        raise InputError(f"there is no {PARAMS_FILE} here, and so no pipeline. Name a report's JSON file.")
    tracks = load_params().tracks
    if unfinished := [track.name for track in tracks if not track.results.exists()]:
        raise InputError(f"there are no results for {listing(unfinished)}. Run `dvc repro`, or name one results.json.")
    return [stored_section(track.results, staleness) for track in tracks]


def _publish(section: Section, folder: Path) -> None:
    from evenhand.report.canvas import save_png, styled  # matplotlib, which the joint report can do without.

    with styled([json.dumps(section.drawn_parts(), ensure_ascii=False)]):
        for name, figure in section.figures():
            save_png(folder / f"{name}.png", figure)
    for name, frame in section.tables().items():
        write_csv(folder / f"{name}.csv", frame)
    storage.write_text(folder / REPORT_PAGE.name, tracks_page({section: folder}))


def publish_track(track: Track, staleness: Staleness | None) -> None:
    _publish(stored_section(track.results, staleness), track.plots)


def publish_folder(results: TrackResults[Any], folder: Path, config: Path | None = None) -> None:
    """What a command leaves: the results, figures and page, outside any pipeline."""
    results.write(folder / RESULTS_FILE)
    _publish(section_of(results, folder, config), folder)


def publish_report(staleness: Staleness) -> None:
    sections = _finished_sections(staleness)
    storage.write_text(REPORT_PAGE, tracks_page({section: section.track.plots for section in sections}))


def show_summary(staleness: Staleness) -> None:
    screen = terminal.console()
    sections = _finished_sections(staleness)
    for section in sections:
        subject: Subject = section.details["dataset"]
        caveats = ["synthetic", *section.caveats()] if subject["synthetic"] else section.caveats()
        title = ", ".join([f"{section.track.name} on {subject['name']}", *caveats])
        screen.print()
        if len(sections) > 1:
            terminal.show_gist(screen, title, section.brief())
        else:
            terminal.say(screen, [title])
            section.show(screen)
    pages = [REPORT_PAGE] if REPORT_PAGE.exists() else [track.page for track in TRACKS.values() if track.page.exists()]
    places = [f"Report: {page}" for page in pages]
    places.append(f"Metrics are in {METRICS}/ (validation rows) and {METRICS / 'test'}/, and models in models/.")
    terminal.say(screen, ["", *places])


def gate(staleness: Staleness) -> Status:
    if not any(track.page.exists() for track in load_params().tracks):
        raise InputError("no track has finished, so there is nothing to pass. Run `dvc repro`.")
    sections = pipeline_sections(staleness)
    for section in sections:
        if section.audit and section.verdict:
            terminal.show_verdict(terminal.console(), section.audit, section.brief())
    return STATUS_OF_VERDICT[overall_verdict(sections) or "pass"]
