"""The tabular track's section."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from rich.console import Console

from evenhand.core.results import TrackResults
from evenhand.fairness.rules import parse_rule
from evenhand.messages import features as said
from evenhand.messages.models import model_takes_columns
from evenhand.messages.notice import restored
from evenhand.report import terminal
from evenhand.report.brief.choices import Configured
from evenhand.report.brief.content import Brief
from evenhand.report.mitigation import Alternatives, show_effects, show_flips
from evenhand.report.parts import notes_of
from evenhand.report.section import AuditSection
from evenhand.report.sentences.analyses import search_sentences
from evenhand.report.sentences.changes import change_sentences, flips_of, wider_gaps
from evenhand.report.sentences.findings import analysis_sentences, finding_sentences
from evenhand.report.tracks.tabular import search as tabular_search
from evenhand.report.tracks.tabular.search import delivered_model, search_alternatives, search_caller, with_search

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.mitigate.results import SearchRecord
    from evenhand.tabular.results import RegressionDetails, TabularDetails

_OPENINGS = {"reweighted": "With reweighting, the", "repaired": "With the repair, the"}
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
_REGRESSOR = "Tabular regressor"
_REGRESSION_METRICS = ("mean_outcome", "mean_prediction", "mean_error", "mae")


def tabular_section(results: TrackResults[Any]) -> AuditSection:
    results = _without_notes_on_our_encoding(results)
    if results.details["audit"]["task"] != "regression":
        return TabularSection(results)
    return RegressorSection(results) if "search" in results.details else UnfixedRegressorSection(results)


def _without_notes_on_our_encoding(results: TrackResults[Any]) -> TrackResults[Any]:
    """What the data set says of its features is not true of a model that takes the user's own columns."""
    dataset = results.details["dataset"]
    taken = {
        name for one in model_takes_columns.among(notes_of(results.details["audit"])) for name in one.fields["columns"]
    }
    if not taken:
        return results
    notes = restored(dataset["notes"], dataset["notices"])
    untrue = [
        one for kind in (said.features_taken, said.rare_values_pooled, said.dates_as_days) for one in kind.among(notes)
    ]
    untrue += [one for one in said.on_columns_left_out(notes) if taken.intersection(one.fields["columns"])]
    dataset = {**dataset, "notes": [one for one in notes if one not in untrue]}
    return replace(results, details={**results.details, "dataset": dataset})


def aimed_metric(details: "TabularDetails") -> str:
    objective, requirements = details["search"]["settings"]["objective"], details["audit"]["requirements"]
    if objective == "requirements" and requirements:
        return parse_rule(requirements[0]["rule"]).metrics[0]
    return _METRIC_OF_OBJECTIVE.get(objective, "bpsn_auc")


class TabularSection(AuditSection):
    details: "TabularDetails"
    template = "tabular.html"
    helpers = {"aimed_metric": aimed_metric, "searched": tabular_search}
    drawn_metrics: ClassVar[Sequence[str]] = ("auc", "bpsn_auc", "bnsp_auc", "selection_rate")
    headline: ClassVar[Sequence[str]] = ("auc", "accuracy", "bpsn_range", "demographic_parity", "equalised_odds")

    def columns_of_search(self) -> list[str]:
        """The figures by which each model that was tried is shown."""
        performance, aims_at_rules = self.search["performance"], self.search["settings"]["objective"] == "requirements"
        first = ["auc", performance, "selected_share"] if aims_at_rules else [performance, *self.headline[:3]]
        return [*dict.fromkeys(first), *self.headline[3:]]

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
        yield from analysis_sentences(self.shown)

    def _unless_reweighted(self) -> Iterator[str]:
        """Any other outcome has something to say: why no model should pass, or that a repair is a proxy."""
        search = self.search
        if search["outcome"] != "reweighted":
            yield f"On the validation rows: {search['message']}"

    def show_figures(self, screen: Console) -> None:
        search = self.search
        names = ("baseline", delivered_model(search))
        terminal.show_figures(screen, self.rows, dict(zip(names, self.held_out.values(), strict=True)))
        if "effects" in search:
            show_effects(screen, "test rows", search["effects"])
        show_flips(screen, self.audit, flips_of(self.audit, search))

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.figures import slices_figure
        from evenhand.report.tracks.figures import frontier_figure, learning_figure

        models = {"baseline": self.shown["against"], delivered_model(self.search): self.shown}
        yield "slices", slices_figure(self.shown, models, self.drawn_metrics)
        yield "learning", learning_figure(self.search)
        yield "frontier", frontier_figure(self.search)

    def drawn_parts(self) -> object:
        return self.search

    def tables(self) -> dict[str, pd.DataFrame]:
        curve = pd.DataFrame(self.search["curve"], columns=["episode", "reward", "performance", "gap"])
        return super().tables() | {"learning": curve.round(6)}


class RegressorSection(TabularSection):
    """Where the label is a number."""

    drawn_metrics = _REGRESSION_METRICS
    headline = ("r2", "mae", "rmse", "mean_prediction_range", "mean_error_range")

    def __init__(self, results: TrackResults[Any]) -> None:
        super().__init__(results)
        self.track = replace(self.track, title=_REGRESSOR)

    def columns_of_search(self) -> list[str]:
        return ["r2"]


class UnfixedRegressorSection(AuditSection):
    """Where the label is a number, and no fix was looked for."""

    details: "RegressionDetails"
    # Where the pipeline has those stages, DVC expects their figures.
    _has_mitigation_stages = False

    def __init__(self, results: TrackResults[Any]) -> None:
        super().__init__(results)
        self.track = replace(self.track, title=_REGRESSOR)

    def read_extras(self, folder: Path) -> None:
        self._has_mitigation_stages = (folder / "frontier.json").exists()

    def sentences(self) -> Iterator[str]:
        yield from super().sentences()
        yield self.details["mitigation"]

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.figures import slices_figure
        from evenhand.report.tracks.figures import notice_figure

        yield "slices", slices_figure(self.audit, {"baseline": self.audit}, _REGRESSION_METRICS)
        for name in ("learning", "frontier") if self._has_mitigation_stages else ():
            yield name, notice_figure(self.details["mitigation"])

    def drawn_parts(self) -> object:
        return [entry["slice"] for entry in self.audit["slices"]]

    def tables(self) -> dict[str, pd.DataFrame]:
        no_curve = pd.DataFrame(columns=["episode", "reward", "performance", "gap"])
        return super().tables() | ({"learning": no_curve} if self._has_mitigation_stages else {})
