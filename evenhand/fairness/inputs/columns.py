"""Which column of a table of predictions holds what."""

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import distinct, missing_keys, read_categories, value_key
from evenhand.data.columns.vocabulary import is_named_like_a_weight
from evenhand.data.copies import FEWEST_IDENTIFIERS, ROW_COLUMN
from evenhand.data.frames import TEXT
from evenhand.data.table import Table
from evenhand.fairness.inputs.matching import with_default_names
from evenhand.fairness.spec import DEFAULT_COLUMNS, AuditSpec
from evenhand.messages import audits as notices
from evenhand.messages.notice import option

WEIGHT_COLUMN = "weight"


def with_defaults(table: Table, spec: AuditSpec) -> AuditSpec:
    """With the columns that have preds.csv's names in every role that was left open."""
    find_outcomes = _with_numbers if spec.task == "regression" else _with_decisions
    spec = _as_trained(table, find_outcomes(table, spec))
    spec = with_default_names(table, spec)
    _refuse_idle_values(table, spec)
    if spec.weight is None:
        _note_unused_weights(table, spec.used(table))
    return spec


def _refuse_idle_values(table: Table, spec: AuditSpec) -> None:
    """Settings that name a value, or a column's type, where there is no such column."""
    has_decisions = spec.decision or spec.stages
    if spec.positive_decision is not None and not has_decisions:
        raise InputError(f"{option('positive_decision')} is a value of the decision column, and none is used.")
    # Over time, the labels may be yet to come.
    if spec.positive is not None and not (has_decisions or spec.label or spec.period):
        raise InputError(f"{option('positive')} is a value of the label or the decision, and there is neither.")
    typed = set(map(table.column, (*spec.adjust_for, *spec.search)))
    if others := [name for name in spec.categorical if table.column(name) not in typed]:
        raise InputError(
            f"{option('categorical')} names {listing(others)}, which is not under {option('adjust_for')} or "
            f"{option('search')}."
        )


def _with_numbers(table: Table, spec: AuditSpec) -> AuditSpec:
    label = table.column(spec.label) if spec.label else table.find("y_true")
    score = table.column(spec.score) if spec.score else table.find("y_score") or table.find("y_pred")
    if not (label or score):
        raise InputError(
            f"{table.name} has no 'y_true' and no 'y_score', so nothing can be audited. Name the outcome with "
            f"{option('label')}, its prediction with {option('score')}, or both; the columns are "
            f"{listing(table.cells, most=30)}."
        )
    return spec.changed(label=label, score=score)


def _with_decisions(table: Table, spec: AuditSpec) -> AuditSpec:
    spec = spec.changed(decision=spec.decision or spec.selected)
    named = {role: table.column(name) for role in DEFAULT_COLUMNS if (name := getattr(spec, role))}
    label, score, decision = (named.get(role) or table.find(default) for role, default in DEFAULT_COLUMNS.items())
    score = table.column(spec.rank) if spec.rank else score
    if spec.stages:
        _refuse_values_as_stages(table, spec.stages)
        return spec.changed(label=label, score=None if spec.rank else score)

    is_default_decision = decision and not spec.decision
    if decision and is_default_decision and score and spec.decision_rules:
        table.note(notices.unused_decisions(decision, spec.decision_rules[0]))
        decision = None
    elif is_default_decision and score != table.find("y_score"):
        table.note(notices.scores_beside_decisions(str(score), str(decision)))
    if not score and (spec.decision_rules or not decision):
        absent = "no 'y_score'" if decision else "no 'y_score' and no 'y_pred'"
        needed = f"{spec.decision_rules[0]} needs scores" if spec.decision_rules else "nothing can be audited"
        raise InputError(
            f"{table.name} has {absent}, so {needed}. "
            f"Name the columns with {option('score')} or {option('decision')}; they are "
            f"{listing(table.cells, most=30)}. "
            f"{notices.for_numbers()}"
        )
    if label and spec.period and read_categories(table, label, outcome=True).isna().all():
        table.note(notices.no_label_yet(label))
        label = None
    elif not label:
        table.note(notices.no_labels(table.name))
    return spec.changed(label=label, score=None if spec.rank else score, decision=decision)


