"""The ranking track's part of params.yaml."""

from typing import Any, Self

from pydantic import Field, model_validator

from evenhand.core.config import Settings, Text
from evenhand.data.spec import SplitSettings
from evenhand.fairness.spec import TrackAudit
from evenhand.mitigate.settings import REQUIREMENTS, RepairSettings, SearchSettings
from evenhand.tabular.settings import ModelSettings


class ShortlistSettings(Settings):
    top_k: int | None = Field(None, ge=1)
    approval_rate: float | None = Field(None, gt=0, lt=1)


class ListSearchSettings(SearchSettings):
    """The agent always aims at the requirements."""

    max_loss: float | None = Field(0.1, ge=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _aims_at_the_rules(cls, data: Any) -> Any:
        return {"objective": REQUIREMENTS, **data} if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _has_no_other_aim(self) -> Self:
        if self.objective != REQUIREMENTS:
            raise ValueError("for ranked lists, the objective is always `requirements`. Set audit.require.")
        return self


class RankingParams(Settings):
    dataset: Text
    split: SplitSettings = SplitSettings()
    model: ModelSettings = ModelSettings()
    decision: ShortlistSettings = ShortlistSettings()
    use_attribute: bool = False
    reweigh: ListSearchSettings = ListSearchSettings.model_validate({})
    audit: TrackAudit = TrackAudit(require=["exposure_ratio>=0.9"])

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        if not self.audit.require:
            raise ValueError("a fix needs a rule to meet. Put one, such as exposure_ratio>=0.9, under audit.require.")
        return self

    def repairing(self, seed: int) -> RepairSettings:
        reweigh = self.reweigh
        return RepairSettings(
            max_loss=reweigh.max_loss, use_attribute=self.use_attribute, allow_harm=reweigh.allow_harm, seed=seed
        )

    def for_the_fix(self) -> dict[str, Any]:
        """All that can change which model is delivered."""
        audit = self.audit.model_dump(mode="json", exclude={"show_small", "metrics", "search", "search_metric"})
        return self.model_dump(mode="json") | {"audit": audit}
