"""Matching a data set's labels to a model's classes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.vocabulary import is_good, words
from evenhand.text.columns import LABEL, UNKNOWN, column_of, columns_in
from evenhand.text.dataset import TextData
from evenhand.text.scores import Head

_TRUTH = TRUTH | {"positive": True, "pos": True, "label_1": True, "negative": False, "neg": False, "label_0": False}


def match_classes(labels: Sequence[str], classes: Sequence[str], column: str = "") -> np.ndarray:
    """Each label's place among the model's classes: by name, as yes and no, or as a number from 0.

    A `column` that is named for one of two classes says whether each text is of that one.
    """
    keys = [value_key(label) for label in labels]
    names = [value_key(name) for name in classes]
    if set(keys) <= set(names):
        return np.array([names.index(key) for key in keys])
    truths = [_TRUTH.get(name) for name in names]
    if (is_named := [_meaning(name) == _meaning(column) for name in classes]).count(True) == 1:
        truths = [*is_named] if all(key in TRUTH for key in keys) else truths
    if (
        len(names) == 2
        and set(truths) == {True, False}
        and len({_TRUTH.get(key) for key in keys} - {None}) == len(keys)
    ):
        return np.array([truths.index(_TRUTH[key]) for key in keys])
    if _are_places(keys, classes):
        return np.array([int(key) for key in keys])
    raise InputError(
        f"the labels {listing(labels)} can't be matched to the model's classes {listing(classes)}. "
        f"Say which is which under `class_names` (--class-name), such as {labels[0]}={classes[0]}."
    )


def _meaning(name: str) -> tuple[bool, str]:
    """Whether it is negated, and the rest: is_toxic, non-toxic and nontoxic have the same."""
    said = "".join(word for word in words(name) if word not in ("is", "has", "label", "flag", "class"))
    negation = re.match(r"non|not|no|un", said)
    return bool(negation), said[negation.end() :] if negation else said


def _are_places(keys: Sequence[str], classes: Sequence[str]) -> bool:
    """Whether the labels can only be the model's own numbers for its classes."""
    places = [str(place) for place in range(len(classes))]
    # A class named "1 star" would be mistaken for the second.
    if not set(keys) <= set(places) or any(re.match(r"-?\d", name) for name in classes):
        return False
    if all(re.fullmatch(r"(label|class)[ _]?\d+", value_key(name)) for name in classes):
        return True
    # Data with fewer classes than the model numbers them in its own way.
    if len(classes) > 2:
        return {places[0], places[-1]} <= set(keys)
    # 1 usually means that something applies, and a model may list that class first.
    first, second = classes
    is_denied = _meaning(second)[0] and not _meaning(first)[0]
    is_marked = is_good(first) is not None and not _meaning(first)[0] and not is_good(second)
    return not (is_denied or is_marked)


def positive_class(dataset: TextData, head: Head) -> int | None:
    """With two classes, the one that counts as being selected, where that is said or plain."""
    wanted, labels, classes = dataset.about["positive"], dataset.about["classes"] or [], head.classes
    if head.is_multi_label:
        return None
    if wanted is None:
        truths = [False, True] if head.kind == "single_logit" else [_TRUTH.get(value_key(name)) for name in classes]
        return truths.index(True) if len(classes) == 2 and set(truths) == {True, False} else None
    if len(classes) > 2:
        raise InputError(f"`positive` is for two classes. With {len(classes)}, each is audited against the rest.")
    places = {value_key(name): index for index, name in enumerate(classes)}
    places |= dict(zip(map(value_key, labels), _places(dataset, head).tolist(), strict=True))
    if value_key(wanted) not in places:
        raise InputError(f"the positive value {wanted!r} is not a class. {did_you_mean(wanted, labels or classes)}")
    return places[value_key(wanted)]


def model_rows(dataset: TextData, head: Head, exempt_classes: Sequence[str] = ()) -> pd.DataFrame:
    """Text, twins, exempt, the group's number and, where there are any, the labels as the model numbers them."""
    rows = dataset.features.assign(exempt=_exempt(dataset, exempt_classes), group=dataset.slices()[0])
    if not columns_in(dataset.outcomes, LABEL):
        return rows
    if head.is_multi_label:
        known = _known_labels(dataset, head)
        return rows.assign(**{column_of(LABEL, name): known.get(name, UNKNOWN) for name in head.classes})
    if dataset.about["classes"] is None:
        raise InputError(
            f"there are several label columns, but the model chooses one of {listing(head.classes)}. If each of its "
            "outputs is a yes or no, which its config.json doesn't say, set model.sigmoid (--sigmoid)."
        )
    return rows.assign(**{LABEL: _places(dataset, head)[dataset.outcomes[LABEL]]})


def _exempt(dataset: TextData, exempt_classes: Sequence[str]) -> pd.Series:
    outcomes, exempt = dataset.outcomes, dataset.outcomes["exempt"]
    if classes := dataset.about["classes"]:
        members = {name: outcomes[LABEL] == code for code, name in enumerate(classes)}
    else:
        members = {name: outcomes[column] == 1 for name, column in columns_in(outcomes, LABEL).items()}
    by_key = {value_key(name): rows for name, rows in members.items()}
    for name in exempt_classes if members else ():
        if value_key(name) not in by_key:
            raise InputError(f"exempt_classes: there is no class {name!r}. {did_you_mean(name, members)}")
        exempt = exempt | by_key[value_key(name)]
    return exempt


def _places(dataset: TextData, head: Head) -> np.ndarray:
    """Of each of the data's classes among the model's."""
    labels = dataset.about["classes"] or []
    if head.kind != "single_logit" or not labels:
        return match_classes(labels, head.classes, dataset.about["labels"][0] if labels else "")
    return _applies(labels, head.classes[1], dataset.about["positive"])


def _applies(values: Sequence[str], label: str, positive: str | None) -> np.ndarray:
    """For each value of a column, 1 if it says that the label applies."""
    keys = [value_key(value) for value in values]
    if all(key in _TRUTH for key in keys) and not {"0", "-1"} <= set(keys):
        return np.array([_TRUTH[key] for key in keys], dtype=int)
    for wanted in map(value_key, filter(None, [label, positive])):
        if wanted in keys and len(keys) <= 2:
            return np.array([key == wanted for key in keys], dtype=int)
    raise InputError(
        f"the model scores {label!r} as a yes or no, and the labels are {listing(values)}. They must be two, with the "
        "one that means yes named by `positive` (--positive). `merge` and `bins` make two of more."
    )


def _known_labels(dataset: TextData, head: Head) -> dict[str, np.ndarray]:
    """Those of a multi-label model's that the data has. A single column may also be named by `positive`."""
    label_of_key = {value_key(name): name for name in head.classes}
    values, positive = dataset.about["classes"], dataset.about["positive"]
    if values is None and positive is not None:
        raise InputError("`positive` is for one label column. Each of several holds yes or no.")
    known = {}
    columns = columns_in(dataset.outcomes, LABEL).values()
    for name, column in zip(dataset.about["labels"], columns, strict=True):
        label = next(filter(None, (label_of_key.get(value_key(one)) for one in (name, positive or name))), None)
        if label is None:
            raise InputError(
                f"the column {name!r} is none of the model's labels, {listing(head.classes, most=20)}. Say which it is "
                f"under `class_names` (--class-name), such as {name}={head.classes[0]}."
            )
        codes = dataset.outcomes[column].to_numpy()
        known[label] = codes if values is None else _applies(values, label, positive)[codes]
    return known
