"""A table of any model's predictions, as the arrays that an audit takes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.attributes import Regrouping, crossed, intersect, read_attributes
from evenhand.data.columns.categories import read_identifiers
from evenhand.data.columns.conditions import rows_meeting
from evenhand.data.columns.labels import refuse_absent
from evenhand.data.columns.numbers import read_numbers, read_quantities, read_weights
from evenhand.data.columns.periods import read_periods
from evenhand.data.columns.words import Sides, as_word, sides_of
from evenhand.data.table import Table, first_repeat
from evenhand.fairness import naming
from evenhand.fairness.decisions import decide, quota_in_words
from evenhand.fairness.inputs.adjusting import read_adjusting
from evenhand.fairness.inputs.advice import advice
from evenhand.fairness.inputs.columns import Columns
from evenhand.fairness.inputs.lists import (
    has_graded_relevance,
    read_ranks,
    read_relevance,
    refuse_lists_without_rivals,
    with_label_for_relevance,
    with_places,
)
from evenhand.fairness.inputs.outcomes import Outcomes, has_several_classes, read_classes, read_yes_or_no
from evenhand.fairness.inputs.probabilities import known_attributes, read_estimated
from evenhand.fairness.inputs.stages import read_funnel
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Words
from evenhand.fairness.settings import Groups, QuotaPer
from evenhand.fairness.slicing import rows_by_code
from evenhand.messages.audits import no_decisions

NO_ATTRIBUTES = "name the sensitive columns, with --sensitive or under `sensitive` in a groups file."
_DROP_THEM = "Fill them in, or leave them out with `drop_incomplete` (--drop-incomplete), which counts them by group."


def read_predictions(table: Table, columns: Columns, groups: Groups) -> tuple[Predictions, str | None]:
    """The predictions, and in words who counts as selected. `columns` has been through `with_defaults`."""
    predictions = read_people(table, columns, groups)
    if groups.task == "regression":
        return _with_numbers(predictions, table, columns, groups), None
    if has_graded_relevance(table, columns, groups):
        relevance = read_relevance(table, str(columns.label))
        predictions = _with_absent(predictions, table, str(columns.label), "relevance", np.isnan(relevance), groups)
        predictions, columns = replace(predictions, relevance=np.nan_to_num(relevance)), replace(columns, label=None)

    outcomes: Outcomes = {}
    for role in ("label", "decision"):
        if name := getattr(columns, role):
            values = groups.categories(table, name, outcome=True)
            predictions = _with_absent(predictions, table, name, role, values.isna(), groups)
            outcomes[role] = pd.Categorical.from_codes(values.codes.clip(min=0), values.categories)
    if has_several_classes(outcomes, columns) and not columns.query:
        return read_classes(predictions, table, columns, groups, outcomes), None
    if groups.favourable_classes:
        raise InputError(
            f"favourable names {listing(groups.favourable_classes)}, but the decision is yes or no. Give 1 if the "
            "positive value is good for the person and 0 if it is a harm, and name that value with --positive."
        )

    predictions = read_yes_or_no(predictions, table, columns, outcomes)
    if columns.query:
        predictions = with_label_for_relevance(predictions)
    if columns.stages:
        funnel = read_funnel(table, columns, groups)
        if (predictions.estimated or not predictions.attributes) and funnel.is_waiting.any():
            raise InputError(
                f"{table.place(int(funnel.is_waiting.argmax()))} is waiting at a stage, and only a known group can "
                "stand in for those who are. Audit the stages that everyone has finished."
            )
        predictions = _with_absent(predictions, table, columns.stages[-1], "decision", funnel.is_waiting, groups)
        predictions = replace(predictions, decision=funnel.passed_all, stages=funnel.stages)
    predictions = replace(predictions, words=_words(predictions, columns, outcomes, groups))
    predictions, rule = _with_scores(predictions, table, columns, groups)
    return predictions, rule or _given_decision(columns)


def _words(predictions: Predictions, columns: Columns, outcomes: Outcomes, groups: Groups) -> Words:
    def sides(role: str) -> Sides | None:
        is_positive = getattr(predictions, role)
        return sides_of(getattr(columns, role), outcomes[role], is_positive) if role in outcomes else None

    if columns.stages or columns.query:
        return Words()
    return naming.of_decisions(sides("decision"), groups.favoured) or naming.of_predictions(
        sides("label"), groups.favoured
    )


def _given_decision(columns: Columns) -> str | None:
    if columns.stages:
        return "passing a stage, or in the whole funnel passing them all"
    if columns.selected:
        return f"being counted in {columns.selected!r}"
    return f"a positive value of {columns.decision!r}" if columns.decision else None


def _with_scores(
    predictions: Predictions, table: Table, columns: Columns, groups: Groups
) -> tuple[Predictions, str | None]:
    """With any decisions that follow from the scores, and their rule in words."""
    if not (name := columns.rank or columns.score):
        return predictions, None
    if columns.rank:
        assert predictions.query is not None
        score = read_ranks(table, name, predictions.query)
    else:
        score = read_numbers(table, name)
    unscored = np.isnan(score)
    predictions = _with_absent(predictions, table, name, "score", unscored, groups)
    if unscored.any():
        score = np.where(unscored, np.nanmin(score), score)
    predictions = replace(predictions, score=score)

    if columns.query:
        predictions, rule = with_places(predictions, table, columns, groups)
        if groups.threshold is None:
            return predictions, rule
    if groups.decision_rules or (predictions.decision is None and predictions.has_probabilities):
        return _with_decisions(predictions, groups)
    if predictions.decision is None:
        table.note(no_decisions())
    return predictions, None


def _with_numbers(people: Predictions, table: Table, columns: Columns, groups: Groups) -> Predictions:
    predictions = replace(people, task="regression")
    numbers: dict[str, np.ndarray] = {}
    for role in ("label", "score"):
        if name := getattr(columns, role):
            if table.column(name) in {*groups.regrouped_columns(table), *map(table.find, groups.sensitive)}:
                raise InputError(
                    f"{name!r} is audited as a number, so it can't also be banded, merged or an attribute."
                )
            values = read_quantities(table, name)
            predictions = _with_absent(predictions, table, name, role, np.isnan(values), groups)
            numbers[role] = np.nan_to_num(values)
    outcome = as_word(columns.label or "")
    words = Words(outcome=outcome) if outcome else Words()
    return replace(predictions, label=numbers.get("label"), score=numbers.get("score"), words=words)


def read_people(table: Table, columns: Columns, groups: Groups) -> Predictions:
    if not (groups.sensitive or columns.estimated or groups.groups or (columns.search and not groups.require)):
        raise InputError(NO_ATTRIBUTES)
    regroupable = filter(
        None,
        (*groups.sensitive, *columns.within, *columns.stages, *columns.adjust_for, columns.label, columns.decision),
    )
    if unused := groups.regrouped_columns(table) - {table.find(name) for name in regroupable}:
        raise InputError(
            f"`merge` or `bins` names {listing(sorted(unused))}, which is not a sensitive column, label or decision."
        )
    weight = read_weights(table, columns.weight) if columns.weight else None
    predictions = Predictions(
        read_attributes(table, known_attributes(columns, groups), groups),
        estimated=read_estimated(table, columns, groups),
        weight=weight,
        person=read_identifiers(table, [columns.person]) if columns.person else None,
        query=read_identifiers(table, [columns.query], "list") if columns.query else None,
        period=read_periods(table, columns.period, groups.every) if columns.period else None,
        stratum=read_strata(table, columns.within, groups),
        named={name: rows_meeting(table, conditions) for name, conditions in groups.groups.items()},
    )
    if table.counts is not None:
        predictions = predictions.counted(table.counts)
    if empty := [name for name, mask in predictions.named.items() if not mask.any()]:
        raise InputError(f"no row belongs to the named group {listing(empty)}.")
    if columns.query:
        refuse_lists_without_rivals(predictions, table, columns.query)
    if columns.adjust_for:
        predictions = replace(predictions, adjusting=read_adjusting(table, columns, groups, predictions))
    for notice in advice(predictions, columns, groups):
        table.note(notice)
    return predictions


def read_strata(table: Table, names: list[str], groups: Regrouping) -> pd.Categorical | None:
    """With several columns, each combination of their values is a stratum."""
    columns = read_attributes(table, [*filter(None, names)], groups)
    if len(columns) < 2:
        return next(iter(columns.values()), None)
    codes, strata = intersect(pd.DataFrame(columns))
    if repeat := first_repeat(strata):
        raise InputError(f"two combinations of {listing(columns)} are both written {repeat!r}. Rename a value.")
    return pd.Categorical.from_codes(codes, strata)


def _with_absent(
    predictions: Predictions, table: Table, name: str, role: str, absent: np.ndarray, groups: Groups
) -> Predictions:
    if absent.all():
        raise InputError(f"{table.name}: {name!r} has no value in any row.")
    # Over time, the latest labels are expected to be missing.
    if not (groups.drop_incomplete or (predictions.period is not None and role in ("label", "relevance"))):
        refuse_absent(table, name, absent, _DROP_THEM)
    return replace(predictions, absent=predictions.absent | {role: absent}) if absent.any() else predictions


def _with_decisions(predictions: Predictions, groups: Groups) -> tuple[Predictions, str]:
    """Everyone with a score competes for the places, with a label or without."""
    unscored = predictions.absent.get("score")
    if unscored is None:
        decision, rule = _decide(predictions, groups)
        return replace(predictions, decision=decision), rule
    decision = np.zeros(len(predictions))
    decision[~unscored], rule = _decide(predictions.take(np.flatnonzero(~unscored)), groups)
    return replace(predictions, decision=decision, absent=predictions.absent | {"decision": unscored}), rule


def quota_places(people: Predictions, groups: Groups) -> list[QuotaPer]:
    """What a quota may count among. The first is taken, unless `quota_per` says otherwise.

    That is each period, or a later period would change who was selected in an earlier one.
    """
    if people.query is not None or not (groups.top_k or groups.approval_rate):
        return []
    is_possible: dict[QuotaPer, bool] = {
        "period": people.period is not None,
        "all": True,
        "stratum": people.stratum is not None,
        "both": people.period is not None and people.stratum is not None,
    }
    return [place for place, holds in is_possible.items() if holds]


def _decide(people: Predictions, groups: Groups) -> tuple[np.ndarray, str]:
    assert people.score is not None
    per = groups.quota_per or next(iter(quota_places(people, groups)), "all")
    if per == "all":
        return decide(people.score, people.weight, groups, people.count)
    among = {"stratum": people.stratum, groups.every: people.period}
    among = {name: one for name, one in among.items() if per == "both" or (name == "stratum") == (per == "stratum")}
    cells = crossed(*among.values())
    decision = np.zeros(len(people))
    for rows in rows_by_code(cells.codes, len(cells.categories)):
        if people.weights[rows].any():
            own = people.take(rows)
            fitting = groups.model_copy(update={"top_k": groups.top_k and min(groups.top_k, own.size())})
            decision[rows], _ = decide(people.score[rows], own.weight, fitting, own.count)
    return decision, f"{quota_in_words(groups)} in each {' and '.join(among)}"
