"""Results as long tables, for `dvc plots` and spreadsheets."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from evenhand.fairness.slicing import slice_name


def slice_frame(report: Mapping[str, Any]) -> pd.DataFrame:
    """One row for each slice and metric, in every class and stratum."""
    frames = [
        pd.DataFrame(
            {"by": " × ".join(entry["slice"]), "slice": slice_name(entry["slice"]), "rows": entry["rows"]}
            | {"metric": name, "value": found["value"], "low": found["low"], "high": found["high"]}
            | {"reason": found.get("reason")}
            for entry in report["slices"]
            for name, found in entry["metrics"].items()
        )
    ]
    for key, parts in (("class", "classes"), ("stratum", "strata")):
        frames += [slice_frame(part).assign(**{key: part[key]}) for part in report.get(parts, [])]
    return pd.concat(frames, ignore_index=True)


def learning_frame(details: Mapping[str, Any]) -> pd.DataFrame:
    """A track's learning curves, side by side. A shorter one leaves its last cells at its final value."""
    if "search" in details:
        return pd.DataFrame(details["search"]["curve"], columns=["episode", "reward", "performance", "gap"]).round(6)
    curves = [pd.DataFrame(one).set_index("update").add_prefix(f"{name}_") for name, one in details["curves"].items()]
    return pd.concat(curves, axis=1).sort_index().ffill().reset_index().round(6)
