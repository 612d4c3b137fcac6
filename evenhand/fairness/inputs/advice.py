"""Signs that the columns or options may not mean what the user takes them to."""

import re
import shlex
from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenhand.core.errors import listing
from evenhand.data.columns.categories import is_no_answer, value_key
from evenhand.fairness.inputs.columns import Columns
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import Groups

# An attribute with more numbers than this is more likely a quantity than a code.
MANY_VALUES = 12
FEW_ROWS = 1_000
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


def advice(predictions: Predictions, columns: Columns, groups: Groups) -> Iterator[str]:
    excluded = {value_key(value) for values in groups.exclude.values() for value in values}
    for name, values in predictions.attributes.items():
        yield from _on_quantity(name, values, predictions)
        if unknown := [one for one in values.categories if is_no_answer(one) and value_key(one) not in excluded]:
            option = shlex.quote(f"{name}={','.join(map(_as_csv, unknown))}")
            yield (
                f"{name}: {listing(unknown)} seems to mean that the group is unknown, but it is compared like any "
                f"group, and can become the benchmark for the others. To list it without that: --exclude {option}."
            )
    if _are_like_counts(predictions):
        yield (
            f"{columns.weight!r} holds whole numbers, but as weights they leave only {len(predictions):,} people. "
            "If each row stands for that many people, name it with --count in place of --weight."
        )
    if predictions.stratum is not None and not columns.query and (groups.top_k or groups.approval_rate):
        yield (
            f"{groups.decision_rules[0]} is taken from all rows together, not from each {' × '.join(columns.within)}. "
            "If each has a shortlist of its own, this verdict is not about those: name the lists with --query."
        )


def _on_quantity(name: str, values: pd.Categorical, predictions: Predictions) -> Iterator[str]:
    is_number = np.array([bool(_NUMBER.fullmatch(value)) for value in values.categories])
    if is_number.sum() <= MANY_VALUES or is_number.mean() < 0.9:
        return
    sizes = np.bincount(values.codes, predictions.weights, len(is_number))[is_number]
    numbers = np.array([float(value.replace(",", ".")) for value in values.categories[is_number]])
    thirds = np.quantile(numbers, [1 / 3, 2 / 3], weights=sizes if sizes.any() else None, method="inverted_cdf")
    edges = ",".join(f"{edge:.12g}" for edge in np.unique(thirds))
    yield (
        f"{name!r} has {len(numbers):,} different numbers, and each is a group of its own. If it is a quantity, cut "
        f"it into bands, as with --bins {shlex.quote(f'{name}={edges}')}."
    )


def _are_like_counts(predictions: Predictions) -> bool:
    weight = predictions.weight
    if weight is None or predictions.count is not None or len(weight) > FEW_ROWS:
        return False
    return bool((weight % 1 == 0).all() and weight.mean() > 1)


def _as_csv(value: str) -> str:
    return f'"{value}"' if "," in value else value
