"""Whether a stored result is still that of the data, the model and the rules as they are now.

DVC knows what each stage read. But it overlooks a frozen stage, and `dvc commit` makes it take old outputs for new.
So a result is also held against its own provenance, and against the lineage of the rows and models behind it.
"""

import json
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.core import config, storage
from evenhand.core.console import is_stream
from evenhand.core.errors import InputError, listing
from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE, load_track
from evenhand.core.plugins import import_object
from evenhand.core.results import MONITOR_FILE, Details, Provenance, TrackResults, digests_of
from evenhand.core.tracks import AUDIT, DATA, Track, find_track, track_of_stage
from evenhand.core.version_control import has_stage, paths_in
from evenhand.data.about import SourceAbout
from evenhand.data.spec import SPEC_FILE
from evenhand.messages.notice import Notice
from evenhand.messages.projects import out_of_date, results_unchecked, stages_frozen
from evenhand.project import audited_data, dvc_state
from evenhand.project.dependencies import data_set_files, project_stages, setting

if TYPE_CHECKING:
    from evenhand.fairness.results import Report

_REPRO, _REPRO_ALL = "dvc repro", "dvc repro --force"
LINEAGE_FILE, LINEAGE_FORMAT = ".lineage.json", 1
_PROSE = ("description", "source")


class Lineage(storage.Versioned):
    """The hashes of the keys of params.yaml, of what each dataset.yaml sets, and of earlier stages' folders."""

    params: dict[str, str]
    data_sets: dict[str, str]
    folders: dict[str, str]


def of_results(results: TrackResults[Details], path: Path, *, for_a_page: bool = False) -> Notice | None:
    """Why a track's results at `path` may no longer hold, if there is a reason.

    Outside a project's plots/ they are a record of the past, and stand as they are.
    DVC does not draw a page again merely because a stage was unfrozen, so one is advised to force it.
    """
    track = find_track(results.track)
    if not track.data or not (project := project_of(path, track)):
        return None
    going_there = "" if project.samefile(".") else f"cd {shlex.quote(os.path.relpath(project))} && "
    with chdir(project):
        try:
            frozen, changed, takes_editing = dvc_state.in_workspace(track)
        except InputError as error:
            return results_unchecked(str(error), going_there + _REPRO)
        if frozen:
            again = _REPRO_ALL if for_a_page else _REPRO
            unfreezing = "" if takes_editing else f"{shlex.join(['dvc', 'unfreeze', *frozen])} && "
            return stages_frozen(list(frozen), takes_editing, going_there + unfreezing + again)
        provenance = results.details["provenance"]
        if track == AUDIT:
            own = audited_data.changed_keys(results.details)
            if not (own or changed) and (left_out := audited_data.rows_left_out(going_there)):
                return left_out
        else:
            own = list(_changed_settings(track, provenance))
        made_from = provenance.get("made_from", {})
        # The prepared rows are in every model's lineage, and in the provenance too.
        hash_once = cache(storage.path_digest)
        own = own or list(dict.fromkeys(name for one in made_from for name in changed_since(Path(one), hash_once)))
        if changed:
            return out_of_date(own or list(changed), going_there + _REPRO)
        own = own or [*_changed_data(track, provenance), *_changed_paths(made_from, hash_once)]
        if own:
            return out_of_date(own, going_there + _REPRO_ALL)
        is_watched = provenance["parameters"].get("deployed") and not results.is_shut
        return _of_new_rows(track, going_there, hash_once) if is_watched else None


def _of_new_rows(track: Track, going_there: str, digest_of: Callable[[Path], str]) -> Notice | None:
    """A deployed model's pass on its test rows stands only beside an audit of the rows that are there now."""
    path = track.plots / MONITOR_FILE
    if not (PIPELINE_FILE.is_file() and has_stage("tabular_monitor")):
        return out_of_date([f"{track.name}.deployed"], f"{going_there}evenhand upgrade && {_REPRO}")
    made_from = storage.json_in(path).get("made_from")
    changed = list(_changed_paths(made_from, digest_of)) if made_from else [path.as_posix()]
    frozen, listed, _ = dvc_state.in_workspace(track, path)
    if frozen:
        return stages_frozen(list(frozen), True, going_there + _REPRO)
    if listed or changed:
        return out_of_date(changed or list(listed), going_there + (_REPRO if listed else _REPRO_ALL))
    return None


def of_report(report: "Report", path: Path) -> Notice | None:
    """Why an audit's report at `path` no longer holds, if what it read is still there and has changed."""
    if report["verdict"] is None:
        return None
    provenance = report["provenance"]
    files = {name: digest for name, digest in provenance["files"].items() if not Path(name).is_dir()}
    if not (changed := list(_changed_in(files | provenance.get("made_from", {}), [Path(), path.parent]))):
        return None
    for key, command in {"repair": "repair", "text": "text-eval", "llm": "llm-eval", "raters": "raters"}.items():
        if key in report:
            return out_of_date(changed, f"evenhand {command} ...")
    pred = next(iter(provenance["files"]))
    groups = next((name for name in provenance.get("made_from", {}) if name in changed), str(path))
    return out_of_date(changed, shlex.join(["evenhand", "eval", "--pred", pred, "--groups", groups]))


