"""An audit as a long table, for `dvc plots` and spreadsheets."""

from collections.abc import Iterator

import pandas as pd

from evenhand.fairness.results import Audit, Figure, PairName, Part, Period, Slice, SliceResult
from evenhand.fairness.slicing import slice_name


def slice_frame(part: Part) -> pd.DataFrame:
    """One row for each slice and metric, in every class, stratum and stage."""
    own = pd.DataFrame(
        _line(entry["slice"], entry["rows"], name, found)
        | ({"estimate": entry["estimated"]} if "estimated" in entry else {})
        for entry in _all_slices(part)
        for name, found in entry["metrics"].items()
    )
    classes = [slice_frame(one).assign(**{"class": one["class"]}) for one in part.get("classes", [])]
    strata = [slice_frame(one).assign(stratum=one["stratum"]) for one in part.get("strata", [])]
    stages = [slice_frame(one).assign(stage=one["stage"]) for one in part.get("stages", [])]
    return pd.concat([own, *_contrast_frames(part), *classes, *strata, *stages], ignore_index=True)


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
