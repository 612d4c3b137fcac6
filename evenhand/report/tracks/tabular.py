"""The tabular track's section."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from evenhand.report.change_sentences import change_sentences, wider_gaps
from evenhand.report.section import AuditSection
from evenhand.report.sentences import finding_sentences

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.tabular.results import SearchRecord, TabularDetails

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


def aimed_metric(search: "SearchRecord") -> str:
    return _METRIC_OF_OBJECTIVE.get(search["settings"]["objective"], "bpsn_auc")


class TabularSection(AuditSection):
    details: "TabularDetails"
    template = "tabular.html"
    helpers = {"aimed_metric": aimed_metric}

    def sentences(self) -> Iterator[str]:
        search = self.details["search"]
        yield from finding_sentences(self.audit)
        if search["outcome"] == "reweighted":
            yield from change_sentences(self.audit, aimed_metric(search), "With reweighting, the")
        else:
            yield search["message"]

    def summary_sentences(self) -> Iterator[str]:
        if self.details["search"]["outcome"] != "reweighted":
            yield self.details["search"]["message"]
        yield from wider_gaps(self.audit)

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.tracks import tabular_figures

        yield "slices", tabular_figures.slices_figure(self.audit)
        yield "learning", tabular_figures.learning_figure(self.details["search"])
        yield "frontier", tabular_figures.frontier_figure(self.details["search"])

    def drawn_parts(self) -> object:
        return self.details["search"]

    def tables(self) -> dict[str, pd.DataFrame]:
        curve = pd.DataFrame(self.details["search"]["curve"], columns=["episode", "reward", "performance", "gap"])
        return super().tables() | {"learning": curve.round(6)}
