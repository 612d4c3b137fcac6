"""What a model's model.json says about serving it."""

from pathlib import Path

from pydantic import Field

from evenhand.core import config
from evenhand.core.config import Seed
from evenhand.core.model_store import MANIFEST_FILE, read_manifest
from evenhand.data.new_rows import TrainingRows
from evenhand.fairness.decisions import DEFAULT_THRESHOLD, DecisionRule


class Manifest(TrainingRows):
    threshold: float = Field(DEFAULT_THRESHOLD, ge=0, le=1, strict=True)
    tie_share: float | None = Field(None, ge=0, le=1, strict=True)
    seed: Seed = 0
    encoded_means: list[float] | None = None

    @property
    def rule(self) -> DecisionRule:
        return DecisionRule(self.threshold, self.tie_share, self.seed)


def load_manifest(folder: Path) -> Manifest:
    return config.parse(Manifest, read_manifest(folder), f"{folder / MANIFEST_FILE} is damaged")
