"""`init --query`: a first dataset.yaml and settings for ranked lists."""

from dataclasses import replace
from typing import NamedTuple

from evenhand.core import config
from evenhand.core.errors import InputError, listing
from evenhand.core.tracks import RANKING
from evenhand.data.table import Table
from evenhand.messages.notice import option
from evenhand.project.init import own_model
from evenhand.project.init.audits import Placed
from evenhand.project.init.drafts import Drafter, Keys
from evenhand.project.init.options import Inferences, InitOptions
from evenhand.tabular.dataset import has_numeric_label
from evenhand.tabular.ranking.dataset import SCORE_COLUMN, ListsSpec, for_a_model, prepare, request_of
from evenhand.tabular.ranking.reading import read_lists
from evenhand.tabular.ranking.settings import RankingParams, ShortlistSettings
from evenhand.tabular.settings import LINEAR_REGRESSION

OWN_OPTIONS = ("receiver", "item", "use_attribute")
_OF_OTHER_TRACKS = (
    "task",
    "text",
    "action",
    "propensity",
    "position",
    "has",
    "items",
    "item_id",
    "item_name",
    "item_category",
)


class Draft(NamedTuple):
    """The `keys` of dataset.yaml, `changes` to the track's settings by dotted path, and the keys of its `audit`."""

    keys: Keys
    changes: dict[str, object]
    audit: Keys
    brought: own_model.Brought


def draft(table: Table, options: InitOptions, placed: Placed, inferences: Inferences) -> Draft:
    """Once the lists have really been split and read with it."""
    _refuse_unfitting(table, options, placed)
    score = options.score or _default_score(table, options, placed, inferences)
    is_given = bool(score or "rank" in placed.data_set)
    audit = {"require": ["impact_ratio>=0.8" if placed.decision else "exposure_ratio>=0.9"], **placed.audit}
    changes = {f"decision.{key}": value for key, value in placed.decision.items()} | {
        "use_attribute": options.use_attribute
    }
    settings = {"dataset": "", "decision": placed.decision, "use_attribute": options.use_attribute, "audit": audit}
    brought = own_model.Brought(options, {"score": table.column(score), "unseen": options.unseen} if score else None)
    if is_given:
        brought = replace(brought, model=brought.model or {"unseen": options.unseen})
        inferences.infer("the lists' model can't be retrained, so its order is repaired with offsets.")
    params = config.parse(RankingParams, settings | {"dataset": "new", "model": brought.model or {}}, "options")

    keys = _keys(table, options, placed, score, inferences)
    spec = config.parse(ListsSpec, keys, "options")
    dataset = prepare(spec, options.csv.parent, params.split, 0)
    rows = dataset.table()
    if not is_given:
        labelled = for_a_model(dataset, rows, params, 0)
        if options.model:
            brought = own_model.bring_model(options, table, Placed({}, {}, {}), labelled)
            keys = _keys(table, brought.options, placed, score, inferences)
        elif has_numeric_label(labelled):
            inferences.infer(f"{spec.label!r} is graded, so the model is a regressor.")
            changes["model.class"] = LINEAR_REGRESSION
    request = request_of(rows, spec, params, 0)
    if not is_given:
        rows.cells[SCORE_COLUMN] = dataset.rows["row"].to_numpy(dtype=float)
    read = read_lists(rows, request)
    for note in [*dataset.about["notes"], *rows.notes]:
        inferences.infer(note)
    if features := list(read.scored.features):
        inferences.infer(f"the offsets guess each person's group from {listing(features, most=30)}.")
    return Draft(keys, changes, audit, brought)


def _refuse_unfitting(table: Table, options: InitOptions, placed: Placed) -> None:
    if "query" not in placed.data_set:
        raise InputError(f"the {RANKING.name} track needs --query. The columns are {listing(table.cells, most=30)}.")
    if not (options.sensitive or "categories_in" in placed.data_set or "groups" in placed.audit):
        raise InputError(
            "name the groups of those who are ranked with --sensitive, or the items' with --categories-in."
        )
    idle = [name for name in _OF_OTHER_TRACKS if getattr(options, name)]
    if idle := idle + [key for key in placed.decision if key not in ShortlistSettings.model_fields]:
        raise InputError(f"the {RANKING.name} track does not take {option(idle[0])}.")
    orders = [options.model, options.score, placed.data_set.get("rank")]
    if sum(map(bool, orders)) > 1:
        raise InputError("give one of --model, --score and --rank: each says where the lists' order comes from.")
    if options.unseen and not any(orders):
        raise InputError("--unseen is for a fitted model, or the one behind --score or --rank.")


def _default_score(table: Table, options: InitOptions, placed: Placed, inferences: Inferences) -> str | None:
    if options.model or "rank" in placed.data_set:
        return None
    if name := table.find("y_score"):
        inferences.infer(f"{name!r} holds the scores. To train a model instead, give --model.")
    elif not options.label:
        raise InputError("give the lists' order as --score or --rank, or a --label to train a model on.")
    return name


def _keys(table: Table, options: InitOptions, placed: Placed, score: str | None, inferences: Inferences) -> Keys:
    roles = {key: getattr(options, key) for key in ("label", "item", "receiver", "weight", "person")}
    roles |= {key: placed.data_set.get(key) for key in ("query", "rank", "categories_in")} | {
        "split_date": options.date
    }
    columns = {key: table.column(name) for key, name in roles.items() if name}
    drafter = Drafter(table, options)
    drafter.inferences = inferences
    own = [name for key, name in columns.items() if key != "categories_in"]
    chosen, features = drafter.features(*own, score)
    keys: Keys = {
        "path": options.csv.name or ".",
        **options.reading.model_dump(exclude_defaults=True),
        **placed.data_set,
    }
    keys |= {**columns, "sensitive": list(map(table.column, options.sensitive)), **drafter.grouping()}
    keys |= {
        "positive": options.positive,
        "favourable": options.favourable,
        **chosen,
        "categorical": drafter.coded(features),
    }
    return {name: value for name, value in keys.items() if value not in (None, [], {})}
