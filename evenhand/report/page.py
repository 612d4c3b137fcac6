"""One self-contained HTML page, for an audit or for the pipeline's tracks."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand.core.errors import printable
from evenhand.core.results import TrackResults, Verdict
from evenhand.fairness.doubts import combine
from evenhand.fairness.metrics.catalogue import CRITERIA
from evenhand.fairness.results import Report
from evenhand.fairness.slicing import slice_name
from evenhand.report import charts, parts, sentences, simulation_parts, wording
from evenhand.report.change_sentences import WIDER, change_sentences
from evenhand.report.text_sentences import swap_sentences
from evenhand.report.track_sentences import aimed_metric, track_sentences
from evenhand.report.verdict_sentences import VERDICTS, requirement_sentences

TRACK_TITLES = {
    "tabular": "Tabular classifier",
    "recommend": "Recommender",
    "text": "Text classifier",
    "simulate": "Long-run simulations",
}


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("evenhand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals |= {
        "charts": charts,
        "parts": parts,
        "sentences": sentences,
        "words": wording,
        "simulated": simulation_parts,
    }
    environment.globals |= {
        "CRITERIA": CRITERIA,
        "VERDICTS": VERDICTS,
        "requirement_sentences": requirement_sentences,
        "WIDER": WIDER,
        "change_sentences": change_sentences,
        "swap_sentences": swap_sentences,
        "aimed_metric": aimed_metric,
    }
    environment.filters |= {
        "number": wording.number,
        "interval": wording.interval,
        "name": slice_name,
        "count": lambda value: f"{value:,.0f}",
        "titled": lambda name: wording.sentence_case(wording.TITLES[name]),
        "setting": lambda value: json.dumps(value, ensure_ascii=False),
    }
    return environment.get_template(template).render(**values)


def audit_page(report: Report) -> str:
    return _render("audit_page.html", report=report, verdict=report["verdict"])


def overall_verdict(tracks: Sequence[TrackResults]) -> Verdict | None:
    verdicts = [track.verdict for track in tracks if track.verdict]
    return combine(verdicts) if verdicts else None


def tracks_page(tracks: Sequence[tuple[TrackResults, Path]]) -> str:
    """Each track comes with the folder of its figures."""

    def images(folder: Path) -> dict[str, str]:
        files = folder.rglob("*.png")
        return {path.stem: f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}" for path in files}

    views = [
        vars(track)
        | {"title": TRACK_TITLES[track.track], "verdict": track.verdict}
        | {"sentences": track_sentences(track), "images": images(folder)}
        for track, folder in tracks
    ]
    return _render("tracks_page.html", tracks=views, verdict=overall_verdict([track for track, _ in tracks]))
