"""DVC's experiments, as validation performance against a gap."""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evenhand.core import config
from evenhand.core.errors import InputError, counted, did_you_mean
from evenhand.core.params import PARAMS_FILE
from evenhand.core.spelling import in_british_spelling
from evenhand.core.tracks import TRACKS, Ranked
from evenhand.fairness.metrics.catalogue import CRITERIA
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.settings import JudgingSettings

_RANKED = {track.name: track.ranked for track in TRACKS.values() if track.ranked}
_REGRESSOR = Ranked("baseline", "r2", "mean_error_range")
# An object in the JSON that `dvc exp show` prints.
Shown = dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """`runs` has each one's name, performance, gap, differing settings, and whether nothing beats it."""

    performance: str
    gap: str
    runs: pd.DataFrame
    notes: list[str]


def _revisions(entries: list[Shown]) -> Iterator[Shown]:
    for entry in entries:
        yield entry
        for experiment in entry.get("experiments") or []:
            state = (experiment.get("executor") or {}).get("state", "success")
            yield experiment["revs"][0] | {"name": experiment.get("name"), "is_unfinished": state != "success"}


def _shown(commits: int) -> list[Shown]:
    command = [sys.executable, "-P", "-m", "dvc", "exp", "show", "--json", "--num", str(commits)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`dvc exp show` failed, so there is nothing to compare here: {done.stderr.strip()[:300]}")
    return list(_revisions(json.loads(done.stdout)))


def _file(revision: Shown, kind: str, name: str) -> Shown:
    files = (revision.get("data") or {}).get(kind) or {}
    return next((one.get("data") or {} for path, one in files.items() if f"/{path}".endswith(f"/{name}")), {})


def unbeaten(performance: pd.Series, gap: pd.Series) -> list[bool]:
    """True where no other run is as good in both and better in one."""
    return [
        not ((performance >= own) & (gap <= own_gap) & ((performance > own) | (gap < own_gap))).any()
        for own, own_gap in zip(performance, gap, strict=True)
    ]


def compare_experiments(track: str | None, performance: str | None, gap: str | None, commits: int) -> Comparison:
    revisions = _shown(commits)
    params = _file(revisions[0], "params", PARAMS_FILE.name)
    track = track or next((name for name in _RANKED if name in params), "tabular")
    if track not in _RANKED:
        raise InputError(f"there are no experiments to compare for {track!r}. {did_you_mean(track, _RANKED)}")
    path = TRACKS[track].validation_metrics.as_posix()
    is_regressor = _REGRESSOR.performance in _file(revisions[0], "metrics", path).get(_REGRESSOR.model, {})
    model, usual_performance, usual_gap = _REGRESSOR if is_regressor else _RANKED[track]
    own = params.get(track) or {}
    # A queued or failed experiment still shows its parent's metrics.
    finished = [one for one in revisions if _file(one, "metrics", path).get(model) and not one.get("is_unfinished")]
    if not finished:
        raise InputError(f"no run has written {path} yet. Run `dvc repro` or `dvc exp run` first.")
    known = _file(finished[0], "metrics", path)[model]
    objective = _aimed_gap(own)
    performance = performance or usual_performance
    gap = in_british_spelling(gap or "") or (objective if objective and objective in known else usual_gap)
    if unknown := [name for name in (performance, gap) if name not in known]:
        raise InputError(f"{path} has no figure {unknown[0]!r}. {did_you_mean(unknown[0], known)}")
    runs, settings, notes = [], [], list[str]()
    for revision in finished:
        figures = _file(revision, "metrics", path)[model]
        stated = _file(revision, "params", PARAMS_FILE.name)
        name = revision.get("name") or revision["rev"][:9]
        if stated.get(track, {}).get("dataset") != own.get("dataset"):
            notes.append(f"{name} is left out: it is on another data set.")
        elif None in (figures.get(performance), figures.get(gap)):
            notes.append(f"{name} is left out: it has no {gap}, as when a model collapses.")
        else:
            runs.append({"name": name, "performance": figures[performance], "gap": figures[gap]})
            settings.append({"seed": stated.get("seed"), **stated[track]})
    if not runs:
        raise InputError(" ".join(["no run can be compared.", *notes]))
    if unfinished := sum(bool(one.get("is_unfinished")) for one in revisions):
        notes.append(f"left out: {counted(unfinished, 'experiment')} queued, running or failed.")
    flat = pd.json_normalize(settings).map(str)
    differing = flat.loc[:, flat.nunique() > 1]
    frame = pd.DataFrame(runs).assign(
        settings=[" ".join(f"{k}={v}" for k, v in row.items()) for _, row in differing.iterrows()]
    )
    if {"seed", "split.validation", "split.test"} & set(differing):
        notes.append("these runs differ in their seed or split, so they were not judged on the same rows.")
    frame["unbeaten"] = unbeaten(frame["performance"], frame["gap"])
    return Comparison(performance, gap, frame.sort_values(["gap", "name"], ignore_index=True), notes)


def _aimed_gap(params: Shown) -> str | None:
    """The objective or, where that is the requirements, the criterion that the first of them is about."""
    objective = params.get("reweigh", {}).get("objective")
    if objective != "requirements":
        return objective
    rules = config.parse(JudgingSettings, params.get("audit") or {}, str(PARAMS_FILE)).require
    aimed = [tuple(parse_rule(one.rule).metrics) for one in rules[:1]]
    return next((name for name, metrics in CRITERIA.items() if metrics in aimed), None)
