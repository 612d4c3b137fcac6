"""Which column of a table of predictions holds what."""

from dataclasses import dataclass, field, replace

from evenhand.core.config import Text, Texts
from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import read_categories, value_key
from evenhand.data.columns.texts import TEXT
from evenhand.data.columns.vocabulary import is_named_like_a_weight
from evenhand.data.copies import FEWEST_IDENTIFIERS, ROW_COLUMN
from evenhand.data.table import Table
from evenhand.fairness.settings import MAX_SEARCHED, Groups
from evenhand.messages import columns as notices
from evenhand.messages.notice import option

DEFAULT_COLUMNS = {"label": "y_true", "score": "y_score", "decision": "y_pred"}
WEIGHT_COLUMN = "weight"
_FOR_CLASSES = ("decision", "positive", "positive_decision", "total", "query", "stages")
_CONFLICTS = [
    ("count", "total", "a row is either one kind of person, or a group with its counts"),
    ("decision", "selected", "each says who was selected"),
    ("decision", "stages", "each says who was selected"),
    ("selected", "stages", "each says who was selected"),
    ("score", "rank", "each orders the lists"),
    ("query", "count", "a list needs a row for each of its places"),
    ("query", "total", "a list needs a row for each of its places"),
    ("estimated", "query", "estimated groups are not audited in ranked lists"),
    ("estimated", "adjust_for", "gaps between estimated groups can't be adjusted"),
]


@dataclass(frozen=True)
class Columns:
    """Which column holds what. The first three fall back on preds.csv's names, where those exist."""

    label: Text | None = None
    score: Text | None = None
    decision: Text | None = None
    positive: Text | None = None
    positive_decision: Text | None = None
    weight: Text | None = None
    person: Text | None = None
    within: Texts = field(default_factory=list)
    count: Text | None = None
    total: Text | None = None
    selected: Text | None = None
    query: Text | None = None
    rank: Text | None = None
    stages: Texts = field(default_factory=list)
    stage_order: Texts = field(default_factory=list)
    # Where groups stand side by side: each one's columns for the count, or for the total and those that follow it.
    group_columns: dict[Text, Texts] = field(default_factory=dict)
    adjust_for: Texts = field(default_factory=list)
    categorical: Texts = field(default_factory=list)
    period: Text | None = None
    search: Texts = field(default_factory=list)
    estimated: dict[Text, dict[Text, Texts]] = field(default_factory=dict)

    def refuse_conflicts(self) -> None:
        for first, second, reason in _CONFLICTS:
            if getattr(self, first) and getattr(self, second):
                raise InputError(f"{first} and {second} can't both be given: {reason}.")
        if len(self.search) > MAX_SEARCHED:
            raise InputError(f"{len(self.search):,} columns are named under `search`; the limit is {MAX_SEARCHED}.")
        if self.rank and not self.query:
            raise InputError(f"{option('rank')} is a place in a list. Name the lists with {option('query')}.")
        if bool(self.total) != bool(self.selected) and not self.stages:
            raise InputError(f"{option('total')} and {option('selected')} go together. Give both.")
        if self.stage_order and (len(self.stages) != 1 or self.total or self.positive_decision):
            raise InputError(
                f"{option('stage_order')} is for one column that has each person's furthest stage. "
                f"Name it with {option('stages')}."
            )
        if any(len(names) != len(self.counts) for names in self.group_columns.values()):
            raise InputError(f"each of `group_columns` needs a column for each count: {listing(self.counts)}.")

    @property
    def counts(self) -> list[str]:
        """The column of the rows' sizes and, in the wide form, those that count who got through."""
        if not self.total:
            return [self.count] if self.count else []
        return [self.total, *([self.selected] if self.selected else self.stages)]

    @property
    def _besides_outcomes(self) -> list[str]:
        design = [self.weight, self.person, *self.within, self.query, self.period, *self.adjust_for]
        design += [name for by_group in self.estimated.values() for names in by_group.values() for name in names]
        return [*filter(None, [*design, self.count, self.total, self.selected, self.rank, *self.stages])]

    def used(self, table: Table, groups: Groups) -> set[str]:
        """The table's columns that the audit reads."""
        names = [self.label, self.score, self.decision, *self._besides_outcomes, *map(table.find, groups.sensitive)]
        return {table.column(name) for name in names if name}

    def needed(self, groups: Groups) -> list[str]:
        """The columns that the audit reads if they are there, and which therefore all files or none must have."""
        outcomes = [getattr(self, role) or default for role, default in DEFAULT_COLUMNS.items()]
        conditions = [name for conditions in (*groups.groups.values(), groups.filter) for name in conditions]
        return [*outcomes, *groups.sensitive, *conditions, *self._besides_outcomes, *self.search]

    def as_keys(self) -> dict[str, object]:
        """Those that are set, as a groups file would have them."""
        keys = {role: names for role, names in vars(self).items() if names not in (None, [], {})}
        return keys | ({"within": self.within[0]} if len(self.within) == 1 else {})


def with_defaults(table: Table, columns: Columns, groups: Groups) -> Columns:
    """With the columns that have preds.csv's names in every role that was left open."""
    find_outcomes = _with_numbers if groups.task == "regression" else _with_decisions
    columns = _as_trained(table, find_outcomes(table, columns, groups), groups)
    _refuse_idle_values(table, columns)
    if columns.weight is None:
        _note_unused_weights(table, columns.used(table, groups))
    return columns


