"""The tabular track's settings, in params.yaml and in a training configuration."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from evenhand.core import plugins
from evenhand.core.config import Format, OneOrMore, Seed, Settings, Text
from evenhand.core.errors import did_you_mean
from evenhand.data.spec import SplitSettings
from evenhand.fairness.settings import DecisionSettings, JudgingSettings

LOGISTIC_REGRESSION = "sklearn.linear_model.LogisticRegression"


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


class FrontierSettings(Settings):
    fairness_weights: Annotated[list[Annotated[float, Field(ge=0)]], OneOrMore, Field(max_length=100)] | None = None
    seeds: int = Field(1, ge=1, le=100)
    peers: bool = False


class Training(Settings):
    split: SplitSettings = SplitSettings()
    model: ModelSettings = ModelSettings()
    reweigh: ReweighSettings = ReweighSettings()
    decision: DecisionSettings = DecisionSettings()
    audit: JudgingSettings = JudgingSettings()


class TabularParams(Training):
    dataset: Text
    frontier: FrontierSettings = FrontierSettings()


class TrainingConfig(Training):
    """`data` holds the keys of a dataset.yaml, or the path of a folder with one."""

    format: Format = 1
    data: Any
    seed: Seed = 0
