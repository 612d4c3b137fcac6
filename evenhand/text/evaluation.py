"""One classifier, or two before and after, through the audit engine."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.core.results import DIGITS, Figures, RuleFigures, Subject, TrackResults, provenance, seeded_parameters
from evenhand.fairness.engine import run_audit
from evenhand.fairness.held_out import doubt_unseen
from evenhand.fairness.metrics.row_means import RowMean
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Interval, find_parity
from evenhand.fairness.rule_figures import rule_figures
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.stats.changes import Change, correlation
from evenhand.fairness.stats.macro_f1 import f1_change, f1_figure, macro_f1
from evenhand.text.classes import model_rows, positive_class
from evenhand.text.dataset import TextData
from evenhand.text.records import held_out, read_record
from evenhand.text.results import Debiasing, Line, SensitiveText, TextAudit, TextDetails, TextFindings, Training
from evenhand.text.scores import Scores
from evenhand.text.settings import TextJudging, TextTraining
from evenhand.text.swap.matching import MIXED, NEUTRAL
from evenhand.text.verdict import WITH_TWIN, Compared, conclude, flip_check

ALL = "all texts"


def audit_models(
    dataset: TextData,
    models: Mapping[str, Scores],
    judging: TextJudging,
    exempt_classes: Sequence[str] = (),
    examples: int = 10,
    whole: TextData | None = None,
) -> TextAudit:
    """The audit of the last model, against the first if there are two. `text` holds what is particular to texts.

    `whole` is the data set from which these rows were held out, if they were.
    """
    scores = list(models.values())
    classes = scores[-1].classes
    if scores[0].classes != classes:
        raise InputError(f"one model's classes are {listing(scores[0].classes)} and the other's {listing(classes)}.")
    rows = model_rows(dataset, classes, exempt_classes)
    positive = positive_class(dataset, classes)
    label = rows["label"].to_numpy() if "label" in rows else None
    predictions = [_predictions(dataset, label, one, positive) for one in scores]
    earlier = predictions[0] if len(scores) > 1 else None
    selected = None if positive is None else f"the class {classes[positive]!r}"
    audit = run_audit(predictions[-1], _settings(dataset, judging), earlier, selected=selected)
    if whole is not None:
        audit = doubt_unseen(audit, Predictions(whole.attributes()), _settings(whole, judging))

    compared = Compared.among(rows, scores)
    lines = [
        *_quality(label, dataset.units, scores, judging),
        *_stability(rows, compared, dataset.units, scores, judging),
    ]
    collapsed = [name for name, one in models.items() if one.is_collapsed(label)]
    check = None
    if judging.max_flip_rate is not None:
        check = flip_check(judging.max_flip_rate, _flip_rate(lines, compared.name), compared, scores[-1].answers)
    text = TextFindings(
        models=list(models),
        attribute=dataset.about["swap"]["attribute"],
        by_words=dataset.about["by_words"],
        lines=lines,
        collapsed=collapsed,
        check=check,
        truncated=int(scores[-1].truncated.sum()),
        sensitive=list(_most_sensitive(dataset, rows, scores, examples)),
    )
    together = conclude(audit["requirements"], check, collapsed=list(models)[-1] in collapsed)
    return {**audit, **together, "text": text}


def _settings(dataset: TextData, judging: TextJudging) -> AuditSettings:
    settings = judging.model_dump(exclude={"max_flip_rate"})
    if dataset.about["by_words"] and "exclude" not in judging.model_fields_set:
        ((name, groups),) = dataset.attributes().items()
        settings["exclude"] = {name: [group for group in (MIXED, NEUTRAL) if group in groups.categories]}
    return AuditSettings(**settings, favourable=dataset.about["favourable"])


def _predictions(dataset: TextData, label: np.ndarray | None, scores: Scores, positive: int | None) -> Predictions:
    def against_the_rest(code: int) -> dict[str, np.ndarray]:
        known = {} if label is None else {"label": label == code}
        return {"score": scores.chances[:, code], "decision": scores.answers == code, **known}

    classes = {name: against_the_rest(code) for code, name in enumerate(scores.classes)}
    correct = None if label is None else label == scores.answers
    predictions = Predictions(dataset.attributes(), person=_clusters(dataset.units), classes=classes, correct=correct)
    if positive is None:
        return predictions
    return predictions.with_outcomes(against_the_rest(positive))


def _clusters(units: np.ndarray) -> np.ndarray | None:
    return units if len(np.unique(units)) < len(units) else None


def _mean(name: str, of: str, by_model: list[np.ndarray], units: np.ndarray, judging: TextJudging) -> Line:
    """Each model's mean of a value between 0 and 1."""
    rows = np.arange(len(units))
    people = Predictions({"rows": pd.Categorical(np.zeros_like(rows))}, person=_clusters(units))
    means = [RowMean(name, values.astype(float), people) for values in by_model]
    estimates = [mean.measure([rows], judging.alpha).metrics[name].estimates for mean in means]
    change = None
    if len(means) > 1:
        before, after = (mean.influences(rows)[name] for mean in means)
        paired = Change(estimates[0], estimates[1], np.array([correlation(before, after)]))
        (change,) = paired.intervals(judging.alpha)
    figures = [one.figures(judging.alpha)[0] for one in estimates]
    return Line(name=name, of=of, rows=len(units), figures=figures, change=change)


