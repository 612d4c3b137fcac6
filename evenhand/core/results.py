"""What a track hands to the report."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from evenhand.core import storage
from evenhand.core.params import TrackPaths

RESULTS_FORMAT = 1
Figures = dict[str, dict[str, float | None]]


@dataclass(frozen=True)
class TrackResults:
    """`validation` and `test` hold a few figures by model. `details` always has dataset, audit and provenance."""

    track: str
    validation: Figures
    test: Figures
    details: dict[str, Any]

    def save(self) -> None:
        paths = TrackPaths(self.track)
        storage.write_json(paths.results, {"format": RESULTS_FORMAT, **asdict(self)})
        storage.write_json(paths.validation_metrics, self.validation)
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
