"""The track's results: the audits of the validation and the test rows, and their figures for DVC."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

from evenhand.core.results import (
    DIGITS,
    Figures,
    HeldOutRows,
    RuleFigures,
    Subject,
    TrackResults,
    provenance,
    seeded_parameters,
)
from evenhand.fairness.results import find_parity
from evenhand.fairness.rules import rule_figures
from evenhand.messages.texts import AGREEMENT
from evenhand.text.audit.auditing import audit_models
from evenhand.text.dataset import TextData
from evenhand.text.results import ALL, HARMLESS, HOSTILE, WITH_TWIN, Debiasing, TextAudit, TextDetails, Training
from evenhand.text.scores import Scores, held_out, read_record
from evenhand.text.settings import TextTraining


def evaluate(
    dataset: TextData, settings: TextTraining, seed: int, folders: Mapping[str, Path], split: HeldOutRows = "test"
) -> TrackResults[TextDetails]:
    models = {name: Scores.load(folder) for name, folder in folders.items()}
    return results_of(dataset, settings, seed, models, read_record(list(folders.values())[-1]), split)


def results_of(
    dataset: TextData,
    settings: TextTraining,
    seed: int,
    models: Mapping[str, Scores],
    record: Training | None,
    split: HeldOutRows = "test",
) -> TrackResults[TextDetails]:
    """`models` holds scores for the held-out rows, and `record` says how the last one was debiased."""
    judged = held_out(dataset)

    def audit_of(rows: str) -> TextAudit:
        parts = {name: scores.take(judged.mask(rows)) for name, scores in models.items()}
        exempt_classes, examples = settings.debias.exempt_classes, settings.analysis.examples
        return audit_models(judged.part(rows), parts, settings.audit, exempt_classes, examples, dataset)

    validation = audit_of("validation")
    test = audit_of(split) if split == "test" else validation
    record = record or Training()
    details = TextDetails(
        # The swap's words are many, and the page does not show them.
        dataset=cast(Subject, {name: value for name, value in dataset.about.items() if name != "swap"}),
        audit=test,
        rules={"validation": _rules(validation), "test": _rules(test)},
        debias=Debiasing(outcome=record.get("outcome"), settings=record.get("settings"), curve=record.get("curve")),
        provenance=provenance(dataset.about["files"], seeded_parameters(settings, seed), "torch", "transformers"),
    )
    return TrackResults("text", headline(validation), headline(test), details)


def headline(audit: TextAudit) -> Figures:
    """A few figures by model. A collapsed model has no fairness figures, so that no sweep can choose it."""
    text = audit["text"]
    measures = [measure for measure in text["lines"] if measure["of"] in (ALL, WITH_TWIN)]
    measures += (
        [measure for measure in text["probe"]["lines"] if measure["of"] in (HARMLESS, HOSTILE)]
        if "probe" in text
        else []
    )
    parts = audit.get("classes") or [audit]
    figures = {}
    for index, model in enumerate(text["models"]):
        values: dict[str, float | None] = {measure["name"]: measure["figures"][index]["value"] for measure in measures}
        is_last = model == text["models"][-1]
        parities = [find_parity(part if is_last else part["against"], audit["sensitive"]) for part in parts]
        for criterion in ("demographic_parity", "equalised_odds"):
            gaps = [parity[criterion]["difference"]["value"] for parity in parities]
            values[criterion] = max((gap for gap in gaps if gap is not None), default=None)
        if model in text["collapsed"]:
            values |= dict.fromkeys(values.keys() - {"accuracy", "macro_f1", AGREEMENT})
        figures[model] = {name: None if value is None else round(value, DIGITS) for name, value in values.items()}
    return figures


def _rules(audit: TextAudit) -> dict[str, RuleFigures]:
    """The last model's. As in `headline`, a collapsed one has verdicts but no values."""
    text = audit["text"]
    figures = rule_figures(audit["requirements"])
    if check := text["check"]:
        figures["flip_rate_verdict"] = check["verdict"]
    model = text["models"][-1]
    if model in text["collapsed"]:
        figures = {name: value if isinstance(value, str) else None for name, value in figures.items()}
    return {model: figures}
