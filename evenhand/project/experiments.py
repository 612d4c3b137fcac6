"""DVC's experiments, as validation performance against a gap."""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from evenhand.core import config
from evenhand.core.errors import InputError, did_you_mean
from evenhand.core.params import PARAMS_FILE
from evenhand.core.results import Details, TrackResults
from evenhand.core.spelling import in_british_spelling
from evenhand.core.tracks import REGRESSOR, TRACKS, Track
from evenhand.fairness.metrics.catalogue import CRITERIA
from evenhand.fairness.rules import parse_rule, rule_keys
from evenhand.fairness.spec import TrackAudit
from evenhand.messages import projects as said
from evenhand.messages.notice import Notice
from evenhand.project import dvc_state, staleness

_WORKSPACE = "workspace"
_RANKED = {track.name: track.ranked for track in TRACKS.values() if track.ranked}
_UNTRAINED = [track.name for track in TRACKS.values() if track.only_audits]
# An object in the JSON that `dvc exp show` prints.
Shown = dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """`runs` has each one's name, performance, gap, differing settings, rules, and whether nothing beats it.

    There is one such table for each set of validation rows, the largest first.
    The `gap` may be a requirement's value. If that `is_ratio`, higher is fairer.
    """

    performance: str
    gap: str
    is_ratio: bool
    runs: list[pd.DataFrame]
    notes: list[Notice]


class _Run(NamedTuple):
    """`figures` are the delivered model's on the validation rows. Without the run's results, they are DVC's few.

    `prepared` is DVC's hash of the split rows, and `rows` that of the validation rows alone, if the results have it.
    """

    name: str
    params: Shown
    figures: Shown
    has_results: bool
    is_stale: bool
    prepared: str
    rows: str | None


def compare_experiments(track: str | None, performance: str | None, gap: str | None, commits: int) -> Comparison:
    """Rank the workspace, the last `commits` and their experiments. Each of the other arguments has a default."""
    revisions = list(_revisions(commits))
    params = _file(revisions[0], "params", PARAMS_FILE.name)
    track = track or next((name for name in (*_RANKED, *_UNTRAINED) if name in params), "tabular")
    if track in _UNTRAINED:
        raise InputError(
            f"the {track} track makes no model, so nothing to rank. `dvc exp show --only-changed` lists its runs."
        )
    if track not in _RANKED:
        raise InputError(f"there are no experiments to compare for {track!r}. {did_you_mean(track, _RANKED)}")
    if not (finished := _finished_runs(TRACKS[track], revisions)):
        raise InputError(f"no run has written {TRACKS[track].results} yet. Run `dvc repro` or `dvc exp run` first.")

    own = params.get(track) or {}
    usual = REGRESSOR if REGRESSOR.performance in finished[0].figures else _RANKED[track]
    performance = performance or usual.performance
    gap = in_british_spelling(gap or "") or _aimed_gap(own, [run.figures for run in finished]) or usual.gap
    _refuse_unknown([performance, gap], finished)

    runs, notes = [], list[Notice]()
    for run in finished:
        if run.params.get(track, {}).get("dataset") != own.get("dataset"):
            notes.append(said.run_on_other_data(run.name))
        elif None not in (run.figures.get(performance), run.figures.get(gap)):
            runs.append(run)
        else:
            notes.append((said.run_without_figure if run.has_results else said.run_not_fetched)(run.name, gap))
    if not runs:
        raise InputError(" ".join(["no run can be compared.", *notes]))
    if stale := [run.name for run in runs if run.is_stale]:
        notes.append(said.runs_out_of_date(stale))
    if unfinished := sum(bool(one.get("is_unfinished")) for one in revisions):
        notes.append(said.runs_unfinished(unfinished))

    settings = [{"seed": run.params.get("seed"), **run.params.get(track, {})} for run in runs]
    flat = pd.json_normalize(settings).map(str).replace(["nan", "None"], "null")
    differing = flat.loc[:, flat.nunique() > 1]
    frame = pd.DataFrame(
        {"name": run.name, "performance": run.figures[performance], "gap": run.figures[gap], "rules": _judged(run)}
        for run in runs
    )
    frame["settings"] = [" ".join(f"{key}={value}" for key, value in row.items()) for _, row in differing.iterrows()]
    rows_of = {run.prepared: run.rows for run in runs if run.rows and run.prepared}
    rows = [run.rows or rows_of.get(run.prepared) or run.prepared or run.name for run in runs]
    is_ratio = "_ratio" in gap
    tables = [_ranked(alike, is_ratio=is_ratio) for _, alike in frame.groupby(pd.Series(rows), sort=False)]
    if len(tables) > 1:
        notes.append(said.runs_on_other_rows(len(tables)))
    return Comparison(performance, gap, is_ratio, sorted(tables, key=len, reverse=True), notes)


