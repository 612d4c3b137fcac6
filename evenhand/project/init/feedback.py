"""`init --rater`: a first dataset.yaml and settings for the tracks that read raters' feedback."""

import re
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

from evenhand.core import config
from evenhand.core.errors import InputError, counted, did_you_mean
from evenhand.core.options import options_of
from evenhand.core.tracks import RATERS, RECOMMEND, REWARD, TABULAR, TEXT, Track, find_track
from evenhand.data.columns.attributes import band_edges
from evenhand.data.io.chunks import read_whole
from evenhand.data.table import ReadOptions
from evenhand.messages import raters as said
from evenhand.messages.notice import option
from evenhand.project.init.drafts import Keys
from evenhand.project.init.language_models import as_stages_find_it
from evenhand.project.init.options import Inferences, InitOptions
from evenhand.raters.feedback import Feedback
from evenhand.raters.reading import FeedbackData, load_feedback
from evenhand.raters.reward.workflow import split_raters
from evenhand.raters.settings import FeedbackSpec, Judging, RaterJudging, RatersOptions, RewardJudging, RewardSettings

TRACKS = (RATERS, REWARD)
# The keys that name a further table.
TABLES = ("raters", "items")
COMMENTS = {
    "rater": "one rater's answers stay in one split",
    "sensitive": "the raters' attributes; never model inputs",
    "bins": "the edges between bands",
    "raters": "the table of their attributes",
    "items": "what describes the items",
    "features": "all that a linear model sees of an item, beside its name and text",
    "judged": "the group of the person whom an item is about",
}
FURTHER_KEYS = """\
# Other keys:
# raters: FILE                     a table of the raters' attributes
# items: FILE                      a table of the items, with their features
# judged: COLUMN                   the group of the person whom an item is about
# categorical: [COLUMN]            numbers that are codes
# merge: {COLUMN: {NEW: [OLD, OLD]}}
# filter: {COLUMN: {min: 18}}
"""
_ENCODER = f"{REWARD.name}.model.name"
_JUDGING: dict[Track, type[Judging]] = {RATERS: RaterJudging, REWARD: RewardJudging}
_TRACK_OF_METRIC = {metric: track for track, kind in _JUDGING.items() for metric in kind.metrics}
# Options of init's own that these tracks take, each with the other tracks that do.
_ALSO_FOR = {
    "prompt": (),
    "item": (),
    "items": (RECOMMEND,),
    "item_id": (RECOMMEND,),
    "text": (TABULAR, RECOMMEND, TEXT),
    "features": (TABULAR, RECOMMEND, TEXT),
    "model": (TABULAR, TEXT),
}
# These would mean something else to each model, so another track that takes them has them alone.
_OF_A_MODEL = ("text", "features", "model")


class Draft(NamedTuple):
    """The `keys` of dataset.yaml, which still name the user's own tables, and `changes` to params.yaml."""

    keys: Keys
    changes: dict[str, object]


def takes_rule(rule: object, track_names: Sequence[str]) -> bool:
    """Whether a rule is left to these tracks. Beside others that have rules, its metric decides."""
    tracks = list(map(find_track, track_names))
    return not set(TRACKS).isdisjoint(tracks) and (_are_alone(tracks) or _metric_of(rule) in _TRACK_OF_METRIC)


def _are_alone(tracks: Sequence[Track]) -> bool:
    """Whether no other track reads the file."""
    return not any(track.data and track not in TRACKS for track in tracks)


def _metric_of(rule: object) -> str:
    return re.split("[<>=≤≥]", str(rule))[0].strip().lower()


def for_the_others(options: InitOptions, tracks: Sequence[Track]) -> InitOptions:
    """Without what only these tracks take."""
    blank = InitOptions(csv=options.csv, reading=options.reading)
    own = [name for name, others in _ALSO_FOR.items() if set(others).isdisjoint(tracks)]
    return replace(options, feedback={}, **{name: getattr(blank, name) for name in own})


