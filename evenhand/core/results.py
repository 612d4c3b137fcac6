"""What a track hands to the report."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, NotRequired, TypeVar

from pydantic import BaseModel
from typing_extensions import TypedDict

from evenhand.core import ownership, storage
from evenhand.core.errors import InputError
from evenhand.core.tracks import TRACKS, find_track

RESULTS_FORMAT = 1
RESULTS_FILE, ANALYSIS_FILE = "results.json", "analysis.json"
Verdict = Literal["pass", "fail", "undecided"]
# A few figures for each model.
Figures = dict[str, dict[str, float | None]]


class Provenance(TypedDict):
    """`files` has each input's SHA-256."""

    files: dict[str, str]
    parameters: dict[str, object]
    versions: dict[str, str]


class Subject(TypedDict):
    """What a track ran on."""

    name: str
    description: str
    synthetic: bool
    notes: list[str]


class Details(TypedDict):
    """What every track's details have. Each track's results.py adds its own keys."""

    dataset: Subject
    provenance: Provenance


class _StoredResults(storage.Versioned):
    track: str
    validation: Figures
    test: Figures
    details: Details
    check: NotRequired[str]


is_results = ownership.json_with("track", "validation", "test", "details")
D = TypeVar("D", bound=Mapping[str, object], covariant=True)


@dataclass(frozen=True)
class TrackResults(Generic[D]):
    track: str
    validation: Figures
    test: Figures
    details: D

    def write(self, path: Path) -> None:
        storage.write_json(path, {"format": RESULTS_FORMAT, **vars(self), "check": self._check()})

    def _check(self) -> str:
        """Shows damage at any depth, which would otherwise pass for a fault of ours, or for another verdict."""
        return storage.sha256(json.dumps(vars(self)).encode())[:16]

    def save(self) -> None:
        """Write the results and the metrics where the pipeline keeps them."""
        track = find_track(self.track)
        self.write(track.results)
        storage.write_json(track.validation_metrics, self.validation)
        if self.test:
            storage.write_json(track.test_metrics, self.test)

    @staticmethod
    def load(path: Path) -> "TrackResults[Details]":
        stored = storage.read_versioned(path, RESULTS_FORMAT, _StoredResults)
        results = TrackResults(stored["track"], stored["validation"], stored["test"], stored["details"])
        is_altered = "check" in stored and stored["check"] != results._check()
        if is_altered or results.track not in TRACKS:
            raise InputError(f"{path} is damaged, or was edited. Run the stage that writes it again.")
        return results


def provenance(files: Mapping[str, str], parameters: Mapping[str, object], *libraries: str) -> Provenance:
    versions = storage.versions("numpy", "scipy", "pandas", *libraries)
    return Provenance(files=dict(files), parameters=dict(parameters), versions=versions)


def seeded_parameters(settings: BaseModel, seed: int) -> dict[str, object]:
    return {"seed": seed, **settings.model_dump()}
