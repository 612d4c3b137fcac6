"""What `dvc plots` draws: its templates, and the validation figures that it sets side by side for experiments."""

from pathlib import Path
from typing import Any

import pandas as pd

from evenhand.core.results import TrackResults
from evenhand.core.tracks import METRICS, Ranked, find_track
from evenhand.data.io.export import write_csv


def templates_for(pipeline: str) -> dict[Path, str]:
    """The Vega-Lite templates that the text of a dvc.yaml names, by their places in a project.

    DVC's own start both axes at zero, and draw no interval. Ours are kept in git, since DVC can draw no plot at all
    while one is missing.
    """
    places = {METRICS / file.name: file for file in sorted(Path(__file__).with_name("templates").glob("*.vl.json"))}
    return {place: file.read_text("utf-8") for place, file in places.items() if place.as_posix() in pipeline}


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
