"""Results as long tables, for `dvc plots` and spreadsheets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.results import TrackResults
from evenhand.fairness.results import Part
from evenhand.fairness.slicing import slice_name
from evenhand.report.simulation_parts import group_names


def slice_frame(part: Part) -> pd.DataFrame:
    """One row for each slice and metric, in every class and stratum."""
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
    return pd.concat([own, *classes, *strata], ignore_index=True)


def track_frames(results: TrackResults) -> dict[str, pd.DataFrame]:
    if results.track == "simulate":
        return {"curves": curve_frame(results.details)}
    return {"slices": slice_frame(results.details["audit"]), "learning": learning_frame(results.details)}


def learning_frame(details: Mapping[str, Any]) -> pd.DataFrame:
    """A track's learning curves, side by side. A shorter one leaves its last cells at its final value."""
    if "search" in details:
        return pd.DataFrame(details["search"]["curve"], columns=["episode", "reward", "performance", "gap"]).round(6)
    if "debias" in details:
        return pd.DataFrame(details["debias"]["curve"], columns=["step", "right_chance", "flip_chance"]).round(6)
    curves = [pd.DataFrame(one).set_index("update").add_prefix(f"{name}_") for name, one in details["curves"].items()]
    return pd.concat(curves, axis=1).sort_index().ffill().reset_index().round(6)


def curve_frame(details: Mapping[str, Any]) -> pd.DataFrame:
    """One row for each scenario, agent, metric, group and step."""
    deployed = {f"deploy at {one['strength']:g}": one for one in (details["deploy"] or {}).get("strengths", [])}
    rows = []
    for scenario, result in (details["scenarios"] | deployed).items():
        for label, agent in result["agents"].items():
            for metric, found in agent["curves"].items():
                figures = np.array(list(found.values()), dtype=float)
                groups = group_names(result, figures.shape[2]) if figures.ndim == 3 else [""]
                for group, own in zip(groups, np.atleast_3d(figures).T, strict=True):
                    rows += [
                        (scenario, label, metric, group, *one) for one in zip(result["marks"], *own.T, strict=True)
                    ]
    return pd.DataFrame(rows, columns=["scenario", "agent", "metric", "group", "step", "mean", "se", "low", "high"])
