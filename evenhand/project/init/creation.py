"""`init`: a working DVC project around one file."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from evenhand.core import storage
from evenhand.core.errors import InputError, listing
from evenhand.core.params import LOCK_FILE, PARAMS_FILE, PIPELINE_FILE, REPORT_PAGE
from evenhand.core.plugins import import_object
from evenhand.core.tracks import (
    DATA,
    FEEDBACK_SHEETS,
    RECOMMEND,
    SIMULATE,
    SIMULATION_FILES,
    TABULAR,
    TRACKS,
    Track,
    find_track,
)
from evenhand.data.columns.categories import read_categories
from evenhand.data.io.reader import read_table, refuse_idle_options
from evenhand.data.spec import SPEC_FILE
from evenhand.project.definition import ignore_rules, params_for, pipeline_for
from evenhand.project.init import labels
from evenhand.project.init.drafts import Drafter, Keys
from evenhand.project.init.options import Inferences, InitOptions
from evenhand.project.init.repository import Repository

_COMMENTS = {
    "positive": "the value that the model predicts, or a recommender seeks",
    "task": "the label is a number",
    "favourable": "1 if a positive decision or a high number is good for the person, and 0 if it is a harm",
    "sensitive": "compared in the audit; never model inputs",
    "bins": "the edges between bands",
    "categorical": "codes, although they look like numbers",
    "propensity": "the chance with which the logged action was offered",
    "position": "the item's place in its list",
    "items": "what describes the items",
    "drop": "not features",
    "features": "all that the model sees",
    "keep": "features, although they look like an identifier or a protected attribute",
    "person": "one person's rows stay in one split",
    "split_date": "the oldest rows train, and the newest test",
}
_FURTHER_KEYS = """\
# Other keys:
# favourable: 0                    a positive decision is a harm, such as a fraud flag
# decision_names: [GOOD, BAD]      the report's words, such as approved and declined
# split_date: COLUMN               train on the past and test on the latest rows
# person: COLUMN                   keep one person's rows in one split
# categorical: [COLUMN]            numbers that are codes
# keep: [COLUMN]                   use a column that looks like a protected attribute; take it out of `drop`
# merge: {COLUMN: {NEW: [OLD, OLD]}}
# filter: {COLUMN: {min: 18}}
"""


@dataclass(frozen=True)
class Created:
    """`uncommitted` is what the user has yet to commit, relative to the project."""

    inferences: Inferences
    specs: list[Path]
    uncommitted: list[Path]


def create_project(folder: Path, track_names: Sequence[str], options: InitOptions) -> Created:
    """Nothing is written until every check has passed, no file is replaced, and a failure leaves nothing behind."""
    chosen = [find_track(name) for name in track_names]
    tracks = [track for track in TRACKS.values() if track in chosen]
    storage.refuse_file_as_folder(folder)
    repository = Repository.around(folder)
    drafter = Drafter(refuse_idle_options(read_table(options.csv, options.reading)), options)
    names = _dataset_names(options.csv, tracks)
    copy = _name_of_copy(options.csv)
    drafts = {track: drafter.draft(track) | {"path": copy} for track in names}
    sources = {DATA / name / copy: options.csv for name in names.values()}
    if options.items:
        sources |= _with_items_copied(options.items, drafts, names)
    specs = {DATA / names[track] / SPEC_FILE: _spec_text(keys, track) for track, keys in drafts.items()}
    changes = _changes(tracks, names)
    if position := drafts.get(RECOMMEND, {}).get("position"):
        changes["recommend.list_size"] = len(read_categories(drafter.table, position).categories)
    is_numeric = drafts.get(TABULAR, {}).get("task") == "regression"
    if is_numeric:
        changes |= labels.first_settings(drafter.table, drafts[TABULAR]["label"])
    elif options.task == "regression":
        raise InputError("--task regression is for the tabular track.")
    if rules := options.audit.get("require"):
        changes |= {f"{track.name}.audit.require": rules for track in names}
    texts = specs | {PIPELINE_FILE: pipeline_for(tracks, mitigates=not is_numeric).text()}
    texts[PARAMS_FILE] = params_for(tracks, changes, mitigates=not is_numeric).text()
    for place, note in filter(None, (track.folder for track in tracks)):
        texts[place / "README.md"] = f"{note}\n"
    copies = list(sources)
    pointers = [path.with_name(f"{path.name}.dvc") for path in copies]

    _refuse_taken(folder, [*texts, *(spec.parent for spec in specs), LOCK_FILE, *_outputs(tracks)])
    repository.refuse_ignored([*texts, *pointers, LOCK_FILE])
    # A .gitignore that is the user's gets its lines when the first stage runs, as it would from DVC.
    rules = {path: lines for path, lines in ignore_rules(tracks).items() if not os.path.lexists(folder / path)}
    texts |= {path: "\n".join([*lines, ""]) for path, lines in rules.items()}

    with repository.all_or_nothing([*texts, *copies]):
        for path, text in texts.items():
            storage.write_text(repository.folder / path, text)
        for path, source in sources.items():
            shutil.copyfile(source, repository.folder / path)
        written = [*texts, *pointers, *(path.with_name(".gitignore") for path in copies), *repository.set_up(copies)]
        ignored = repository.ignored(written)
        for_git = [
            path for path in dict.fromkeys(written) if path not in ignored and (repository.folder / path).exists()
        ]
        is_committed = repository.commit(for_git)
        if repository.would_commit(options.csv):
            drafter.inferences.warn(
                f"the project has a copy of {options.csv}. Move or ignore the original, or `git add .` commits it."
            )
    return Created(drafter.inferences, [folder / spec for spec in specs], [] if is_committed else for_git)


def _with_items_copied(items: Path, drafts: Mapping[Track, Keys], names: Mapping[Track, str]) -> dict[Path, Path]:
    """Points the recommender's draft at a copy, and returns that with its source."""
    if RECOMMEND not in drafts:
        raise InputError("--items is for the recommender. Give --track recommend.")
    keys, copy = drafts[RECOMMEND], _name_of_copy(items)
    keys["items"]["path"] = f"items_{copy}" if copy.casefold() == keys["path"].casefold() else copy
    return {DATA / names[RECOMMEND] / keys["items"]["path"]: items}


