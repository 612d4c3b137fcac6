"""The tabular track's section."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import Console

from evenhand.core.results import TrackResults
from evenhand.fairness.rules import parse_rule
from evenhand.report import terminal
from evenhand.report.brief.callers import Configured
from evenhand.report.brief.content import Brief
from evenhand.report.change_sentences import change_sentences, wider_gaps
from evenhand.report.documents.alternatives import Alternatives
from evenhand.report.mitigation import show_effects, show_flips
from evenhand.report.search_sentences import search_sentences
from evenhand.report.section import AuditSection
from evenhand.report.sentences import finding_sentences
from evenhand.report.side_effects import flips_of
from evenhand.report.tracks import tabular_search
from evenhand.report.tracks.regression import RegressionSection
from evenhand.report.tracks.tabular_search import delivered_model, search_alternatives, search_caller, with_search

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.tabular.results import SearchRecord, TabularDetails

_OPENINGS = {"reweighted": "With reweighting, the", "repaired": "With the repair, the"}
_DRAWN_METRICS = ("auc", "bpsn_auc", "bnsp_auc", "selection_rate")
_METRIC_OF_OBJECTIVE = {
    "bpsn_auc": "bpsn_auc",
    "bnsp_auc": "bnsp_auc",
    "subgroup_auc": "auc",
    "worst_auc": "auc",
    "worst_accuracy": "accuracy",
    "equal_opportunity": "tpr",
    "equalised_odds": "tpr",
    "demographic_parity": "selection_rate",
}


def aimed_metric(details: "TabularDetails") -> str:
    objective, requirements = details["search"]["settings"]["objective"], details["audit"]["requirements"]
    if objective == "requirements" and requirements:
        return parse_rule(requirements[0]["rule"]).metrics[0]
    return _METRIC_OF_OBJECTIVE.get(objective, "bpsn_auc")


class TabularSection(AuditSection):
    details: "TabularDetails"
    template = "tabular.html"
    helpers = {"aimed_metric": aimed_metric, "searched": tabular_search}

    def caller(self) -> Configured:
        folder, classifier = self.track.models / "reweighted", str(self.details["provenance"]["parameters"]["model"])
        return search_caller(self.audit, self.search, folder.as_posix(), classifier)

    @property
    def search(self) -> "SearchRecord":
        return self.details["search"]

    def brief(self) -> Brief:
        return with_search(super().brief(), self.search)

    def alternatives(self) -> Alternatives:
        return search_alternatives(self.audit, self.search)

    def sentences(self) -> Iterator[str]:
        yield from finding_sentences(self.shown)
        yield from self._unless_reweighted()
        if opening := _OPENINGS.get(delivered_model(self.search)):
            yield from change_sentences(self.shown, aimed_metric(self.details), opening)
        yield from search_sentences(self.shown)

    def summary_sentences(self) -> Iterator[str]:
        yield from self._unless_reweighted()
        yield from wider_gaps(self.shown)
        yield from search_sentences(self.shown)

    def _unless_reweighted(self) -> Iterator[str]:
        """Any other outcome has something to say: why no model should pass, or that a repair is a proxy."""
        search = self.search
        if search["outcome"] != "reweighted":
            yield f"On the validation rows: {search['message']}"

    def show_figures(self, screen: Console) -> None:
        search = self.search
        names = ("baseline", delivered_model(search))
        terminal.show_figures(screen, "test rows", dict(zip(names, self.results.test.values(), strict=True)))
        if "effects" in search:
            show_effects(screen, "test rows", search["effects"])
        show_flips(screen, self.audit, flips_of(self.audit, search))

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.slices_figure import slices_figure
        from evenhand.report.tracks import tabular_figures

        models = {"baseline": self.shown["against"], delivered_model(self.search): self.shown}
        yield "slices", slices_figure(self.shown, models, _DRAWN_METRICS)
        yield "learning", tabular_figures.learning_figure(self.search)
        yield "frontier", tabular_figures.frontier_figure(self.search)

    def drawn_parts(self) -> object:
        return self.search

    def tables(self) -> dict[str, pd.DataFrame]:
        curve = pd.DataFrame(self.search["curve"], columns=["episode", "reward", "performance", "gap"])
        return super().tables() | {"learning": curve.round(6)}


def tabular_section(results: TrackResults[Any]) -> AuditSection:
    is_numeric = results.details["audit"].get("task") == "regression"
    return RegressionSection(results) if is_numeric else TabularSection(results)
