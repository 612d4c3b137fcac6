"""The record of a track's search: its experiments, and each model that has opened the test rows.

It is kept in git, so that a clone has it. A second copy lies in .dvc/tmp, since `dvc exp apply`, a checkout or a
queued experiment would otherwise lose entries.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NotRequired, cast

import pandas as pd
from filelock import FileLock
from typing_extensions import TypedDict

from evenhand.core import config, storage
from evenhand.core.results import Experiments, RuleFigures, Run, TrackResults
from evenhand.core.tracks import Ranked, Track, find_track
from evenhand.core.version_control import experiment_commits
from evenhand.project import dvc_state, staleness

RECORD_FORMAT = 1


class Trial(TypedDict):
    """What tells one opening of the test rows from another.

    Attributes:
        model: A hash of what it decides, and of the split.
        recipe: A hash of the settings, data and code that made it. Another processor makes other digits from those.
        data: The data set's name, and the hashes of its files.
        size: The data set's rows, of which `test_size` were test rows.
    """

    model: str
    recipe: str
    data: list[str]
    size: int
    test_size: int


class Opening(Trial):
    """A model that was judged under several settings has several, all with its first hash."""

    run: Run


class Record(storage.Versioned):
    """The `experiments` are keyed as by `experiment_commits` or, in the audit track, by a hash of their settings.

    `current` is the recipe of the model that the project holds, and `watched` a hash of the monitor's metrics.
    """

    openings: list[Opening]
    experiments: dict[str, Run]
    current: NotRequired[str]
    watched: NotRequired[str]


@contextmanager
def recording(track: Track) -> Iterator[Record]:
    """The record, which is written again afterwards. No other run gets it in between."""
    copy = _local_copy(track)
    if copy:
        copy.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(copy.with_suffix(".lock")) if copy else nullcontext():
        record = _read(track)
        _add_new_rows(record, track)
        yield record
        if experiment_baseline() is None and track.has_data_set:
            _add_experiments(record, track)
        for path in filter(None, (copy, track.runs)):
            storage.write_json(path, record)


def number_of(tried: Trial, openings: Sequence[Opening]) -> int:
    """Its place among the models that were judged on its data. Each drops out once a test set's worth is added."""
    at = _place_of(tried, openings)
    first = tried if at is None else openings[at]
    return 1 + len({one["model"] for one in openings[:at] if _is_on_the_same_data(one, first)})


def add_opening(record: Record, tried: Trial, results: TrackResults[Any], ranked: Ranked | None) -> None:
    openings = record["openings"]
    if (at := _place_of(tried, openings)) is not None:
        tried = {**tried, "model": openings[at]["model"]}
    name = os.environ.get("DVC_EXP_NAME") or f"run {len(openings) + 1}"
    opening = Opening(**tried, run=_with_verdict(run_of(name, results, ranked), results))
    record["current"] = _include(openings, opening)["recipe"]


def experiment_baseline() -> str | None:
    """The commit that the running experiment set out from. DVC gives it in every kind of experiment, and only there."""
    return os.environ.get("DVC_EXP_BASELINE_REV")


def add_experiment(record: Record, results: TrackResults[Any], ranked: Ranked | None) -> None:
    """The one that is running, so that it stays on record if it is removed."""
    name = os.environ.get("DVC_EXP_NAME", "")
    record["experiments"][f"{experiment_baseline()}/{name}"] = run_of(name, results, ranked)


def _add_new_rows(record: Record, track: Track) -> None:
    """The monitor runs later, so its metrics are still about the model that may now be replaced.

    If they have not changed since they were last read, they are about the one before that.
    """
    recipe, path = record.pop("current", None), track.monitor_metrics
    watched = config.read_mapping(path) if path.is_file() else {}
    if "verdict" not in watched or record.get("watched") == (digest := storage.file_digest(path)[:16]):
        return
    record["watched"] = digest
    for one in (one for one in record["openings"] if one["recipe"] == recipe):
        alarm = f", with an alarm in {watched['alarm_period']}" if watched["alarm"] else ""
        one["run"]["new_rows"] = f"{watched['verdict'] or 'no rule'}{alarm}"


def add_audit(record: Record, results: TrackResults[Any]) -> None:
    """The audit track keeps its latest run under each question that it was asked, whether as an experiment or not."""
    asked = storage.sha256(json.dumps(results.details["settings"], sort_keys=True).encode())[:16]
    runs = record["experiments"]
    name = runs[asked]["name"] if asked in runs else os.environ.get("DVC_EXP_NAME") or f"run {len(runs) + 1}"
    runs[asked] = run_of(name, results)


