"""What `init` does differently where the label is a number."""

import numpy as np

from evenhand.data.columns.numbers import parse_if_numeric, read_numbers
from evenhand.data.table import Table
from evenhand.project.request import Findings, Request
from evenhand.tabular.settings import LINEAR_REGRESSION

# A label with more different numbers than this holds no classes.
MOST_CLASSES = 20
# The first rule's bound, in standard deviations of the label. A gap of 0.1 in a rate of a half is as much.
FIRST_BOUND = 0.2


def choose_task(table: Table, request: Request, findings: Findings) -> str:
    if request.task is not None:
        return request.task
    label = table.column(request.label or "")
    if request.positive is not None or label in map(table.column, [*request.bins, *request.merge]):
        return "classification"
    parsed = parse_if_numeric(table, label)
    if parsed is None or len(np.unique(parsed.values)) <= MOST_CLASSES:
        return "classification"
    findings.infer(f"{label!r} is a quantity, so the model is a regressor. For a yes or no, cut it with --bins.")
    return "regression"


def review_direction(label: str, request: Request, findings: Findings) -> None:
    findings.infer("mitigation is for classes, so the pipeline ends with the baseline and its audit.")
    if request.favourable is None:
        findings.warn(
            f"a high {label!r} is assumed to be good for the person, and the report says so. If it is a harm, the "
            "wrong group will be called worst off: set `favourable` to 0, or else to 1."
        )


def first_settings(table: Table, label: str) -> dict[str, object]:
    """For params.yaml, by dotted path."""
    bound = float(f"{FIRST_BOUND * np.nanstd(read_numbers(table, label)):.1g}")
    rule = f"mean_error={np.format_float_positional(bound, trim='-')}"
    return {"tabular.model.class": LINEAR_REGRESSION, "tabular.audit.require": [rule]}
