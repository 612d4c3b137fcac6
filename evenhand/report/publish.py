"""The pipeline's last steps: each track's page, the joint report, the summary and the gate."""

import json
from pathlib import Path
from typing import Any

from evenhand.core import storage
from evenhand.core.errors import InputError, listing
from evenhand.core.exits import STATUS_OF_VERDICT, Status
from evenhand.core.params import PARAMS_FILE, REPORT_PAGE, load_params
from evenhand.core.results import RESULTS_FILE, Subject, TrackResults
from evenhand.core.tracks import METRICS, PLOTS, TRACKS, Track
from evenhand.data.io.export import write_csv
from evenhand.report import terminal
from evenhand.report.page import overall_verdict, tracks_page
from evenhand.report.section import Section, section_of


def _stored_section(track: Track) -> Section:
    return section_of(TrackResults.load(track.results), track.plots)


def _finished_sections() -> list[Section]:
    """Of each track that has reached its page."""
    return [_stored_section(track) for track in TRACKS.values() if track.page.exists() and track.results.exists()]


def pipeline_sections() -> list[Section]:
    """Of every track in params.yaml. With one missing, the others' verdict would be taken for the whole's."""
    if not PARAMS_FILE.exists():
        raise InputError(f"there is no {PARAMS_FILE} here, and so no pipeline. Name a report's JSON file.")
    tracks = load_params().tracks
    if unfinished := [track.name for track in tracks if not track.results.exists()]:
        raise InputError(f"there are no results for {listing(unfinished)}. Run `dvc repro`, or name one results.json.")
    return [_stored_section(track) for track in tracks]


def _publish(section: Section, folder: Path) -> None:
    from evenhand.report.canvas import save_png, styled  # matplotlib, which the joint report can do without.

    with styled([json.dumps(section.drawn_parts(), ensure_ascii=False)]):
        for name, figure in section.figures():
            save_png(folder / f"{name}.png", figure)
    for name, frame in section.tables().items():
        write_csv(folder / f"{name}.csv", frame)
    storage.write_text(folder / REPORT_PAGE.name, tracks_page({section: folder}))


def publish_track(track: Track) -> None:
    _publish(_stored_section(track), track.plots)


def publish_folder(results: TrackResults[Any], folder: Path, config: Path | None = None) -> None:
    """What a command leaves: the results, figures and page, outside any pipeline."""
    results.write(folder / RESULTS_FILE)
    _publish(section_of(results, folder, config), folder)


def publish_report() -> None:
    storage.write_text(REPORT_PAGE, tracks_page({section: section.track.plots for section in _finished_sections()}))


def show_summary() -> None:
    screen = terminal.console()
    for section in _finished_sections():
        subject: Subject = section.details["dataset"]
        caveats = ["synthetic", *section.caveats()] if subject["synthetic"] else section.caveats()
        terminal.say(screen, ["", ", ".join([f"{section.track.name} on {subject['name']}", *caveats])])
        section.show(screen)
    pages = [REPORT_PAGE] if REPORT_PAGE.exists() else [track.page for track in TRACKS.values() if track.page.exists()]
    places = [f"Report:  {page}" for page in pages]
    places += [
        f"Metrics: {METRICS}/ (validation rows), {METRICS / 'test'}/ (test rows)",
        f"Models:  models/    Figures: {PLOTS}/",
    ]
    terminal.say(screen, ["", *places])


def gate() -> Status:
    sections = _finished_sections()
    if not sections:
        raise InputError("no track has finished, so there is nothing to pass. Run `dvc repro`.")
    for section in sections:
        if section.audit and section.verdict:
            terminal.show_verdict(terminal.console(), section.audit, section.brief())
    return STATUS_OF_VERDICT[overall_verdict(sections) or "pass"]
