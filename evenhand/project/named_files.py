"""The files that a stage reads because params.yaml or a dataset.yaml names them.

Settings are taken as written, and a slip in them is left for the stage to report.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from evenhand.core import config
from evenhand.core.plugins import importing_from
from evenhand.core.tracks import DATA, SIMULATION_FILES, TRACKS
from evenhand.data.spec import SPEC_FILE
from evenhand.project.local_modules import plug_in_files

Params = dict[str, Any]
Finder = Callable[[Params], Iterable[Path]]


def setting(value: Any, *keys: str) -> Any:
    """What lies under the keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _texts(value: Any) -> Iterator[str]:
    """Every text in a setting, however deep."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _paths(value: Any, folder: Path) -> list[Path]:
    """For a setting that holds paths."""
    paths = (folder / os.path.expanduser(text) for text in _texts(value) if text)  # noqa: PTH111 (it never raises)
    return list(filter(os.path.exists, paths))


def _free_form(value: Any, folder: Path, *kinds: str) -> Iterator[Path]:
    """For a plug-in's settings, where any text may name a file or code. Without a slash, a folder's name is chance."""
    for text in _texts(value):
        yield from (path for path in _paths(text, folder) if path.is_file() or ("/" in text and text.strip("/.")))
        for kind in kinds:
            yield from plug_in_files(kind, text)


def data_set_files(track: str) -> Finder:
    def find(params: Params) -> Iterator[Path]:
        folder = DATA / str(setting(params, track, "dataset"))
        if not (folder / SPEC_FILE).is_file():
            return
        spec = config.read_mapping(folder / SPEC_FILE)
        yield from _paths(spec.get("path"), folder)
        items = spec.get("items")
        yield from _paths(items if isinstance(items, str) else setting(items, "path"), folder)
        for words in (setting(spec, "swap", key) for key in ("pairs", "terms")):
            if isinstance(words, str):
                yield from _paths(words, folder)
        yield from _free_form(spec.get("reader"), folder, "sources")
        # Evenhand hands these on as they are, so a reader may take them from either place.
        for base in (folder, Path()):
            yield from _free_form(spec.get("reader_params"), base)

    return find


def _metrics(track: str) -> Finder:
    def find(params: Params) -> Iterator[Path]:
        for text in _texts([setting(params, track, "audit", key) for key in ("metrics", "require")]):
            yield from plug_in_files("metrics", re.split("[<>=≤≥]", text)[0].strip())

    return find


def _classifier(params: Params) -> Iterable[Path]:
    return _free_form(setting(params, "tabular", "model"), Path(), "models")


def _objective(params: Params) -> Iterable[Path]:
    return plug_in_files("rewards", str(setting(params, "tabular", "reweigh", "objective")))


def _text_model(params: Params) -> Iterable[Path]:
    return _paths(setting(params, "text", "model", "name"), Path())


def _scenarios(params: Params) -> Iterable[Path]:
    kinds = ("environments", "agents", "simulation_metrics", "simulation_rewards")
    with importing_from(SIMULATION_FILES):
        return list(_free_form(setting(params, "simulate", "scenarios"), SIMULATION_FILES, *kinds))


def _deployed(params: Params) -> Iterable[Path]:
    return _paths(setting(params, "simulate", "deploy", "models"), Path())


FINDERS: dict[str, list[Finder]] = {
    "tabular_prepare": [data_set_files("tabular")],
    "tabular_baseline": [_classifier],
    "tabular_reweigh": [_classifier, _objective],
    "tabular_frontier": [_classifier, _objective],
    "tabular_evaluate": [_classifier, _objective, _metrics("tabular")],
    "recommend_prepare": [data_set_files("recommend")],
    "recommend_evaluate": [_metrics("recommend")],
    "text_prepare": [data_set_files("text")],
    "text_baseline": [_text_model],
    "text_evaluate": [_metrics("text")],
    "text_analyze": [_text_model],
    "simulate": [_scenarios],
    "simulate_deploy": [_classifier, _deployed],
}
FINDERS |= {name: [data_set_files(name), _metrics(name)] for name, track in TRACKS.items() if track.run}


def named_files(stage: str, params: Params) -> list[Path]:
    return [path for find in FINDERS.get(stage, []) for path in find(params)]
