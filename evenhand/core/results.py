"""What a track hands to the report."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from evenhand.core import storage
from evenhand.core.params import TrackPaths

RESULTS_FORMAT = 1
ANALYSIS_FILE = "analysis.json"
Figures = dict[str, dict[str, float | None]]


@dataclass(frozen=True)
class TrackResults:
    """`validation` and `test` hold a few figures by model. `details` always has dataset and provenance."""

    track: str
    validation: Figures
    test: Figures
    details: dict[str, Any]

    @property
    def verdict(self) -> str | None:
        return self.details["audit"]["verdict"] if "audit" in self.details else None

    def with_analysis(self, folder: Path) -> "TrackResults":
        """With the analysis that a stage of its own left in `folder`, if the track has one."""
        if not (folder / ANALYSIS_FILE).exists():
            return self
        analysis = storage.read_versioned(folder / ANALYSIS_FILE, RESULTS_FORMAT)
        return replace(self, details=self.details | {"analysis": analysis})

    def write(self, path: Path) -> None:
        storage.write_json(path, {"format": RESULTS_FORMAT, **asdict(self)})

    def save(self) -> None:
        paths = TrackPaths(self.track)
        self.write(paths.results)
        storage.write_json(paths.validation_metrics, self.validation)
        if self.test:
            storage.write_json(paths.test_metrics, self.test)

    @classmethod
    def load(cls, path: Path) -> "TrackResults":
        stored = storage.read_versioned(path, RESULTS_FORMAT)
        return cls(**{name: value for name, value in stored.items() if name != "format"})


def provenance(files: Mapping[str, str], settings: BaseModel, seed: int, *libraries: str) -> dict[str, Any]:
    return {
        "files": dict(files),
        "parameters": {"seed": seed, **settings.model_dump()},
        "versions": storage.versions("numpy", "scipy", "pandas", *libraries),
    }
