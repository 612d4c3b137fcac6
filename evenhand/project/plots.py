"""What `dvc plots diff` sets side by side for experiments. All of it is about the validation rows."""

import json
from typing import Any

import pandas as pd

from evenhand.core.results import TrackResults
from evenhand.core.tracks import METRICS, Ranked, find_track
from evenhand.data.io.export import write_csv

# DVC's own scatter starts both axes at zero, where all runs fall on one spot. This one is kept in git, since DVC can
# draw no plot at all while a template is missing.
TEMPLATE = METRICS / "trade_off.vl.json"
_AXIS = {"type": "quantitative", "scale": {"zero": False}, "axis": {"format": ".3f"}}
_VEGA_LITE = {
    "$schema": "https://vega.github.io/schema/vega-lite/v5.json",
    "data": {"values": "<DVC_METRIC_DATA>"},
    "title": "<DVC_METRIC_TITLE>",
    "facet": {"column": {"field": "figures", "title": None, "header": {"labelOrient": "bottom"}}},
    "resolve": {"scale": {"x": "independent", "y": "independent"}},
    "spec": {
        "width": 300,
        "height": 300,
        "mark": {"type": "point", "filled": True, "size": 90, "tooltip": {"content": "data"}},
        "encoding": {
            "x": {"field": "<DVC_METRIC_X>", **_AXIS},
            "y": {"field": "<DVC_METRIC_Y>", **_AXIS},
            "color": "<DVC_METRIC_COLOR>",
        },
    },
}
TEMPLATE_TEXT = json.dumps(_VEGA_LITE, indent=1) + "\n"


def write_plots(results: TrackResults[Any], ranked: Ranked | None) -> None:
    """The trade-off has the first rule's figure, or else the track's gap. Runs on other rows get their own panel."""
    details, folder = results.details, find_track(results.track).plots
    ranked = ranked or results.ranked
    assert ranked is not None
    rules = details["rules"].get("validation", {}).get(ranked.model, {})
    gap = next((name for name in rules if not name.endswith("_verdict")), ranked.gap)
    figures = results.shown_figures(ranked)
    point = {
        "fairness": figures.get(gap),
        "performance": figures.get(ranked.performance),
        "figures": f"{ranked.performance} against {gap}, on rows {details['validation_rows'][:6]}",
    }
    write_csv(folder / "trade_off.csv", pd.DataFrame([point]))
    if "validation_rates" in details:
        rates = pd.DataFrame(details["validation_rates"], columns=["group", "value", "low", "high"])
        write_csv(folder / "rates.csv", rates.round(6))
