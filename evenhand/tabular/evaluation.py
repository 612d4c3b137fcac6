"""The baseline and the reweighted model, before and after, through the audit engine."""

from dataclasses import replace
from pathlib import Path

from evenhand.core import storage
from evenhand.core.results import Figures, HeldOutRows, RuleFigures, TrackResults, provenance, seeded_parameters
from evenhand.core.tracks import TABULAR, Ranked
from evenhand.fairness.metrics.catalogue import CRITERIA
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit, Summary
from evenhand.fairness.rules import Requirement, rule_figures
from evenhand.fairness.sources.held_out import Population
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import withhold
from evenhand.messages.doubts import no_success
from evenhand.messages.models import harm_in_held_out_rows
from evenhand.messages.notice import option
from evenhand.mitigate.classification.figures import as_figures, headline
from evenhand.mitigate.results import SEARCH_FORMAT, Frontier, SearchRecord, Tried, read_search
from evenhand.mitigate.settings import REQUIREMENTS
from evenhand.mitigate.validation import without_repeats
from evenhand.tabular.dataset import LabelledData
from evenhand.tabular.outputs import (
    SEARCH_FILE,
    audit_settings,
    audit_split,
    stored_predictions,
    with_changes,
    with_search,
)
from evenhand.tabular.regression.evaluation import regression_figures
from evenhand.tabular.results import TabularDetails, group_rates
from evenhand.tabular.settings import TabularParams, Training

_RULE_OF_OBJECTIVE = {"subgroup_auc": "auc"} | {name: name for name in ("bpsn_auc", "bnsp_auc", *CRITERIA)}


def judged_settings(dataset: LabelledData, settings: Training) -> AuditSpec:
    """A tolerance on a range is also a requirement, judged once on the test rows."""
    audit = audit_settings(dataset, settings)
    reweigh = settings.reweigh
    if reweigh.tolerance is None or reweigh.spread != "range" or reweigh.objective not in _RULE_OF_OBJECTIVE:
        return audit
    requirement = Requirement(rule=f"{_RULE_OF_OBJECTIVE[reweigh.objective]}={reweigh.tolerance:g}")
    return audit.model_copy(update={"require": [requirement, *(one for one in audit.require if one != requirement)]})


def unless_harmful(audit: Audit, search: SearchRecord | None) -> Audit:
    """The test rows may show a harm that the validation rows did not. No pass then stands, unless it was allowed."""
    if search is None or not (harm := search["harm"]) or search["settings"]["allow_harm"]:
        return audit
    return withhold(audit, no_success(harm_in_held_out_rows(harm, option("reweigh.allow_harm", True))))


def figures_of(rows: Predictions, summary: Summary, attributes: list[str]) -> dict[str, float | None]:
    if rows.task == "regression":
        return regression_figures(rows, summary, attributes)
    return as_figures(headline(summary, attributes))


def evaluate(
    dataset: LabelledData,
    settings: TabularParams,
    seed: int,
    models: dict[str, Path],
    frontier: Path,
    split: HeldOutRows = "test",
) -> TrackResults[TabularDetails]:
    """`models` holds the folders of the baseline and then of the reweighted model. `split` gives the verdict."""
    audit_as_set = judged_settings(dataset, settings)
    population = Population.of(dataset, with_search(audit_as_set, dataset, settings))
    unsearched = replace(population, spec=population.spec.changed(search=[]))

    on_validation: Figures = {}
    rules: dict[str, dict[str, RuleFigures]] = {"validation": {}}
    for name, folder in models.items():
        predictions, _ = stored_predictions(dataset, folder, "validation", population)
        validated = audit_split(predictions, dataset, "validation", unsearched)
        on_validation[name] = figures_of(predictions, validated, validated["sensitive"])
        rules["validation"][name] = rule_figures(validated["requirements"])

    baseline, reweighted = models.values()
    before, _ = stored_predictions(dataset, baseline, split, population)
    after, rule = stored_predictions(dataset, reweighted, split, population)
    search = with_changes(read_search(reweighted / SEARCH_FILE), before, after, dataset.part(split), population.spec)
    if split != "test":
        search.pop("effects", None)
    audit = unless_harmful(audit_split(after, dataset, split, population, before, rule), search)
    earlier = audit_split(before, dataset, split, unsearched)["requirements"] if audit_as_set.require else []
    rules["test"] = dict(zip(models, map(rule_figures, (earlier, audit["requirements"])), strict=True))
    summaries = zip(models, (before, after), (audit["against"], audit), strict=True)
    on_test = {name: figures_of(rows, summary, audit["sensitive"]) for name, rows, summary in summaries}

    traced = storage.read_versioned(frontier, SEARCH_FORMAT, Frontier)
    details = TabularDetails(
        dataset=dataset.about,
        audit=audit,
        rules=rules,
        validation_rates=group_rates(validated),
        search={**search, "alternatives": _joined(search["alternatives"], traced["alternatives"])},
        provenance=provenance(dataset.about["files"], seeded_parameters(settings, seed), "scikit-learn"),
    )
    return TrackResults("tabular", on_validation, on_test, details)


def ranking(settings: TabularParams) -> Ranked:
    """Beside the requirements, DVC shows the gap that the search narrows, if it aims at one."""
    assert TABULAR.ranked is not None
    objective = settings.reweigh.objective
    return TABULAR.ranked._replace(gap=objective) if objective in (*CRITERIA, REQUIREMENTS) else TABULAR.ranked


def _joined(searched: list[Tried], frontier: list[Tried]) -> list[Tried]:
    joined = without_repeats(searched, frontier)
    return sorted(
        joined, key=lambda one: (bool(one.get("randomised")), "margin" in one, one.get("fairness_weight") or 0)
    )
