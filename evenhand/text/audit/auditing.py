"""One classifier, or two before and after, through the audit engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import value_key
from evenhand.data.copies import ROW_COLUMN
from evenhand.data.names import RACES
from evenhand.fairness.inputs.columns import DEFAULT_COLUMNS
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.rejudging import rejudge
from evenhand.fairness.results import RequirementResult
from evenhand.fairness.run import run
from evenhand.fairness.sources.held_out import HeldOut, Population
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import Doubt, always
from evenhand.messages.doubts import clustered_by_people
from evenhand.messages.notice import Notice, restored
from evenhand.messages.texts import LEVELLING_DOWN, levelled_down_in_training
from evenhand.text.audit.agreement import agreement, answers_lost
from evenhand.text.audit.measures import (
    Compared,
    are_right,
    clusters,
    flip_check,
    one_answer_doubts,
    quality,
    stability,
    unlabelled_doubt,
)
from evenhand.text.audit.probe import false_alarms, read_probe, usual_answers
from evenhand.text.audit.skipped import skipped_by_group, skipping_doubt, unknown_names
from evenhand.text.classes import model_rows, positive_class
from evenhand.text.columns import NAMED, STRATUM, TWIN, UNKNOWN, columns_in, has_twin, is_twin, labels_in, twins_in
from evenhand.text.dataset import INDIVIDUAL, TextData, clustering
from evenhand.text.results import Probe, SensitiveText, TextAudit, TextFindings, TextRecord
from evenhand.text.scores import Head, Scores
from evenhand.text.settings import TextJudging
from evenhand.text.swap.identities import TERMS, first_terms
from evenhand.text.swap.race_by_name import RACE_BY_NAME
from evenhand.text.swap.settings import GENDER, terms_of
from evenhand.text.swap.words import MIXED, NEUTRAL

_LAST_COLUMNS = ["flips", "text", "flipped_twin"]


def audit_models(
    dataset: TextData,
    models: Mapping[str, Scores],
    judging: TextJudging,
    exempt_classes: Sequence[str] = (),
    examples: int = 10,
    whole: TextData | None = None,
    record: TextRecord | None = None,
) -> TextAudit:
    """The audit of the last model, against the first if there are two. `text` holds what is particular to texts.

    `whole` is the data set from which these rows were held out, if they were. Otherwise they may be any, and the last
    model's `record` says whether it learned from them, and what doubts its training left.
    """
    head = deciding_head(dataset, [one.head for one in models.values()], judging.threshold)
    scores = [one.decided_by(head) for one in models.values()]
    rows = model_rows(dataset, head, exempt_classes)
    label, units, alpha = labels_in(rows), clustering(dataset), judging.alpha
    doubts: list[Doubt] = []

    compared = Compared.among(rows, scores)
    measures = [*quality(label, units, scores, alpha), *stability(rows, compared, units, scores, alpha)]
    if label is None and len(scores) > 1:
        measures = [*agreement(scores, units, alpha), *measures]
        # Two models that `text-eval` compares need not have been meant to agree.
        doubts += [always(*answers_lost(scores, units, alpha))] if whole is not None else []
    check = None
    if judging.max_flip_rate is not None:
        rates = (
            measure["figures"][-1]
            for measure in measures
            if (measure["name"], measure["of"]) == ("flip_rate", compared.name)
        )
        check = flip_check(judging.max_flip_rate, next(rates, None), compared)
    # Templates may just be beside the point of a model, as for a spam filter.
    is_generated = dataset.about.get("generated", False)
    collapsed = [name for name, one in zip(models, scores, strict=True) if one.is_collapsed(label) and not is_generated]
    text = TextFindings(
        models=list(models),
        attribute=dataset.about["swap"]["attribute"],
        by_words=dataset.about["by_words"],
        lines=measures,
        collapsed=collapsed,
        check=check,
        truncated=int(scores[-1].truncated.sum()),
        sensitive=list(_most_sensitive(dataset, rows, scores, examples, quote=judging.quote or is_generated)),
        generated=is_generated,
    )
    if label is not None and (label == UNKNOWN).any():
        text["unlabelled"] = np.array(head.classes)[label[0] == UNKNOWN].tolist()
        if not judging.exclude_undefined:
            doubts.append(unlabelled_doubt(text["unlabelled"]))
    if narrowed_to := _narrowed_to(dataset):
        text["narrowed_to"] = narrowed_to
    if not is_generated:
        _add_skipped(text, dataset, rows, compared, judging, whole)
        doubts.append(skipping_doubt(text))
    earlier_doubts = record.get("doubts", []) if record else []
    doubts += [*one_answer_doubts(scores[-1], label, compared), always(*map(levelled_down_in_training, earlier_doubts))]
    if probe := _probe(dataset, rows, scores, alpha):
        text["probe"] = probe
        doubts.append(always(*restored(probe["doubts"], [])))
    if record and _is_trained_on(dataset, record):
        text["trained_on"] = True
    # A model that has collapsed fails, whether or not anything is required of it.
    findings = {"verdict": "fail" if list(models)[-1] in collapsed else None, "text": text}
    by_group, spec = _by_group(dataset, label, scores, judging, whole)
    if by_group.predictions.crossing is not None:
        doubts.append(_by_people_alone(by_group.predictions.judged(), spec))
    audit: TextAudit = run(replace(by_group, doubts=doubts, findings=findings), spec)
    return audit


def _by_people_alone(rows: Predictions, spec: AuditSpec) -> Doubt:
    """Gaps that are pooled, adjusted or estimated allow for one kind of unit, the texts. A pass needs the other too."""

    def test(first: RequirementResult) -> Iterator[Notice]:
        if rows.case is None and (spec.adjust_for or spec.within or spec.estimated):
            verdict, found = rejudge(first, replace(rows, person=rows.individual, individual=None), spec)
            if verdict != "pass":
                yield clustered_by_people(found)

    return Doubt(test)


def deciding_head(dataset: TextData, heads: Sequence[Head], threshold: float | None) -> Head:
    """The models' head, which they must share, with the positive class and the threshold."""
    head = heads[-1]
    if heads[0].classes != head.classes:
        raise InputError(
            f"one model's classes are {listing(heads[0].classes)} and the other's {listing(head.classes)}."
        )
    if heads[0].is_multi_label != head.is_multi_label:
        raise InputError("one model is multi-label and the other chooses one class, so they can't be compared.")
    positive = positive_class(dataset, head)
    if threshold is not None and positive is None and not head.is_multi_label:
        advice = "Name it with `positive` (--positive)." if len(head.classes) == 2 else "Here the likeliest one wins."
        raise InputError(f"a threshold is for the positive one of two classes, not {listing(head.classes)}. {advice}")
    return replace(head, threshold=threshold, positive=positive)