def _ranked(runs: pd.DataFrame, *, is_ratio: bool) -> pd.DataFrame:
    runs = runs.assign(unbeaten=unbeaten(runs["performance"], -runs["gap"] if is_ratio else runs["gap"]))
    return runs.sort_values(["gap", "name"], ascending=[not is_ratio, True], ignore_index=True)


def unbeaten(performance: pd.Series, gap: pd.Series) -> list[bool]:
    """True where no other run is as good in both and better in one."""
    return [
        not ((performance >= own) & (gap <= own_gap) & ((performance > own) | (gap < own_gap))).any()
        for own, own_gap in zip(performance, gap, strict=True)
    ]


def _revisions(commits: int) -> Iterator[Shown]:
    """The workspace, and then each commit with its experiments."""
    command = [sys.executable, "-P", "-m", "dvc", "exp", "show", "--json", "--num", str(commits)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`dvc exp show` failed, so there is nothing to compare here: {done.stderr.strip()[:300]}")
    for entry in json.loads(done.stdout):
        yield entry
        for experiment in entry.get("experiments") or []:
            state = (experiment.get("executor") or {}).get("state", "success")
            yield experiment["revs"][0] | {"name": experiment.get("name"), "is_unfinished": state != "success"}


def _file(revision: Shown, kind: str, name: str) -> Shown:
    files = (revision.get("data") or {}).get(kind) or {}
    return next((one.get("data") or {} for path, one in files.items() if f"/{path}".endswith(f"/{name}")), {})


def _finished_runs(track: Track, revisions: list[Shown]) -> list[_Run]:
    """Those with figures. A queued or failed experiment still shows its parent's, and is left out."""
    finished = [one for one in revisions if not one.get("is_unfinished")]
    commits = dvc_state.at_commits(track, [one["rev"] for one in finished if one["rev"] != _WORKSPACE])
    runs = []
    for revision in finished:
        if commit := commits.get(revision["rev"]):
            results = TrackResults.load(commit.results) if commit.results else None
            is_stale, prepared = commit.is_stale, commit.prepared
        else:
            # A clone has the metrics from git, and may not have pulled the results.
            results = TrackResults.load(track.results) if track.results.exists() else None
            is_stale = results is None or staleness.of_results(results, track.results) is not None
            prepared = dvc_state.prepared_in_workspace(track)
        runs.append(_run_of(revision, track, results, prepared, is_stale=is_stale))
    return [run for run in runs if run.figures]


def _run_of(
    revision: Shown, track: Track, results: TrackResults[Details] | None, prepared: str, *, is_stale: bool
) -> _Run:
    if results and results.ranked:
        figures = results.figures_on("validation").get(results.ranked.model, {})
    else:
        figures = _file(revision, "metrics", track.validation_metrics.as_posix())
    name = revision.get("name") or revision["rev"][:9]
    rows = results.details.get("validation_rows") if results else None
    return _Run(
        name, _file(revision, "params", PARAMS_FILE.name), figures, results is not None, is_stale, prepared, rows
    )


def _judged(run: _Run) -> dict[str, tuple[float | None, str]]:
    """Each requirement's value and verdict, by the value's name."""
    figures = run.figures
    verdicts = {name.removesuffix("_verdict"): value for name, value in figures.items() if name.endswith("_verdict")}
    if run.is_stale:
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


def _refuse_unknown(names: list[str], runs: list[_Run]) -> None:
    known = dict.fromkeys(name for run in runs for name, value in run.figures.items() if not isinstance(value, str))
    if unknown := [name for name in names if name not in known]:
        fetching = "" if any(run.has_results for run in runs) else " `dvc pull` fetches the others."
        raise InputError(f"no run has the figure {unknown[0]!r}. {did_you_mean(unknown[0], known)}{fetching}")
