"""An audit as data frames and a figure, for notebooks, spreadsheets and `dvc plots`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from evenhand.core.errors import InputError, did_you_mean
from evenhand.fairness.measuring.reference import find_attribute
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS, METRICS
from evenhand.fairness.results import Audit, Figure, PairName, Part, Period, Slice, SliceResult
from evenhand.fairness.slicing import NAMED, slice_name
from evenhand.report.favourable import as_shown
from evenhand.report.parts import available, finest_grouping, key_metrics, of_slices, slice_entry, slices_by

if TYPE_CHECKING:
    import matplotlib.figure


MOST_PANELS = 3


def _with_values(part: Part) -> list[str]:
    metrics = of_slices(available(part))
    return metrics + [ratio for ratio, metric in IMPACT_RATIOS.items() if metric in metrics]


def group_frame(audit: Audit) -> pd.DataFrame:
    by = finest_grouping(audit)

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
    names = _listed(metrics) or of_slices(key_metrics(audit, part))[:MOST_PANELS]
    if between := [name for name in names if name not in of_slices(names)]:
        raise InputError(f"{between[0]} is between two groups, so no group has a value to plot. It is under `gaps`.")
    if unknown := [name for name in names if name not in _with_values(part)]:
        raise InputError(f"this report has no {unknown[0]!r}. {did_you_mean(unknown[0], _with_values(part))}")
    chosen = {find_attribute(name, [*audit["sensitive"], NAMED]) for name in _listed(by)}
    grouping = [name for name in (*audit["sensitive"], NAMED) if name in chosen] or finest_grouping(audit)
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


# An audit as a long table, for `dvc plots` and spreadsheets.


def slice_frame(part: Part) -> pd.DataFrame:
    """One row for each slice and metric, in every class, stratum and stage."""
    own = pd.DataFrame(
        _line(entry["slice"], entry["rows"], name, found)
        | ({"estimate": entry["estimated"]} if "estimated" in entry else {})
        for entry in _all_slices(part)
        for name, found in entry["metrics"].items()
        if not METRICS[name].is_of_pairs
    )
    classes = [slice_frame(one).assign(**{"class": one["class"]}) for one in part.get("classes", [])]
    strata = [slice_frame(one).assign(stratum=one["stratum"]) for one in part.get("strata", [])]
    stages = [slice_frame(one).assign(stage=one["stage"]) for one in part.get("stages", [])]
    return pd.concat(
        [own, *_distance_frames(part), *_contrast_frames(part), *classes, *strata, *stages], ignore_index=True
    )


def audit_frame(audit: Audit) -> pd.DataFrame:
    """The figures of all rows, and then those of any periods."""
    return pd.concat([slice_frame(audit), *map(_period_frame, audit.get("periods", []))], ignore_index=True)


def _period_frame(period: Period) -> pd.DataFrame:
    frame = slice_frame(period)
    if "labelled" in period:
        frames = [one for one in (frame, slice_frame(period["labelled"])) if len(one)]
        both = pd.concat(frames, ignore_index=True).sort_values("value", key=pd.isna, kind="stable")
        names = both.columns.difference(["rows", "value", "low", "high", "reason"])
        frame = both.drop_duplicates(list(names)).sort_index()
    return frame.assign(period=period["period"])


def _all_slices(part: Part) -> list[SliceResult]:
    """An estimated slice comes once for each estimator."""
    known = [entry for entry in part["slices"] if "estimated" not in entry]
    return known + [entry for summary in part.get("estimates", {}).values() for entry in summary["slices"]]


def _distance_frames(part: Part) -> Iterator[pd.DataFrame]:
    """Each grouping's distribution gap, as its widest pair: one slice `against` the other."""
    if gaps := [gap for gap in part["gaps"] if METRICS[gap["metric"]].is_of_pairs and "lowest" in gap]:
        yield pd.DataFrame(
            _line(gap["lowest"], slice_entry(part, gap["lowest"])["rows"], gap["metric"], gap["range"])
            | {"against": slice_name(gap["highest"])}
            for gap in gaps
        )


def _contrast_frames(part: Part) -> Iterator[pd.DataFrame]:
    """Pooled and adjusted gaps, each of a slice `against` another."""
    found: list[tuple[PairName, str, Figure]] = []
    for pooled in part.get("pooled", []):
        found += [(pooled, "pooled_difference", pooled["difference"]), (pooled, "pooled_ratio", pooled["ratio"])]
    for adjusted in part.get("adjusted", []):
        found.append((adjusted, "adjusted_difference", adjusted["difference"]))
        found += [(adjusted, "adjusted_percent", adjusted["percent"])] if "percent" in adjusted else []
    if found:
        rows = {tuple(entry["slice"].items()): entry["rows"] for entry in part["slices"]}
        yield pd.DataFrame(
            _line(pair["slice"], rows[tuple(pair["slice"].items())], f"{pair['metric']}_{kind}", figure)
            | {"against": slice_name(pair["against"])}
            for pair, kind, figure in found
        )


def _line(values: Slice, rows: int, metric: str, found: Figure) -> dict[str, object]:
    ends = {"value": found["value"], "low": found["low"], "high": found["high"], "reason": found.get("reason")}
    return {"by": " × ".join(values), "slice": slice_name(values), "rows": rows, "metric": metric, **ends}
