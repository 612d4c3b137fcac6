"""What an audit can be asked."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from evenhand.core.config import Format, OneOrMore, Settings, Text, Texts
from evenhand.data.columns.attributes import Regrouping
from evenhand.data.columns.conditions import Condition
from evenhand.data.columns.labels import Task
from evenhand.data.columns.periods import Every
from evenhand.data.columns.words import NO_DECISION_TO_NAME, DecisionNames
from evenhand.data.table import ReadOptions
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import Shape
from evenhand.fairness.rules import Requirement, parse_rule

DECISION_RULES = ("threshold", "approval_rate", "top_k")
# The keys of a groups file that a repair does not take.
FOR_AUDITS_ONLY = (
    "task",
    "favourable_classes",
    "filter",
    "count",
    "total",
    "query",
    "stages",
    "totals",
    "quota_per",
    "adjust_for",
    "categorical",
    "search",
    "period",
    "estimated",
)
QuotaPer = Literal["all", "stratum", "period", "both"]
MAX_NAMED_GROUPS = 200
MAX_SEARCHED = 200


class DecisionSettings(Settings):
    """How scores become decisions, and which decision is good for the person."""

    favourable: int | None = Field(None, ge=0, le=1)
    threshold: float | None = None
    approval_rate: float | None = Field(None, gt=0, lt=1)
    top_k: int | None = Field(None, ge=1)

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


class JudgingSettings(Settings):
    """The keys of `audit` in params.yaml. None of them changes a model."""

    confidence: float = Field(0.95, ge=0.5, le=0.9999)
    min_size: int = Field(0, ge=0)
    min_share: float = Field(0.0, ge=0, lt=1)
    exclude: dict[Text, Texts] = Field(default_factory=dict)
    exclude_missing: bool = False
    exclude_undefined: bool = False
    reference: dict[Text, Text] = Field(default_factory=dict)
    metrics: Texts = []
    require: Annotated[list[Requirement], OneOrMore] = []
    show_small: bool = False
    distinct_people: bool = False
    missing_at_random: bool = False

    @property
    def plug_in_metrics(self) -> list[str]:
        required = [name for one in self.require for name in parse_rule(one.rule).metrics]
        return [name for name in dict.fromkeys([*self.metrics, *required]) if name not in METRICS]

    @property
    def alpha(self) -> float:
        return 1 - self.confidence


class AuditSettings(DecisionSettings, JudgingSettings):
    decision_names: DecisionNames = []
    adjustment: Shape | None = None
    trust_estimates: bool = False

    @property
    def shape(self) -> Shape:
        return self.adjustment or "curve"


class Groups(AuditSettings, Regrouping, ReadOptions):
    """A groups file: the audit's settings, and how to find the groups in a table."""

    format: Format = 1
    sensitive: Texts = []
    task: Task = "classification"
    favourable_classes: Texts = []
    drop_incomplete: bool = False
    totals: Literal["drop", "keep"] | None = None
    quota_per: QuotaPer | None = None
    every: Every = "month"
    search_metric: Text | None = None
    filter: dict[Text, Condition] = Field(default_factory=dict)
    groups: dict[Text, dict[Text, Condition]] = Field(default_factory=dict, max_length=MAX_NAMED_GROUPS)

    @model_validator(mode="before")
    @classmethod
    def _favourable_in_words(cls, data: Any) -> Any:
        """`favourable` may say which end of a number is good, or name classes."""
        key = next((key for key in ("favourable", "favorable") if isinstance(data, Mapping) and key in data), None)
        if key is None or not isinstance(data[key], str | list | tuple) or data[key] in ("0", "1"):
            return data
        if data.get("task") == "regression":
            return {**data, key: {"low": 0, "high": 1}.get(str(data[key]), data[key])}
        return {"favourable_classes": data[key]} | {name: value for name, value in data.items() if name != key}

    @model_validator(mode="after")
    def _one_direction(self) -> Self:
        if self.favourable_classes and (self.favourable is not None or self.task == "regression"):
            raise ValueError("favourable_classes is for three or more classes, in place of `favourable`.")
        return self

    @model_validator(mode="after")
    def _numbers_have_no_decisions(self) -> Self:
        if self.task == "regression" and self.decision_rules:
            raise ValueError(f"{self.decision_rules[0]} makes a yes-or-no decision. To audit that, leave out `task`.")
        if self.task == "regression" and self.decision_names:
            raise ValueError(NO_DECISION_TO_NAME)
        return self