def _include(openings: list[Opening], new: Opening) -> Opening:
    """Returns its entry. The same model under the same settings needs no second, even where its last digits differ."""
    for one in openings:
        if (one["model"], one["run"]["settings"]) == (new["model"], new["run"]["settings"]):
            if "new_rows" in new["run"]:
                one["run"]["new_rows"] = new["run"]["new_rows"]
            return one
    openings.append(new)
    return new


def _with_verdict(run: Run, results: TrackResults[Any]) -> Run:
    return {**run, "verdict": results.details["audit"]["verdict"] or "no rule"}


def _place_of(tried: Trial, openings: Sequence[Opening]) -> int | None:
    same = (at for at, one in enumerate(openings) if tried["model"] == one["model"] or tried["recipe"] == one["recipe"])
    return next(same, None)


def _is_on_the_same_data(earlier: Trial, tried: Trial) -> bool:
    return not set(earlier["data"]).isdisjoint(tried["data"]) and earlier["size"] > tried["size"] - tried["test_size"]


def _local_copy(track: Track) -> Path | None:
    """In a queued experiment, DVC_ROOT is the project that it was queued from."""
    folder = Path(os.environ.get("DVC_ROOT", ""), ".dvc")
    return folder / "tmp" / "evenhand" / track.runs.name if folder.is_dir() else None


def _read(track: Track) -> Record:
    """The copy adds only runs, since it may have been written on another branch."""
    record = Record(format=RECORD_FORMAT, openings=[], experiments={})
    if track.runs.is_file():
        record = storage.read_versioned(track.runs, RECORD_FORMAT, Record)
    if (copy := _local_copy(track)) and copy.is_file():
        stored = storage.read_versioned(copy, RECORD_FORMAT, Record)
        for one in stored["openings"]:
            _include(record["openings"], one)
        record["experiments"] |= stored["experiments"]
    return record


def _add_experiments(record: Record, track: Track) -> None:
    """Those that git has and the record lacks. One that stopped short of the track's results is none of its own."""
    if not (keys := {rev: key for key, rev in experiment_commits().items() if key not in record["experiments"]}):
        return
    for rev, commit in dvc_state.at_commits(track, keys).items():
        if commit.results and not commit.is_stale:
            record["experiments"][keys[rev]] = run_of(keys[rev].partition("/")[2], TrackResults.load(commit.results))


def run_of(name: str, results: TrackResults[Any], ranked: Ranked | None = None) -> Run:
    details = results.details
    settings = pd.json_normalize(details["provenance"]["parameters"]).to_dict("records")[0]
    settings["features"] = list(details["dataset"].get("inputs", [])) or None
    figures = results.shown_figures(ranked)
    return Run(
        name=name,
        settings={key.replace("class_path", "class"): value for key, value in settings.items() if value is not None},
        rows=details.get("validation_rows") or "".join(details["provenance"]["files"].values())[:16],
        figures=cast(RuleFigures, figures),
        sources=details.get("sources", {}),
    )


def experiments_behind(results: TrackResults[Any], path: Path) -> Experiments | None:
    """The other runs of the project in which the results lie, if there are any."""
    track = find_track(results.track)
    if not track.data or not (project := staleness.project_of(path, track)):
        return None
    with chdir(project):
        record = _read(track)
        if track.has_data_set:
            _add_experiments(record, track)
    own = _with_verdict(run_of("this run", results), results)
    runs: list[Run] = []
    for run in [*record["experiments"].values(), *(one["run"] for one in record["openings"]), own]:
        if (known := next((one for one in runs if _is_the_same(run, one)), None)) is None:
            runs.append(run.copy())
        elif "verdict" in run:
            known.update(run | {"name": known["name"]})
    chosen = next(one for one in runs if _is_the_same(one, own))
    others = [one for one in runs if one is not chosen]
    return Experiments(chosen, others, results.ranked and results.ranked.performance) if others else None


def _is_the_same(one: Run, other: Run) -> bool:
    """Figures that differ under the same settings come from other libraries."""
    shared = one["figures"].keys() & other["figures"].keys()
    has_same_figures = all(one["figures"][name] == other["figures"][name] for name in shared)
    return has_same_figures and all(one.get(key) == other.get(key) for key in ("settings", "rows", "sources"))
