"""A table of a model's scores, labels, attributes and features, as `evenhand repair` takes it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import refuse_absent, refuse_waiting
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.copies import Copies, drifting_people, identifier_columns, people_by_traits, recurring_as_copies
from evenhand.data.features import association
from evenhand.data.features.inputs import read_features_to_store
from evenhand.data.features.screening import screened
from evenhand.data.table import Table
from evenhand.fairness.decisions import DEFAULT_THRESHOLD, cut_between
from evenhand.fairness.inputs.columns import with_defaults
from evenhand.fairness.inputs.copies import find_copies, roles_in
from evenhand.fairness.inputs.reading import read_predictions
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import DEFAULT_COLUMNS, AuditSpec
from evenhand.messages import features as said
from evenhand.mitigate.repair.learning import needs_labels
from evenhand.mitigate.slices import finest_slices
from evenhand.tabular.dataset import other_columns
from evenhand.tabular.manifest import ORIGINAL
from evenhand.tabular.repair.request import Request
from evenhand.tabular.repair.standalone import refuse_unusable_scores

CLASS_SCORE = "y_score_"


@dataclass(frozen=True)
class Scored:
    """The rows, with the model's own decisions in `predictions`.

    Attributes:
        spec: With the columns that were found, and any threshold that lies behind the table's own decisions.
        label: Each row's class by its number, or its amount.
        scores: One for each row or, with three or more `classes`, a column for each.
        features: They may have no column. `dated` names those that were dates.
        others: The columns that are neither features nor the audit's, and that may describe a group.
    """

    table: Table
    spec: AuditSpec
    predictions: Predictions
    copies: Copies | None
    label: np.ndarray
    scores: np.ndarray
    score_columns: list[str]
    classes: list[str]
    features: pd.DataFrame
    dated: list[str]
    others: pd.DataFrame

    @property
    def are_probabilities(self) -> bool:
        return bool(0 <= self.scores.min() <= self.scores.max() <= 1)


def read_scored(table: Table, request: Request) -> Scored:
    """A classifier's."""
    spec = request.spec
    refuse_repaired(table)
    label_column = table.column(spec.label or DEFAULT_COLUMNS["label"])
    classes = _scored_classes(table, label_column, spec)
    if classes:
        score_columns = list(classes.values())
        scores = np.column_stack([read_numbers(table, name, required=True) for name in score_columns])
        refuse_unusable_scores(scores, are_probabilities=True)
        found, predictions = _read_classes(table, spec, list(classes), scores)
        label = np.column_stack([predictions.classes[name]["label"] for name in classes]).argmax(axis=1)
    else:
        score_columns = [_score_column(table, spec)]
        scores = read_numbers(table, score_columns[0])
        refuse_absent(table, score_columns[0], np.isnan(scores), "A repair needs every row's score.")
        found, predictions = _read_yes_or_no(table, spec, scores)
        assert predictions.label is not None
        refuse_waiting(label_column, spec.categories(table, label_column, outcome=True), spec.positive)
        label = predictions.label.astype(int)

    return with_features(table, request, found, predictions, label, scores, score_columns, list(classes))


def refuse_repaired(table: Table) -> None:
    if repaired := [name for name in table.cells if name.startswith(f"{ORIGINAL}y_score")]:
        raise InputError(f"{table.name} has {listing(repaired)}, so its scores seem to be repaired already.")


def with_features(
    table: Table,
    request: Request,
    found: AuditSpec,
    predictions: Predictions,
    label: np.ndarray,
    scores: np.ndarray,
    score_columns: list[str],
    classes: list[str],
) -> Scored:
    """For any kind of model, once its outputs are read."""
    spec, features, coded, date = request.spec, request.features, request.coded, request.date
    # The repair decides for every row, so only a label can be lacking.
    predictions = replace(
        predictions, absent={role: rows for role, rows in predictions.absent.items() if role in ("label", "relevance")}
    )
    used = found.used(table) | set(score_columns)
    # The date that holds rows out is a feature only if it is listed: the newest rows lie beyond all that teach.
    dating = {table.column(date)} if date and features is None else set()
    names = _feature_names(table, features, used | dating, found)
    frame, dated = pd.DataFrame(index=table.cells.index), list[str]()
    if names:
        are_listed = features is not None
        frame, dated = read_features_to_store(table, names, spec, coded, predictions.person, are_listed=are_listed)
        _note_giveaways(table, frame, predictions)
    copies = None
    if predictions.person is None and not spec.distinct_people:
        copies = find_copies(table, predictions, used)
        if not copies and (copies := recurring_as_copies(table, roles_in(table, predictions, found))):
            table.note(said.copies_across_splits(copies.evidence))
        is_guessed = not (request.settings.use_attribute or spec.query)
        if is_guessed and not copies and (traits := people_by_traits(frame, finest_slices(predictions)[0])):
            table.note(said.held_out_by_traits(traits.evidence))
            predictions = replace(predictions, person=traits.person)
        elif is_guessed and not copies and (copies := drifting_people(frame, finest_slices(predictions)[0])):
            table.note(said.copies_across_splits(copies.evidence))
    outputs = [name for name in table.cells if name.startswith((CLASS_SCORE, "reason_"))]
    others = other_columns(table, {*used, *names, *outputs, *map(table.find, DEFAULT_COLUMNS.values())})
    return Scored(table, found, predictions, copies, label, scores, score_columns, classes, frame, dated, others)


