"""`init --model` and `init --score`: the user's own model, tried on their rows, and the files that it needs."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from evenhand.core import config
from evenhand.core.errors import InputError, listing
from evenhand.core.model_store import MODEL_SUFFIXES, dump_estimator, untrusted_types
from evenhand.core.plugins import importing_from
from evenhand.core.tracks import TABULAR
from evenhand.data.features.screening import protected_attribute
from evenhand.data.spec import SplitSettings
from evenhand.data.table import Table
from evenhand.messages.doubts import may_be_memorised
from evenhand.project.dependencies import own_files
from evenhand.project.init.audits import Placed
from evenhand.project.init.drafts import Drafter
from evenhand.project.init.options import Inferences, InitOptions
from evenhand.tabular.dataset import LabelledData, LabelledSpec, has_numeric_label, prepare
from evenhand.tabular.encoded import Encoded, OwnModel, encode
from evenhand.tabular.own.finding import find_model
from evenhand.tabular.settings import ModelSettings, Training
from evenhand.tabular.workflow import Trainer

_BY_DEFAULT = "build"


@dataclass(frozen=True)
class Brought:
    """`options` choose the model's own columns as the features. `copies` has each file's source by its new place."""

    options: InitOptions
    model: dict[str, object] | None = None
    copies: dict[Path, Path] = field(default_factory=dict)
    inferences: Inferences = field(default_factory=Inferences)


def bring(options: InitOptions, table: Table, placed: Placed | None) -> Brought:
    """`placed` is for the tabular track, if the project has it."""
    if placed is None or not (options.model or options.score):
        if options.model or options.unseen:
            raise InputError(
                "--model is for the tabular, ranking, text and llm tracks, and --unseen for a fitted tabular one."
            )
        return Brought(options)
    if options.model and options.score:
        raise InputError("give --model or --score, not both: the scores stand in place of a model.")
    if options.score:
        return _with_score(options, table, placed)
    return bring_model(options, table, placed, _prepared(options, table, placed))


def bring_model(options: InitOptions, table: Table, placed: Placed, dataset: LabelledData) -> Brought:
    with _importable(options) as name:
        return _with_model(name, options, table, placed, dataset)


def _with_score(options: InitOptions, table: Table, placed: Placed) -> Brought:
    score = table.column(options.score or "")
    keys = {"score": score, "unseen": options.unseen}
    if score in map(table.column, [*options.sensitive, *filter(None, [options.label, options.weight])]):
        raise InputError(f"{score!r} can't be the score: it has another role.")
    # A data set needs some feature, so the score stays one where there is no other.
    options = replace(options, drop=[one for one in options.drop if table.column(one) != score])
    dataset = _prepared(replace(options, keep=[*options.keep, score]), table, placed)
    if list(dataset.features) != [score] and not options.features:
        options = replace(options, drop=[*options.drop, score], keep=[one for one in options.keep if one != score])
    brought = Brought(options, keys)
    brought.inferences.infer(f"{score!r} holds the scores. Their model can't be retrained, so they are repaired.")
    _review(_tried(dataset, config.parse(ModelSettings, keys, "options"), placed), brought.inferences)
    return brought


def _with_model(name: str, options: InitOptions, table: Table, placed: Placed, dataset: LabelledData) -> Brought:
    settings = config.parse(ModelSettings, {"class": name, "unseen": options.unseen}, "options")
    encoded = _tried(dataset, settings, placed)
    keys: dict[str, object] = {"class": name, "params": {}}
    copies, inferences = own_files("models", name), Inferences()
    if options.unseen and encoded.can_be_retrained:
        raise InputError(f"--unseen is for a fitted model, and {name} is trained here, on the training rows alone.")
    if not isinstance(encoded, OwnModel):
        return Brought(options, keys, copies)

    if file := settings.file:
        # A pickle names the modules of its classes and functions, which must come along.
        code = {place: source for one in _types_in(settings) for place, source in own_files("models", one).items()}
        copies = {Path(file.name): file, **code}
        keys |= {"class": file.name} | ({"files": [place.as_posix() for place in code]} if code else {})
    columns = list(encoded.columns)
    if dropped := [one for one in map(table.column, options.drop) if one in columns]:
        raise InputError(f"{name} takes {listing(dropped)}, which --drop keeps from the model. Change one of them.")
    inferences.infer(
        f"{keys['class']} gets {listing(columns, most=30)} as pandas reads them, and prepares them itself."
    )
    for column in columns:
        if attribute := protected_attribute(table, column):
            inferences.warn(f"the model takes {column!r}, which looks like a protected attribute ({attribute}).")
    if not encoded.can_be_retrained:
        keys["unseen"] = options.unseen
        inferences.infer("it is fitted already, so it is repaired and never fitted again.")
    _review(encoded, inferences)
    roles = set(map(table.column, filter(None, [options.person, options.date])))
    features = [column for column in columns if column not in roles]
    return Brought(replace(options, features=features, keep=[]), keys, copies, inferences)


@contextmanager
def _importable(options: InitOptions) -> Iterator[str]:
    """The model's name in the settings. Its module lies here, beside the rows, or where `path/mine.py:build` says."""
    name, folders = options.model or "", [Path()]
    path, _, function = name.partition(":")
    if name.endswith(MODEL_SUFFIXES):
        folders.append(Path(name).parent)
    elif path.endswith(".py"):
        if not (file := Path(path)).is_file():
            raise InputError(f"there is no file {path}.")
        name, folders = f"{file.stem}:{function or _BY_DEFAULT}", [file.parent]
    else:
        folders.append(options.csv.parent)
    with ExitStack() as stack:
        for folder in folders:
            stack.enter_context(importing_from(folder))
        if path.endswith(".py") and (found := getattr(find_spec(file.stem), "origin", None)) != str(file.resolve()):
            raise InputError(f"Python takes the name {file.stem!r} for {found or 'something else'}. Rename {path}.")
        yield name


def _prepared(options: InitOptions, table: Table, placed: Placed) -> LabelledData:
    spec = config.parse(LabelledSpec, Drafter(table, options).draft(TABULAR, placed), "options")
    return prepare(spec, options.csv.parent, SplitSettings(), 0)


def _tried(dataset: LabelledData, model: ModelSettings, placed: Placed) -> Encoded:
    if has_numeric_label(dataset):
        return encode(dataset, model, 0)
    trainer = Trainer(dataset, config.parse(Training, {"model": model, "decision": placed.decision}, "options"), 0)
    if model.score:
        # It refuses a threshold that does not suit the scores.
        _ = trainer.objective
    return trainer.encoded


def _review(encoded: Encoded, inferences: Inferences) -> None:
    for note in encoded.notes:
        inferences.warn(note)
    if (origin := encoded.origin) and origin.is_in_doubt:
        inferences.warn(f"no pass can stand. {may_be_memorised(origin.kind)}")


def _types_in(settings: ModelSettings) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "model.skops")).write_bytes(dump_estimator(find_model(settings)))
        return untrusted_types(path)
