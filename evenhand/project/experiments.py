"""DVC's experiments, as validation performance against a gap."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from evenhand.core import config
from evenhand.core.errors import InputError, did_you_mean
from evenhand.core.params import PARAMS_FILE
from evenhand.core.results import TrackResults
from evenhand.core.spelling import in_british_spelling
from evenhand.core.tracks import REGRESSOR, TRACKS, Track
from evenhand.fairness.metrics.catalogue import CRITERIA
from evenhand.fairness.rules import parse_rule, rule_keys
from evenhand.fairness.spec import TrackAudit
from evenhand.messages import projects as said
from evenhand.messages.notice import Notice
from evenhand.project import dvc_state, staleness

# PART: DVC's experiments, as validation performance against a gap.

_WORKSPACE = "workspace"
_RANKED = {track.name: track.ranked for track in TRACKS.values() if track.ranked}
# An object in the JSON that `dvc exp show` prints.
Shown = dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """`runs` has each one's name, performance, gap, differing settings, rules, and whether nothing beats it.

    The `gap` may be a requirement's value. If that `is_ratio`, higher is fairer.
    """

    performance: str
    gap: str
    is_ratio: bool
    runs: pd.DataFrame
    notes: list[Notice]


def _revisions(entries: list[Shown]) -> Iterator[Shown]:
    for entry in entries:
        yield entry
        for experiment in entry.get("experiments") or []:
            state = (experiment.get("executor") or {}).get("state", "success")
            yield experiment["revs"][0] | {"name": experiment.get("name"), "is_unfinished": state != "success"}


def _shown(commits: int) -> list[Shown]:
    shown = ask_dvc(["exp", "show", "--json", "--num", str(commits)], "there is nothing to compare here")
    return list(_revisions(json.loads(shown)))


def _file(revision: Shown, kind: str, name: str) -> Shown:
    files = (revision.get("data") or {}).get(kind) or {}
    return next((one.get("data") or {} for path, one in files.items() if f"/{path}".endswith(f"/{name}")), {})


def unbeaten(performance: pd.Series, gap: pd.Series) -> list[bool]:
    """True where no other run is as good in both and better in one."""
    return [
        not ((performance >= own) & (gap <= own_gap) & ((performance > own) | (gap < own_gap))).any()
        for own, own_gap in zip(performance, gap, strict=True)
    ]


def _metrics(revision: Shown, path: Path) -> Shown:
    """DVC shows only a few of the figures, so all are read from git, where each experiment has its own commit."""
    if shown := _file(revision, "metrics", path.as_posix()):
        return shown
    if revision["rev"] == _WORKSPACE:
        content = path.read_bytes() if path.is_file() else b""
    else:
        content = subprocess.run(["git", "show", f"{revision['rev']}:./{path.as_posix()}"], capture_output=True).stdout
    try:
        return dict(json.loads(content or "{}"))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged in {_name(revision)}. Run the stage that writes it again.") from None


def _name(revision: Shown) -> str:
    return revision.get("name") or revision["rev"][:9]


class _Run(NamedTuple):
    name: str
    commit: str
    params: Shown
    metrics: Shown


def compare_experiments(track: str | None, performance: str | None, gap: str | None, commits: int) -> Comparison:
    revisions = _shown(commits)
    params = _file(revisions[0], "params", PARAMS_FILE.name)
    track = track or next((name for name in _RANKED if name in params), "tabular")
    if track not in _RANKED:
        raise InputError(f"there are no experiments to compare for {track!r}. {did_you_mean(track, _RANKED)}")
    path = TRACKS[track].validation_metrics
    # A queued or failed experiment still shows its parent's metrics.
    finished = [
        _Run(_name(one), one["rev"], _file(one, "params", PARAMS_FILE.name), _metrics(one, path))
        for one in revisions
        if not one.get("is_unfinished")
    ]
    is_regressor = REGRESSOR.performance in finished[0].metrics.get(REGRESSOR.model, {})
    model, usual_performance, usual_gap = REGRESSOR if is_regressor else _RANKED[track]
    if not (finished := [run for run in finished if run.metrics.get(model)]):
        raise InputError(f"no run has written {path.as_posix()} yet. Run `dvc repro` or `dvc exp run` first.")

    own, measured = params.get(track) or {}, [run.metrics[model] for run in finished]
    known = [name for name, value in measured[0].items() if not isinstance(value, str)]
    performance = performance or usual_performance
    gap = in_british_spelling(gap or "") or _aimed_gap(own, measured) or usual_gap
    if unknown := [name for name in (performance, gap) if name not in known]:
        raise InputError(f"{path.as_posix()} has no figure {unknown[0]!r}. {did_you_mean(unknown[0], known)}")

    runs, settings, notes = [], [], list[Notice]()
    stale = _stale_runs(TRACKS[track], finished)
    for run, figures in zip(finished, measured, strict=True):
        stated = run.params.get(track, {})
        if stated.get("dataset") != own.get("dataset"):
            notes.append(said.run_on_other_data(run.name))
        elif None in (figures.get(performance), figures.get(gap)):
            notes.append(said.run_without_figure(run.name, gap))
        else:
            rules = _judged(figures, is_stale=run.name in stale)
            runs.append({"name": run.name, "performance": figures[performance], "gap": figures[gap], "rules": rules})
            settings.append({"seed": run.params.get("seed"), **stated})
    if not runs:
        raise InputError(" ".join(["no run can be compared.", *notes]))
    if shown_stale := [run["name"] for run in runs if run["name"] in stale]:
        notes.append(said.runs_out_of_date(shown_stale))
    if unfinished := sum(bool(one.get("is_unfinished")) for one in revisions):
        notes.append(said.runs_unfinished(unfinished))

    flat = pd.json_normalize(settings).map(str).replace(["nan", "None"], "null")
    differing = flat.loc[:, flat.nunique() > 1]
    frame = pd.DataFrame(runs).assign(
        settings=[" ".join(f"{k}={v}" for k, v in row.items()) for _, row in differing.iterrows()]
    )
    if {"seed", "split.validation", "split.test"} & set(differing):
        notes.append(said.runs_on_other_rows())
    is_ratio = "_ratio" in gap
    frame["unbeaten"] = unbeaten(frame["performance"], -frame["gap"] if is_ratio else frame["gap"])
    frame = frame.sort_values(["gap", "name"], ascending=[not is_ratio, True], ignore_index=True)
    return Comparison(performance, gap, is_ratio, frame, notes)


def _stale_runs(track: Track, runs: list[_Run]) -> set[str]:
    commits = dvc_state.stale_commits(track, [run.commit for run in runs if run.commit != _WORKSPACE])
    # A clone has the metrics from git, and may not have pulled the results.
    if not track.results.exists() or staleness.of_results(TrackResults.load(track.results), track.results):
        commits.add(_WORKSPACE)
    return {run.name for run in runs if run.commit in commits}


def _judged(figures: Shown, *, is_stale: bool) -> dict[str, tuple[float | None, str]]:
    """Each requirement's value and verdict, by the value's name. A run from an earlier release has none."""
    verdicts = {name.removesuffix("_verdict"): value for name, value in figures.items() if name.endswith("_verdict")}
    if is_stale:
        verdicts = {name: "undecided" if verdict == "pass" else verdict for name, verdict in verdicts.items()}
    values = {name: next((key for key in (f"{name}_gap", name) if key in figures), name) for name in verdicts}
    return {values[name]: (figures.get(values[name]), verdict) for name, verdict in verdicts.items()}


def _aimed_gap(params: Shown, measured: list[Shown]) -> str | None:
    """The objective or, where that is the requirements, the first one's value.

    If some runs lack that, it is the criterion that the first one is about, which all have.
    """
    objective = params.get("reweigh", {}).get("objective")
    if objective != "requirements":
        return objective if objective in measured[0] else None
    required = config.parse(TrackAudit, params.get("audit") or {}, str(PARAMS_FILE)).require
    rules = [one.rule for one in required[:1]]
    shared = [keys.value for keys in rule_keys(rules) if all(keys.value in figures for figures in measured)]
    aimed = [tuple(parse_rule(rule).metrics) for rule in rules]
    return next(iter([*shared, *(name for name, metrics in CRITERIA.items() if metrics in aimed)]), None)


# PART: Running DVC for its answer.


def ask_dvc(arguments: Sequence[str], consequence: str) -> str:
    """What it prints. `consequence` is what follows if it fails."""
    done = subprocess.run([sys.executable, "-P", "-m", "dvc", *arguments], capture_output=True, text=True)
    if done.returncode:
        command = " ".join(word for word in arguments[:2] if not word.startswith("-"))
        raise InputError(f"`dvc {command}` failed, so {consequence}: {done.stderr.strip()[:300]}")
    return done.stdout
