"""The one definition of the pipeline: this repository's dvc.yaml, params.yaml and stages/. A wheel carries copies."""

import io
import runpy
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError, did_you_mean
from evenhand.core.params import TRACKS

TRACK_NAMES = tuple(paths.track for paths in TRACKS)
_CODE = ("evenhand/", "stages/")


def definition_folder() -> Path:
    packaged = Path(__file__).with_name("pipeline")
    return packaged if packaged.is_dir() else Path(__file__).parents[2]


def run_stage(name: str, arguments: Sequence[str]) -> Any:
    scripts = {path.stem: path for path in (definition_folder() / "stages").glob("[a-z]*.py")}
    if name not in scripts:
        raise InputError(f"there is no stage {name!r}. {did_you_mean(name, sorted(scripts))}")
    sys.argv = [name, *arguments]
    return runpy.run_path(str(scripts[name]))["main"]()


def _edited(name: str) -> tuple[Any, Any]:
    """A file with its comments and layout, and what writes it back."""
    from ruamel.yaml import YAML

    yaml = YAML()
    yaml.width, yaml.preserve_quotes = 200, True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda self, _: self.represent_scalar("tag:yaml.org,2002:null", "null")
    )

    def text(content: Any) -> str:
        yaml.dump(content, buffer := io.StringIO())
        return buffer.getvalue()

    return yaml.load(definition_folder() / name), text


def dvc_yaml(tracks: Sequence[str]) -> str:
    """The chosen tracks' stages. They run the installed Evenhand, so they depend on no code."""
    content, text = _edited("dvc.yaml")
    absent = [track for track in TRACK_NAMES if track not in tracks]
    gone = [f"plots/{track}/" for track in absent]
    for name in list(content["stages"]):
        stage = content["stages"][name]
        stage = stage.get("do", stage)
        if name.partition("_")[0] in absent or any(
            f"models/{track}/" in path for track in absent for path in stage["deps"]
        ):
            gone += [out for out in stage["outs"] if isinstance(out, str)]
            del content["stages"][name]
            continue
        stage["cmd"] = stage["cmd"].replace("python -m stages.", "evenhand stage ")
        stage["deps"] = [path for path in stage["deps"] if not path.startswith((*_CODE, *gone))]
    content["plots"] = [plot for plot in content["plots"] if not any(path in str(plot) for path in gone)]
    return text(content)


def params_yaml(tracks: Sequence[str], changes: Mapping[str, Any]) -> str:
    """`changes` are keyed by dotted path. A changed key keeps its comment."""
    content, text = _edited("params.yaml")
    for track in set(TRACK_NAMES) - set(tracks):
        del content[track]
    for path, value in changes.items():
        *sections, key = path.split(".")
        place = content
        for section in sections:
            place = place[section]
        if isinstance(value, list):
            place[key][:] = value
        else:
            place[key] = value
    return text(content)
