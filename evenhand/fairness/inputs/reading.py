"""A table of any model's predictions, as the arrays that an audit takes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.attributes import crossed, read_attributes
from evenhand.data.columns.categories import read_identifiers
from evenhand.data.columns.numbers import read_numbers, read_quantities, read_weights
from evenhand.data.columns.words import Sides, as_word, sides_of
from evenhand.data.table import Table
from evenhand.fairness import naming
from evenhand.fairness.analysis import with_analyses
from evenhand.fairness.decisions import decide, quota_in_words
from evenhand.fairness.inputs.advice import advice
from evenhand.fairness.inputs.lists import (
    has_graded_relevance,
    read_ranks,
    read_relevance,
    with_label_for_relevance,
    with_places,
)
from evenhand.fairness.inputs.outcomes import Outcomes, has_several_classes, read_classes, read_yes_or_no, with_absent
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Words
from evenhand.fairness.settings import AuditSpec, QuotaPer
from evenhand.fairness.slicing import rows_by_code
from evenhand.messages.audits import no_decisions

NO_ATTRIBUTES = "name the sensitive columns, with --sensitive or under `sensitive` in a groups file."


def read_predictions(table: Table, spec: AuditSpec) -> tuple[Predictions, str | None]:
    """The predictions, and in words who counts as selected. `spec` has been through `with_defaults`."""
    predictions = read_people(table, spec)
    if spec.task == "regression":
        return _with_numbers(predictions, table, spec), None
    if has_graded_relevance(table, spec):
        relevance = read_relevance(table, str(spec.label))
        predictions = with_absent(predictions, table, str(spec.label), "relevance", np.isnan(relevance), spec)
        predictions, spec = replace(predictions, relevance=np.nan_to_num(relevance)), spec.changed(label=None)

    outcomes: Outcomes = {}
    for role in ("label", "decision"):
        if name := getattr(spec, role):
            values = spec.categories(table, name, outcome=True)
            predictions = with_absent(predictions, table, name, role, values.isna(), spec)
            outcomes[role] = pd.Categorical.from_codes(values.codes.clip(min=0), values.categories)
    if has_several_classes(outcomes, spec) and not spec.query:
        return read_classes(predictions, table, spec, outcomes), None
    if spec.favourable_classes:
        raise InputError(
            f"favourable names {listing(spec.favourable_classes)}, but the decision is yes or no. Give 1 if the "
            "positive value is good for the person and 0 if it is a harm, and name that value with --positive."
        )

    predictions = read_yes_or_no(predictions, table, spec, outcomes)
    if spec.query:
        predictions = with_label_for_relevance(predictions)
    predictions = replace(predictions, words=_words(predictions, spec, outcomes))
    predictions, rule = _with_scores(predictions, table, spec)
    return predictions, rule or _given_decision(spec)


def _words(predictions: Predictions, spec: AuditSpec, outcomes: Outcomes) -> Words:
    def sides(role: str) -> Sides | None:
        is_positive = getattr(predictions, role)
        return sides_of(getattr(spec, role), outcomes[role], is_positive) if role in outcomes else None

    if spec.stages or spec.query:
        return Words()
    return naming.of_decisions(sides("decision"), spec.favoured) or naming.of_predictions(sides("label"), spec.favoured)


def _given_decision(spec: AuditSpec) -> str | None:
    if spec.stages:
        return "passing a stage, or in the whole funnel passing them all"
    if spec.selected:
        return f"being counted in {spec.selected!r}"
    return f"a positive value of {spec.decision!r}" if spec.decision else None


def _with_scores(predictions: Predictions, table: Table, spec: AuditSpec) -> tuple[Predictions, str | None]:
    """With any decisions that follow from the scores, and their rule in words."""
    if not (name := spec.rank or spec.score):
        return predictions, None
    if spec.rank:
        assert predictions.query is not None
        score = read_ranks(table, name, predictions.query)
    else:
        score = read_numbers(table, name)
    unscored = np.isnan(score)
    predictions = with_absent(predictions, table, name, "score", unscored, spec)
    if unscored.any():
        score = np.where(unscored, np.nanmin(score), score)
    predictions = replace(predictions, score=score)

    if spec.query:
        predictions, rule = with_places(predictions, table, spec)
        if spec.threshold is None:
            return predictions, rule
    if spec.decision_rules or (predictions.decision is None and predictions.has_probabilities):
        return _with_decisions(predictions, spec)
    if predictions.decision is None:
        table.note(no_decisions())
    return predictions, None


def _with_numbers(people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
    predictions = replace(people, task="regression")
    numbers: dict[str, np.ndarray] = {}
    for role in ("label", "score"):
        if name := getattr(spec, role):
            if table.column(name) in {*spec.regrouped_columns(table), *map(table.find, spec.sensitive)}:
                raise InputError(
                    f"{name!r} is audited as a number, so it can't also be banded, merged or an attribute."
                )
            values = read_quantities(table, name)
            predictions = with_absent(predictions, table, name, role, np.isnan(values), spec)
            numbers[role] = np.nan_to_num(values)
    outcome = as_word(spec.label or "")
    words = Words(outcome=outcome) if outcome else Words()
    return replace(predictions, label=numbers.get("label"), score=numbers.get("score"), words=words)


def read_people(table: Table, spec: AuditSpec) -> Predictions:
    if not (spec.sensitive or spec.estimated or spec.groups or (spec.search and not spec.require)):
        raise InputError(NO_ATTRIBUTES)
    regroupable = filter(
        None, (*spec.sensitive, *spec.within, *spec.stages, *spec.adjust_for, spec.label, spec.decision)
    )
    if unused := spec.regrouped_columns(table) - {table.find(name) for name in regroupable}:
        raise InputError(
            f"`merge` or `bins` names {listing(sorted(unused))}, which is not a sensitive column, label or decision."
        )
    predictions = Predictions(
        read_attributes(table, spec.known_attributes, spec),
        weight=read_weights(table, spec.weight) if spec.weight else None,
        person=read_identifiers(table, [spec.person]) if spec.person else None,
    )
    if table.counts is not None:
        predictions = predictions.counted(table.counts)
    predictions = with_analyses(predictions, table, spec)
    for notice in advice(predictions, spec):
        table.note(notice)
    return predictions


def _with_decisions(predictions: Predictions, spec: AuditSpec) -> tuple[Predictions, str]:
    """Everyone with a score competes for the places, with a label or without."""
    unscored = predictions.absent.get("score")
    if unscored is None:
        decision, rule = _decide(predictions, spec)
        return replace(predictions, decision=decision), rule
    decision = np.zeros(len(predictions))
    decision[~unscored], rule = _decide(predictions.take(np.flatnonzero(~unscored)), spec)
    return replace(predictions, decision=decision, absent=predictions.absent | {"decision": unscored}), rule


def quota_places(people: Predictions, spec: AuditSpec) -> list[QuotaPer]:
    """What a quota may count among. The first is taken, unless `quota_per` says otherwise.

    That is each period, or a later period would change who was selected in an earlier one.
    """
    if people.query is not None or not (spec.top_k or spec.approval_rate):
        return []
    is_possible: dict[QuotaPer, bool] = {
        "period": people.period is not None,
        "all": True,
        "stratum": people.stratum is not None,
        "both": people.period is not None and people.stratum is not None,
    }
    return [place for place, holds in is_possible.items() if holds]


def _decide(people: Predictions, spec: AuditSpec) -> tuple[np.ndarray, str]:
    assert people.score is not None
    per = spec.quota_per or next(iter(quota_places(people, spec)), "all")
    if per == "all":
        return decide(people.score, people.weight, spec, people.count)
    among = {"stratum": people.stratum, people.every: people.period}
    among = {name: one for name, one in among.items() if per == "both" or (name == "stratum") == (per == "stratum")}
    cells = crossed(*among.values())
    decision = np.zeros(len(people))
    for rows in rows_by_code(cells.codes, len(cells.categories)):
        if people.weights[rows].any():
            own = people.take(rows)
            fitting = spec.changed(top_k=spec.top_k and min(spec.top_k, own.size()))
            decision[rows], _ = decide(people.score[rows], own.weight, fitting, own.count)
    return decision, f"{quota_in_words(spec)} in each {' and '.join(among)}"