def _note_giveaways(table: Table, features: pd.DataFrame, predictions: Predictions) -> None:
    for feature, attribute in association.stand_ins(features, pd.DataFrame(predictions.attributes)):
        table.note(said.feature_gives_attribute_away(feature, attribute))
    is_labelled = ~lacking(predictions, ["label"])
    if predictions.label is None or predictions.task == "regression":
        return
    if len(np.unique(label := predictions.label[is_labelled])) > 1:
        for name, auc in association.leaks(features[is_labelled], label).items():
            table.note(said.feature_may_leak_label(name, auc))


def _score_column(table: Table, spec: AuditSpec) -> str:
    if not (spec.score or table.find(DEFAULT_COLUMNS["score"])):
        raise InputError(
            f"{table.name} has no 'y_score', and a repair works on scores. Name the column with --score; they are "
            f"{listing(table.cells, most=30)}. Three or more classes each need one, named {CLASS_SCORE}CLASS."
        )
    return table.column(spec.score or DEFAULT_COLUMNS["score"])


def _scored_classes(table: Table, label: str, spec: AuditSpec) -> dict[str, str]:
    """Each class's column of scores, if there are three or more."""
    scored = {value_key(name.removeprefix(CLASS_SCORE)): name for name in table.cells if name.startswith(CLASS_SCORE)}
    if len(scored) < 3 or spec.score or spec.positive is not None:
        return {}
    classes = spec.categories(table, label, outcome=True).categories
    if unmatched := scored.keys() ^ set(map(value_key, classes)):
        raise InputError(
            f"each class of {label!r} needs a column {CLASS_SCORE}CLASS, and each such column a class, but there is "
            f"only one of the two for {listing(sorted(unmatched))}."
        )
    return {name: scored[value_key(name)] for name in classes}


def _read_classes(
    table: Table, spec: AuditSpec, classes: list[str], scores: np.ndarray
) -> tuple[AuditSpec, Predictions]:
    if spec.decision_rules:
        raise InputError(
            f"with several classes the likeliest is the decision, so {spec.decision_rules[0]} can't be set."
        )
    likeliest = np.array(classes, dtype=object)[scores.argmax(axis=1)]
    own = table.column(spec.decision) if spec.decision else table.find(DEFAULT_COLUMNS["decision"])
    if own:
        given = np.array([*map(value_key, spec.categories(table, own, outcome=True).astype(str))])
        if differing := int((given != [*map(value_key, likeliest)]).sum()):
            table.note(said.decision_is_not_likeliest(own, differing))
    decided = replace(
        table, cells=table.cells.assign(**{own or DEFAULT_COLUMNS["decision"]: pd.Categorical(likeliest)})
    )
    found = with_defaults(decided, spec.changed(decision=own))
    return found.changed(decision=own), read_with_unlabelled(decided, found)


def _read_yes_or_no(table: Table, spec: AuditSpec, scores: np.ndarray) -> tuple[AuditSpec, Predictions]:
    found = with_defaults(table, spec)
    predictions = read_with_unlabelled(table, found)
    if predictions.classes:
        raise InputError(
            f"{found.label!r} has several classes. Give each a column of scores, named {CLASS_SCORE}CLASS, or name the "
            "one that the score is for with --positive."
        )
    if predictions.decision is None:
        raise InputError(
            "the scores are not probabilities, so set how they decide: --threshold, --approval-rate or --top-k."
        )
    if found.decision:
        is_decided = ~predictions.absent.get("decision", np.zeros(len(table), dtype=bool))
        threshold = _threshold_behind(found.decision, scores[is_decided], predictions.decision[is_decided].astype(bool))
        table.note(said.threshold_behind_decisions(found.decision, threshold))
        found = found.changed(threshold=threshold)
    return found, predictions


def read_with_unlabelled(table: Table, spec: AuditSpec) -> Predictions:
    """Where no rule needs a label, the rows without one are not left out, so nobody need allow that."""
    return read_predictions(table, spec if needs_labels(spec) else spec.changed(drop_incomplete=True))[0]


def _threshold_behind(name: str, scores: np.ndarray, selected: np.ndarray) -> float:
    if np.array_equal(scores >= DEFAULT_THRESHOLD, selected):
        return DEFAULT_THRESHOLD
    if selected.all() or not selected.any() or not (cut := cut_between(scores[~selected], scores[selected])):
        raise InputError(
            f"no threshold on the scores gives the decisions in {name!r}. Say how the repaired model should decide, "
            "with --threshold, --approval-rate or --top-k, and without --decision."
        )
    return sum(cut) / 2


def _feature_names(table: Table, listed: list[str] | None, used: set[str], spec: AuditSpec) -> list[str]:
    """`used` are the columns that the audit reads. Of those, only a stratum or an adjusting column may be a feature."""
    barred = used - {table.column(name) for name in (*spec.within, *spec.adjust_for) if name}
    barred |= {*map(table.column, spec.sensitive), *filter(None, map(table.find, spec.estimated))}
    if listed is not None:
        names = list(dict.fromkeys(map(table.column, listed)))
        if wrong := [name for name in names if name in barred]:
            raise InputError(
                f"--features lists {listing(wrong)}, which is the label, a score, an attribute or another of the "
                "audit's columns. To decide by the attribute, give --use-attribute."
            )
        return names
    # A named group's columns may be as sensitive as the attributes.
    barred |= set(map(table.column, spec.columns_of_named_groups))
    barred |= {*identifier_columns(table), *filter(None, map(table.find, DEFAULT_COLUMNS.values()))}
    free = [name for name in table.cells if name not in barred and not name.startswith((CLASS_SCORE, "reason_"))]
    return screened(table, free, "features", spec.regrouped_columns(table))
