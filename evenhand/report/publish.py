"""The pipeline's last steps: each track's page, the joint report, the summary and the gate."""

from evenhand.core import storage
from evenhand.core.exits import STATUS_OF_VERDICT, Status
from evenhand.core.params import METRICS, PLOTS, REPORT_PAGE, TRACKS, TrackPaths
from evenhand.core.results import TrackResults
from evenhand.data.export import write_csv
from evenhand.report import terminal
from evenhand.report.change_sentences import wider_gaps
from evenhand.report.page import overall_verdict, tracks_page
from evenhand.report.plot_data import learning_frame, slice_frame


def finished_tracks() -> list[TrackResults]:
    return [TrackResults.load(paths.results) for paths in TRACKS if paths.results.exists()]


def publish_track(paths: TrackPaths) -> None:
    from evenhand.report.figures import write_figures  # matplotlib, which the joint report can do without.

    results = TrackResults.load(paths.results)
    write_figures(results, paths.plots)
    write_csv(paths.plots / "slices.csv", slice_frame(results.details["audit"]))
    write_csv(paths.plots / "learning.csv", learning_frame(results.details))
    storage.write_text(paths.page, tracks_page([results], PLOTS))


def publish_report() -> None:
    storage.write_text(REPORT_PAGE, tracks_page(finished_tracks(), PLOTS))


def show_summary() -> None:
    screen = terminal.console()
    for results in finished_tracks():
        about, audit = results.details["dataset"], results.details["audit"]
        simulated = results.details.get("feedback", {}).get("source") == "simulated"
        remarks = ", synthetic" * about["synthetic"] + ", simulated feedback" * simulated
        terminal.say(screen, ["", f"{results.track} on {about['name']}{remarks}"])
        terminal.show_figures(screen, "test rows", results.test)
        if results.details.get("search", {}).get("outcome", "reweighted") != "reweighted":
            terminal.say(screen, [results.details["search"]["message"]])
        if results.track == "tabular":
            terminal.say(screen, wider_gaps(audit))
        if audit["verdict"]:
            terminal.show_verdict(screen, audit)
    pages = [REPORT_PAGE] if REPORT_PAGE.exists() else [paths.page for paths in TRACKS if paths.page.exists()]
    places = [f"Report:  {page}" for page in pages]
    places += [
        f"Metrics: {METRICS}/ (validation rows), {METRICS / 'test'}/ (test rows)",
        f"Models:  models/    Figures: {PLOTS}/",
    ]
    terminal.say(screen, ["", *places])


def gate() -> Status:
    tracks = finished_tracks()
    for results in tracks:
        if results.details["audit"]["verdict"]:
            terminal.show_verdict(terminal.console(), results.details["audit"])
    return STATUS_OF_VERDICT[overall_verdict(tracks) or "pass"]
