"""The one registry of tracks. Their parts are named by import path, so that listing them loads none."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evenhand.core.errors import InputError, did_you_mean

DATA = Path("data")
METRICS = Path("metrics")
PLOTS = Path("plots")
FEEDBACK_SHEETS = DATA / "feedback"
SIMULATION_FILES = DATA / "simulate"


class DataKind(NamedTuple):
    """A kind of data set: the keys of its dataset.yaml, what reads it, and the options that `init` needs."""

    spec: str
    prepare: str
    options: tuple[str, ...]
    is_split: bool = True


LABELLED = DataKind("evenhand.tabular.dataset:LabelledSpec", "evenhand.tabular.dataset:prepare", ("label", "sensitive"))
LISTS = DataKind("evenhand.tabular.ranking.dataset:ListsSpec", "evenhand.tabular.ranking.dataset:prepare", ())
OFFERS = DataKind("evenhand.recommend.dataset:OfferSpec", "evenhand.recommend.dataset:prepare", ("action", "sensitive"))
TEXTS = DataKind("evenhand.text.dataset:TextSpec", "evenhand.text.dataset:prepare", ("text",))
CASES = DataKind("evenhand.llm.settings:CaseSpec", "evenhand.llm.cases:read_cases", ())
FEEDBACK = DataKind("evenhand.raters.settings:FeedbackSpec", "evenhand.raters.reading:load_feedback", ())
# Rows that a model has already decided on. They have no dataset.yaml.
PREDICTIONS = DataKind("evenhand.fairness.spec:AuditSpec", "evenhand.fairness.track:audit_files", (), is_split=False)


class Ranked(NamedTuple):
    """What DVC shows of a run, and `evenhand compare` ranks it by: one of the track's models, and two figures."""

    model: str
    performance: str
    gap: str


REGRESSOR = Ranked("baseline", "r2", "mean_error_range")


@dataclass(frozen=True)
class Track:
    """One independent part of the pipeline.

    Attributes:
        name: Its key in params.yaml, its folder, and the start of its stages' names.
        title: Its heading on the page.
        settings: The class of its part of params.yaml.
        data: The kind of data set that it reads, if any.
        run: For a track of one step, a function from its data set, settings and seed to its results. Its stages
            are then made for it. A longer track lists them in dvc.yaml, with their scripts in stages/.
        section: What makes its part of the report from its results. The default shows the audit in its details.
        extra: The package's extra that it needs.
        ranked: How its experiments are compared.
        template: For a track that the demonstration does not run: the file in project/templates/ with its stages
            and its settings.
        folder: A folder for the user's own files, and the note that `init` leaves there.
    """

    name: str
    title: str
    settings: str
    data: DataKind | None = None
    run: str | None = None
    section: str = "evenhand.report.section:AuditSection"
    extra: str | None = None
    ranked: Ranked | None = None
    template: str | None = None
    folder: tuple[Path, str] | None = None

    @property
    def has_data_set(self) -> bool:
        """Whether it splits a data set into training, validation and test rows."""
        return self.data is not None and self.data.is_split

    @property
    def only_audits(self) -> bool:
        """Whether it judges all of its rows, and makes no model."""
        return self.data is not None and not self.data.is_split

    @property
    def prepared(self) -> Path:
        return DATA / "prepared" / self.name

    @property
    def models(self) -> Path:
        return Path("models") / self.name

    @property
    def plots(self) -> Path:
        return PLOTS / self.name

    @property
    def page(self) -> Path:
        return self.plots / "report.html"

    @property
    def slices(self) -> Path:
        return self.plots / "slices.csv"

    @property
    def results(self) -> Path:
        return self.plots / "results.json"

    @property
    def validation_metrics(self) -> Path:
        return METRICS / "validation" / f"{self.name}.json"

    @property
    def test_metrics(self) -> Path:
        return METRICS / "test" / f"{self.name}.json"

    @property
    def monitor_metrics(self) -> Path:
        return METRICS / "monitor" / f"{self.name}.json"

    @property
    def runs(self) -> Path:
        return METRICS / "runs" / f"{self.name}.json"


TABULAR = Track(
    "tabular",
    "Tabular classifier",
    settings="evenhand.tabular.settings:TabularParams",
    data=LABELLED,
    section="evenhand.report.tracks.tabular.section:tabular_section",
    ranked=Ranked("reweighted", "accuracy", "bpsn_range"),
)
RANKING = Track(
    "ranking",
    "Ranked lists",
    settings="evenhand.tabular.ranking.settings:RankingParams",
    data=LISTS,
    section="evenhand.report.tracks.ranking:RankingSection",
    ranked=Ranked("delivered", "ndcg", "exposure_range"),
    template="ranking.yaml",
)
RECOMMEND = Track(
    "recommend",
    "Recommender",
    settings="evenhand.recommend.settings:RecommendParams",
    data=OFFERS,
    section="evenhand.report.tracks.recommend.section:RecommendSection",
    extra="rl",
    ranked=Ranked("feedback", "value", "parity_gap"),
    folder=(FEEDBACK_SHEETS, "Raters' sheets from `evenhand ask` go here."),
)
TEXT = Track(
    "text",
    "Text classifier",
    settings="evenhand.text.settings:TextParams",
    data=TEXTS,
    section="evenhand.report.tracks.text:TextSection",
    extra="text",
    ranked=Ranked("debiased", "accuracy", "flip_rate"),
)
LLM = Track(
    "llm",
    "Language model",
    settings="evenhand.llm.settings:LlmParams",
    data=CASES,
    section="evenhand.report.tracks.llm:LlmSection",
    extra="llm",
    ranked=Ranked("debiased", "concordance", "score_gap"),
)
RATERS = Track(
    "raters",
    "Raters",
    settings="evenhand.raters.params:RatersParams",
    data=FEEDBACK._replace(is_split=False),
    section="evenhand.report.tracks.raters:RatersSection",
    template="raters.yaml",
)
REWARD = Track(
    "reward",
    "Reward model",
    settings="evenhand.raters.params:RewardParams",
    data=FEEDBACK,
    section="evenhand.report.tracks.raters:RewardSection",
    ranked=Ranked("delivered", "agreement", "worst_shortfall"),
    template="reward.yaml",
)
SIMULATE = Track(
    "simulate",
    "Long-run simulations",
    settings="evenhand.simulate.settings:SimulateParams",
    section="evenhand.report.tracks.simulate.section:SimulateSection",
    folder=(SIMULATION_FILES, "Edge lists, embeddings and Python files that the scenarios name go here."),
)
AUDIT = Track(
    "audit",
    "Audit",
    settings="evenhand.fairness.track:AuditParams",
    data=PREDICTIONS,
    run="evenhand.fairness.track:evaluate",
    section="evenhand.report.tracks.audit:AuditTrackSection",
)
# In the order of the report.
_TRACKS = [
    TABULAR,
    RANKING,
    RECOMMEND,
    TEXT,
    LLM,
    RATERS,
    REWARD,
    AUDIT,
    SIMULATE,
]  # fmt: skip
TRACKS = {track.name: track for track in _TRACKS}


def find_track(name: str) -> Track:
    if name not in TRACKS:
        raise InputError(f"there is no track {name!r}. {did_you_mean(name, TRACKS)}")
    return TRACKS[name]


def track_of_stage(stage: str) -> Track | None:
    """None for the stages that join the tracks."""
    return TRACKS.get(stage.partition("_")[0])
