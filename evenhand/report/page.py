"""One self-contained HTML page, for an audit or for the pipeline's tracks."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand.core.errors import printable
from evenhand.core.results import TrackResults
from evenhand.fairness.metrics import CRITERIA
from evenhand.fairness.slicing import slice_name
from evenhand.fairness.verdicts import combine
from evenhand.report import charts, parts, sentences, wording
from evenhand.report.change_sentences import WIDER, change_sentences
from evenhand.report.track_sentences import aimed_metric, track_sentences

TRACK_TITLES = {"tabular": "Tabular classifier", "recommend": "Recommender"}


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("evenhand.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals |= {"charts": charts, "parts": parts, "sentences": sentences, "words": wording}
    environment.globals |= {
        "CRITERIA": CRITERIA,
        "WIDER": WIDER,
        "change_sentences": change_sentences,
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


def audit_page(report: parts.Part) -> str:
    return _render("audit_page.html", report=report, verdict=report["verdict"])


def overall_verdict(tracks: Sequence[TrackResults]) -> str | None:
    verdicts = [verdict for track in tracks if (verdict := track.details["audit"]["verdict"])]
    return combine(verdicts) if verdicts else None


def tracks_page(tracks: Sequence[TrackResults], plots: Path) -> str:
    """`plots` holds a folder of figures for each track."""

    def images(track: str) -> dict[str, str]:
        files = (plots / track).glob("*.png")
        return {path.stem: f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}" for path in files}

    views = [
        vars(track)
        | {"title": TRACK_TITLES[track.track], "sentences": track_sentences(track), "images": images(track.track)}
        for track in tracks
    ]
    return _render("tracks_page.html", tracks=views, verdict=overall_verdict(tracks))
