"""An audit as a notebook shows it: small data frames, a figure, and a few lines of HTML."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from evenhand.core.errors import InputError, did_you_mean
from evenhand.fairness.measuring.reference import find_attribute
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS
from evenhand.fairness.results import Audit, Part
from evenhand.fairness.slicing import NAMED
from evenhand.report.favourable import as_shown
from evenhand.report.parts import available, key_metrics, slices_by

if TYPE_CHECKING:
    import matplotlib.figure

MOST_PANELS = 3


def _finest_grouping(audit: Audit) -> list[str]:
    return audit["sensitive"] or [NAMED]


def _with_values(part: Part) -> list[str]:
    metrics = available(part)
    return metrics + [ratio for ratio, metric in IMPACT_RATIOS.items() if metric in metrics]


def group_frame(audit: Audit) -> pd.DataFrame:
    by = _finest_grouping(audit)

    def of(part: Part) -> pd.DataFrame:
        metrics = _with_values(part)
        records = [
            {"rows": entry["rows"]} | {name: entry["metrics"][name]["value"] for name in metrics}
            for entry in slices_by(part, by)
        ]
        groups = pd.DataFrame([entry["slice"] for entry in slices_by(part, by)], columns=by).set_index(by).index
        return pd.DataFrame(records, groups, ["rows", *metrics]).astype(dict.fromkeys(metrics, float))

    if "classes" in audit:
        return pd.concat({part["class"]: of(part) for part in audit["classes"]}, names=["class"])
    return of(audit)


def overall_frame(audit: Audit) -> pd.DataFrame:
    figures = {name: found for name, found in audit["overall"].items() if found["value"] is not None}
    return pd.DataFrame.from_dict(figures, "index", columns=["value", "low", "high"]).rename_axis("metric")


def plot(
    audit: Audit, metrics: str | Sequence[str] | None, by: str | Sequence[str] | None, of_class: object
) -> "matplotlib.figure.Figure":
    from evenhand.report.figures import slices_figure, styled

    audit = as_shown(audit)
    part, title = _part(audit, of_class)
    names = _listed(metrics) or key_metrics(audit, part)[:MOST_PANELS]
    if unknown := [name for name in names if name not in _with_values(part)]:
        raise InputError(f"this report has no {unknown[0]!r}. {did_you_mean(unknown[0], _with_values(part))}")
    chosen = {find_attribute(name, [*audit["sensitive"], NAMED]) for name in _listed(by)}
    grouping = [name for name in (*audit["sensitive"], NAMED) if name in chosen] or _finest_grouping(audit)
    if not (entries := slices_by(part, grouping)):
        raise InputError("this report has no such groups to plot.")
    models = {"before": part["against"], "after": part} if "against" in part else {"": part}
    with styled(value for entry in entries for value in entry["slice"].values()):
        return slices_figure(audit, models, names, grouping, title)


def _part(audit: Audit, of_class: object) -> tuple[Part, str]:
    classes = {part["class"]: part for part in audit.get("classes", [])}
    if of_class is None and (audit["gaps"] or not classes):
        return audit, "All rows"
    name = next(iter(classes)) if of_class is None else str(of_class)
    if name not in classes:
        raise InputError(f"this report has no class {name!r}. {did_you_mean(name, classes)}")
    return classes[name], f"{name} against the other classes"


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])
