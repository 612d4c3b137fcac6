"""What each stage made its folders from. dvc.lock says so too, but `dvc commit` rewrites that."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evenhand.core import config, storage
from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE
from evenhand.core.results import digests_of
from evenhand.core.stage_paths import STAGE_COMMAND
from evenhand.core.tracks import DATA, track_of_stage
from evenhand.data.spec import SPEC_FILE
from evenhand.project.named_files import setting

LINEAGE_FILE, LINEAGE_FORMAT = ".lineage.json", 1
_PROSE = ("description", "source")


class Lineage(storage.Versioned):
    """The hashes of the keys of params.yaml, of what each dataset.yaml sets, and of earlier stages' folders."""

    params: dict[str, str]
    data_sets: dict[str, str]
    folders: dict[str, str]


def record_lineage(stage: str) -> None:
    """What a stage that prepares rows or trains a model does last."""
    track = track_of_stage(stage)
    assert track is not None
    params = config.read_mapping(PARAMS_FILE)
    definitions = config.read_mapping(PIPELINE_FILE).get("stages", {}).values() if PIPELINE_FILE.is_file() else ()
    spec = DATA / str(setting(params, track.name, "dataset")) / SPEC_FILE
    for own in (one for one in definitions if STAGE_COMMAND.findall(str(one.get("cmd"))) == [stage]):
        outs = [Path(out if isinstance(out, str) else next(iter(out))) for out in own.get("outs", [])]
        deps = [dep for dep in map(Path, own.get("deps", [])) if dep == track.prepared or track.models in dep.parents]
        keys = [key for key in own.get("params", []) if isinstance(key, str)]
        lineage = Lineage(
            format=LINEAGE_FORMAT,
            params={key: _digest(setting(params, *key.split("."))) for key in keys},
            data_sets={spec.as_posix(): _spec_digest(spec)} if track.prepared in outs else {},
            folders=digests_of(deps),
        )
        for folder in filter(Path.is_dir, outs):
            storage.write_json(folder / LINEAGE_FILE, lineage)


def changed_since(folder: Path) -> Iterator[str]:
    """The keys and paths that are no longer what the folder was made from."""
    if not (folder / LINEAGE_FILE).is_file():
        return
    lineage = storage.read_versioned(folder / LINEAGE_FILE, LINEAGE_FORMAT, Lineage)
    params = config.read_mapping(PARAMS_FILE)
    now = {key: _digest(setting(params, *key.split("."))) for key in lineage["params"]}
    now |= {name: _spec_digest(Path(name)) for name in lineage["data_sets"] if Path(name).is_file()}
    now |= digests_of(map(Path, lineage["folders"]))
    earlier = lineage["params"] | lineage["data_sets"] | lineage["folders"]
    yield from (name for name, digest in now.items() if digest != earlier[name])


def _spec_digest(path: Path) -> str:
    return _digest({key: value for key, value in config.read_mapping(path).items() if key not in _PROSE})


def _digest(value: Any) -> str:
    """As to DVC, the order of keys is no change, nor is 1.0 for 1."""
    plain = json.loads(json.dumps(value, default=str), parse_int=float)
    return storage.sha256(json.dumps(plain, sort_keys=True).encode())[:16]
