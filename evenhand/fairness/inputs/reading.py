"""A table of any model's predictions, as the arrays that an audit takes."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.attributes import crossed, read_attributes
from evenhand.data.columns.categories import is_no_answer, read_identifiers, value_key
from evenhand.data.columns.labels import Sides, as_word, sides_of
from evenhand.data.columns.numbers import read_numbers, read_quantities, read_weights
from evenhand.data.table import Table
from evenhand.fairness.analyses.ranked_lists import (
    attribute_of_categories,
    has_graded_relevance,
    read_ranks,
    read_relevance,
    with_label_for_relevance,
    with_places,
)
from evenhand.fairness.analysis import with_analyses
from evenhand.fairness.decisions import decide, quota_in_words
from evenhand.fairness.inputs.outcomes import Outcomes, has_several_classes, read_classes, read_yes_or_no, with_absent
from evenhand.fairness.predictions import Predictions, of_decisions, of_predictions
from evenhand.fairness.results import Words
from evenhand.fairness.slicing import rows_by_code
from evenhand.fairness.spec import AuditSpec, QuotaPer
from evenhand.messages import audits as notices
from evenhand.messages.audits import no_decisions
from evenhand.messages.notice import Notice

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
    return of_decisions(sides("decision"), spec.favoured) or of_predictions(sides("label"), spec.favoured)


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
    if not (spec.sensitive or spec.estimated or spec.columns_of_named_groups or (spec.search and not spec.require)):
        raise InputError(NO_ATTRIBUTES)
    regroupable = filter(
        None, (*spec.sensitive, *spec.within, *spec.stages, *spec.adjust_for, spec.label, spec.decision)
    )
    if unused := spec.regrouped_columns(table) - {table.find(name) for name in regroupable}:
        raise InputError(
            f"`merge` or `bins` names {listing(sorted(unused))}, which is not a sensitive column, label or decision."
        )
    predictions = Predictions(
        read_attributes(table, [] if attribute_of_categories(table, spec) else spec.known_attributes, spec),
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


# Signs that the columns or options may not mean what the user takes them to.

# An attribute with more numbers than this is more likely a quantity than a code.
MANY_VALUES = 12
FEW_ROWS = 1_000
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


def advice(predictions: Predictions, spec: AuditSpec) -> Iterator[Notice]:
    excluded = {value_key(value) for values in spec.exclude.values() for value in values}
    for name, values in predictions.attributes.items():
        yield from _on_quantity(name, values, predictions)
        if unknown := [one for one in values.categories if is_no_answer(one) and value_key(one) not in excluded]:
            yield notices.group_like_unknown(name, unknown)
    if _are_like_counts(predictions):
        yield notices.weights_like_counts(str(spec.weight), len(predictions))
    has_quota = (spec.top_k or spec.approval_rate) and not (spec.query or spec.quota_per or spec.period)
    if predictions.stratum is not None and has_quota:
        yield notices.quota_among_all(spec.decision_rules[0], " × ".join(spec.within))


def _on_quantity(name: str, values: pd.Categorical, predictions: Predictions) -> Iterator[Notice]:
    is_number = np.array([bool(_NUMBER.fullmatch(value)) for value in values.categories])
    if is_number.sum() <= MANY_VALUES or is_number.mean() < 0.9:
        return
    sizes = np.bincount(values.codes, predictions.weights, len(is_number))[is_number]
    numbers = np.array([float(value.replace(",", ".")) for value in values.categories[is_number]])
    thirds = np.quantile(numbers, [1 / 3, 2 / 3], weights=sizes if sizes.any() else None, method="inverted_cdf")
    yield notices.attribute_like_a_quantity(name, len(numbers), np.unique(thirds).tolist())


def _are_like_counts(predictions: Predictions) -> bool:
    weight = predictions.weight
    if weight is None or predictions.count is not None or len(weight) > FEW_ROWS:
        return False
    return bool((weight % 1 == 0).all() and weight.mean() > 1)
