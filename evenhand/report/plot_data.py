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
