"""Geometry for the page's interval plots. The browser draws them, so any script and any length of name works."""

import math
from typing import Any

from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS
from evenhand.report.parts import Part, gap_entry, slices_by

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555"]
BEFORE, AFTER = "#E69F00", "#0072B2"
FOUR_FIFTHS = 0.8


class Axis:
    def __init__(self, figures: list[Part], mark: float | None = None) -> None:
        ends = [found[end] for found in figures if found["value"] is not None for end in ("low", "high")]
        ends += [] if mark is None else [mark]
        low, high = min(ends, default=0.0), max(ends, default=1.0)
        step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, math.inf) if high - low <= 5 * step)
        first = math.floor(low / step + 1e-9)
        self.ticks = [index * step for index in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
        self.mark = mark

    def at(self, value: float) -> str:
        return f"{100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]):.2f}%"


def interval_plot(part: Part, metric: str) -> dict[str, Any]:
    """One metric's slices, by grouping, each with the earlier model's figure where there is one."""
    earlier, groups = part.get("against"), []
    for by in (entry["by"] for entry in part["parity"]):
        rows = [{"entry": entry, "after": entry["metrics"][metric], "before": None} for entry in slices_by(part, by)]
        for row, entry in zip(rows, slices_by(earlier, by) if earlier else [], strict=False):
            row["before"] = entry["metrics"][metric]
        gaps = [gap_entry(one, metric, by) if one and metric not in IMPACT_RATIOS else None for one in (earlier, part)]
        groups.append({"by": by, "rows": rows, "gap_before": gaps[0], "gap": gaps[1]})
    figures = [row[model] for one in groups for row in one["rows"] for model in ("before", "after") if row[model]]
    mark = 0.0 if metric == "calibration_gap" else FOUR_FIFTHS if metric in IMPACT_RATIOS else None
    return {"metric": metric, "groups": groups, "axis": Axis(figures, mark)}
