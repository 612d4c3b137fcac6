"""An audit as a long table, for `dvc plots` and spreadsheets."""

import pandas as pd

from evenhand.fairness.results import Part
from evenhand.fairness.slicing import slice_name


def slice_frame(part: Part) -> pd.DataFrame:
    """One row for each slice and metric, in every class, stratum and stage."""
    own = pd.DataFrame(
        {
            "by": " × ".join(entry["slice"]),
            "slice": slice_name(entry["slice"]),
            "rows": entry["rows"],
            "metric": name,
            "value": found["value"],
            "low": found["low"],
            "high": found["high"],
            "reason": found.get("reason"),
        }
        for entry in part["slices"]
        for name, found in entry["metrics"].items()
    )
    classes = [slice_frame(one).assign(**{"class": one["class"]}) for one in part.get("classes", [])]
    strata = [slice_frame(one).assign(stratum=one["stratum"]) for one in part.get("strata", [])]
    stages = [slice_frame(one).assign(stage=one["stage"]) for one in part.get("stages", [])]
    return pd.concat([own, *classes, *strata, *stages], ignore_index=True)
