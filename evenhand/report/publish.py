"""The pipeline's last steps: each track's page, the joint report, the summary and the gate."""

from pathlib import Path

from evenhand.core import storage
from evenhand.core.exits import STATUS_OF_VERDICT, Status
from evenhand.core.params import METRICS, PLOTS, REPORT_PAGE, TRACKS, TrackPaths
from evenhand.core.results import RESULTS_FILE, TrackResults
from evenhand.data.io.export import write_csv
from evenhand.report import terminal
from evenhand.report.page import overall_verdict, tracks_page
from evenhand.report.plot_data import track_frames


def finished_tracks() -> list[tuple[TrackResults, Path]]:
    """Each track that has reached its page, with the folder of its figures."""
    return [(_load(paths), paths.plots) for paths in TRACKS if paths.page.exists() and paths.results.exists()]


def _load(paths: TrackPaths) -> TrackResults:
    return TrackResults.load(paths.results).with_analysis(paths.plots)


def _publish(results: TrackResults, folder: Path) -> None:
    from evenhand.report.figures import write_figures  # matplotlib, which the joint report can do without.

    write_figures(results, folder)
    for name, frame in track_frames(results).items():
        write_csv(folder / f"{name}.csv", frame)
    storage.write_text(folder / REPORT_PAGE.name, tracks_page([(results, folder)]))


def publish_track(paths: TrackPaths) -> None:
    _publish(_load(paths), paths.plots)


def publish_folder(results: TrackResults, folder: Path) -> None:
    """What a command leaves: the results, figures and page, outside any pipeline."""
    results.write(folder / RESULTS_FILE)
    _publish(results.with_analysis(folder), folder)


def publish_report() -> None:
    storage.write_text(REPORT_PAGE, tracks_page(finished_tracks()))


def show_summary() -> None:
    screen = terminal.console()
    for results, _ in finished_tracks():
        about = results.details["dataset"]
        simulated = results.details.get("feedback", {}).get("source") == "simulated"
        remarks = ", synthetic" * about["synthetic"] + ", simulated feedback" * simulated
        terminal.say(screen, ["", f"{results.track} on {about['name']}{remarks}"])
        terminal.show_track(screen, results)
    pages = [REPORT_PAGE] if REPORT_PAGE.exists() else [paths.page for paths in TRACKS if paths.page.exists()]
    places = [f"Report:  {page}" for page in pages]
    places += [
        f"Metrics: {METRICS}/ (validation rows), {METRICS / 'test'}/ (test rows)",
        f"Models:  models/    Figures: {PLOTS}/",
    ]
    terminal.say(screen, ["", *places])


def gate() -> Status:
    tracks = [results for results, _ in finished_tracks()]
    for results in tracks:
        if results.verdict:
            terminal.show_verdict(terminal.console(), results.details["audit"])
    return STATUS_OF_VERDICT[overall_verdict(tracks) or "pass"]