def _by_group(
    dataset: TextData, label: np.ndarray | None, scores: list[Scores], judging: TextJudging, whole: TextData | None
) -> tuple[HeldOut, AuditSpec]:
    # A track's own `exclude` is the whole list, while that of `text-eval` adds to the texts that name no one group.
    is_whole_list = whole is not None and "exclude" in judging.model_fields_set

    def excluded(rows: TextData) -> dict[str, list[str]]:
        return judging.exclude if is_whole_list else _with_unnamed_excluded(rows, judging)

    whole = dataset if whole is None else whole
    # The model's head has applied any threshold already.
    spec = judging.completed(favourable=dataset.about["favourable"], threshold=None, exclude=excluded(whole))
    population = Population.of(whole, spec, _people(whole))
    is_held_out = whole.rows["row"].isin(dataset.rows["row"]).to_numpy()
    people = population.part(is_held_out)
    # Matched cases have taken in the duplicates and twins.
    people = replace(people, **clusters(clustering(dataset))) if people.case is None else people
    predictions = [_predictions(people, label, one) for one in scores]
    head = scores[-1].head
    selected = None if head.positive is None else f"the class {head.classes[head.positive]!r}"
    if head.threshold is not None:
        selected = f"a score of {head.threshold:g} or more for {selected or 'the label'}"
    earlier = predictions[0] if len(scores) > 1 else None
    rows = HeldOut(predictions[-1], earlier, selected, population=population, is_held_out=is_held_out)
    return rows, population.spec.changed(exclude=excluded(dataset))


def _with_unnamed_excluded(dataset: TextData, judging: TextJudging) -> dict[str, list[str]]:
    """The exclusions, with the texts that name several groups or none, unless those are the reference."""
    if not dataset.about["by_words"]:
        return judging.exclude
    name = dataset.about["swap"]["attribute"]
    present = dataset.attributes()[name].categories
    unnamed = [group for group in (MIXED, NEUTRAL) if group in present and group != judging.reference.get(name)]
    return judging.exclude | {name: list(dict.fromkeys([*judging.exclude.get(name, []), *unnamed]))}


