"""What a user may ask of a search, and of a repair."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from evenhand.core import plugins
from evenhand.core.config import Seed, Settings
from evenhand.core.errors import did_you_mean
from evenhand.core.spelling import in_british_spelling

REQUIREMENTS = "requirements"
# In standard errors. It leaves each pair of slices about one chance in forty of spoiling a pass.
MARGIN_FOR_A_PASS = 2.0


def _known_objective(name: str) -> str:
    if not plugins.is_known("rewards", name):
        name = in_british_spelling(name)
    if not plugins.is_known("rewards", name):
        raise ValueError(
            f"there is no objective {name!r}. {did_you_mean(name, (one.name for one in plugins.registered('rewards')))}"
        )
    return name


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


class RepairSettings(Settings):
    """`margin` is smaller than a search's, because its standard errors are larger: fewer rows are learned from.

    Unless it is to `weaken` the correction for as long as the held-out rows pass it, that margin is kept.
    """

    margin: float = Field(1.5, ge=0)
    max_loss: float | None = Field(None, ge=0, le=1)
    held_out: float = Field(0.5, gt=0, lt=1)
    use_attribute: bool = False
    allow_harm: bool = False
    weaken: bool = True
    costs: Costs | None = None
    seed: Seed = 0
