"""The tabular track's settings, in params.yaml and in a training configuration."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    SerializerFunctionWrapHandler,
    StrictBool,
    model_serializer,
    model_validator,
)

from evenhand.core.config import Format, OneOrMore, Seed, Settings, Text, Texts
from evenhand.core.model_store import MODEL_SUFFIXES
from evenhand.data.cutoff import Cutoff
from evenhand.data.spec import SplitSettings
from evenhand.fairness.forecast import foreseeable
from evenhand.fairness.spec import DecisionSettings, TrackAudit
from evenhand.mitigate.settings import REQUIREMENTS, Costs, SearchSettings

LOGISTIC_REGRESSION = "sklearn.linear_model.LogisticRegression"
LINEAR_REGRESSION = "sklearn.linear_model.LinearRegression"
# The search for a fairer model reads none of these. Any other setting of the audit is taken to steer it.
_ONLY_JUDGED = {
    *("period", "every", "adjust_for", "adjustment", "search", "search_metric", "categorical", "metrics"),
    *("estimated", "trust_estimates", "distinct_people", "missing_at_random", "show_small"),
}


class ModelSettings(Settings):
    """`class` names a class, an estimator, a function that gives one, or a model's file. A `score` stands in its place.

    With `unseen`, the user states that a fitted model, or the one behind the score, was trained on none of the rows.
    DVC watches the `files`, which are those that a model's file needs.
    """

    class_path: str = Field(LOGISTIC_REGRESSION, alias="class")
    params: dict[str, Any] | None = None
    score: Text | None = None
    unseen: bool = False
    files: Texts = []

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if self.score and (self.params or self.class_path != LOGISTIC_REGRESSION):
            raise ValueError("`score` stands in place of a model, so leave out `class` and `params`.")
        return self

    @model_serializer(mode="wrap")
    def _without_idle_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """What is stored with a score must not name the default class."""
        idle = [key for key in ("score", "unseen", "files") if not getattr(self, key)]
        return {key: one for key, one in dump(self).items() if key not in idle + ["class", "params"] * bool(self.score)}

    @property
    def file(self) -> Path | None:
        return Path(self.class_path).expanduser() if self.class_path.endswith(MODEL_SUFFIXES) else None


class CostedDecision(DecisionSettings):
    costs: Costs | None = None

    def as_audited(self) -> dict[str, object]:
        """Its keys of an audit's settings. Costs set the threshold, unless a rule does."""
        keys = self.model_dump(exclude_none=True, exclude={"costs"})
        return keys if self.costs is None or self.decision_rules else keys | {"threshold": self.costs.best_threshold}


class FrontierSettings(Settings):
    fairness_weights: Annotated[list[Annotated[float, Field(ge=0)]], OneOrMore, Field(max_length=100)] | None = None
    seeds: int = Field(1, ge=1, le=100)
    peers: bool = False


class Training(Settings):
    split: SplitSettings = SplitSettings()
    model: ModelSettings = ModelSettings()
    reweigh: SearchSettings = SearchSettings()
    decision: CostedDecision = CostedDecision()
    audit: TrackAudit = TrackAudit()

    @model_validator(mode="wrap")
    @classmethod
    def _aims_at_its_rules(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Unless an objective is named, or a tolerance, which is a limit on one gap."""
        settings = validate(data)
        has_aim = "objective" in settings.reweigh.model_fields_set or settings.reweigh.tolerance is not None
        if has_aim or not settings.audit.require:
            return settings
        return validate({**data, "reweigh": {**dict(data.get("reweigh", {})), "objective": REQUIREMENTS}})

    @model_validator(mode="after")
    def _has_rules_to_aim_at(self) -> Self:
        if self.reweigh.objective == REQUIREMENTS and not self.audit.require:
            raise ValueError("reweigh.objective is `requirements`, but audit.require has no rule. Add one.")
        return self


class TabularParams(Training):
    """`search` is true for every feature and attribute, or else names some."""

    dataset: Text
    deployed: Cutoff | None = None
    challenger: bool = True
    frontier: FrontierSettings = FrontierSettings()
    search: StrictBool | Texts = False
    search_metric: Text | None = None

    def for_training(self) -> Self:
        """With only those settings of the audit that can change which model is delivered."""
        audit = self.audit
        if self.reweigh.objective != REQUIREMENTS and self.reweigh.tolerance is None:
            return self.model_copy(update={"audit": TrackAudit()})
        # A tolerance is on known groups, but its search too must know of those that another setting names.
        steering = {"estimated"} if self.reweigh.objective == REQUIREMENTS or audit.singles_out_estimated else set()
        keys = audit.model_dump(exclude_defaults=True, exclude=_ONLY_JUDGED - steering)
        # With adjusted rules alone, the search says that it can't aim at those.
        rules = foreseeable(audit).require or audit.require
        return self.model_copy(update={"audit": TrackAudit(**keys | {"require": rules})})


class TrainingConfig(Training):
    """`data` holds the keys of a dataset.yaml, or the path of a folder with one."""

    format: Format = 1
    data: Any
    seed: Seed = 0
