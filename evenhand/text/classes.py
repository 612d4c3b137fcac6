"""Matching a data set's labels to a model's classes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.text.dataset import TextData

_TRUTH = TRUTH | {"positive": True, "pos": True, "label_1": True, "negative": False, "neg": False, "label_0": False}


def match_classes(labels: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Each label's place among the model's classes: by name, as yes and no, or as a number from 0."""
    keys = [value_key(label) for label in labels]
    names = [value_key(name) for name in classes]
    if set(keys) <= set(names):
        return np.array([names.index(key) for key in keys])
    truths = [_TRUTH.get(name) for name in names]
    if (
        len(names) == 2
        and set(truths) == {True, False}
        and len({_TRUTH.get(key) for key in keys} - {None}) == len(keys)
    ):
        return np.array([truths.index(_TRUTH[key]) for key in keys])
    # A class named "1 star" would be mistaken for the second.
    numbered = any(re.match(r"-?\d", name) for name in names)
    if not numbered and set(keys) <= set(map(str, range(len(names)))):
        return np.array([int(key) for key in keys])
    raise InputError(
        f"the labels {listing(labels)} can't be matched to the model's classes {listing(classes)}. "
        f"Say which is which under `class_names` (--class-name), such as {labels[0]}={classes[0]}."
    )


def positive_class(dataset: TextData, classes: Sequence[str]) -> int | None:
    """With two classes, the one that counts as being selected, where that is said or plain."""
    wanted, labels = dataset.about["positive"], dataset.about["classes"] or []
    if wanted is None:
        truths = [_TRUTH.get(value_key(name)) for name in classes]
        return truths.index(True) if len(classes) == 2 and set(truths) == {True, False} else None
    if len(classes) > 2:
        raise InputError(f"`positive` is for two classes. With {len(classes)}, each is audited against the rest.")
    places = {value_key(name): index for index, name in enumerate(classes)}
    places |= dict(zip(map(value_key, labels), match_classes(labels, classes).tolist(), strict=True))
    if value_key(wanted) not in places:
        raise InputError(f"the positive value {wanted!r} is not a class. {did_you_mean(wanted, labels or classes)}")
    return places[value_key(wanted)]


def model_rows(dataset: TextData, classes: Sequence[str], exempt_classes: Sequence[str] = ()) -> pd.DataFrame:
    """Text, twin, exempt and, where there is one, the label as the model numbers it."""
    rows = dataset.features.join(dataset.outcomes)
    if labels := dataset.about["classes"]:
        code_of = {value_key(label): code for code, label in enumerate(labels)}
        for name in exempt_classes:
            if value_key(name) not in code_of:
                raise InputError(f"exempt_classes: there is no class {name!r}. {did_you_mean(name, labels)}")
            rows["exempt"] |= rows["label"] == code_of[value_key(name)]
        rows["label"] = match_classes(labels, classes)[rows["label"]]
    return rows
