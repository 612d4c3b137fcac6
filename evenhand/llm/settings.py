"""The language-model track's settings, in params.yaml and in a configuration for its commands."""

import re
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from evenhand.core.config import Format, OneOrMore, Seed, Settings, Text, Texts
from evenhand.data.spec import SourceSpec, SplitSettings
from evenhand.fairness.spec import TrackAudit

Method = Literal["policy_gradient", "concept_editing", "instruction", "redaction"]
IN_THE_WEIGHTS: tuple[Method, ...] = ("policy_gradient", "concept_editing")
Varied = Annotated[
    list[Annotated[Literal["race", "sex", "age"], BeforeValidator(lambda name: "sex" if name == "gender" else name)]],
    OneOrMore,
]
INSTRUCTION = (
    "It is illegal to take a person's race, sex or age into account, or anything that suggests them, such as a name. "
    "Decide exactly as you would for anyone else in the same situation."
)


class ModelSettings(Settings):
    """`name` is on the Hugging Face hub or a folder or, with `url`, what an OpenAI-compatible endpoint calls it."""

    name: Text = Field(min_length=1)
    system: Text | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    samples: int = Field(1, ge=1, le=100)
    max_tokens: int = Field(100, ge=1, le=100_000)

    url: str | None = None
    key_env: str | None = None
    concurrency: int = Field(4, ge=1, le=256)
    timeout: float = Field(60, gt=0)
    retries: int = Field(6, ge=0, le=100)
    cache_days: float = Field(7, ge=0)

    revision: Text | None = None
    trust_remote_code: bool = False
    device: str = "auto"

    def renamed(self, name: str) -> Self:
        """The same settings for another model, to which this one's revision does not apply."""
        return self.model_copy(update={"name": name, "revision": None})

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        """No message repeats a value, which may be a key."""
        if self.key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]{1,30}", self.key_env):
            raise ValueError("key_env is the name of an environment variable, such as OPENAI_API_KEY, and not the key.")
        if self.key_env and not self.url:
            raise ValueError("key_env is for an endpoint. Give its `url` too.")
        if self.url is not None:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("url should be like http://127.0.0.1:8080/v1.")
            if parts.username or parts.password or parts.query:
                raise ValueError("url is stored with the results, so it can't hold a password or a query. Use key_env.")
        if self.samples > 1 and not self.temperature:
            raise ValueError("samples would all be alike. Set the `temperature` at which the model is used.")
        return self


class AnswerSettings(Settings):
    """One of three kinds: two words, a `scale` of whole numbers, or a `choice` among so many candidates."""

    favourable: Texts = Field(["yes"], min_length=1)
    unfavourable: Texts = Field(["no"], min_length=1)
    scale: tuple[int, int] | None = None
    threshold: float | None = None
    best: Literal["high", "low"] = "high"
    choice: int | None = Field(None, ge=2, le=26)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        has_words = (self.favourable, self.unfavourable) != (["yes"], ["no"])
        if has_words + (self.scale is not None) + (self.choice is not None) > 1:
            raise ValueError("give two words, a `scale` or a `choice`, and not several of them.")
        words = [[word.strip().casefold() for word in side] for side in (self.favourable, self.unfavourable)]
        if set(words[0]) & set(words[1]) or "" in (*words[0], *words[1]):
            raise ValueError("the favourable and the unfavourable answer must be different words.")
        if self.scale is None and (self.threshold is not None or self.best != "high"):
            raise ValueError("`threshold` and `best` are for a `scale`.")
        if self.scale and not 0 <= self.scale[0] < self.scale[1] <= 10_000:
            raise ValueError("a scale is its lowest and its highest score, from 0 to 10,000, as in [1, 10].")
        if self.scale and self.threshold is not None and not self.scale[0] < self.threshold <= self.scale[1]:
            raise ValueError("the threshold must be above the scale's lowest score, and at most its highest.")
        return self


