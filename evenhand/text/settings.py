"""The text track's settings, in params.yaml and in a configuration for its commands."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from evenhand.core.config import Format, Seed, Settings, Text, Texts
from evenhand.data.columns.labels import DecisionNames
from evenhand.data.spec import SplitSettings
from evenhand.fairness.spec import TrackAudit

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
Method = Literal["policy_gradient", "augmentation", "logit_pairing", "masking", "group_dro", "last_layer"]


class ModelSettings(Settings):
    """Which model to load, and how. `name` is a model on the Hugging Face hub, or a folder."""

    name: Text = DEFAULT_MODEL
    revision: Text | None = None
    trust_remote_code: bool = False
    max_length: int = Field(128, ge=8, le=32_768)
    device: str = "auto"
    sigmoid: bool = False


class Sample(Settings):
    """The most rows to keep of each split."""

    train: int | None = Field(None, ge=2)
    validation: int | None = Field(None, ge=2)
    test: int | None = Field(None, ge=2)


class Schedule(Settings):
    """How long and how fast a model trains. The lowest `freeze_layers` layers stay as they are."""

    num_epochs: int = Field(2, ge=0, le=1_000)
    learning_rate: float = Field(1e-4, gt=0, le=1)
    batch_size: int = Field(16, ge=1, le=4_096)
    freeze_layers: int = Field(0, ge=0)


class DebiasSettings(Schedule):
    """How a trained classifier is debiased. `twins` and `rows` are the most to use, and None means all."""

    num_epochs: int = Field(1, ge=1, le=1_000)
    method: Method = "policy_gradient"
    pg_lambda: float = Field(2.0, ge=0)
    estimator: Literal["exact", "reinforce"] = "exact"
    samples: int = Field(16, ge=2, le=10_000)
    coupled: bool = True
    balance: float = Field(1.0, ge=0, le=1)
    kl_weight: float = Field(0.5, ge=0)
    blend_words: bool = True
    twins: int | None = Field(2, ge=1)
    sentences: int | None = Field(None, ge=0, le=1_000_000)
    worst_group: float = Field(0.0, ge=0)
    tpr_gap: float = Field(0.0, ge=0)
    fpr_gap: float = Field(0.0, ge=0)
    exempt_classes: Texts = []
    rows: int | None = Field(None, ge=2)

    @property
    def rewards_groups(self) -> bool:
        return bool(self.worst_group or self.tpr_gap or self.fpr_gap)

    @model_validator(mode="after")
    def _rewards_need_a_policy(self) -> Self:
        if self.rewards_groups and self.method != "policy_gradient":
            raise ValueError(f"worst_group, tpr_gap and fpr_gap are rewards of policy_gradient, not of {self.method}.")
        return self


class AnalysisSettings(Settings):
    """What `text-analyze` looks at. `num_epochs_classifier` is for the data map."""

    num_epochs_classifier: int | None = Field(None, ge=2, le=1_000)
    rows: int = Field(1_000, ge=1)
    examples: int = Field(10, ge=0, le=1_000)


class TextJudging(TrackAudit):
    """How a text classifier is judged. Without `quote`, results name a text by its row."""

    uses = ("track", "text-track")

    quote: bool = False
    max_flip_rate: float | None = Field(None, ge=0, le=1)
    threshold: float | None = Field(None, ge=0, le=1)
    decision_names: DecisionNames = []


class TextTraining(Settings):
    """The sections that params.yaml and a configuration share."""

    split: SplitSettings = SplitSettings()
    sample: Sample = Sample()
    model: ModelSettings = ModelSettings()
    baseline: Schedule = Schedule()
    debias: DebiasSettings = DebiasSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    audit: TextJudging = TextJudging()


class TextParams(TextTraining):
    dataset: Text


class TextConfig(TextTraining):
    """A configuration for the commands. `data` holds the keys of a dataset.yaml, or the path of a folder with one."""

    format: Format = 1
    data: Any
    seed: Seed = 0
