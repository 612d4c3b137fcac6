"""The simulation track's settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from evenhand.core.config import Format, OneOrMore, Seed, Settings, Text, Texts


def _named(entry: Any) -> Any:
    entry = {"name": entry} if isinstance(entry, str) else entry
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise ValueError("give a name, or keys with `name` among them.")
    return entry


Entry = Annotated[dict[str, Any], BeforeValidator(_named)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
Runs = Annotated[int, Field(ge=1, le=1_000_000)]


class Scenario(Settings):
    """`agent` or `agents`. Each is compared with the first."""

    environment: Entry
    agent: Entry | None = None
    agents: Annotated[list[Entry], OneOrMore, Field(max_length=8)] = []
    metrics: Texts = []
    steps: int | None = Field(None, ge=1, le=10_000_000)
    runs: Runs = 200

    @model_validator(mode="after")
    def _has_agents(self) -> Self:
        if bool(self.agent) == bool(self.agents):
            raise ValueError("give either `agent` or `agents`.")
        return self


class SimulationConfig(Scenario):
    format: Format = 1
    seed: Seed = 0


class Effect(Settings):
    """What is added to a feature after an approval that turns out well or badly, and after a rejection."""

    success: float = 0.0
    failure: float = 0.0
    rejected: float = 0.0


class DeploySettings(Settings):
    """`effects` is keyed by data set and then by feature. `strengths` multiply every effect.

    `models` has the folders of further models by their names.
    """

    effects: dict[Text, dict[Text, Effect]] = Field(default_factory=dict)
    models: Annotated[dict[Name, Text], Field(max_length=4)] = {}
    strengths: Annotated[list[Annotated[float, Field(ge=0)]], OneOrMore, Field(max_length=20)] = [0, 0.5, 1, 2]
    rounds: int = Field(12, ge=1, le=1_000)
    runs: Runs = 20
    people: int = Field(1_000, ge=10, le=1_000_000)
    outcome_model: Literal["linear", "boosting"] = "linear"


class SimulateParams(Settings):
    scenarios: dict[Name, Scenario] = Field(default_factory=dict)
    deploy: DeploySettings = DeploySettings()
