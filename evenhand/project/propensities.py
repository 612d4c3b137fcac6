"""Which column of a log holds the chance with which each action was offered."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns import vocabulary
from evenhand.data.columns.numbers import is_numeric, parse_numbers
from evenhand.data.table import Table, column_key
from evenhand.project.request import Findings
from evenhand.recommend.propensities import misfit

# The whole name must fit: churn_propensity is some model's score of the customer, and so a feature.
_LOGGING = "(logged|logging|policy|behaviou?r|action|selection|assignment|treatment|offer)"
_PLAIN_NAME = re.compile(
    rf"{_LOGGING}*(propensity|propensities|propensityscores?|pscore)|{_LOGGING}+prob(ability)?|p(rob)?action"
)
_HINTS = frozenset({"chance", "ips", "ipw", "likelihood", "p", "pi", "prob", "proba", "probability", "ps", "pscore"})


def find_propensity(table: Table, names: Sequence[str], findings: Findings) -> str | None:
    """Among the columns that would be features, where it would give the action away."""
    parsed = {name: parse_numbers(table, name) for name in names}
    numbers = {name: column.values for name, column in parsed.items() if is_numeric(column)}
    chances = [name for name, values in numbers.items() if _are_chances(values)]
    plain = [name for name in numbers if _PLAIN_NAME.fullmatch(column_key(name))]
    if len(plain) == 1 and plain[0] in chances:
        findings.infer(f"{plain[0]!r} is the propensity: the chance with which the logged action was offered.")
        return plain[0]
    if doubtful := plain or [name for name in numbers if _hints_at_it(name, name in chances)]:
        quoted = shlex.quote(doubtful[0])
        raise InputError(
            f"{listing(doubtful)} may be the log's propensity: the chance, above 0 and at most 1, with which the "
            f"logged action was offered. Give --propensity {quoted} if so, --numeric {quoted} if it is a feature, "
            f"or --drop {quoted}."
        )
    findings.infer("no column is named as the propensity, so propensities will be estimated from the features.")
    if chances:
        findings.warn(f"features between 0 and 1: {listing(chances)}. If one is the log's chance, set `propensity`.")
    return None


def _are_chances(values: np.ndarray) -> bool:
    present = values[~np.isnan(values)]
    are_in_range = ((present >= 0) & (present <= 1)).all()
    return bool(are_in_range and (present % 1 != 0).any())


def _hints_at_it(name: str, holds_chances: bool) -> bool:
    return "propens" in column_key(name) or (holds_chances and not _HINTS.isdisjoint(vocabulary.words(name)))


def review_propensity(name: str, outcomes: pd.DataFrame, findings: Findings) -> None:
    if any(misfit(outcomes)):
        findings.warn(
            f"{name!r} does not fit how often each action occurs. It must be the chance of the action in its own row; "
            "if it is anything else, remove `propensity` and list the column under `drop`."
        )
