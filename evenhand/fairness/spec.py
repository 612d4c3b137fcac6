"""The one description of an audit.

Each field of `AuditSpec` is at once an option of `eval`, `repair` and `text-eval`, a key of the groups file and of
params.yaml's `audit`, and a keyword of `evenhand.audit`.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from evenhand.core.config import Format, OneOrMore, Settings, Text, Texts
from evenhand.core.errors import InputError, listing
from evenhand.core.options import (
    ANALYSES,
    COLUMNS,
    DECIDING,
    JUDGING,
    LAYOUTS,
    ROWS_AND_GROUPS,
    STATING,
    Option,
    Use,
    column_option,
    options_of,
    parse_exclusions,
    parse_filter,
    parse_probability_columns,
    parse_reference,
    refusing,
)
from evenhand.core.spelling import in_british_spelling
from evenhand.data.columns.attributes import NOT_FOR_ARRAYS, OF_THE_DATA_SET, Regrouping
from evenhand.data.columns.conditions import Condition
from evenhand.data.columns.labels import DecisionNames, Task
from evenhand.data.columns.periods import Every
from evenhand.data.table import IN_DATASET_YAML, ReadOptions, Table, column_key
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import Shape
from evenhand.fairness.rules import Requirement, parse_rule
from evenhand.messages.notice import option, worded_for

DECISION_RULES = ("threshold", "approval_rate", "top_k")
DEFAULT_COLUMNS = {"label": "y_true", "score": "y_score", "decision": "y_pred"}
MAX_NAMED_GROUPS = 200
MAX_SEARCHED = 200
QuotaPer = Literal["all", "stratum", "period", "both"]

PLACE_OF_USE: dict[Use, str] = {
    "python": "`evenhand.audit`",
    "repair": "`repair`",
    "text-eval": "`text-eval`",
    "track": "a track's `audit`",
    "text-track": "the text track's `audit`",
    "estimator": "an estimator's `audit`",
}

_MODELS: tuple[Use, ...] = ("repair", "text-eval", "track", "estimator")
_NEEDS_A_TABLE = refusing("an estimator has no table to take the columns from", "estimator")
_OWN_PREDICTIONS = refusing("the model gives the predictions", "text-eval", "track", "estimator")
_ONE_ROW_A_PERSON = refusing("the model decides on one row at a time", *_MODELS)
_NOT_IN_LISTS = refusing("the model decides on one row at a time", "text-eval", "track", "estimator")
_UNDER_DECISION = refusing("it belongs under `decision`, since training decides by it too", "track")
_NO_QUOTA = _UNDER_DECISION | refusing("a text and its twin are each decided by their own score", "text-eval")
_KNOWN_GROUPS = refusing("the model is judged on known groups; give its predictions to `eval`", "text-eval")
_UNMATCHED = refusing(
    "the model learns from people, and not from matched variants; give its predictions for those to `eval`",
    "repair",
    "track",
    "estimator",
)
# Whatever else a track refuses has no place in it at all.
_ELSEWHERE_IN_A_TRACK = (IN_DATASET_YAML["track"], _UNDER_DECISION["track"])
_FOR_THE_AUDIT_TRACK = " The audit track, which trains nothing, does take it: `evenhand init DIR --track audit`."
_SET_THE_DECISION = dict.fromkeys(DECISION_RULES, "each sets the decision")
_FOR_DECISIONS = (*DECISION_RULES, "decision", "positive", "positive_decision", "decision_names", "favourable_classes")


def _columns_of_groups(groups: Mapping[str, Iterable[str]]) -> list[str]:
    return [name for names in groups.values() for name in names]


def _probability_columns(estimated: Mapping[str, Mapping[str, list[str]]]) -> list[str]:
    return [name for by_group in estimated.values() for name in _columns_of_groups(by_group)]


class DecisionSettings(Settings):
    """How scores become decisions, and which decision is good for the person."""

    favourable: Annotated[
        int | None,
        Field(ge=0, le=1),
        Option(
            "0|1",
            "The decision that is good for the person: 1 for a loan, 0 for a risk flag.",
            JUDGING,
            more="For a number, `high` or `low`. If you don't say, 1 is shown, and a ratio must pass both ways.",
            parse=str,
            refused=IN_DATASET_YAML,
        ),
    ] = None
    threshold: Annotated[
        float | None,
        Option(
            "X",
            "Select scores from X up.",
            DECIDING,
            more="With no decisions and no quota, scores between 0 and 1 are cut at 0.5.",
            refused=_UNDER_DECISION,
        ),
    ] = None
    approval_rate: Annotated[
        float | None,
        Field(gt=0, lt=1),
        Option(
            "SHARE",
            "A quota: this share gets the favourable decision.",
            DECIDING,
            more="Rows that tie at the cut-off share the remaining places.",
            refused=_NO_QUOTA,
        ),
    ] = None
    top_k: Annotated[
        int | None, Field(ge=1), Option("K", "A quota: select the K highest scores.", DECIDING, refused=_NO_QUOTA)
    ] = None

    @field_validator("threshold", mode="before")
    @classmethod
    def _by_its_digits(cls, threshold: Any) -> Any:
        """As float32 scores are read, so that a score is never under itself."""
        return float(str(threshold)) if isinstance(threshold, np.floating) else threshold

    @model_validator(mode="after")
    def _one_decision_rule(self) -> Self:
        if len(self.decision_rules) > 1:
            raise ValueError(f"{' and '.join(self.decision_rules)} each set the decision. Give one.")
        return self

    @property
    def decision_rules(self) -> list[str]:
        return [name for name in DECISION_RULES if getattr(self, name) is not None]

    @property
    def favoured(self) -> int:
        """The decision that is good for the person. Unless told, being selected is."""
        return 1 if self.favourable is None else self.favourable


class AuditSpec(DecisionSettings, Regrouping, ReadOptions):
    """All that an audit is asked: which column holds what, which analyses to add, and how to judge."""

    format: Format = 1

    sensitive: Annotated[
        Texts, column_option("One or more sensitive attributes.", COLUMNS, refused=OF_THE_DATA_SET)
    ] = []
    task: Annotated[
        Task,
        Option(
            "regression",
            "The label and the score are numbers, such as pay.",
            COLUMNS,
            conflicts=dict.fromkeys(
                (*_FOR_DECISIONS, "total", "query", "stages"), "a number has no yes-or-no decision"
            ),
            refused=OF_THE_DATA_SET | refusing("it is for classifiers", "text-eval"),
        ),
    ] = "classification"
    label: Annotated[
        Text | None, column_option("The true outcome; y_true by default.", COLUMNS, refused=OF_THE_DATA_SET)
    ] = None
    score: Annotated[
        Text | None, column_option("The score; y_score by default.", COLUMNS, refused=_OWN_PREDICTIONS)
    ] = None
    decision: Annotated[
        Text | None,
        column_option(
            "The decision; y_pred by default.", COLUMNS, conflicts=_SET_THE_DECISION, refused=_OWN_PREDICTIONS
        ),
    ] = None
    positive: Annotated[
        Text | None,
        Option(
            "VALUE",
            "The positive label, unless it is like 1, yes or true.",
            COLUMNS,
            more="High scores must go with it, and every other value counts as negative.",
            refused=OF_THE_DATA_SET,
        ),
    ] = None
    positive_decision: Annotated[
        Text | None, Option("VALUE", "The positive decision, if coded otherwise.", COLUMNS, refused=_OWN_PREDICTIONS)
    ] = None
    drop_incomplete: Annotated[
        bool,
        Option(
            None,
            "Leave out rows with no label, decision or score, and count them by group.",
            COLUMNS,
            more="Without it they are refused. All scored rows still compete for a quota.",
            refused=refusing("every row needs its label; `filter` out the rest", "text-eval", "track", "estimator"),
        ),
    ] = False
    weight: Annotated[
        Text | None,
        column_option(
            "Survey weights.",
            COLUMNS,
            more="`--weight ''` leaves out those of a preds.csv.",
            refused=OF_THE_DATA_SET
            | refusing("a flip rate counts each text once; give --preds to `eval`", "text-eval"),
        ),
    ] = None
    person: Annotated[
        Text | None,
        column_option(
            "Marks the rows of one person, which then count as one observation.",
            COLUMNS,
            more="`--person ''` leaves out that of a preds.csv.",
            conflicts={"distinct_people": "they contradict each other"},
            refused=OF_THE_DATA_SET,
        ),
    ] = None

    count: Annotated[
        Text | None,
        column_option(
            "Each row stands for this many people.",
            LAYOUTS,
            is_side_by_side=True,
            conflicts={"total": "a row is either one kind of person, or a group with its counts"},
            refused=_ONE_ROW_A_PERSON,
        ),
    ] = None
    total: Annotated[
        Text | None,
        column_option(
            "How many applied. With groups side by side, give a column for each.",
            LAYOUTS,
            is_side_by_side=True,
            needs=("selected", "stages"),
            refused=_ONE_ROW_A_PERSON,
        ),
    ] = None
    selected: Annotated[
        Text | None,
        column_option(
            "How many of the total were selected, or their rate.",
            LAYOUTS,
            is_side_by_side=True,
            needs=("total",),
            conflicts=_SET_THE_DECISION | {"decision": "each says who was selected"},
            refused=_ONE_ROW_A_PERSON,
        ),
    ] = None
    group_columns: Annotated[
        dict[Text, Texts],
        Option(
            None,
            "Where groups stand side by side, each one's columns, as in `{men: [men_tested, men_passed]}`.",
            LAYOUTS,
            flag="",
            needs=("count", "total"),
            refused=_ONE_ROW_A_PERSON,
        ),
    ] = {}
    totals: Annotated[
        Literal["drop", "keep"] | None,
        Option(
            "drop|keep",
            "Rows that add up other rows are totals, or are not.",
            LAYOUTS,
            needs=("count", "total", "task"),
            refused=_ONE_ROW_A_PERSON,
        ),
    ] = None
    query: Annotated[
        Text | None,
        column_option(
            "Rows form ranked lists, one for each value, and a quota is filled in each.",
            LAYOUTS,
            conflicts=dict.fromkeys(("count", "total"), "a list needs a row for each of its places")
            | {"quota_per": "each list has its own quota"},
            refused=_NOT_IN_LISTS,
            analysis="evenhand.fairness.analyses.ranked_lists:RankedLists",
        ),
    ] = None
    rank: Annotated[
        Text | None,
        column_option(
            "A row's place in its list, where 1 is first.",
            LAYOUTS,
            needs=("query",),
            conflicts={"score": "each orders the lists", "threshold": "a threshold is for scores; set top_k"},
            refused=_NOT_IN_LISTS,
        ),
    ] = None

    # An analysis reads its columns after those that are declared above it, and wraps their results.
    estimated: Annotated[
        dict[Text, dict[Text, Texts]],
        Option(
            "NAME GROUP=COL",
            "An attribute as probabilities: race White=p_white Black=p_black.",
            ANALYSES,
            more="In a file: `{race: {White: p_white, Black: p_black}}`.",
            parse=parse_probability_columns,
            columns=_probability_columns,
            conflicts={
                "query": "estimated groups are not audited in ranked lists",
                "adjust_for": "gaps between estimated groups can't be adjusted",
            },
            refused=_KNOWN_GROUPS,
            analysis="evenhand.fairness.analyses.estimated.probabilities:EstimatedGroups",
        ),
    ] = {}
    stages: Annotated[
        Texts,
        column_option(
            "A funnel's stages in order, each saying who passed it, or one column with the furthest stage.",
            LAYOUTS,
            conflicts=_SET_THE_DECISION | dict.fromkeys(("decision", "selected"), "each says who was selected"),
            refused=_ONE_ROW_A_PERSON,
            analysis="evenhand.fairness.analyses.funnel:Funnel",
        ),
    ] = []
    stage_order: Annotated[
        Texts,
        Option(
            "VALUE",
            "For one column with the furthest stage: the stages, from first to last.",
            LAYOUTS,
            needs=("stages",),
            conflicts=dict.fromkeys(("total", "positive_decision"), "the order is for a column of furthest stages"),
            refused=_ONE_ROW_A_PERSON,
        ),
    ] = []
    groups: Annotated[
        dict[Text, dict[Text, Condition]],
        Field(max_length=MAX_NAMED_GROUPS),
        Option(
            None,
            "Groups of your own, which may overlap, as in `{older women: {sex: Female, age: {min: 60}}}`.",
            ANALYSES,
            more="One is compared with everyone else. Several are compared with each other, and a pass must also hold "
            "beside those in none.",
            flag="",
            columns=_columns_of_groups,
            is_role=False,
            analysis="evenhand.fairness.analyses.strata:NamedGroups",
        ),
    ] = {}
    categories_in: Annotated[
        Text | None,
        column_option(
            "The ranked items' categories. A cell such as Action|Drama puts an item in each.",
            ANALYSES,
            more="Each is judged as a named group. A repair goes by them, since they are no protected attribute.",
            needs=("query",),
            conflicts={"groups": "each makes the named groups"},
            refused=_NOT_IN_LISTS,
            analysis="evenhand.fairness.analyses.ranked_lists:Categories",
        ),
    ] = None
    within: Annotated[
        Texts,
        column_option(
            "Judge gaps within each value of these, such as the job.",
            ANALYSES,
            analysis="evenhand.fairness.analyses.strata:Strata",
        ),
    ] = []
    match: Annotated[
        Texts,
        column_option(
            "Rows that share this value are one case, and differ only in identity. Gaps are then paired.",
            ANALYSES,
            more="With several columns, a case shares them all. `flip_rate=0.05` is then a rule.",
            conflicts=dict.fromkeys(("count", "total"), "a case needs a row for each of its variants")
            | {
                "query": "each says which rows are rivals; for lists with one winner, give the list as the case",
                "stages": "a later stage sees only part of a case",
                "estimated": "the groups of a case's variants are known",
                "adjust_for": "a case's rows are already alike in all but identity",
                "search": "the search compares different people, and not the rows of one case",
                "period": "the alarm bets on independent rows; give the period as `within`",
                "distinct_people": "the rows of a case are one person",
            },
            refused=_UNMATCHED,
            analysis="evenhand.fairness.analyses.matched.analysis:MatchedCases",
        ),
    ] = []
    name_column: Annotated[
        Text | None,
        column_option(
            "The names that stand for the groups in matched cases, which are a sample too.",
            ANALYSES,
            more="By default, a column called name or first_name. `--name-column ''` leaves that out.",
            needs=("match",),
            refused=_UNMATCHED,
        ),
    ] = None
    adjust_for: Annotated[
        Texts,
        column_option(
            "Also show the gap that these columns leave unexplained.",
            ANALYSES,
            analysis="evenhand.fairness.analyses.adjusted:AdjustedGaps",
        ),
    ] = []
    adjustment: Annotated[
        Shape | None,
        Option("curve|line", "How the outcome follows the adjusting columns.", ANALYSES, needs=("adjust_for",)),
    ] = None
    period: Annotated[
        Text | None,
        column_option(
            "Dates: audit each period, and ring an alarm if a rule is broken.",
            ANALYSES,
            analysis="evenhand.fairness.analyses.periods.monitor:Periods",
        ),
    ] = None
    every: Annotated[
        Every | None,
        Option(
            "PERIOD",
            "day, week, month, quarter, half-year or year. By default the column's own, or a month.",
            ANALYSES,
            needs=("period",),
        ),
    ] = None
    search: Annotated[
        Texts,
        column_option(
            "Look for harmed groups among these columns.",
            ANALYSES,
            is_role=False,
            analysis="evenhand.fairness.analyses.search.finding:Search",
        ),
    ] = []
    search_metric: Annotated[
        Text | None,
        Option(
            "NAME",
            "The metric that the search goes by: any mean over rows.",
            ANALYSES,
            more="By default `accuracy`, for numbers `mae`, and without labels `selection_rate` or the mean.",
            needs=("search",),
        ),
    ] = None
    categorical: Annotated[
        Texts,
        Option(
            "COL", "Adjusting or searched columns whose numbers are codes.", ANALYSES, needs=("adjust_for", "search")
        ),
    ] = []

    quota_per: Annotated[
        QuotaPer | None,
        Option(
            "all|stratum|period|both",
            "Among whom a quota is counted.",
            DECIDING,
            needs=("top_k", "approval_rate"),
            refused=refusing("the model has one rule for all rows", *_MODELS),
        ),
    ] = None

    decision_names: Annotated[
        DecisionNames,
        Option(
            "GOOD BAD",
            "The report's words for the two decisions, such as approved declined.",
            JUDGING,
            more="The favourable one comes first. They don't say which value is which.",
            refused=IN_DATASET_YAML,
        ),
    ] = []
    favourable_classes: Annotated[
        Texts,
        Option(
            "CLASS",
            "Of three or more classes, the good ones.",
            JUDGING,
            conflicts={"favourable": "one is for three or more classes, and the other for two"},
            refused=refusing("every class of the model is judged", *_MODELS),
        ),
    ] = []
    require: Annotated[
        list[Requirement], OneOrMore, Option("RULE", "Such as fpr=0.05 or 'impact_ratio>=0.8 vs reference'.", JUDGING)
    ] = []
    metrics: Annotated[
        Texts, Option("NAME", "Metrics to add, such as brier or sklearn.metrics.f1_score.", JUDGING, flag="metric")
    ] = []
    reference: Annotated[
        dict[Text, Text],
        Option(
            "COL=VALUE",
            "Test the other groups against this one.",
            JUDGING,
            more="A rule that ends in `vs reference` compares with it only. In a file: `{sex: Male}`.",
            parse=parse_reference,
        ),
    ] = {}
    confidence: Annotated[
        float, Field(ge=0.5, le=1 - 1e-10), Option("LEVEL", "The level of every interval; 0.95 by default.", JUDGING)
    ] = 0.95

    min_size: Annotated[
        int, Field(ge=0), Option("N", "Show slices with fewer rows, but don't compare them.", ROWS_AND_GROUPS)
    ] = 0
    min_share: Annotated[
        float,
        Field(ge=0, lt=1),
        Option("SHARE", "Likewise for slices under this share, such as 0.02.", ROWS_AND_GROUPS),
    ] = 0.0
    exclude: Annotated[
        dict[Text, Texts],
        Option(
            "COL=VALUE,...",
            "Show these groups, but don't compare them.",
            ROWS_AND_GROUPS,
            more="In a file: `{sex: [Unknown]}`. Such a group draws a warning, since it could become the benchmark.",
            parse=parse_exclusions,
        ),
    ] = {}
    exclude_missing: Annotated[bool, Option(None, "Likewise for rows with no group.", ROWS_AND_GROUPS)] = False
    filter: Annotated[
        dict[Text, Condition],
        Option(
            "TEST",
            "Audit only these rows, as in 'age>=18' region=North,South 'status!=test'.",
            ROWS_AND_GROUPS,
            more="`COL=` keeps the rows with no value, and `COL!=` those with one. In a file: `{age: {min: 18}}`.",
            parse=parse_filter,
            columns=list,
            is_role=False,
            refused=NOT_FOR_ARRAYS
            | refusing("`predict` would correct the other rows too, unjudged", "repair")
            | refusing("it belongs in dataset.yaml, so that the flip rate is of the same texts", "text-track"),
        ),
    ] = {}

    exclude_undefined: Annotated[
        bool, Option(None, "The rules need not cover those who have no figure, or nobody to compare with.", STATING)
    ] = False
    distinct_people: Annotated[bool, Option(None, "No person is in two rows.", STATING)] = False
    missing_at_random: Annotated[
        bool, Option(None, "Those who were dropped or are waiting fare like the rest of their group.", STATING)
    ] = False
    trust_estimates: Annotated[
        bool,
        Option(
            None, "You vouch for what estimated groups assume.", STATING, needs=("estimated",), refused=_KNOWN_GROUPS
        ),
    ] = False
    show_small: Annotated[bool, Option(None, "Show figures that give away a few people's values.", STATING)] = False

    @model_validator(mode="before")
    @classmethod
    def _favourable_in_words(cls, data: Any) -> Any:
        """`favourable` may say which end of a number is good, or name classes."""
        keys = data if isinstance(data, Mapping) else ()
        key = next((key for key in keys if in_british_spelling(str(key)) == "favourable"), None)
        if key is None or not isinstance(data[key], str | list | tuple) or data[key] in ("0", "1"):
            return data
        if data.get("task") == "regression":
            return {**data, key: {"low": 0, "high": 1}.get(str(data[key]), data[key])}
        return {"favourable_classes": data[key]} | {name: value for name, value in data.items() if name != key}

    def changed(self, **keys: Any) -> Self:
        """With these values, which are not checked again."""
        return self.model_copy(update=keys)

    def as_keys(self) -> dict[str, Any]:
        """Those that are set, as a groups file would have them."""
        keys = self.model_dump(exclude_defaults=True)
        return keys | ({"within": self.within[0]} if len(self.within) == 1 else {})

    def as_written(self) -> dict[str, Any]:
        """Those that were given, even at their defaults, as a person would write them."""
        keys = self.model_dump(exclude_unset=True, exclude_none=True, exclude={"format", "require"})
        rules = [one.model_dump() if one.attributes else one.rule for one in self.require]
        return {key: value for key, value in (keys | {"require": rules}).items() if value not in ([], {})}

    @property
    def given(self) -> dict[str, Option]:
        """The options that are in use. An empty name says that there is no such column."""
        fields = type(self).model_fields
        return {
            key: one
            for key, one in options_of(type(self)).items()
            if getattr(self, key) not in (fields[key].default, "")
        }

    @property
    def analyses(self) -> dict[str, str]:
        """Each one's import path, by the option that asks for it."""
        return {key: one.analysis for key, one in self.given.items() if one.analysis}

    @property
    def reads_columns(self) -> bool:
        """Whether a model's audit needs more of the table than the data set's attributes."""
        return bool(self.analyses or self.filter or self.merge or self.bins)

    @property
    def singles_out_estimated(self) -> bool:
        """Whether an exclusion, the reference or a rule names an estimated attribute."""
        named = [*self.exclude, *self.reference, *(name for one in self.require for name in one.attributes)]
        return not set(map(column_key, named)).isdisjoint(map(column_key, self.estimated))

    def checked(self, use: Use | None = None) -> Self:
        """Refuse what can't be used here, can't go together, or would do nothing, and so is not what was meant."""
        given = self.given
        for key, one in given.items():
            refused = (_NEEDS_A_TABLE if one.analysis and key != "estimated" else {}) | one.refused
            if use in refused:
                instead = _FOR_THE_AUDIT_TRACK * (use == "track" and refused[use] not in _ELSEWHERE_IN_A_TRACK)
                raise InputError(f"{PLACE_OF_USE[use]} does not take {option(key)}: {refused[use]}.{instead}")
        for key, one in given.items():
            for other, reason in one.conflicts.items():
                if other in given:
                    raise InputError(f"{option(key)} and {option(other)} can't both be given: {reason}.")
        for key, one in given.items():
            if one.needs and given.keys().isdisjoint(one.needs):
                raise InputError(f"{option(key)} does nothing without {' or '.join(map(option, one.needs))}.")
        self._refuse_unfitting_values()
        return self

    def _refuse_unfitting_values(self) -> None:
        for unit, key in (("stratum", "within"), ("period", "period")):
            if self.quota_per in (unit, "both") and not getattr(self, key):
                raise InputError(f"{option('quota_per', self.quota_per)} needs {option(key)}.")
        if len(self.search) > MAX_SEARCHED:
            raise InputError(f"{len(self.search):,} columns are named under `search`; the limit is {MAX_SEARCHED}.")
        if self.stage_order and len(self.stages) != 1:
            raise InputError(
                f"{option('stage_order')} is for one column that has each person's furthest stage. "
                f"Name it with {option('stages')}."
            )
        if any(len(names) != len(self.counts) for names in self.group_columns.values()):
            raise InputError(f"each of `group_columns` needs a column for each count: {listing(self.counts)}.")

    @property
    def alpha(self) -> float:
        return 1 - self.confidence

    @property
    def shape(self) -> Shape:
        return self.adjustment or "curve"

    @property
    def plug_in_metrics(self) -> list[str]:
        required = [name for one in self.require for name in parse_rule(one.rule).metrics]
        return [name for name in dict.fromkeys([*self.metrics, *required]) if name not in METRICS]

    @property
    def counts(self) -> list[str]:
        """The column of the rows' sizes and, in the wide form, those that count who got through."""
        if not self.total:
            return [self.count] if self.count else []
        return [self.total, *([self.selected] if self.selected else self.stages)]

    @property
    def known_attributes(self) -> list[str]:
        """A sensitive column that is also estimated holds that attribute's true values."""
        estimated = set(map(column_key, self.estimated))
        return [name for name in self.sensitive if column_key(name) not in estimated]

    @property
    def columns_of_named_groups(self) -> list[str]:
        return [*_columns_of_groups(self.groups), *filter(None, [self.categories_in])]

    @property
    def probability_columns(self) -> list[str]:
        return _probability_columns(self.estimated)

    @property
    def outcome_columns(self) -> list[str]:
        """Those that hold what is audited."""
        return [name for name in (self.label, self.score, self.rank, self.decision, *self.stages) if name]

    def _named_columns(self, *, with_a_role: bool = False) -> Iterator[str]:
        for key, one in self.given.items():
            if one.columns and (one.is_role or not with_a_role):
                yield from (name for name in one.columns(getattr(self, key)) if name)

    def used(self, table: Table) -> set[str]:
        """The table's columns that have a role in the audit. An attribute may have none, if groups are side by side."""
        present = self.changed(sensitive=[name for name in self.sensitive if table.find(name)])
        return set(map(table.column, present._named_columns(with_a_role=True)))

    def needed(self) -> list[str]:
        """The columns that the audit reads if they are there, and which therefore all files or none must have."""
        outcomes = [getattr(self, role) or default for role, default in DEFAULT_COLUMNS.items()]
        return list(dict.fromkeys([*outcomes, *self._named_columns()]))


class ListedSpec(AuditSpec):
    """As params.yaml has it, where a key that is not in use is listed as null, so that DVC's -S can set it."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in AuditSpec.model_fields}

    def completed(self, **keys: Any) -> AuditSpec:
        """The audit's own keys, with what the data set and the model say."""
        own = {key: getattr(self, key) for key in self.model_fields_set & AuditSpec.model_fields.keys()}
        return AuditSpec(**own | keys)


class TrackAudit(ListedSpec):
    """The `audit` of params.yaml or of a training configuration. The data set and the model supply the rest."""

    uses: ClassVar[tuple[Use, ...]] = ("track",)

    @model_validator(mode="after")
    def _fits_a_track(self) -> Self:
        with worded_for("file"):
            for use in self.uses:
                self.checked(use)
        return self

    @model_serializer(mode="wrap")
    def _without_idle_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Results record every setting of a track, but not those that it can't take, nor analyses that are off."""
        given, options = self.given, options_of(type(self))
        idle = {key for key, one in options.items() if key not in given and not one.is_general}
        return {key: value for key, value in dump(self).items() if key not in {*idle, "format"}}
