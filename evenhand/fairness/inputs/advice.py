"""Signs that the columns or options may not mean what the user takes them to."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenhand.data.columns.categories import is_no_answer, value_key
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import AuditSpec
from evenhand.messages import audits as notices
from evenhand.messages.notice import Notice

# An attribute with more numbers than this is more likely a quantity than a code.
MANY_VALUES = 12
FEW_ROWS = 1_000
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


def advice(predictions: Predictions, spec: AuditSpec) -> Iterator[Notice]:
    excluded = {value_key(value) for values in spec.exclude.values() for value in values}
    for name, values in predictions.attributes.items():
        yield from _on_quantity(name, values, predictions)
        if unknown := [one for one in values.categories if is_no_answer(one) and value_key(one) not in excluded]:
            yield notices.group_like_unknown(name, unknown)
    if _are_like_counts(predictions):
        yield notices.weights_like_counts(str(spec.weight), len(predictions))
    has_quota = (spec.top_k or spec.approval_rate) and not (spec.query or spec.quota_per or spec.period)
    if predictions.stratum is not None and has_quota:
        yield notices.quota_among_all(spec.decision_rules[0], " × ".join(spec.within))


def _on_quantity(name: str, values: pd.Categorical, predictions: Predictions) -> Iterator[Notice]:
    is_number = np.array([bool(_NUMBER.fullmatch(value)) for value in values.categories])
    if is_number.sum() <= MANY_VALUES or is_number.mean() < 0.9:
        return
    sizes = np.bincount(values.codes, predictions.weights, len(is_number))[is_number]
    numbers = np.array([float(value.replace(",", ".")) for value in values.categories[is_number]])
    thirds = np.quantile(numbers, [1 / 3, 2 / 3], weights=sizes if sizes.any() else None, method="inverted_cdf")
    yield notices.attribute_like_a_quantity(name, len(numbers), np.unique(thirds).tolist())


def _are_like_counts(predictions: Predictions) -> bool:
    weight = predictions.weight
    if weight is None or predictions.count is not None or len(weight) > FEW_ROWS:
        return False
    return bool((weight % 1 == 0).all() and weight.mean() > 1)
