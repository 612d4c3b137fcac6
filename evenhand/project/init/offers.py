"""What the columns of a recommender's log mean: its items, its lists and its propensities."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns import vocabulary
from evenhand.data.columns.numbers import is_numeric, parse_numbers
from evenhand.data.columns.sets import with_lists_as_text
from evenhand.data.io.reader import read_table
from evenhand.data.table import Table, column_key
from evenhand.project.init import codes
from evenhand.project.init.options import Inferences, InitOptions
from evenhand.recommend.dataset import misfit

_NAMES = frozenset({"name", "title"})
_CATEGORIES = frozenset({"category", "categories", "genre", "genres", "department", "departments"})
# The whole name must fit: churn_propensity is some model's score of the customer, and so a feature.
_LOGGING = "(logged|logging|policy|behaviou?r|action|selection|assignment|treatment|offer)"
_PLAIN_NAME = re.compile(
    rf"{_LOGGING}*(propensity|propensities|propensityscores?|pscore)|{_LOGGING}+prob(ability)?|p(rob)?action"
)
_HINTS = frozenset({"chance", "ips", "ipw", "likelihood", "p", "pi", "prob", "proba", "probability", "ps", "pscore"})


def with_own_columns(log: Table, options: InitOptions, inferences: Inferences) -> InitOptions:
    """A log that grew from `evenhand recommend`'s output has its columns, whose roles are known."""
    if log.find(options.action or "") != "recommendation" or not options.label:
        return options
    name = log.find("recommendation_name")
    roles = {"propensity": log.find("recommendation_chance"), "position": log.find("recommendation_position")}
    roles |= {} if options.items else {"item_name": name}
    found: dict[str, Any] = {
        role: column
        for role, column in roles.items()
        if column and not getattr(options, role) and column not in options.drop
    }
    for role, column in found.items():
        inferences.infer(f"{column!r} is the {role.replace('_', ' ')}, as `evenhand recommend` wrote it.")
    return replace(options, **found, drop=[*options.drop, *([name] if name and options.items else [])])


def draft_items(log: Table, options: InitOptions, inferences: Inferences) -> dict[str, object]:
    """The `items` of the dataset.yaml. Its `path` is where the file now lies."""
    if options.items is None:
        if options.item_id:
            raise InputError("--item-id names a column of the table that --items gives.")
        asked = {"name": options.item_name, "category": options.item_category}
        return {key: log.column(name) for key, name in asked.items() if name}

    table = read_table(options.items)
    identifier = table.column(options.item_id) if options.item_id else table.find(options.action or "")
    others = [name for name in table.cells if name != identifier and name not in table.unnamed]

    def find(given: str | None, words: frozenset[str], role: str) -> str | None:
        if given:
            return table.column(given)
        fitting = [name for name in others if vocabulary.words(name)[-1:] in [[word] for word in words]]
        if len(fitting) > 1:
            raise InputError(f"{listing(fitting)} could each be the items' {role}. Give --item-{role}.")
        return next(iter(fitting), None)

    name, category = find(options.item_name, _NAMES, "name"), find(options.item_category, _CATEGORIES, "category")
    features = [one for one in others if one not in (name, category)]
    roles = [f"{column!r} is their {role}" for role, column in (("name", name), ("category", category)) if column]
    roles += [f"their features are {listing(features)}"] if features else []
    inferences.infer(f"of the items, {'; '.join(roles) or 'only the identifier is given'}.")
    keys = {"path": str(options.items.resolve()), "id": identifier, "name": name, "category": category}
    for feature in features:
        table = with_lists_as_text(table, feature)
        codes.refuse_words_among_numbers(table, feature)
    coded = codes.coded_features(table, features, inferences)
    return {key: value for key, value in (keys | {"categorical": coded}).items() if value}


def find_propensity(table: Table, names: Sequence[str], inferences: Inferences) -> str | None:
    """The column with the chance of the logged action. Left among the features, it would give the action away."""
    parsed = {name: parse_numbers(table, name) for name in names}
    numbers = {name: column.values for name, column in parsed.items() if is_numeric(column)}
    chances = [name for name, values in numbers.items() if _are_chances(values)]
    plain = [name for name in numbers if _PLAIN_NAME.fullmatch(column_key(name))]
    if len(plain) == 1 and plain[0] in chances:
        inferences.infer(f"{plain[0]!r} is the propensity: the chance with which the logged action was offered.")
        return plain[0]
    if doubtful := plain or [name for name in numbers if _hints_at_it(name, name in chances)]:
        quoted = shlex.quote(doubtful[0])
        raise InputError(
            f"{listing(doubtful)} may be the log's propensity: the chance, above 0 and at most 1, with which the "
            f"logged action was offered. Give --propensity {quoted} if so, --numeric {quoted} if it is a feature, "
            f"or --drop {quoted}."
        )
    inferences.infer("no column is named as the propensity, so propensities will be estimated from the features.")
    if chances:
        inferences.warn(f"features between 0 and 1: {listing(chances)}. If one is the log's chance, set `propensity`.")
    return None


def review_propensity(name: str, outcomes: pd.DataFrame, inferences: Inferences) -> None:
    if any(misfit(outcomes)):
        inferences.warn(
            f"{name!r} does not fit how often each action occurs. It must be the chance of the action in its own row; "
            "if it is anything else, remove `propensity` and list the column under `drop`."
        )


def _are_chances(values: np.ndarray) -> bool:
    present = values[~np.isnan(values)]
    are_in_range = ((present >= 0) & (present <= 1)).all()
    return bool(are_in_range and (present % 1 != 0).any())


def _hints_at_it(name: str, holds_chances: bool) -> bool:
    return "propens" in column_key(name) or (holds_chances and not _HINTS.isdisjoint(vocabulary.words(name)))
