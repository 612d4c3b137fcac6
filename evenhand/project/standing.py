"""What is on record of a stored model's verdict."""

from pathlib import Path
from typing import Any, NamedTuple

from evenhand.core import storage
from evenhand.core.model_store import MANIFEST_FILE
from evenhand.core.results import TrackResults, Verdict
from evenhand.core.tracks import RANKING, TABULAR
from evenhand.messages.notice import Notice
from evenhand.project import staleness
from evenhand.report.deployed import Monitoring
from evenhand.report.files import read_report
from evenhand.tabular.export.rows import project_of
from evenhand.tabular.outputs import REPORT_FILE
from evenhand.tabular.ranking.results import DELIVERED


class Standing(NamedTuple):
    """`stale` says why the verdict may no longer hold."""

    verdict: Verdict | None = None
    stale: Notice | None = None


def standing_of(folder: Path) -> Standing:
    """A project's results judge the model that it delivers, and a repair has its own report. `train` stores neither."""
    if (project := project_of(folder)) and (path := project / TABULAR.results).is_file():
        results = TrackResults.load(path)
        return Standing(_verdict_in(results, path, folder), staleness.of_results(results, path))
    for project in (one for one in folder.resolve().parents if one / DELIVERED == folder.resolve()):
        if (path := project / RANKING.results).is_file():
            ranked: TrackResults[Any] = TrackResults.load(path)
            verdict = None if ranked.is_shut else ranked.details["audit"]["verdict"]
            return Standing(verdict, staleness.of_results(ranked, path))
    if "repair" in storage.json_in(folder / MANIFEST_FILE) and (path := folder / REPORT_FILE).is_file():
        report = read_report(path)
        return Standing(report["verdict"], staleness.of_report(report, path))
    return Standing()


def _verdict_in(results: TrackResults[Any], path: Path, folder: Path) -> Verdict | None:
    """An experiment's is of the validation rows. Beside the delivered model, another is known at most to fail."""
    if results.is_shut or results.ranked is None or folder.resolve().parent.name != TABULAR.name:
        return None
    if (name := folder.resolve().name) != results.ranked.model:
        return "fail" if "fail" in results.figures_on("test").get(name, {}).values() else None
    verdict, monitoring = results.details["audit"]["verdict"], Monitoring.beside(path.parent)
    return monitoring.verdict_beside(verdict) if monitoring else verdict
