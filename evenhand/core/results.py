"""What a track hands to the report."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from typing_extensions import TypedDict

from evenhand.core import ownership, storage
from evenhand.core.errors import InputError
from evenhand.core.params import TRACKS, TrackPaths

RESULTS_FORMAT = 1
RESULTS_FILE, ANALYSIS_FILE = "results.json", "analysis.json"
Figures = dict[str, dict[str, float | None]]
_SHAPE = {"track": Literal[tuple(paths.track for paths in TRACKS)], "validation": dict, "test": dict, "details": dict}
is_results = ownership.json_with(*_SHAPE)


Verdict = Literal["pass", "fail", "undecided"]


class Provenance(TypedDict):
    """`files` has each input's SHA-256."""

    files: dict[str, str]
    parameters: dict[str, object]
    versions: dict[str, str]


@dataclass(frozen=True)
class TrackResults:
    """`validation` and `test` hold a few figures by model. `details` always has dataset and provenance."""

    track: str
    validation: Figures
    test: Figures
    details: dict[str, Any]

    @property
    def verdict(self) -> Verdict | None:
        return self.details["audit"]["verdict"] if "audit" in self.details else None

    def with_analysis(self, folder: Path) -> "TrackResults":
        """With the analysis that a stage of its own left in `folder`, if the track has one."""
        if not (folder / ANALYSIS_FILE).exists():
            return self
        analysis = storage.read_versioned(folder / ANALYSIS_FILE, RESULTS_FORMAT, {"data_map": dict, "attention": dict})
        return replace(self, details=self.details | {"analysis": analysis})

    def write(self, path: Path) -> None:
        storage.write_json(path, {"format": RESULTS_FORMAT, **asdict(self), "check": self._check()})

    def _check(self) -> str:
        """Shows damage at any depth, which would otherwise pass for a fault of ours, or for another verdict."""
        return storage.sha256(json.dumps(asdict(self)).encode())[:16]

    def save(self) -> None:
        paths = TrackPaths(self.track)
        self.write(paths.results)
        storage.write_json(paths.validation_metrics, self.validation)
        if self.test:
            storage.write_json(paths.test_metrics, self.test)

    @classmethod
    def load(cls, path: Path) -> "TrackResults":
        stored = storage.read_versioned(path, RESULTS_FORMAT, _SHAPE)
        storage.refuse_other_shape(path, stored["details"], {"dataset": dict, "provenance": dict})
        results = cls(**{name: stored[name] for name in _SHAPE})
        if "check" in stored and stored["check"] != results._check():
            raise InputError(f"{path} is damaged, or was edited. Run the stage that writes it again.")
        return results


def provenance(files: Mapping[str, str], parameters: Mapping[str, object], *libraries: str) -> Provenance:
    versions = storage.versions("numpy", "scipy", "pandas", *libraries)
    return Provenance(files=dict(files), parameters=dict(parameters), versions=versions)


def seeded_parameters(settings: BaseModel, seed: int) -> dict[str, object]:
    return {"seed": seed, **settings.model_dump()}