def _refuse_values_as_stages(table: Table, stages: list[str]) -> None:
    for name in [] if table.find(stages[-1]) else table.cells:
        if set(map(value_key, stages)) <= set(map(value_key, table.cells[name].head(10_000).astype(TEXT).unique())):
            raise InputError(
                f"{listing(stages)} are values of {name!r}, and no columns. Give {option('stages', name)}, and list "
                f"all its stages from first to last with {option('stage_order')}."
            )


def _as_trained(table: Table, spec: AuditSpec) -> AuditSpec:
    """The preds.csv that training writes is audited as it was there, with its people and its weights."""
    names = list(table.cells)
    outcomes = list(DEFAULT_COLUMNS.values())
    has_person = names[2:5] == outcomes
    if names[0] != ROW_COLUMN or not (has_person or names[1:4] == outcomes):
        return spec
    unused = set(names) - spec.used(table)
    if names[-1] == WEIGHT_COLUMN and WEIGHT_COLUMN in unused and spec.weight is None:
        table.note(notices.weights_as_trained(WEIGHT_COLUMN))
        spec = spec.changed(weight=WEIGHT_COLUMN)
    has_person = has_person and names[1] in unused and table.cells[names[1]].nunique() >= FEWEST_IDENTIFIERS
    if has_person and spec.person is None:
        table.note(notices.person_as_trained(names[1]))
        spec = spec.changed(person=names[1])
    return spec


def _note_unused_weights(table: Table, used: set[str]) -> None:
    if unused := [name for name in table.cells if name not in used and is_named_like_a_weight(name)]:
        table.note(notices.unused_weights(unused))


# The columns that say whom a row is about, as against those that hold its figures.

_SAMPLE_ROWS = 200
_FIGURE = r"[-+(<$€£ ]*[\d.,]*\d(?:e[-+]?\d+)?[ %)]*"
_YEAR, _CODE = r"(?:19|20)\d\d(?:\.0)?", r"\d+(?:\.0)?"


def group_labels(table: Table, spec: AuditSpec) -> list[str]:
    """Those that the audit divides people by."""
    names = filter(None, [*spec.sensitive, *spec.within, spec.period])
    return list(dict.fromkeys(filter(None, map(table.find, names))))


def audited_labels(table: Table, spec: AuditSpec) -> list[str]:
    """With the outcomes, where those are classes."""
    outcomes = [getattr(spec, role) or DEFAULT_COLUMNS[role] for role in ("label", "decision")]
    outcomes += [] if spec.total else spec.stages
    found = filter(None, map(table.find, outcomes if spec.task == "classification" else []))
    return list(dict.fromkeys([*group_labels(table, spec), *found]))


def label_columns(table: Table, spec: AuditSpec) -> list[str]:
    """In the table's order. Of the columns that the audit doesn't read: words, years, and codes before the counts."""
    audited = audited_labels(table, spec)
    figures = [spec.count, spec.total, spec.selected, spec.label, spec.score, *spec.stages]
    others = set(table.cells) - {table.find(name) for name in figures if name}
    names = list(table.cells)
    first_count = min((names.index(found) for name in spec.counts if (found := table.find(name))), default=0)
    return [
        name
        for at, name in enumerate(names)
        if name in audited
        or (name in others and _holds_labels(table.cells[name], _CODE if at < first_count else _YEAR))
    ]


def _holds_labels(column: pd.Series, code: str) -> bool:
    """`code` is the form of the numbers that are labels."""
    head = column[:_SAMPLE_ROWS].dropna()
    if pd.api.types.infer_dtype(head) == "mixed" or pd.api.types.is_bool_dtype(head):
        return False
    texts = head.astype(TEXT)
    texts = texts[texts.str.contains(r"[^\s*?.–—-]") & ~texts.isin(["NA", "N/A", "n/a"])]
    return bool(len(texts)) and (texts.str.fullmatch(_FIGURE).mean() < 0.5 or texts.str.fullmatch(code).mean() > 0.5)


def read_label_codes(table: Table, name: str) -> tuple[np.ndarray, pd.Index]:
    """Each row's index into the column's values, in lower case. No value is the empty text."""
    codes, texts = distinct(table, name)
    keys = pd.Index(texts, dtype=TEXT).str.strip().str.lower()
    code_of_text, distinct_keys = pd.factorize(keys.where(~keys.isin(missing_keys(table)), ""))
    return code_of_text[codes], distinct_keys