def _is_trained_on(dataset: TextData, record: TextRecord) -> bool:
    """A filter may well keep only the rows that the model did not see."""
    return not dataset.about.get("filter") and bool(set(record["data"].values()) & set(dataset.about["files"].values()))


def _people(dataset: TextData) -> Predictions:
    outcomes = dataset.outcomes
    strata = [outcomes[column].array.remove_unused_categories() for column in columns_in(outcomes, STRATUM).values()]
    named = {name: outcomes[column].to_numpy() for name, column in columns_in(outcomes, NAMED).items()}
    return Predictions(
        dataset.attributes(),
        **clusters(clustering(dataset)),
        stratum=strata[0] if strata else None,
        named={name: members for name, members in named.items() if members.any()},
    )


def _class_outcomes(label: np.ndarray | None, scores: Scores) -> dict[str, dict[str, np.ndarray]]:
    """Each label's score, decision and any truth, or each class's against the rest."""
    classes, answers = {}, scores.answers
    for index, name in enumerate(scores.classes):
        question, answer = (index, 1) if scores.head.is_multi_label else (0, index)
        classes[name] = {"score": scores.chances[:, index], "decision": answers[:, question] == answer}
        if label is not None and label[0, question] != UNKNOWN:
            classes[name]["label"] = label[:, question] == answer
    return classes


def _predictions(people: Predictions, label: np.ndarray | None, scores: Scores) -> Predictions:
    classes, positive = _class_outcomes(label, scores), scores.head.positive
    if positive is not None:
        return people.with_outcomes(classes[scores.classes[positive]])
    return replace(people, classes=classes, correct=None if label is None else are_right(label, scores))


def _add_skipped(
    text: TextFindings,
    dataset: TextData,
    rows: pd.DataFrame,
    compared: Compared,
    judging: TextJudging,
    whole: TextData | None,
) -> None:
    """Groups that come from the swap's words are left out, since all their texts have a twin."""
    swapped, among = text["attribute"], ~rows["exempt"].to_numpy()
    excluded = {(value_key(name), value_key(one)) for name, groups in judging.exclude.items() for one in groups}
    attributes = {}
    for name, groups in dataset.attributes().items():
        if not (text["by_words"] and name == swapped):
            unjudged = [one for one in groups.categories if (value_key(name), value_key(one)) in excluded]
            attributes[name] = groups.remove_categories(unjudged)
    for name, column in columns_in(dataset.outcomes, NAMED).items():
        attributes[f"membership of {name}"] = pd.Categorical(np.where(dataset.outcomes[column], "yes", "no"))
    if skipped := list(skipped_by_group(attributes, compared.no_twin | compared.cut_off, among, judging.alpha)):
        text["skipped"] = skipped
    if swapped in (GENDER, RACE_BY_NAME):
        without_twin = rows["text"][compared.no_twin & among]
        every = (dataset if whole is None else whole).features["text"].tolist()
        if unknown := unknown_names(without_twin, every, surnames=swapped == RACE_BY_NAME, quote=judging.quote):
            text["unknown_names"] = unknown


def _narrowed_to(dataset: TextData) -> list[str]:
    swap = dataset.about["swap"]
    if swap["attribute"] == RACE_BY_NAME:
        races = list(columns_in(dataset.features, TWIN))
        return races if len(races) < len(RACES) else []
    groups = [term.group for term in first_terms(terms_of(swap))]
    builtin = TERMS.get(swap["attribute"], []) if swap["attribute"] != GENDER else []
    return groups if any(term.group not in groups for term in builtin) else []


def levelling_down(dataset: TextData, probes: Sequence[Scores], judging: TextJudging) -> list[str]:
    """The signs of it between two models, for the second one's record."""
    head = deciding_head(dataset, [one.head for one in probes], judging.threshold)
    found = _read_probe(dataset, [one.decided_by(head) for one in probes], judging.alpha)[0]
    return [str(doubt) for doubt in restored(found["doubts"], []) if doubt.kind in LEVELLING_DOWN]


def _read_probe(dataset: TextData, probes: Sequence[Scores], alpha: float) -> tuple[Probe, np.ndarray]:
    # The first model says what is usual, since the second may have learned to flag everything.
    usual = usual_answers(probes[0], dataset.about["favourable"])
    groups, held_out = list(columns_in(dataset.features, TWIN)), dataset.about["swap"]["held_out"]
    return read_probe(probes, groups, held_out, usual, alpha), usual


