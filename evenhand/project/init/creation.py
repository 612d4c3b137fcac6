"""`init`: a working DVC project around one file."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ruamel.yaml import CommentedMap

from evenhand.core import storage
from evenhand.core.errors import InputError
from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE
from evenhand.core.plugins import import_object
from evenhand.core.tracks import (
    AUDIT,
    DATA,
    FEEDBACK_SHEETS,
    LLM,
    RANKING,
    RATERS,
    RECOMMEND,
    REWARD,
    SIMULATE,
    SIMULATION_FILES,
    TABULAR,
    TEXT,
    TRACKS,
    Track,
    find_track,
)
from evenhand.data.columns.categories import read_categories
from evenhand.data.cutoff import Cutoff
from evenhand.data.io.chunks import read_whole
from evenhand.data.io.reader import refuse_idle_options
from evenhand.data.spec import SPEC_FILE
from evenhand.fairness.sources.files import BESIDE_PREDICTIONS, is_of_a_model
from evenhand.messages.notice import option
from evenhand.project import audited_data, plots
from evenhand.project.definition import params_for, pipeline_for
from evenhand.project.dependencies import metric_files
from evenhand.project.init import audits, feedback, labels, language_models, lists, own_model
from evenhand.project.init.drafts import Drafter, Keys
from evenhand.project.init.options import Inferences, InitOptions
from evenhand.project.init.plan import Plan, carry_out, name_of_copy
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
    "has": "lists the items that the person had before this row; those are not offered",
    "items": "what describes the items",
    "drop": "not features",
    "features": "all that the model sees",
    "keep": "features, although they look like an identifier or a protected attribute",
    "query": "one list's rows stay in one split",
    "rank": "each row's place in its list, from a model that stays elsewhere",
    "categories_in": "the items' categories, as in Action|Drama",
    "receiver": "the group of whoever receives the list",
    "item": "what is ranked",
    "match": "rows that share this value are one case",
    "vary": "each case is asked once for every combination",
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


# Beside a dataset.yaml, the folder to which later rows are added.
_ROWS = "rows"
_ON_THE_AUDIT_TRACK = "The options of `evenhand eval`, where `data` is --pred. A key that is null has its default."


@dataclass(frozen=True)
class Created:
    """`uncommitted` is what the user has yet to commit, and `growing` the folders for new rows, in the project."""

    inferences: Inferences
    specs: list[Path]
    uncommitted: list[Path]
    growing: list[Path]


def create_project(folder: Path, track_names: Sequence[str], options: InitOptions) -> Created:
    """Nothing is written until every check has passed, no file is replaced, and a failure leaves nothing behind."""
    chosen = [find_track(name) for name in track_names]
    tracks = [track for track in TRACKS.values() if track in chosen]
    storage.refuse_file_as_folder(folder)
    repository = Repository.around(folder)
    for source in filter(None, (options.csv, options.against)):
        if repository.folder.is_relative_to(source.resolve()):
            raise InputError(
                f"the project can't lie in {source}, whose files are all read as rows. Put it beside that."
            )
    names = _dataset_names(options.csv, tracks)
    plan = Plan()
    if of_feedback := [names.pop(track) for track in feedback.TRACKS if track in tracks]:
        _plan_feedback(plan, tracks, of_feedback[0], options)
        options = feedback.for_the_others(options, tracks)
    elif idle := list(options.feedback):
        raise InputError(f"{option(idle[0])} is for raters' feedback. Give --track {RATERS.name} {REWARD.name}.")
    if LLM in tracks:
        _plan_language_model(plan, tracks, names[LLM], options)
    elif idle := [name for name in language_models.OWN_OPTIONS if getattr(options, name)]:
        raise InputError(f"{option(idle[0])} is for language models. Give --track {LLM.name}.")
    elif RANKING in tracks:
        _plan_lists(plan, tracks, names[RANKING], options, repository)
    elif idle := [name for name in lists.OWN_OPTIONS if getattr(options, name)]:
        raise InputError(f"{option(idle[0])} is for the {RANKING.name} track, whose lists --query names.")
    elif any(track not in (AUDIT, *feedback.TRACKS) for track in tracks):
        _plan_training(plan, tracks, names, options, repository)
    if AUDIT in tracks:
        _plan_audit(plan, DATA / names[AUDIT], options, repository, is_alone=len(names) == 1)
    elif options.against:
        raise InputError("--against is for the audit track. A track that trains compares with its own baseline.")
    plan.copies |= _own_metrics(options)

    params = params_for(tracks, plan.changes)
    for track, keys in plan.audits.items():
        if track == AUDIT:
            params.content[track.name] = CommentedMap()
            params.content.yaml_set_comment_before_after_key(track.name, before=_ON_THE_AUDIT_TRACK)
            audits.write_keys(params.content[track.name], keys)
        else:
            section = params.content[track.name]
            # A track of one step has plain settings, which hold no comments.
            section["audit"] = CommentedMap(section["audit"]) if track.run else section["audit"]
            audits.write_keys(section["audit"], keys, audits.uses_of(track))
    pipeline = pipeline_for(tracks, monitors="tabular.deployed" in plan.changes)
    if plan.local and (options.csv.is_dir() or "period" in options.audit):
        pipeline.content["stages"]["gate"].insert(
            2, "always_changed", True, "so that it sees rows added to the original"
        )
    plan.texts |= {PIPELINE_FILE: pipeline.text(), PARAMS_FILE: params.text()}
    plan.texts |= plots.templates_for(plan.texts[PIPELINE_FILE])
    for place, note in filter(None, (track.folder for track in tracks)):
        plan.texts[place / "README.md"] = f"{note}\n"
    uncommitted = carry_out(plan, folder, tracks, repository)
    specs = [folder / path for path in plan.texts if path.name == SPEC_FILE]
    return Created(plan.inferences, specs, uncommitted, plan.growing)


def _plan_training(
    plan: Plan, tracks: Sequence[Track], names: Mapping[Track, str], options: InitOptions, repository: Repository
) -> None:
    names = {track: name for track, name in names.items() if track.has_data_set}
    placed = {track: audits.place(track, options, beside_audit_track=AUDIT in tracks) for track in names}
    table = refuse_idle_options(read_whole([options.csv], options.reading))
    is_for_texts = TEXT in tracks and TABULAR not in tracks
    own = own_model.bring(replace(options, model=None) if is_for_texts else options, table, placed.get(TABULAR))
    if is_for_texts and options.model:
        plan.changes["text.model.name"] = language_models.as_stages_find_it(options.model)
        plan.changes |= {} if options.label else {"text.baseline.num_epochs": 0}
    drafter = Drafter(table, options)
    drafter.inferences = plan.inferences
    drafts = {}
    for track, name in names.items():
        drafter.options = own.options if track == TABULAR else options
        drafts[track] = drafter.draft(track, placed[track]) | {"path": _add_data(plan, name, options)}
    if options.items:
        items = _with_items_copied(options.items, drafts, names)
        plan.copies |= items
        plan.for_dvc += items
    plan.texts |= {DATA / names[track] / SPEC_FILE: _spec_text(keys, track) for track, keys in drafts.items()}
    plan.changes |= _changes(tracks, names)
    if TABULAR in names and (date := options.date or options.audit.get("period")):
        if cutoff := Cutoff.after(drafter.table, date):
            plan.changes["tabular.deployed"] = cutoff.as_keys()
            plan.inferences.infer(f"the model is made from the rows up to {cutoff.until}. Later ones will audit it.")
        else:
            plan.inferences.warn(f"not every row has a date or period in {date!r}, so new rows will retrain the model.")
    if position := drafts.get(RECOMMEND, {}).get("position"):
        plan.changes["recommend.list_size"] = len(read_categories(drafter.table, position).categories)
    if is_numeric := drafts.get(TABULAR, {}).get("task") == "regression":
        plan.changes |= labels.first_settings(drafter.table, drafts[TABULAR]["label"])
    elif options.task == "regression":
        raise InputError("--task regression is for the tabular and audit tracks.")
    _add_model(plan, TABULAR, own, repository)
    for track, (_, decision, audit) in placed.items():
        if decision and is_numeric:
            raise InputError(f"{option(next(iter(decision)))} is for a yes-or-no decision, and the label is a number.")
        plan.changes |= {f"{track.name}.decision.{key}": value for key, value in decision.items()}
        plan.audits[track] = audit


def _add_data(plan: Plan, name: str, options: InitOptions) -> str:
    """Copies the rows into the data set's folder, and returns their path there."""
    if not (options.csv.is_dir() or options.date or "period" in options.audit):
        copy = DATA / name / name_of_copy(options.csv)
        plan.copies[copy] = options.csv
        plan.for_dvc.append(copy)
        return copy.name
    plan.add_rows(DATA / name / _ROWS, options.csv)
    plan.growing.append(DATA / name / _ROWS)
    # A month that is copied beside the folder must not get into git.
    plan.texts[DATA / name / ".gitignore"] = f"/*\n!/.gitignore\n!/{SPEC_FILE}\n!/*.dvc\n"
    return _ROWS


