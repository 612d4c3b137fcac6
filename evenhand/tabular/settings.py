"""The tabular track's settings, in params.yaml and in a training configuration."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from evenhand.core import plugins
from evenhand.core.config import Format, OneOrMore, Seed, Settings, Text, Texts
from evenhand.core.errors import did_you_mean
from evenhand.data.spec import SplitSettings
from evenhand.fairness.spec import DecisionSettings, TrackAudit

LOGISTIC_REGRESSION = "sklearn.linear_model.LogisticRegression"
LINEAR_REGRESSION = "sklearn.linear_model.LinearRegression"
REQUIREMENTS = "requirements"
# In standard errors. It leaves each pair of slices about one chance in forty of spoiling a pass.
MARGIN_FOR_A_PASS = 2.0


def _known_objective(name: str) -> str:
    name = name.replace("equalized_odds", "equalised_odds")
    if not plugins.is_known("rewards", name):
        raise ValueError(
            f"there is no objective {name!r}. {did_you_mean(name, (one.name for one in plugins.registered('rewards')))}"
        )
    return name


class ModelSettings(Settings):
    class_path: str = Field(LOGISTIC_REGRESSION, alias="class")
    params: dict[str, Any] | None = None


class ReweighSettings(Settings):
    """With a `tolerance`, the search chooses the fairness weight itself."""

    objective: Annotated[str, AfterValidator(_known_objective)] = "bpsn_auc"
    spread: Literal["range", "std", "var"] = "range"
    fairness_weight: float = Field(0.25, ge=0)
    tolerance: float | None = Field(None, ge=0, le=1)
    margin: float = Field(1.0, ge=0)
    min_size: int = Field(30, ge=0)
    max_loss: float | None = Field(0.05, ge=0, le=1)
    episodes: int = Field(40, ge=1, le=10_000)
    candidates: int = Field(24, ge=4, le=512, multiple_of=2)
    refit_episodes: int = Field(4, ge=0, le=10_000)
    repair: bool = True

    @model_validator(mode="before")
    @classmethod
    def _margin_for_a_pass(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("margin") is not None:
            return data
        return data | {"margin": MARGIN_FOR_A_PASS if data.get("objective") == REQUIREMENTS else 1.0}

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.objective == REQUIREMENTS and self.tolerance is not None:
            raise ValueError("a tolerance is for one gap. With `objective: requirements`, state it as a rule instead.")
        return self

    @property
    def without_effect(self) -> list[str]:
        """The keys that were changed, although they are for narrowing one gap and the objective is not."""
        keys = ("fairness_weight", "spread") if self.objective == REQUIREMENTS else ()
        return [key for key in keys if getattr(self, key) != type(self).model_fields[key].default]


class SearchSettings(ReweighSettings):
    """`allow_harm` accepts a model that takes from the group that gets least, or that goes past parity."""

    allow_harm: bool = False


class Costs(Settings):
    """What each kind of error costs, in any one unit."""

    false_positive: float = Field(gt=0)
    false_negative: float = Field(gt=0)

    @property
    def best_threshold(self) -> float:
        """The probability from which selecting costs less than not. It is also a false positive's share of both."""
        return self.false_positive / (self.false_positive + self.false_negative)


class CostedDecision(DecisionSettings):
    costs: Costs | None = None

    def as_audited(self) -> dict[str, object]:
        """Its keys of an audit's settings. Costs set the threshold, unless a rule does."""
        keys = self.model_dump(exclude_none=True, exclude={"costs"})
        return keys if self.costs is None or self.decision_rules else keys | {"threshold": self.costs.best_threshold}


class RepairSettings(Settings):
    """`margin` is smaller than a search's, because its standard errors are larger: fewer rows are learned from."""

    margin: float = Field(1.5, ge=0)
    max_loss: float | None = Field(None, ge=0, le=1)
    held_out: float = Field(0.5, gt=0, lt=1)
    use_attribute: bool = False
    allow_harm: bool = False
    costs: Costs | None = None
    seed: Seed = 0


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

    @model_validator(mode="after")
    def _has_rules_to_aim_at(self) -> Self:
        if self.reweigh.objective == REQUIREMENTS and not self.audit.require:
            raise ValueError("reweigh.objective is `requirements`, but audit.require has no rule. Add one.")
        return self


class TabularParams(Training):
    """`search` is true for every feature and attribute, or else names some."""

    dataset: Text
    frontier: FrontierSettings = FrontierSettings()
    search: StrictBool | Texts = False
    search_metric: Text | None = None


class TrainingConfig(Training):
    """`data` holds the keys of a dataset.yaml, or the path of a folder with one."""

    format: Format = 1
    data: Any
    seed: Seed = 0
