"""What the text track stores and reports, as types. At run time each is a plain dict."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from evenhand.core.results import Details
from evenhand.core.storage import Versioned
from evenhand.fairness.results import Audit, Interval, Judged, Report

# What a measure is `of`. Those that the report picks out are in messages/texts.py.
ALL, WITH_TWIN = "all texts", "texts with a twin"
TEMPLATES, HARMLESS, HOSTILE = "templates", "harmless templates", "hostile templates"


class Measure(TypedDict):
    """One figure over some of the texts, for each model, and its change if there are two."""

    name: str
    of: str
    rows: int
    figures: list[Interval]
    change: Interval | None


class FlipCheck(Judged):
    """`max_flip_rate` as a requirement."""

    bound: float
    of: str
    figure: Interval | None
    rows: int
    not_compared: dict[str, int]


_Class = TypedDict("_Class", {"class": str})


class SensitiveText(_Class):
    """`chances` has, for each model, its probability of `class` for the text and for the twin.

    `text` and `twin` are None unless they are generated, or the user asked for quotations.
    """

    model: int
    row: int
    text: str | None
    twin: str | None
    label: str | None
    chances: list[list[float]]


class ProbedGroup(TypedDict):
    """The share of each kind of template that is flagged when it names this group, for each model."""

    group: str
    held_out: bool
    harmless: list[Interval]
    hostile: list[Interval]


class Probe(TypedDict):
    """`flagged` says in words which answers count as a flag. `doubts` are the signs of levelling down."""

    flagged: str
    lines: list[Measure]
    groups: list[ProbedGroup]
    doubts: list[str]


class SkippedGroup(TypedDict):
    """Of a group's texts that are not exempt, those that have no twin or are cut before the swap.

    `behind` names a group of the same attribute whose texts are surely and far more often compared, if there is one.
    """

    attribute: str
    group: str
    rows: int
    skipped: int
    behind: str | None


class UnknownNames(TypedDict):
    """How many texts with no twin evidently name someone. The commonest `names` are given only with quotations."""

    texts: int
    names: list[str]


class TextFindings(TypedDict):
    """`generated` says that the texts are templates. A `probe` needs an attribute with terms.

    `unlabelled` are those of a multi-label model's labels that the data has no column for. `narrowed_to` are the
    swapped groups, if some built-in ones are not among them. `trained_on` says that the model learned from this file.
    """

    models: list[str]
    attribute: str
    by_words: bool
    lines: list[Measure]
    collapsed: list[str]
    check: FlipCheck | None
    truncated: int
    sensitive: list[SensitiveText]
    generated: NotRequired[bool]
    probe: NotRequired[Probe]
    unlabelled: NotRequired[list[str]]
    narrowed_to: NotRequired[list[str]]
    trained_on: NotRequired[bool]
    skipped: NotRequired[list[SkippedGroup]]
    unknown_names: NotRequired[UnknownNames]


class TextAudit(Audit):
    text: TextFindings


class TextReport(TextAudit, Report):
    """What `text-eval` writes."""


class CurveStep(TypedDict):
    step: int
    right_chance: float
    flip_chance: float


class Dynamics(TypedDict):
    """The probability of each of these training rows' label, at the end of each epoch."""

    rows: list[int]
    chances: list[list[float]]


class Training(TypedDict, total=False):
    """How a model was made. A baseline has `dynamics`, and a debiased one the rest. `doubts` are of levelling down,
    or of answers that were lost.
    """

    dynamics: Dynamics
    outcome: Literal["debiased", "collapsed"]
    settings: dict[str, object]
    curve: list[CurveStep]
    doubts: list[str]


class TextRecord(Versioned, Training):
    """evenhand.json. `data` has the hashes of the files that the model was trained on."""

    versions: dict[str, str]
    data: dict[str, str]


class Debiasing(TypedDict):
    """Each is None for a model with no record of debiasing."""

    outcome: Literal["debiased", "collapsed"] | None
    settings: dict[str, object] | None
    curve: list[CurveStep] | None


class MapRegion(TypedDict):
    kind: str
    rows: int
    changed: Interval | None


class MapPoints(TypedDict):
    confidence: list[float]
    variability: list[float]
    kind: list[int]
    changed: list[bool]


class DataMap(TypedDict):
    epochs: int
    kinds: list[MapRegion]
    points: MapPoints


class ModelAttention(TypedDict):
    """`top` has pairs of a token and its weight."""

    top: list[list[str | float]]
    on_swapped_words: float


class Attention(TypedDict):
    """Each example has its `row`, its `text`, and each model's five tokens under that model's name.

    There are examples only if the user asked for quotations.
    """

    rows: int
    models: dict[str, ModelAttention]
    examples: list[dict[str, int | str]]


class Analysis(Versioned):
    """Texts without labels have no data map."""

    data_map: DataMap | None
    attention: Attention


class TextDetails(Details):
    """`analysis` is stored in a file of its own, and joined for the page."""

    audit: TextAudit
    debias: Debiasing
    analysis: NotRequired[Analysis]