def _add_model(plan: Plan, track: Track, own: own_model.Brought, repository: Repository) -> None:
    plan.changes |= {f"{track.name}.model": own.model} if own.model else {}
    for place, source in own.copies.items():
        if not ((repository.folder / place).resolve() == source.resolve() and repository.is_versioned(place)):
            plan.copies[place] = source
            # A fitted model may be large, and may hold people's values.
            plan.for_dvc += [place] * (place.suffix != ".py")
    plan.inferences.inferred += own.inferences.inferred
    plan.inferences.warnings += own.inferences.warnings


def _plan_lists(plan: Plan, tracks: Sequence[Track], name: str, options: InitOptions, repository: Repository) -> None:
    if others := [track.name for track in tracks if track not in (RANKING, AUDIT)]:
        raise InputError(
            f"the {RANKING.name} track reads lists, which {others[0]} does not. Give each its own project."
        )
    placed = audits.place(RANKING, options, beside_audit_track=AUDIT in tracks)
    table = refuse_idle_options(read_whole([options.csv], options.reading))
    draft = lists.draft(table, options, placed, plan.inferences)
    plan.texts[DATA / name / SPEC_FILE] = _spec_text(draft.keys | {"path": _add_data(plan, name, options)}, RANKING)
    plan.changes |= {f"{RANKING.name}.{key}": value for key, value in {"dataset": name, **draft.changes}.items()}
    plan.audits[RANKING] = draft.audit
    _add_model(plan, RANKING, draft.brought, repository)


