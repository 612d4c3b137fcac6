"""What a track hands to the report."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, NotRequired, Self, TypeVar, cast

from pydantic import BaseModel
from typing_extensions import TypedDict

from evenhand.core import storage
from evenhand.core.errors import InputError
from evenhand.core.tracks import REGRESSOR, TABULAR, TRACKS, Ranked, find_track

RESULTS_FORMAT = 1
# The decimals of a figure in a track's metrics and records.
DIGITS = 5
RESULTS_FILE, ANALYSIS_FILE = "results.json", "analysis.json"
MONITOR_FILE, CHALLENGER_FILE = "monitor.json", "challenger.json"
Verdict = Literal["pass", "fail", "undecided"]
HeldOutRows = Literal["validation", "test"]
# A few figures for each model.
Figures = dict[str, dict[str, float | None]]
# One model's value and verdict in each requirement.
RuleFigures = dict[str, bool | float | str | None]


class Provenance(TypedDict):
    """`files` has each input's SHA-256, and `made_from` that of the models, rows or groups file behind a verdict.

    An audit of a file names its `model_columns`, which hold scores or decisions, and counts those that it did not read.
    """

    files: dict[str, str]
    parameters: dict[str, object]
    versions: dict[str, str]
    made_from: NotRequired[dict[str, str]]
    model_columns: NotRequired[list[str]]
    other_columns: NotRequired[int]


class StoredNotice(TypedDict):
    kind: str
    fields: dict[str, Any]
    text: str


class Subject(TypedDict):
    """What a track ran on. `notices` has the kind of each of the `notes`."""

    name: str
    description: str
    synthetic: bool
    notes: list[str]
    notices: NotRequired[list[StoredNotice]]


class Details(TypedDict):
    """What every track's details have. Each track's results.py adds its own keys.

    `rules` is by the rows, "validation" or "test", and then by the model. In a pipeline, `opening` is the model's
    place among those that have opened the test rows, or None if it left them shut and its audit is of the validation
    rows. `validation_rows` is a hash of those, and `sources` has one for dataset.yaml and each of the user's own files.
    A track that chooses among its models names the `judged` one, and may have further `metrics` for DVC's tables.
    """

    dataset: Subject
    provenance: Provenance
    rules: NotRequired[dict[str, dict[str, RuleFigures]]]
    opening: NotRequired[int | None]
    validation_rows: NotRequired[str]
    judged: NotRequired[str]
    metrics: NotRequired[RuleFigures]
    sources: NotRequired[dict[str, str]]


class Run(TypedDict):
    """One run of a track: its settings by dotted key, a hash of its validation `rows`, and its `figures` on those.

    `sources` has the hashes of its code and its dataset.yaml. It has a `verdict` only if it opened the test rows, and
    `new_rows` says how it did on those once it was deployed.
    """

    name: str
    settings: dict[str, Any]
    rows: str
    figures: RuleFigures
    sources: NotRequired[dict[str, str]]
    verdict: NotRequired[str]
    new_rows: NotRequired[str]


class Experiments(NamedTuple):
    """A project's runs. A track that trains nothing has no `performance` to rank them by."""

    chosen: Run
    others: list[Run]
    performance: str | None


def is_met(figures: Mapping[str, object]) -> bool:
    """Whether a model's figures hold verdicts, and all are passes."""
    return {value for name, value in figures.items() if name.endswith("_verdict")} == {"pass"}


class _StoredResults(storage.Versioned):
    track: str
    validation: Figures
    test: Figures
    details: Details
    check: NotRequired[str]


def is_results(path: Path) -> bool:
    """Whether a stored file is a track's results, and not an audit's report."""
    return storage.json_in(path).keys() >= {"track", "details"}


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

    def made_from(self, paths: Iterable[Path]) -> Self:
        """With the hashes of those that are there, by which a later change in them shows."""
        provenance = cast(Details, self.details)["provenance"] | {"made_from": digests_of(paths)}
        return replace(self, details=cast(D, {**self.details, "provenance": provenance}))

    def save(self, ranked: Ranked | None = None) -> None:
        """Write the results and the metrics where the pipeline keeps them. `ranked` replaces the track's own."""
        track = find_track(self.track)
        self.write(track.results)
        storage.write_json(track.validation_metrics, self.shown_figures(ranked))
        if self.test or self.is_shut:
            storage.write_json(track.test_metrics, self.figures_on("test"))

    @property
    def is_shut(self) -> bool:
        """Whether an experiment made them, and left the test rows shut."""
        return self.details.get("opening", 0) is None

    def figures_on(self, rows: HeldOutRows) -> dict[str, RuleFigures]:
        """Each model's figures, with its value and verdict in each requirement."""
        figures = self.validation if rows == "validation" else self.test
        return {model: {**own, **self._rules(rows, model)} for model, own in figures.items()}

    def shown_figures(self, ranked: Ranked | None = None) -> Mapping[str, object]:
        """Those for DVC's tables, where each gets a column: all of them, unless the track ranks its runs by a few."""
        if find_track(self.track).only_audits:
            (of_the_one_model,) = self.figures_on("validation").values()
            return of_the_one_model
        if not (ranked := ranked or self.ranked):
            return self.figures_on("validation")
        figures = self.figures_on("validation")[ranked.model]
        shown = {name: figures[name] for name in (ranked.performance, ranked.gap) if name in figures}
        return shown | self._rules("validation", ranked.model) | cast(Details, self.details).get("metrics", {})

    @property
    def ranked(self) -> Ranked | None:
        is_regressor = REGRESSOR.performance in self.validation.get(REGRESSOR.model, {})
        if is_regressor and self.track == TABULAR.name:
            return REGRESSOR._replace(model=list(self.validation)[-1])
        ranked = find_track(self.track).ranked
        return ranked and ranked._replace(model=cast(Details, self.details).get("judged", ranked.model))

    def _rules(self, rows: str, model: str) -> RuleFigures:
        return cast(Details, self.details).get("rules", {}).get(rows, {}).get(model, {})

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


def digests_of(paths: Iterable[Path]) -> dict[str, str]:
    return {path.as_posix(): storage.path_digest(path) for path in paths if path.exists()}


def seeded_parameters(settings: BaseModel, seed: int) -> dict[str, object]:
    return {"seed": seed, **settings.model_dump()}