def record_lineage(script: str, inputs: Iterable[Path] = ()) -> None:
    """Note what a stage made its folders from, with any further `inputs`.

    dvc.lock says so too, but `dvc commit` rewrites that.
    """
    track = track_of_stage(script)
    assert track is not None
    params = config.read_mapping(PARAMS_FILE)
    stages = project_stages()
    spec = DATA / str(setting(params, track.name, "dataset")) / SPEC_FILE
    for own in (stage.definition for stage in stages if stage.script == script):
        outs = list(map(Path, paths_in(own, "outs")))
        deps = [dep for dep in map(Path, own.get("deps", [])) if dep == track.prepared or track.models in dep.parents]
        keys = [key for key in own.get("params", []) if isinstance(key, str)]
        lineage = Lineage(
            format=LINEAGE_FORMAT,
            params={key: _digest(setting(params, *key.split("."))) for key in keys},
            data_sets={spec.as_posix(): _spec_digest(spec)} if track.prepared in outs else {},
            folders=digests_of([*deps, *inputs]),
        )
        for folder in filter(Path.is_dir, outs):
            storage.write_json(folder / LINEAGE_FILE, lineage)


def changed_since(folder: Path, digest_of: Callable[[Path], str] = storage.path_digest) -> Iterator[str]:
    """The keys and paths that are no longer what the folder was made from."""
    if not (folder / LINEAGE_FILE).is_file():
        return
    lineage = storage.read_versioned(folder / LINEAGE_FILE, LINEAGE_FORMAT, Lineage)
    params = config.read_mapping(PARAMS_FILE)
    now = {key: _digest(setting(params, *key.split("."))) for key in lineage["params"]}
    now |= {name: _spec_digest(Path(name)) for name in lineage["data_sets"] if Path(name).is_file()}
    earlier = lineage["params"] | lineage["data_sets"]
    yield from (name for name, digest in now.items() if digest != earlier[name])
    yield from _changed_paths(lineage["folders"], digest_of)


def refuse_other_data(track: Track, earlier: SourceAbout, now: SourceAbout) -> None:
    """For a stage that reads the data set again, and goes by places in the rows that were split."""
    changed = [name for name in now["files"] | earlier["files"] if now["files"].get(name) != earlier["files"].get(name)]
    changed += [name for name in changed_since(track.prepared) if Path(name).name == SPEC_FILE]
    if changed or earlier["name"] != now["name"]:
        raise InputError(
            f"{listing(changed or [now['name']])} is not what the model was trained on. Unfreeze any frozen stage, "
            f"and run `{_REPRO_ALL}`."
        )


def _changed_paths(digests: Mapping[str, str], digest_of: Callable[[Path], str]) -> Iterator[str]:
    return (name for name, digest in digests.items() if Path(name).exists() and digest_of(Path(name)) != digest)


def project_of(path: Path, track: Track) -> Path | None:
    for place in (Path.cwd(), *path.absolute().parents, *path.resolve().parents):
        if (place / PARAMS_FILE).is_file() and (place / track.results).resolve() == path.resolve():
            return place
    return None


def _changed_in(digests: Mapping[str, str], folders: Iterable[Path]) -> Iterator[str]:
    """The names that are found in the folders, but nowhere with their hash. A pipe can't be read again."""
    for name, digest in digests.items():
        found = {(folder / name).resolve() for folder in folders if not is_stream(folder / name)}
        if _differs(digest, filter(Path.exists, found)):
            yield name


def _differs(digest: str, paths: Iterable[Path]) -> bool:
    found = set(map(storage.path_digest, paths))
    return bool(found) and digest not in found


def _changed_data(track: Track, provenance: Provenance) -> Iterator[str]:
    """A reader of the user's own is known by the hash of its table, and not of any file."""
    params = config.read_mapping(PARAMS_FILE)
    folder = DATA / str(setting(params, track.name, "dataset"))
    if not (folder / SPEC_FILE).is_file() or config.read_mapping(folder / SPEC_FILE).get("reader", "files") != "files":
        return
    files: dict[str, list[Path]] = {}
    for path in data_set_files(track.name)(params):
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            files.setdefault(file.name, []).append(file)
    yield from (name for name, digest in provenance["files"].items() if _differs(digest, files.get(name, [])))


def _changed_settings(track: Track, provenance: Provenance) -> Iterator[str]:
    """Both are read as settings, so that a key which the results lack has its default."""
    kind, stored = import_object(track.settings), dict(provenance["parameters"])
    settings, seed = load_track(kind, track.name)
    if stored.pop("seed", seed) != seed:
        yield "seed"
    try:
        earlier = config.parse(kind, stored, str(track.results))
    except InputError:
        yield track.name
    else:
        yield from _differing_keys(earlier.model_dump(mode="json"), settings.model_dump(mode="json"), track.name)


def _differing_keys(earlier: Any, now: Any, key: str) -> Iterator[str]:
    if isinstance(earlier, dict) and isinstance(now, dict) and earlier.keys() == now.keys():
        for name in now:
            yield from _differing_keys(earlier[name], now[name], f"{key}.{name}")
    elif earlier != now:
        yield key


def _spec_digest(path: Path) -> str:
    return _digest({key: value for key, value in config.read_mapping(path).items() if key not in _PROSE})


def _digest(value: Any) -> str:
    """As to DVC, the order of keys is no change, nor is 1.0 for 1."""
    plain = json.loads(json.dumps(value, default=str), parse_int=float)
    return storage.sha256(json.dumps(plain, sort_keys=True).encode())[:16]
