"""What a recommender's first dataset.yaml says of its items and lists."""

from dataclasses import replace
from typing import Any

from evenhand.core.errors import InputError, listing
from evenhand.data.columns import vocabulary
from evenhand.data.io.reader import read_table
from evenhand.data.table import Table
from evenhand.project import codes
from evenhand.project.request import Findings, Request

_NAMES = frozenset({"name", "title"})
_CATEGORIES = frozenset({"category", "genre", "department"})


def with_own_columns(log: Table, request: Request, findings: Findings) -> Request:
    """A log that grew from `evenhand recommend`'s output has its columns, whose roles are known."""
    if log.find(request.action or "") != "recommendation" or not request.label:
        return request
    name = log.find("recommendation_name")
    roles = {"propensity": log.find("recommendation_chance"), "position": log.find("recommendation_position")}
    roles |= {} if request.items else {"item_name": name}
    found: dict[str, Any] = {
        role: column
        for role, column in roles.items()
        if column and not getattr(request, role) and column not in request.drop
    }
    for role, column in found.items():
        findings.infer(f"{column!r} is the {role.replace('_', ' ')}, as `evenhand recommend` wrote it.")
    return replace(request, **found, drop=[*request.drop, *([name] if name and request.items else [])])


def draft_items(log: Table, request: Request, findings: Findings) -> dict[str, object]:
    """Its `path` is where the file now lies."""
    if request.items is None:
        if request.item_id:
            raise InputError("--item-id names a column of the table that --items gives.")
        asked = {"name": request.item_name, "category": request.item_category}
        return {key: log.column(name) for key, name in asked.items() if name}

    table = read_table(request.items)
    identifier = table.column(request.item_id) if request.item_id else table.find(request.action or "")
    others = [name for name in table.cells if name != identifier and name not in table.unnamed]

    def find(given: str | None, words: frozenset[str], role: str) -> str | None:
        if given:
            return table.column(given)
        fitting = [name for name in others if vocabulary.words(name)[-1:] in [[word] for word in words]]
        if len(fitting) > 1:
            raise InputError(f"{listing(fitting)} could each be the items' {role}. Give --item-{role}.")
        return next(iter(fitting), None)

    name, category = find(request.item_name, _NAMES, "name"), find(request.item_category, _CATEGORIES, "category")
    features = [one for one in others if one not in (name, category)]
    roles = [f"{column!r} is their {role}" for role, column in (("name", name), ("category", category)) if column]
    roles += [f"their features are {listing(features)}"] if features else []
    findings.infer(f"of the items, {'; '.join(roles) or 'only the identifier is given'}.")
    keys = {"path": str(request.items.resolve()), "id": identifier, "name": name, "category": category}
    for feature in features:
        codes.refuse_words_among_numbers(table, feature)
    coded = codes.coded_features(table, features, findings)
    return {key: value for key, value in (keys | {"categorical": coded}).items() if value}