def _plan_language_model(plan: Plan, tracks: Sequence[Track], name: str, options: InitOptions) -> None:
    if len(tracks) > 1:
        raise InputError(f"the {LLM.name} track reads cases, which no other does. Give it a project of its own.")
    placed = audits.place(LLM, options)
    keys, changes = language_models.draft(options, placed, plan.inferences)
    copy = DATA / name / name_of_copy(options.csv)
    plan.copies[copy] = options.csv
    plan.for_dvc.append(copy)
    plan.texts[copy.with_name(SPEC_FILE)] = _spec_text(keys | {"path": copy.name}, LLM)
    plan.changes |= {f"{LLM.name}.dataset": name, **changes}
    plan.audits[LLM] = placed.audit


def _plan_feedback(plan: Plan, tracks: Sequence[Track], name: str, options: InitOptions) -> None:
    """The two tracks share one data set."""
    keys, changes = feedback.draft(options, tracks, plan.inferences)
    keys["path"] = _add_data(plan, name, options)
    for key in (key for key in feedback.TABLES if key in keys):
        source = Path(keys[key])
        copy = name_of_copy(source)
        is_taken = copy.casefold() in [keys.get(other, "").casefold() for other in ("path", *feedback.TABLES)]
        keys[key] = f"{key}_{copy}" if is_taken else copy
        plan.copies[DATA / name / keys[key]] = source
        plan.for_dvc.append(DATA / name / keys[key])
    plan.texts[DATA / name / SPEC_FILE] = _spec_text(keys, RATERS, feedback.COMMENTS, feedback.FURTHER_KEYS)
    plan.changes |= {f"{track.name}.dataset": name for track in feedback.TRACKS if track in tracks} | changes


