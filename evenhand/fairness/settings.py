"""What an audit can be asked."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from evenhand.core.config import Format, OneOrMore, Settings, Text, Texts
from evenhand.data.attributes import Regrouping
from evenhand.data.conditions import Condition
from evenhand.data.table import ReadOptions
from evenhand.fairness.rules import Requirement

DECISION_RULES = ("threshold", "approval_rate", "top_k")
MAX_NAMED_GROUPS = 200


class AuditSettings(Settings):
    """The keys that params.yaml's `audit`, a groups file and `evenhand.audit` share."""

    favourable: int | None = Field(None, ge=0, le=1)
    threshold: float | None = None
    approval_rate: float | None = Field(None, gt=0, lt=1)
    top_k: int | None = Field(None, ge=1)
    confidence: float = Field(0.95, ge=0.5, le=0.9999)
    min_size: int = Field(0, ge=0)
    min_share: float = Field(0.0, ge=0, lt=1)
    exclude_missing: bool = False
    exclude_undefined: bool = False
    reference: dict[Text, Text] = Field(default_factory=dict)
    require: Annotated[list[Requirement], OneOrMore] = []

    @model_validator(mode="after")
    def _one_decision_rule(self) -> Self:
        if len(self.decision_rules) > 1:
            raise ValueError(f"{' and '.join(self.decision_rules)} each set the decision. Give one.")
        return self

    @property
    def decision_rules(self) -> list[str]:
        return [name for name in DECISION_RULES if getattr(self, name) is not None]

    @property
    def alpha(self) -> float:
        return 1 - self.confidence

    @property
    def favoured(self) -> int:
        """The decision that is good for the person. Unless told, being selected is."""
        return 1 if self.favourable is None else self.favourable


class Groups(AuditSettings, Regrouping, ReadOptions):
    """A groups file: the audit's settings, and how to find the groups in a table."""

    format: Format = 1
    sensitive: Texts = []
    groups: dict[Text, dict[Text, Condition]] = Field(default_factory=dict, max_length=MAX_NAMED_GROUPS)