def draft(options: InitOptions, tracks: Sequence[Track], inferences: Inferences) -> Draft:
    """Once the feedback has really been read with it. `tracks` are all of the project's."""
    given = _given(options, tracks)
    if not options.csv.exists():
        raise InputError(f"{options.csv} does not exist.")
    for name in (one for one in _OF_A_MODEL if getattr(options, one) and one not in given and REWARD in tracks):
        inferences.infer(f"{option(name)} is for the other track's model, and not for the reward model.")
    changes = _rules(given.pop("require", []), tracks)
    for track in (one for one in TRACKS if one in tracks):
        judging = {key: given[key] for key in _JUDGING[track].model_fields if key in given}
        config.parse(_JUDGING[track], judging, "options")
        changes |= {f"{track.name}.audit.{key}": value for key, value in judging.items()}
    if (model := given.pop("model", None)) and model != "linear":
        changes[_ENCODER] = as_stages_find_it(model)

    keys: Keys = {"path": options.csv.name or "."}
    keys |= {key: given[key] for key in FeedbackSpec.model_fields if key in given}
    keys |= {key: str(Path(keys[key]).expanduser().absolute()) for key in TABLES if key in keys}
    keys["bins"] = {name: edges or _thirds(name, keys, options) for name, edges in options.bins.items()}
    data = load_feedback(config.parse(FeedbackSpec, keys, "options"), options.csv.parent)
    # Written down, so that the bands stay as they are when raters are added.
    banded = [one["fields"] for one in data.about["notices"] if one["kind"] == said.attribute_banded.name]
    keys["bins"] |= {one["column"]: one["edges"] for one in banded}
    if REWARD in tracks:
        split_raters(data.feedback, RewardSettings(), 0)
    _review(data, changes, tracks, inferences)
    return Draft({key: value for key, value in keys.items() if value not in ([], {})}, changes)


def _given(options: InitOptions, tracks: Sequence[Track]) -> Keys:
    """The options that these tracks take. Any other is refused, unless another track is there to look at it."""
    taken = options_of(RatersOptions)
    if _are_alone(tracks):
        known = {"csv", "reading", "audit", "groups", "feedback", *taken, *_ALSO_FOR}
        own = [one.name for one in fields(options) if getattr(options, one.name)]
        if idle := [name for name in (*options.audit, *own) if name not in known]:
            raise InputError(f"the tracks of raters' feedback do not take {option(idle[0])}.")
    given = {key: one for key, one in options.audit.items() if key in taken and key != "require"} | options.feedback
    for name, others in _ALSO_FOR.items():
        if (value := getattr(options, name)) and (name not in _OF_A_MODEL or set(others).isdisjoint(tracks)):
            given[name] = value
    for name, track in (("quote", RATERS), *((name, REWARD) for name in _OF_A_MODEL)):
        if name in given and track not in tracks:
            raise InputError(f"{option(name)} is for the {track.name} track. Add it to --track.")
    return given


def _rules(rules: Sequence[object], tracks: Sequence[Track]) -> dict[str, object]:
    """Each goes to the track that has its metric."""
    for metric in (one for one in map(_metric_of, rules) if one not in _TRACK_OF_METRIC):
        raise InputError(f"raters' feedback has no metric {metric!r}. {did_you_mean(metric, _TRACK_OF_METRIC)}")
    changes: dict[str, object] = {}
    for track, kind in _JUDGING.items():
        if not (own := [rule for rule in rules if _TRACK_OF_METRIC[_metric_of(rule)] == track]):
            continue
        if track not in tracks:
            raise InputError(f"the rule {own[0]} is for the {track.name} track. Add it to --track.")
        changes[f"{track.name}.audit.require"] = config.parse(kind, {"require": own}, "options").require
    return changes


def _thirds(name: str, keys: Keys, options: InitOptions) -> list[float]:
    for key in (key for key in TABLES if key in keys):
        if (table := read_whole([Path(keys[key])], ReadOptions())).find(name):
            return band_edges(table, name)
    return band_edges(read_whole([options.csv], options.reading), name)


def _review(data: FeedbackData, changes: Keys, tracks: Sequence[Track], inferences: Inferences) -> None:
    feedback, rows = data.feedback, data.about["rows"]
    counts = [counted(rows[f"{noun}s"], noun) for noun in ("rater", "item")]
    answers = counted(rows["answers"], "rating" if feedback.form == "ratings" else "comparison")
    inferences.infer(f"there are {answers}, by {counts[0]} of {counts[1]}.")
    for note in data.about["notes"]:
        inferences.infer(note)
    for grouping in feedback.groupings[: len(feedback.raters.columns)]:
        sizes = ", ".join(f"{name} ({size:,})" for name, size in zip(grouping.names[:12], grouping.sizes, strict=False))
        inferences.infer(f"the raters by {grouping.title!r} are {sizes}{', ...' * (len(grouping.names) > 12)}.")
    if not feedback.groupings:
        inferences.warn("no rule on groups of raters can pass until `sensitive` in dataset.yaml names an attribute.")
    if RATERS in tracks and f"{RATERS.name}.audit.require" not in changes and REWARD not in tracks:
        inferences.warn("no rule is set, so there is no verdict. Set `raters.audit.require` in params.yaml.")
    if REWARD in tracks:
        inferences.infer(f"the reward model {_kind_of_model(feedback, changes.get(_ENCODER))}.")


def _kind_of_model(feedback: Feedback, encoder: str | None) -> str:
    if encoder:
        return f"is built on {encoder}"
    if feedback.has_texts or "text" in feedback.items:
        return f"is linear in the texts' words. For an encoder, set {_ENCODER} in params.yaml"
    return "gives each item a score" + ", with the help of its features" * bool(len(feedback.features.columns))