def _plan_audit(plan: Plan, place: Path, options: InitOptions, repository: Repository, *, is_alone: bool) -> None:
    keys = audits.try_audit(options, plan.inferences, is_alone=is_alone)
    data = _bring_rows(plan, place, options.csv, repository)
    against = options.against and _bring_rows(
        plan, place.with_name(f"{place.name}_earlier"), options.against, repository
    )
    plan.audits[AUDIT] = {"data": data.as_posix(), "against": against and against.as_posix(), **keys}
    plan.growing += [] if is_of_a_model(options.csv) else [data]
    if data == place:
        record = audited_data.record_of(data)
        plan.texts[record] = json.dumps(audited_data.describe_original(options.csv, name_of_copy(options.csv)))
        plan.local.append(record)


def _bring_rows(plan: Plan, place: Path, source: Path, repository: Repository) -> Path:
    """Where the audit track reads them. A folder that is in the project already stays, so that it goes on growing."""
    if source.is_dir() and source.resolve().is_relative_to(repository.folder):
        place = source.resolve().relative_to(repository.folder)
        plan.for_dvc += [] if repository.is_versioned(place) else [place]
        return place
    plan.add_rows(place, source)
    if is_of_a_model(source):
        beside = [*map(source.with_name, BESIDE_PREDICTIONS), *source.parent.glob(".evenhand-*.json")]
        plan.copies |= {place / file.name: file for file in beside if file.is_file()}
    return place


def _own_metrics(options: InitOptions) -> dict[Path, Path]:
    """The Python files behind any plug-in metrics, by the place at which the same names import them."""
    root = (options.groups.parent if options.groups else Path()).resolve()
    return {file.relative_to(root): file for file in metric_files(options.audit) if file.is_relative_to(root)}


def _with_items_copied(items: Path, drafts: Mapping[Track, Keys], names: Mapping[Track, str]) -> dict[Path, Path]:
    """Points the recommender's draft at a copy, and returns that with its source."""
    if RECOMMEND not in drafts:
        raise InputError("--items is for the recommender. Give --track recommend.")
    keys, copy = drafts[RECOMMEND], name_of_copy(items)
    keys["items"]["path"] = f"items_{copy}" if copy.casefold() == keys["path"].casefold() else copy
    return {DATA / names[RECOMMEND] / keys["items"]["path"]: items}


def _dataset_names(file: Path, tracks: Sequence[Track]) -> dict[Track, str]:
    """The folder in data/ of each track that reads the file."""
    stem = re.sub(r"\W+", "_", (file.name or file.resolve().name).partition(".")[0]).strip("_")
    if not re.match(r"[^\W\d]", stem) or stem in ("prepared", FEEDBACK_SHEETS.name, SIMULATION_FILES.name):
        stem = f"data_{stem}"
    ends = {track: (RATERS if track == REWARD else track).name for track in tracks if track.data}
    return {track: f"{stem}_{end}" if len(set(ends.values())) > 1 else stem for track, end in ends.items()}


def _changes(tracks: Sequence[Track], names: Mapping[Track, str]) -> dict[str, object]:
    changes: dict[str, object] = {f"{track.name}.dataset": name for track, name in names.items()}
    if TABULAR in tracks:
        changes["tabular.audit.require"] = ["equal_opportunity=0.1"]
    if RECOMMEND in tracks:
        changes["recommend.feedback.source"] = "sheets"
    if SIMULATE in tracks:
        changes["simulate.deploy.effects"] = {names[TABULAR]: {}} if TABULAR in tracks else {}
    return changes


def _spec_text(
    keys: Mapping[str, object], track: Track, comments: Mapping[str, str] = _COMMENTS, others: str = _FURTHER_KEYS
) -> str:
    """Values are written as JSON, which is YAML that no column's name can break."""
    lines = [
        f"{name}: {json.dumps(value, ensure_ascii=False)}" + (f"  # {comments[name]}" if name in comments else "")
        for name, value in keys.items()
    ]
    assert track.data is not None
    unused = import_object(track.data.spec).model_fields.keys() - keys.keys()
    heading, *examples = others.splitlines()
    further = [heading, *(line for line in examples if line[2:].partition(":")[0] in unused)]
    return "\n".join([*lines, "", *further, ""])
