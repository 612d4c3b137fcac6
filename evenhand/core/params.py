"""The pipeline's params.yaml, and where its stages read and write."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.core import config
from evenhand.core.computing import computing

PARAMS_FILE = Path("params.yaml")
PIPELINE_FILE = Path("dvc.yaml")
DATA = Path("data")
FEEDBACK_SHEETS = DATA / "feedback"
SIMULATION_FILES = DATA / "simulate"
METRICS = Path("metrics")
PLOTS = Path("plots")
REPORT_PAGE = PLOTS / "report.html"


class Params(config.Settings):
    """The top level. Each track validates its own section, so a slip in one can't stop another."""

    format: config.Format = 1
    seed: config.Seed = 0
    gate: bool = False
    dask: str | None = None
    workers: int | None = None
    tabular: dict[str, Any] | None = None
    recommend: dict[str, Any] | None = None
    text: dict[str, Any] | None = None
    simulate: dict[str, Any] | None = None

    @property
    def tracks(self) -> list[str]:
        """Those that the project has."""
        return [paths.track for paths in TRACKS if getattr(self, paths.track) is not None]


def load_params() -> Params:
    return config.load(Params, PARAMS_FILE)


def load_track(kind: type[config.S], track: str) -> tuple[config.S, int]:
    """One track's settings, and the seed."""
    params = load_params()
    return config.parse(kind, getattr(params, track) or {}, str(PARAMS_FILE), track), params.seed


def computing_as_set() -> AbstractContextManager[None]:
    """No stage depends on these two keys, since they change no result."""
    params = load_params()
    return computing(params.dask, params.workers)


@dataclass(frozen=True)
class TrackPaths:
    track: str

    @property
    def prepared(self) -> Path:
        return DATA / "prepared" / self.track

    @property
    def models(self) -> Path:
        return Path("models") / self.track

    @property
    def page(self) -> Path:
        return self.plots / "report.html"

    @property
    def plots(self) -> Path:
        return PLOTS / self.track

    @property
    def results(self) -> Path:
        return self.plots / "results.json"

    @property
    def validation_metrics(self) -> Path:
        return METRICS / f"{self.track}.json"

    @property
    def test_metrics(self) -> Path:
        return METRICS / "test" / f"{self.track}.json"


TABULAR = TrackPaths("tabular")
RECOMMEND = TrackPaths("recommend")
TEXT = TrackPaths("text")
SIMULATE = TrackPaths("simulate")
TRACKS = (TABULAR, RECOMMEND, TEXT, SIMULATE)
