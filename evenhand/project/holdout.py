"""Keeping the test rows honest, however many models are tried.

An experiment leaves them shut, and is judged on the validation rows. Any other run opens them, and that is recorded.
The k-th model to open them is judged at a level of alpha / (2 (k - 1)²), after the first at alpha. A pass looks at one
end of an interval, so the chances of a wrong one add up to 0.91 alpha at most, over all models (alpha spending).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import pandas as pd

from evenhand.core import config, storage
from evenhand.core.params import PIPELINE_FILE, load_params
from evenhand.core.results import HeldOutRows, TrackResults, seeded_parameters
from evenhand.core.tracks import DATA, Ranked, Track
from evenhand.core.version_control import stages_in
from evenhand.data.dataset import Dataset
from evenhand.data.spec import SPEC_FILE
from evenhand.fairness.stats.multiplicity import confidence_for
from evenhand.fairness.verdict import withhold
from evenhand.messages.notice import Notice
from evenhand.messages.projects import fails_on_validation_rows, shut_rows_earn_no_pass
from evenhand.project import runs, staleness
from evenhand.project.dependencies import sources_of
from evenhand.project.plots import write_plots
from evenhand.project.round_trip import EditedYaml

_MARK = "an experiment left the test rows shut; the next `dvc repro` opens them"
S = TypeVar("S", bound=config.Settings)


def is_shut() -> bool:
    """The test rows are shut in an experiment. The gate needs a verdict, and so opens them even there."""
    return runs.experiment_baseline() is not None and not load_params().gate


def confidence_at(opening: int, confidence: float) -> float:
    """For the model that is the `opening`-th to be judged."""
    if opening == 1:
        return confidence
    return confidence_for((1 - confidence) / (2 * (opening - 1) ** 2))


@dataclass(frozen=True)
class Evaluation(Generic[S]):
    """What a track's evaluating stage does.

    Attributes:
        dataset: What was split. For a reward model, each row is a rater.
        evaluate: The results under some settings, with the verdict taken from the rows that it is told.
        model: The files that say what the delivered model decides.
        made_from: The folders of all its models.
        ranked: In place of the track's own.
    """

    track: Track
    params: S
    seed: int
    dataset: Dataset[Any]
    evaluate: Callable[[S, HeldOutRows], TrackResults[Any]]
    model: Sequence[Path]
    made_from: Sequence[Path]
    ranked: Ranked | None = None

    @property
    def _audit(self) -> Any:
        """Any settings with a `confidence`. A `filter` among them says which rows count."""
        return self.params.audit  # type: ignore[attr-defined]

    def run(self) -> None:
        """Judge the delivered model, and write the results, the metrics and the record of the runs."""
        shut = is_shut()
        with runs.recording(self.track) as record:
            results = self._shut(record) if shut else self._opened(record)
        results.made_from([self.track.prepared, *self.made_from]).save(self.ranked)
        write_plots(results, self.ranked)
        _mark_stage(self.track, is_shut=shut)

    def _shut(self, record: runs.Record) -> TrackResults[Any]:
        results = _without_a_pass(self.evaluate(self.params, "validation"), shut_rows_earn_no_pass())
        del results.details["rules"]["test"]
        results = self._described(replace(results, test={}), None)
        runs.add_experiment(record, results, self.ranked)
        return results

    def _opened(self, record: runs.Record) -> TrackResults[Any]:
        # A model that is out of date was not made by today's recipe, and must not reserve its place for one that is.
        stale = [name for folder in self.made_from for name in staleness.changed_since(folder)]
        tried = runs.Trial(
            model=_digest([*self.model, self.track.prepared / "rows.parquet"]),
            recipe=_digest(sources_of(self.track), seeded_parameters(self.params, self.seed), *stale),
            data=[self.dataset.about["name"], *(digest[:16] for digest in self.dataset.about["files"].values())],
            size=int(self.dataset.rows["row"].max()) + 1,
            test_size=int(self.dataset.mask("test").sum()),
        )
        opening = runs.number_of(tried, record["openings"])
        results = self._described(self._judged(opening), opening)
        if results.details["audit"]["verdict"] == "pass" and "fail" in results.shown_figures(self.ranked).values():
            results = _without_a_pass(results, fails_on_validation_rows())
        runs.add_opening(record, tried, results, self.ranked)
        return results

    def _judged(self, opening: int) -> TrackResults[Any]:
        """The validation rows keep their own confidence, so that the metrics stay those of the experiment."""
        if opening == 1:
            return self.evaluate(self.params, "test")
        wider = self._audit.model_copy(update={"confidence": confidence_at(opening, self._audit.confidence)})
        results = self.evaluate(self.params.model_copy(update={"audit": wider}), "test")
        usual = self.evaluate(self.params, "validation").details
        rules = results.details["rules"] | {"validation": usual["rules"].get("validation", {})}
        kept = {key: usual[key] for key in ("provenance", "validation_rates") if key in usual}
        return replace(results, details={**results.details, **kept, "rules": rules})

    def _described(self, results: TrackResults[Any], opening: int | None) -> TrackResults[Any]:
        """Runs can be ranked together if they have the same rows, with the same groups, outcomes and filter."""
        part = self.dataset.part("validation")
        cells = pd.concat([part.rows["row"], part.sensitive, part.outcomes.filter(regex="^[a-z_]+$")], axis=1)
        hashes = pd.util.hash_pandas_object(cells, index=False).to_numpy().tobytes()
        rows = storage.sha256(hashes + repr(getattr(self._audit, "filter", {})).encode())[:16]
        about = self.dataset.about
        files = filter(Path.is_file, [DATA / about["name"] / SPEC_FILE, *sources_of(self.track)])
        sources = {path.name: _digest([path]) for path in files if path.name not in about["files"]}
        described = {"opening": opening, "validation_rows": rows, "sources": sources}
        return replace(results, details={**results.details, **described})


def _without_a_pass(results: TrackResults[Any], reason: Notice) -> TrackResults[Any]:
    """Advice on whether to deploy rests on the verdict, and goes with it."""
    details = {key: value for key, value in results.details.items() if key != "advice"}
    details["audit"] = withhold(details["audit"], reason)
    tested = {
        model: {name: "undecided" if value == "pass" else value for name, value in figures.items()}
        for model, figures in details["rules"]["test"].items()
    }
    return replace(results, details=details | {"rules": details["rules"] | {"test": tested}})


def _digest(paths: Sequence[Path], *settings: object) -> str:
    return storage.sha256(repr([*map(storage.path_digest, paths), *settings]).encode())[:16]


def _mark_stage(track: Track, *, is_shut: bool) -> None:
    """DVC would take an experiment's results for up to date. So they leave a line in dvc.yaml until they are judged."""
    if not PIPELINE_FILE.is_file():
        return
    pipeline, is_changed = EditedYaml(PIPELINE_FILE), False
    for stage in (one.definition for one in stages_in(pipeline.content) if one.script == f"{track.name}_evaluate"):
        if is_shut and not stage.get("always_changed"):
            stage.pop("always_changed", None)
            stage.insert(1, "always_changed", True, _MARK)
            is_changed = True
        elif not is_shut and _MARK in str(stage.ca.items.get("always_changed")):
            del stage["always_changed"]
            is_changed = True
    if is_changed:
        storage.write_text(PIPELINE_FILE, pipeline.text())