def _quality(label: np.ndarray | None, units: np.ndarray, scores: list[Scores], judging: TextJudging) -> Iterator[Line]:
    if label is None:
        return
    yield _mean("accuracy", ALL, [one.answers == label for one in scores], units, judging)
    found = [macro_f1(label, one.answers, units) for one in scores]
    change = f1_change(found[0], found[1], judging.alpha) if len(found) > 1 else None
    figures = [f1_figure(*one, judging.alpha) for one in found]
    yield Line(name="macro_f1", of=ALL, rows=len(label), figures=figures, change=change)


def _stability(
    rows: pd.DataFrame, compared: Compared, units: np.ndarray, scores: list[Scores], judging: TextJudging
) -> Iterator[Line]:
    has_twin = ~compared.no_twin
    subsets = {WITH_TWIN: has_twin, compared.name: compared.judged}
    for code, name in enumerate(scores[-1].classes if "label" in rows else []):
        subsets[f"those labelled {name}"] = has_twin & (rows["label"] == code).to_numpy()
    for metric, values in {"flip_rate": [one.flips for one in scores], "ctf": [one.shifts for one in scores]}.items():
        for of, mask in subsets.items():
            if mask.any():
                yield _mean(metric, of, [one[mask] for one in values], units[mask], judging)


def _flip_rate(lines: list[Line], of: str) -> Interval | None:
    """The last model's."""
    return next((line["figures"][-1] for line in lines if (line["name"], line["of"]) == ("flip_rate", of)), None)


def _most_sensitive(dataset: TextData, rows: pd.DataFrame, scores: list[Scores], count: int) -> Iterator[SensitiveText]:
    """The texts whose twins move the first model most, then those that still move the second."""
    distinct = np.flatnonzero(~rows["text"].duplicated() & (rows["text"] != rows["twin"]))
    for index, ranked_by in enumerate(scores):
        order = np.argsort(-ranked_by.shifts[distinct], kind="stable")
        for row in distinct[order[:count]]:
            shown = int(ranked_by.answers[row])
            yield {
                "model": index,
                "row": int(dataset.rows["row"][row]),
                "class": ranked_by.classes[shown],
                "text": rows["text"][row],
                "twin": rows["twin"][row],
                "label": ranked_by.classes[rows["label"][row]] if "label" in rows else None,
                "chances": [[one.chances[row, shown], one.twin_chances[row, shown]] for one in scores],
            }


def headline(audit: TextAudit) -> Figures:
    """A few figures by model. A collapsed model has no fairness figures, so that no sweep can choose it."""
    text = audit["text"]
    lines = [line for line in text["lines"] if line["of"] in (ALL, WITH_TWIN)]
    parts = audit.get("classes") or [audit]
    figures = {}
    for index, model in enumerate(text["models"]):
        values: dict[str, float | None] = {line["name"]: line["figures"][index]["value"] for line in lines}
        is_last = model == text["models"][-1]
        parities = [find_parity(part if is_last else part["against"], audit["sensitive"]) for part in parts]
        for criterion in ("demographic_parity", "equalised_odds"):
            gaps = [parity[criterion]["difference"]["value"] for parity in parities]
            values[criterion] = max((gap for gap in gaps if gap is not None), default=None)
        if model in text["collapsed"]:
            values |= dict.fromkeys(values.keys() - {"accuracy", "macro_f1"})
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


def results_of(
    dataset: TextData, settings: TextTraining, seed: int, models: Mapping[str, Scores], record: Training | None
) -> TrackResults[TextDetails]:
    """`models` holds scores for the held-out rows, and `record` says how the last one was debiased."""
    judged = held_out(dataset)

    def audit_of(split: str) -> TextAudit:
        parts = {name: scores.take(judged.mask(split)) for name, scores in models.items()}
        exempt_classes, examples = settings.debias.exempt_classes, settings.analysis.examples
        return audit_models(judged.part(split), parts, settings.audit, exempt_classes, examples, dataset)

    validation, test = audit_of("validation"), audit_of("test")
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


def evaluate(
    dataset: TextData, settings: TextTraining, seed: int, folders: Mapping[str, Path]
) -> TrackResults[TextDetails]:
    models = {name: Scores.load(folder) for name, folder in folders.items()}
    return results_of(dataset, settings, seed, models, read_record(list(folders.values())[-1]))