def _dataset_names(file: Path, tracks: Sequence[Track]) -> dict[Track, str]:
    """The folder in data/ of each track that reads the file."""
    stem = re.sub(r"\W+", "_", file.name.partition(".")[0]).strip("_")
    if not re.match(r"[^\W\d]", stem) or stem in ("prepared", FEEDBACK_SHEETS.name, SIMULATION_FILES.name):
        stem = f"data_{stem}"
    with_data = [track for track in tracks if track.data]
    return {track: f"{stem}_{track.name}" if len(with_data) > 1 else stem for track in with_data}


def _name_of_copy(file: Path) -> str:
    """DVC would take a file with certain names for its own, or their signs for a pattern."""
    name = re.sub(r"[^\w .()-]|^[. -]", "_", file.name)
    is_reserved = name in (SPEC_FILE, PIPELINE_FILE.name, LOCK_FILE.name) or name.endswith((".dvc", ".partial"))
    return f"data_{name}.txt" if is_reserved else name


def _outputs(tracks: Sequence[Track]) -> list[Path]:
    """Where the stages write. DVC deletes whatever it finds there."""
    places = [REPORT_PAGE]
    for track in tracks:
        places += [track.prepared.parent, track.models, track.plots, track.validation_metrics, track.test_metrics]
    return places


def _refuse_taken(folder: Path, paths: Iterable[Path]) -> None:
    taken = []
    for path in paths:
        taken += [path] if os.path.lexists(folder / path) else []
        taken += [above for above in path.parents if os.path.lexists(folder / above) and not (folder / above).is_dir()]
    if taken:
        names = listing(dict.fromkeys(taken))
        raise InputError(f"{folder} already has {names}, and init never overwrites. Choose another folder.")


def _changes(tracks: Sequence[Track], names: Mapping[Track, str]) -> dict[str, object]:
    changes: dict[str, object] = {f"{track.name}.dataset": name for track, name in names.items()}
    if TABULAR in tracks:
        changes["tabular.audit.require"] = ["equal_opportunity=0.1"]
    if RECOMMEND in tracks:
        changes["recommend.feedback.source"] = "sheets"
    if SIMULATE in tracks:
        changes["simulate.deploy.effects"] = {names[TABULAR]: {}} if TABULAR in tracks else {}
    return changes


def _spec_text(keys: Mapping[str, object], track: Track) -> str:
    """Values are written as JSON, which is YAML that no column's name can break."""
    lines = [
        f"{name}: {json.dumps(value, ensure_ascii=False)}" + (f"  # {_COMMENTS[name]}" if name in _COMMENTS else "")
        for name, value in keys.items()
    ]
    assert track.data is not None
    unused = import_object(track.data.spec).model_fields.keys() - keys.keys()
    heading, *examples = _FURTHER_KEYS.splitlines()
    further = [heading, *(line for line in examples if line[2:].partition(":")[0] in unused)]
    return "\n".join([*lines, "", *further, ""])
