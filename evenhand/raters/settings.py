"""What `raters` and `reward-train` are told: where the feedback is, how it is laid out, and what is required."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, get_args

from pydantic import Field, model_validator

from evenhand.core.config import Format, Seed, Settings, Text, Texts
from evenhand.core.errors import did_you_mean
from evenhand.core.options import COLUMNS, JUDGING, ROWS_AND_GROUPS, STATING, Option, column_option, parse_filter
from evenhand.data.columns.conditions import Condition
from evenhand.data.spec import SourceSpec, SplitSettings

Method = Literal["minimax", "pooled", "equal", "mixture"]
METHODS: tuple[Method, ...] = get_args(Method)
_RULE = re.compile(r"\s*(\w+)\s*(<=|>=|=|≤|≥)\s*(\d+\.?\d*|\.\d+)\s*")
FORMS = (("item", "rating"), ("option_a", "option_b", "choice"), ("chosen", "rejected"))


class FeedbackSpec(SourceSpec):
    """A dataset.yaml of feedback, the `data` of a configuration, and the options of `raters`."""

    rater: Annotated[Text | None, column_option("Who gave the answer.", COLUMNS)] = None
    sensitive: Annotated[Texts, column_option("The raters' attributes, here or in --raters.", COLUMNS)] = []
    prompt: Annotated[Text | None, column_option("What the options answer, or whom they are for.", COLUMNS)] = None
    item: Annotated[Text | None, column_option("What was rated: a name or a text.", COLUMNS)] = None
    rating: Annotated[
        Texts, column_option("The rating. Several, as in 'q*' or q1..q9, are items, or with --item raters.", COLUMNS)
    ] = []
    option_a: Annotated[Text | None, column_option("The option that was shown first.", COLUMNS)] = None
    option_b: Annotated[Text | None, column_option("The other.", COLUMNS)] = None
    choice: Annotated[Text | None, column_option("a, b, tie, or the option's name.", COLUMNS)] = None
    chosen: Annotated[Text | None, column_option("The preferred option, in place of those three.", COLUMNS)] = None
    rejected: Annotated[Text | None, column_option("The other.", COLUMNS)] = None
    judged: Annotated[Text | None, column_option("The group of the person whom an item is about.", COLUMNS)] = None
    raters: Annotated[Text | None, Option("FILE", "A table of the raters' attributes.", COLUMNS)] = None
    items: Annotated[Text | None, Option("FILE", "A table of the items.", COLUMNS)] = None
    item_id: Annotated[Text | None, column_option("In that table, what names an item.", COLUMNS)] = None
    text: Text | None = None
    features: Texts | None = None
    categorical: Annotated[Texts, column_option("Columns whose numbers are codes.", ROWS_AND_GROUPS)] = []
    filter: Annotated[
        dict[Text, Condition], Option("COL=VALUE", "Keep only these rows.", ROWS_AND_GROUPS, parse=parse_filter)
    ] = {}
    lower_is_better: Annotated[bool, Option(None, "1 is the best rating, as in a ranking.", STATING)] = False
    scale: Annotated[Texts, Option("WORD", "All the ratings, from the worst to the best.", STATING)] = []
    choices: Annotated[Texts, Option("A B [TIE]", "What --choice holds for each side, and for a tie.", STATING)] = []
    one_row_each: Annotated[bool, Option(None, "Every row is from another rater.", STATING)] = False

    @model_validator(mode="before")
    @classmethod
    def _as_the_options_are_written(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return {"path" if key == "csv" else str(key).replace("-", "_"): value for key, value in data.items()}

    @model_validator(mode="after")
    def _goes_together(self) -> Self:
        if idle := [key for key in ("person", "split_column", "split_date") if getattr(self, key)]:
            raise ValueError(f"feedback is split by `rater`, and takes no `{idle[0]}`.")
        given = [[key for key in form if getattr(self, key)] for form in FORMS]
        if len(named := [keys[0] for keys in given if keys]) > 1:
            raise ValueError(f"`{named[0]}` and `{named[1]}` belong to different forms of feedback. Give one form.")
        if self.scale and self.lower_is_better:
            raise ValueError("`scale` runs from the worst to the best, so it takes no `lower_is_better`.")
        if len(self.choices) == 1 or len(self.scale) == 1:
            raise ValueError("`choices` and `scale` each need at least two values.")
        if self.rater and self.one_row_each:
            raise ValueError("`rater` says whose each row is, so leave out `one_row_each`.")
        if self.item_id and not self.items:
            raise ValueError("`item_id` is a column of the table of `items`. Name that table.")
        return self


class Rule(NamedTuple):
    text: str
    metric: str
    is_floor: bool
    bound: float


class Judging(Settings):
    """A subclass has its `metrics`, each with whether it takes a lower bound."""

    metrics: ClassVar[Mapping[str, bool]]

    require: Annotated[
        Texts, Option("RULE", "Such as disagreement=0.2, overruled=0.1, position=0.05 or 'alpha>=0.67'.", JUDGING)
    ] = []
    confidence: Annotated[float, Field(ge=0.5, lt=1), Option("LEVEL", "0.95 by default.", JUDGING)] = 0.95
    min_size: Annotated[int, Field(ge=0), Option("N", "Groups of fewer raters are not judged.", JUDGING)] = 0

    @property
    def rules(self) -> list[Rule]:
        return [self._parse(text) for text in self.require]

    @model_validator(mode="after")
    def _has_known_rules(self) -> Self:
        metrics = [rule.metric for rule in self.rules]
        if repeated := [metric for metric in metrics if metrics.count(metric) > 1]:
            raise ValueError(f"there are two rules on {repeated[0]}. Keep one.")
        return self

    def _parse(self, text: str) -> Rule:
        if not (parts := _RULE.fullmatch(text)):
            forms = " or ".join(
                f"{name}>=0.6" if is_floor else f"{name}=0.05" for name, is_floor in self.metrics.items()
            )
            raise ValueError(f"{text!r} is not a rule. Write {forms}. In a shell, a rule with > needs its quotes.")
        metric, sign, bound = parts[1].lower(), parts[2], float(parts[3])
        if metric not in self.metrics:
            raise ValueError(f"there is no metric {metric!r} here. {did_you_mean(metric, self.metrics)}")
        if (is_floor := self.metrics[metric]) != (sign in (">=", "≥")):
            right = f"a lower bound: {metric}>=" if is_floor else f"an upper bound: {metric}="
            raise ValueError(f"{text!r}: {metric} takes {right}{parts[3]}.")
        if bound > 1 and metric != "disagreement":
            raise ValueError(f"{text!r}: the bound lies between 0 and 1, so 5% is 0.05.")
        return Rule(text.strip(), metric, is_floor, bound)


class RaterJudging(Judging):
    metrics = {"disagreement": False, "overruled": False, "position": False, "alpha": True}

    random_overlap: Annotated[bool, Option(None, "The items with several raters were drawn at random.", STATING)] = (
        False
    )
    quote: Annotated[bool, Option(None, "Quote the texts that are disputed, in place of their lines.", JUDGING)] = False


class RewardJudging(Judging):
    metrics = {"shortfall": False, "agreement": True}


class RatersOptions(FeedbackSpec, RaterJudging):
    """All that `evenhand raters` takes."""


class EncoderSettings(Settings):
    """Without a `name` the model is linear. With `epochs` of 0, only the encoder's last layer is learned."""

    name: Text | None = None
    revision: Text | None = None
    max_length: int = Field(256, ge=8, le=32_768)
    device: str = "auto"
    trust_remote_code: bool = False
    epochs: int = Field(1, ge=0, le=100)
    learning_rate: float = Field(5e-5, gt=0, le=1)
    batch_size: int = Field(16, ge=1, le=4_096)

    @model_validator(mode="before")
    @classmethod
    def _a_name_alone(cls, data: Any) -> Any:
        return {"name": None if data == "linear" else data} if isinstance(data, str) or data is None else data


class RewardSettings(Settings):
    split: SplitSettings = SplitSettings()
    model: EncoderSettings = EncoderSettings()
    method: Method = "minimax"
    audit: RewardJudging = RewardJudging()


class RewardConfig(RewardSettings):
    format: Format = 1
    seed: Seed = 0
    data: Text | dict[str, Any]
