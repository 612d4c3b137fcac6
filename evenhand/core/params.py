"""The pipeline's params.yaml."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from pydantic import create_model

from evenhand.core import config
from evenhand.core.parallel import computing
from evenhand.core.tracks import PLOTS, TRACKS, Track

PARAMS_FILE = Path("params.yaml")
PIPELINE_FILE = Path("dvc.yaml")
LOCK_FILE = Path("dvc.lock")
REPORT_PAGE = PLOTS / "report.html"


class _TopLevel(config.Settings):
    format: config.Format = 1
    seed: config.Seed = 0
    gate: bool = False
    dask: str | None = None
    workers: int | None = None

    @property
    def tracks(self) -> list[Track]:
        """Those that the project has."""
        return [track for track in TRACKS.values() if getattr(self, track.name) is not None]


# Each track validates its own section, so a slip in one can't stop another.
_sections: Any = dict.fromkeys(TRACKS, (dict[str, object] | None, None))
Params: type[_TopLevel] = create_model("Params", __base__=_TopLevel, **_sections)


def load_params() -> _TopLevel:
    return config.load(Params, PARAMS_FILE)


def load_track(kind: type[config.S], track: str) -> tuple[config.S, int]:
    """One track's settings, and the seed."""
    params = load_params()
    return config.parse(kind, getattr(params, track) or {}, str(PARAMS_FILE), track), params.seed


def computing_as_set() -> AbstractContextManager[None]:
    """No stage depends on these two keys, since they change no result."""
    params = load_params()
    return computing(params.dask, params.workers)