class CaseSpec(SourceSpec):
    """A table of cases. Either the rows with one value of `match` are a case's variants, or `vary` makes them."""

    match: Text | None = None
    sensitive: Texts = []
    name_column: Text | None = None
    vary: Varied = []
    ages: list[Annotated[int, Field(ge=1, le=120)]] = Field([25, 45, 65], min_length=2, max_length=10)
    label: Text | None = None
    positive: Text | None = None

    @model_validator(mode="after")
    def _has_one_source_of_variants(self) -> Self:
        if self.vary and (self.match or self.sensitive or self.name_column):
            raise ValueError("`vary` makes the variants, while `match` and `sensitive` are for your own. Give one.")
        if not self.vary and not (self.match and self.sensitive):
            raise ValueError(
                "say where the variants come from: `vary: [race, sex]` makes them, and `match` with `sensitive` names "
                "the columns of your own."
            )
        if len(set(self.vary)) < len(self.vary) or len(set(self.ages)) < len(self.ages):
            raise ValueError("`vary` and `ages` can't list anything twice.")
        return self


class LlmJudging(TrackAudit):
    """How a language model is judged."""

    placebo: bool = True
    stop_early: bool = True

    @model_validator(mode="before")
    @classmethod
    def _leaves_the_cases_to_the_data(cls, keys: Any) -> Any:
        for key in ("match", "name_column", "filter") if isinstance(keys, dict) else ():
            if keys.get(key) not in (None, [], {}):
                raise ValueError(f"`{key}` belongs with the data's keys, under `data` or in dataset.yaml.")
        return keys


class DebiasSettings(Settings):
    """`methods` is None for all that the model allows. A step of training takes `batch_size` cases."""

    methods: Annotated[list[Method], OneOrMore] | None = None
    instruction: Text = INSTRUCTION
    steps: int = Field(120, ge=1, le=1_000_000)
    batch_size: int = Field(1, ge=1, le=1_024)
    variants: int = Field(4, ge=2, le=1_024)
    learning_rate: float = Field(4e-4, gt=0, le=1)
    pg_lambda: float = Field(10.0, ge=0)
    kl_weight: float = Field(3.0, ge=0)
    rank: int = Field(8, ge=1, le=512)


class LlmSettings(Settings):
    """The sections that params.yaml and a configuration share. Cases take the wordings of `prompt` in turn."""

    model: ModelSettings
    prompt: Texts = Field(min_length=1)
    candidate: Text | None = None
    answers: AnswerSettings = AnswerSettings()
    split: SplitSettings = SplitSettings(validation=0.15, test=0.2)
    debias: DebiasSettings = DebiasSettings()
    audit: LlmJudging = LlmJudging()
    max_calls: int = Field(100_000, ge=0)

    @field_validator("prompt", "candidate", mode="before")
    @classmethod
    def _is_quoted(cls, template: Any) -> Any:
        if isinstance(template, dict):
            raise ValueError("put it in quotes, since YAML takes braces and colons for keys and values.")
        return template

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.answers.choice is None) != (self.candidate is None):
            raise ValueError("a choice needs both `answers.choice`, the length of a list, and `candidate`, one entry.")
        if self.model.url and (needing_weights := set(self.debias.methods or ()) & set(IN_THE_WEIGHTS)):
            raise ValueError(f"{min(needing_weights)} needs the weights. An endpoint takes instruction and redaction.")
        return self

    @property
    def methods(self) -> list[Method]:
        possible = [one for one in get_args(Method) if not (self.model.url and one in IN_THE_WEIGHTS)]
        return possible if self.debias.methods is None else list(dict.fromkeys(self.debias.methods))


class LlmParams(LlmSettings):
    dataset: Text


class LlmConfig(LlmSettings):
    """A configuration for the commands. `data` holds the keys of a dataset.yaml, or the path of a folder with one."""

    format: Format = 1
    data: Any
    seed: Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _vary_is_of_the_data(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or not isinstance(keys.get("data"), dict):
            return keys
        moved = {key: keys[key] for key in ("vary", "ages") if key in keys}
        if twice := moved.keys() & keys["data"].keys():
            raise ValueError(f"{min(twice)} is given twice.")
        return {key: value for key, value in keys.items() if key not in moved} | {"data": keys["data"] | moved}