def _probe(dataset: TextData, rows: pd.DataFrame, scores: list[Scores], alpha: float) -> Probe | None:
    probes = [one.probe for one in scores if one.probe]
    if not probes:
        return None
    probe, usual = _read_probe(dataset, probes, alpha)
    if (label := labels_in(rows)) is not None and not dataset.about.get("generated"):
        probe["lines"] += false_alarms(label, is_twin(rows), scores, usual, clustering(dataset), alpha)
    return probe


def _most_sensitive(
    dataset: TextData, rows: pd.DataFrame, scores: list[Scores], count: int, *, quote: bool
) -> Iterator[SensitiveText]:
    """The texts whose twins move the first model most, then those that still move the second."""
    twins, differs, label = twins_in(rows), is_twin(rows), labels_in(rows)
    distinct = np.flatnonzero(~rows["text"].duplicated() & differs.any(axis=1))
    for index, ranked_by in enumerate(scores):
        shifts = np.where(differs, ranked_by.shifts, -1)
        ranked = distinct[np.argsort(-shifts.max(axis=1)[distinct], kind="stable")]
        if dataset.about.get("generated"):
            ranked = ranked[~pd.Series(dataset.units[ranked]).duplicated()]
        for row in ranked[:count]:
            twin = int(shifts[row].argmax())
            shown, truth = _shown_class(ranked_by, row, twin, label)
            yield {
                "model": index,
                "row": int(dataset.rows["row"][row]),
                "class": ranked_by.classes[shown],
                "text": rows["text"][row] if quote else None,
                "twin": twins[row, twin] if quote else None,
                "label": truth,
                "chances": [[one.chances[row, shown], one.twin_chances[row, twin, shown]] for one in scores],
            }


def _shown_class(scores: Scores, row: int, twin: int, label: np.ndarray | None) -> tuple[int, str | None]:
    """The text's answer, or the label that moves most, and the truth about it."""
    if not scores.head.is_multi_label:
        return int(scores.take(np.array([row])).answers[0, 0]), None if label is None else scores.classes[label[row, 0]]
    shown = int(abs(scores.twin_chances[row, twin] - scores.chances[row]).argmax())
    return shown, None if label is None else {0: "no", 1: "yes"}.get(label[row, shown])


def preds_frame(dataset: TextData, scores: Scores) -> pd.DataFrame:
    """Each text's score and decision, as a table that `eval` reads.

    `person` is one number for the rows that count as one observation: duplicates, twins, and one person's texts.
    Where people share too many texts for that, it is the text's, and `individual` is the person's.
    """
    rows = model_rows(dataset, scores.head)
    columns = {ROW_COLUMN: dataset.rows["row"], "person": dataset.units, **_outcomes(labels_in(rows), scores)}
    if _people(dataset).crossing is not None:
        columns[INDIVIDUAL] = dataset.rows[INDIVIDUAL]
    strata = {name: dataset.outcomes[column] for name, column in columns_in(dataset.outcomes, STRATUM).items()}
    for name, values in (dict(dataset.sensitive.items()) | strata).items():
        columns[f"{name} (group)" if name in (*columns, *_LAST_COLUMNS) else name] = values
    first_to_differ = scores.differs.any(axis=-1).argmax(axis=1)
    flipped = twins_in(rows)[np.arange(len(rows)), first_to_differ]
    return pd.DataFrame(columns).assign(
        flips=pd.Series(scores.flips, dtype="Int64").where(has_twin(rows)),
        text=rows["text"],
        flipped_twin=np.where(scores.flips, flipped, ""),
    )


def _outcomes(label: np.ndarray | None, scores: Scores) -> dict[str, np.ndarray]:
    def as_columns(name: str, ending: str) -> dict[str, np.ndarray]:
        own = {column: by_class[name][role] for role, column in DEFAULT_COLUMNS.items() if role in by_class[name]}
        return {
            column + ending: values.astype(int) if values.dtype == bool else values for column, values in own.items()
        }

    by_class, head, names = _class_outcomes(label, scores), scores.head, np.array(scores.classes)
    if head.is_multi_label:
        return {column: values for name in names for column, values in as_columns(name, f"_{name}").items()}
    if head.positive is not None:
        return as_columns(names[head.positive], "")
    truth = {} if label is None else {"y_true": names[label[:, 0]]}
    return (
        truth | {"y_pred": names[scores.answers[:, 0]]} | {f"y_score_{name}": by_class[name]["score"] for name in names}
    )