def _refuse_idle_values(table: Table, columns: Columns) -> None:
    """Settings that name a value, or a column's type, where there is no such column."""
    has_decisions = columns.decision or columns.stages
    if columns.positive_decision is not None and not has_decisions:
        raise InputError(f"{option('positive_decision')} is a value of the decision column, and none is used.")
    # Over time, the labels may be yet to come.
    if columns.positive is not None and not (has_decisions or columns.label or columns.period):
        raise InputError(f"{option('positive')} is a value of the label or the decision, and there is neither.")
    typed = set(map(table.column, (*columns.adjust_for, *columns.search)))
    if others := [name for name in columns.categorical if table.column(name) not in typed]:
        raise InputError(
            f"{option('categorical')} names {listing(others)}, which is not under {option('adjust_for')} or "
            f"{option('search')}."
        )


def _with_numbers(table: Table, columns: Columns, groups: Groups) -> Columns:
    if given := [role for role in _FOR_CLASSES if getattr(columns, role)]:
        raise InputError(
            f"{given[0]} is not for numbers. Name the outcome with {option('label')} and its prediction with "
            f"{option('score')}."
        )
    label = table.column(columns.label) if columns.label else table.find("y_true")
    score = table.column(columns.score) if columns.score else table.find("y_score") or table.find("y_pred")
    if not (label or score):
        raise InputError(
            f"{table.name} has no 'y_true' and no 'y_score', so nothing can be audited. Name the outcome with "
            f"{option('label')}, its prediction with {option('score')}, or both; the columns are "
            f"{listing(table.cells, most=30)}."
        )
    return replace(columns, label=label, score=score)


def _with_decisions(table: Table, columns: Columns, groups: Groups) -> Columns:
    columns = replace(columns, decision=columns.decision or columns.selected)
    if columns.decision and groups.decision_rules:
        raise InputError(f"a decision column and {groups.decision_rules[0]} each set the decision. Give one.")
    if columns.stages and groups.decision_rules:
        raise InputError(f"the stages and {groups.decision_rules[0]} each set the decision. Give one.")
    named = {role: table.column(name) for role in DEFAULT_COLUMNS if (name := getattr(columns, role))}
    label, score, decision = (named.get(role) or table.find(default) for role, default in DEFAULT_COLUMNS.items())
    if columns.rank and groups.threshold is not None:
        raise InputError("a threshold is for scores. With ranks, set top_k.")
    score = table.column(columns.rank) if columns.rank else score
    if columns.stages:
        _refuse_values_as_stages(table, columns.stages)
        return replace(columns, label=label, score=None if columns.rank else score)

    is_default_decision = decision and not columns.decision
    if decision and is_default_decision and score and groups.decision_rules:
        table.note(notices.unused_decisions(decision, groups.decision_rules[0]))
        decision = None
    elif is_default_decision and score != table.find("y_score"):
        table.note(notices.scores_beside_decisions(str(score), str(decision)))
    if not score and (groups.decision_rules or not decision):
        absent = "no 'y_score'" if decision else "no 'y_score' and no 'y_pred'"
        needed = f"{groups.decision_rules[0]} needs scores" if groups.decision_rules else "nothing can be audited"
        raise InputError(
            f"{table.name} has {absent}, so {needed}. "
            f"Name the columns with {option('score')} or {option('decision')}; they are "
            f"{listing(table.cells, most=30)}. "
            f"{notices.for_numbers()}"
        )
    if label and columns.period and read_categories(table, label, outcome=True).isna().all():
        table.note(notices.no_label_yet(label))
        label = None
    elif not label:
        table.note(notices.no_labels(table.name))
    return replace(columns, label=label, score=None if columns.rank else score, decision=decision)


def _refuse_values_as_stages(table: Table, stages: list[str]) -> None:
    for name in [] if table.find(stages[-1]) else table.cells:
        if set(map(value_key, stages)) <= set(map(value_key, table.cells[name].head(10_000).astype(TEXT).unique())):
            raise InputError(
                f"{listing(stages)} are values of {name!r}, and no columns. Give {option('stages', name)}, and list "
                f"all its stages from first to last with {option('stage_order')}."
            )


def _as_trained(table: Table, columns: Columns, groups: Groups) -> Columns:
    """The preds.csv that training writes is audited as it was there, with its people and its weights."""
    names = list(table.cells)
    outcomes = list(DEFAULT_COLUMNS.values())
    has_person = names[2:5] == outcomes
    if names[0] != ROW_COLUMN or not (has_person or names[1:4] == outcomes):
        return columns
    unused = set(names) - columns.used(table, groups)
    if names[-1] == WEIGHT_COLUMN and WEIGHT_COLUMN in unused and columns.weight is None:
        table.note(notices.weights_as_trained(WEIGHT_COLUMN))
        columns = replace(columns, weight=WEIGHT_COLUMN)
    has_person = has_person and names[1] in unused and table.cells[names[1]].nunique() >= FEWEST_IDENTIFIERS
    if has_person and columns.person is None:
        table.note(notices.person_as_trained(names[1]))
        columns = replace(columns, person=names[1])
    return columns


def _note_unused_weights(table: Table, used: set[str]) -> None:
    if unused := [name for name in table.cells if name not in used and is_named_like_a_weight(name)]:
        table.note(notices.unused_weights(unused))
