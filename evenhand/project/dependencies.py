"""Keeps the `deps` in dvc.yaml complete.

DVC can't make a dependency of a setting that is only sometimes a path, or that lies in a dataset.yaml. So each stage
that reads such files lists them itself, on lines that carry a mark. Other lines are never touched.
"""

import ast
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from sysconfig import get_path
from typing import Any

from evenhand.core import config, plugins, storage
from evenhand.core.console import show_notes
from evenhand.core.errors import OWN_PACKAGE, InputError
from evenhand.core.model_store import MODEL_SUFFIXES
from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE
from evenhand.core.plugins import importing_from
from evenhand.core.tracks import AUDIT, DATA, REWARD, SIMULATION_FILES, TRACKS, Track, track_of_stage
from evenhand.core.version_control import Stage, paths_in, stages_in
from evenhand.data.spec import SPEC_FILE
from evenhand.messages.projects import files_unwatched, inputs_listed
from evenhand.project.round_trip import EditedYaml

_MARK = "named in the settings; kept up to date by Evenhand"
CODE = ("evenhand/", "stages/")
_GATE = "gate"
Params = dict[str, Any]
Finder = Callable[[Params], Iterable[Path]]


def declare_inputs(stage: str) -> None:
    """List the files that a stage is about to read.

    DVC has read dvc.yaml by now, so it records a new line by running the stage again.
    """
    if added := update_dependencies([stage]):
        show_notes([inputs_listed(added, stage)])
    if config.read_mapping(PARAMS_FILE).get("gate") and (added := update_dependencies([_GATE])):
        # This run would skip the gate, and succeed.
        raise InputError(files_unwatched(added, "dvc repro"))


def update_dependencies(scripts: Collection[str] | None = None) -> list[str]:
    """Rewrite the marked lines of these stages, or of all, and return the paths that were added.

    The gate needs its own, and they count, only while a stage is frozen.
    """
    if not PIPELINE_FILE.is_file():
        return []
    pipeline = EditedYaml(PIPELINE_FILE)
    params = config.read_mapping(PARAMS_FILE)
    stages = stages_in(pipeline.content)
    added, is_changed = [], False
    for _, script, definition in stages:
        if script not in (scripts or (*FINDERS, _GATE)) or "deps" not in definition:
            continue
        deps = definition["deps"]
        marked = _marked(deps)
        if script == _GATE:
            wanted = _unwatched(*_behind_the_gate(stages, params)) if params.get("gate") else []
        else:
            wanted = _unwatched(_named(script, params), [_as_path(dep, params) for dep in deps if dep not in marked])
        _refuse_own_outputs(wanted, definition, params)
        lines = [str(path).replace("${", r"\${") for path in wanted]
        if set(lines) == set(marked):
            continue
        remove_marked(deps)
        deps.fa.set_block_style()
        for line in lines:
            deps.append(line)
            deps.yaml_add_eol_comment(_MARK, len(deps) - 1, column=0)
        if script != _GATE or any(stage.definition.get("frozen") for stage in stages):
            added += [line for line in lines if line not in marked]
        is_changed = True
    if is_changed:
        storage.write_text(PIPELINE_FILE, pipeline.text())
    return list(dict.fromkeys(added))


def named_inputs(script: str) -> list[Path]:
    """The files and folders that a stage reads because a setting names them."""
    return list(map(_spelled, _named(script, config.read_mapping(PARAMS_FILE))))


def _named(script: str, params: Params) -> list[Path]:
    return [path for find in FINDERS.get(script, []) for path in find(params)]


def project_stages() -> list[Stage]:
    return stages_in(config.read_mapping(PIPELINE_FILE)) if PIPELINE_FILE.is_file() else []


def sources_of(track: Track) -> list[Path]:
    """What the track's stages read, and no stage writes: its data, and the user's own code and files."""
    params = config.read_mapping(PARAMS_FILE)
    stages = project_stages()
    written = {out for one in stages for out in paths_in(one.definition, "outs", "metrics", "plots")}
    finders = {find for script, own in FINDERS.items() if track_of_stage(script) == track for find in own}
    paths = [path for find in finders for path in find(params)]
    for stage in (one for one in stages if track_of_stage(one.script) == track):
        deps = stage.definition.get("deps", [])
        paths += [_as_path(dep, params) for dep in deps if dep not in written and not dep.startswith(CODE)]
    return [path for path in _unwatched(sorted(paths), []) if path.exists()]


def remove_marked(deps: Any) -> None:
    for dep in _marked(deps):
        del deps[deps.index(dep)]


def setting(value: Any, *keys: str) -> Any:
    """What lies under the keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _behind_the_gate(stages: list[Stage], params: Params) -> tuple[list[Path], list[Path]]:
    """What any verdict rests on, and what reruns the gate already, itself or through a page.

    A frozen stage passes no change on, and DVC would then skip the gate.
    """
    behind: list[Path] = []
    watched: list[Path] = []
    for _, script, definition in stages:
        track, deps = track_of_stage(script), definition.get("deps", [])
        if script == _GATE:
            watched += [_as_path(dep, params) for dep in deps if dep not in _marked(deps)]
        elif track and track.data:
            paths = [_as_path(dep, params) for dep in deps if not dep.startswith(CODE)]
            (watched if script.endswith("_page") else behind).extend(paths)
    return behind, watched


def _marked(deps: Any) -> list[str]:
    return [deps[index] for index, comments in deps.ca.items.items() if comments[0] and _MARK in comments[0].value]


def _as_path(text: str, params: Params) -> Path:
    """With ${tabular.dataset} and the like filled in."""
    return Path(re.sub(r"\$\{([\w.]+)\}", lambda match: str(setting(params, *match[1].split("."))), text))


def _unwatched(named: list[Path], fixed: list[Path]) -> list[Path]:
    """What DVC would not see through the fixed dependencies. Within a folder, it follows no link to another."""
    watched = [path.resolve() for path in fixed]
    found = []
    pending = list(named)
    for path in pending:
        if not any(path.resolve().is_relative_to(place) for place in watched):
            watched.append(path.resolve())
            found.append(_spelled(path))
        pending += [link for link in _linked_folders(path) if link.resolve() not in map(Path.resolve, pending)]
    return found


def _linked_folders(folder: Path) -> Iterator[Path]:
    for above, names, _ in os.walk(folder):
        yield from filter(Path.is_symlink, (Path(above, name) for name in names))


def _spelled(path: Path) -> Path:
    """Relative where it lies in the project. Links stay, so that DVC notices one that is pointed elsewhere."""
    # DVC shortens a/../b to b, which is another file if a is a link.
    short = Path(os.path.normpath(path))
    short = short if short.resolve() == path.resolve() else path.resolve()
    return short.relative_to(Path.cwd()) if short.is_relative_to(Path.cwd()) else short


def _refuse_own_outputs(inputs: list[Path], definition: Any, params: Params) -> None:
    """DVC would refuse the whole dvc.yaml."""
    for out in paths_in(definition, "outs"):
        output = _as_path(out, params)
        for path in inputs:
            if output.resolve().is_relative_to(path.resolve()) or path.resolve().is_relative_to(output.resolve()):
                raise InputError(f"{path} can't be an input of the stage that writes {output}. Keep the two apart.")


def data_set_files(track: str) -> Finder:
    """What finds the files that the track's dataset.yaml names."""

    def find(params: Params) -> Iterator[Path]:
        folder = DATA / str(setting(params, track, "dataset"))
        if not (folder / SPEC_FILE).is_file():
            return
        spec = config.read_mapping(folder / SPEC_FILE)
        yield from _paths([spec.get(key) for key in ("path", "csv", "raters")], folder)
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


def metric_files(audit: Any) -> Iterator[Path]:
    """The user's own Python files behind the metrics that an audit's keys name."""
    for text in _texts([setting(audit, key) for key in ("metrics", "require", "search_metric")]):
        yield from _plug_in_files("metrics", re.split("[<>=≤≥]", text)[0].strip())


def _metrics(track: str) -> Finder:
    return lambda params: metric_files(setting(params, track, "audit"))


def _beside_the_audited(params: Params) -> Iterable[Path]:
    """DVC does not follow a link to a folder among the rows."""
    keys = params.get(AUDIT.name)
    return [*_paths([setting(keys, "data"), setting(keys, "against")], Path()), *metric_files(keys)]


def _classifier(params: Params, track: str = "tabular") -> Iterable[Path]:
    model = setting(params, track, "model")
    # A score is a column's name, and a model's file is no module, whatever else is called so.
    texts = _texts([setting(model, key) for key in ("class", "params", "files")])
    return [path for one in texts for path in _free_form(one, Path(), *["models"] * (not one.endswith(MODEL_SUFFIXES)))]


def _objective(params: Params) -> Iterable[Path]:
    return _plug_in_files("rewards", str(setting(params, "tabular", "reweigh", "objective")))


def _pretrained(track: str) -> Finder:
    return lambda params: _paths(setting(params, track, "model", "name"), Path())


def reward_encoder(params: Params) -> str | None:
    """Its name may stand for all of `model`."""
    model = setting(params, REWARD.name, "model")
    name = setting(model, "name") if isinstance(model, dict) else None if model == "linear" else model
    return str(name) if name else None


def _encoder_folder(params: Params) -> Iterable[Path]:
    return _paths(reward_encoder(params), Path())


def _scenarios(params: Params) -> Iterable[Path]:
    kinds = ("environments", "agents", "simulation_metrics", "simulation_rewards")
    with importing_from(SIMULATION_FILES):
        return list(_free_form(setting(params, "simulate", "scenarios"), SIMULATION_FILES, *kinds))


def _feedbacks_reward_model(params: Params) -> Iterable[Path]:
    """The project's own is listed before it is there, so that DVC trains it first."""
    name = setting(params, "recommend", "feedback", "reward_model")
    is_own = isinstance(name, str) and REWARD.name in params and REWARD.models in Path(name).parents
    return [Path(name)] if is_own else _paths(name, Path())


def _deployed(params: Params) -> Iterable[Path]:
    return _paths(setting(params, "simulate", "deploy", "models"), Path())


# What each stage reads because a setting names it. A slip in a setting is left for the stage to report.
FINDERS: dict[str, list[Finder]] = {
    "tabular_prepare": [data_set_files("tabular")],
    "tabular_baseline": [_classifier],
    "tabular_reweigh": [_classifier, _objective],
    "tabular_frontier": [_classifier, _objective],
    "tabular_evaluate": [_classifier, _objective, _metrics("tabular")],
    "tabular_monitor": [data_set_files("tabular"), _classifier, _metrics("tabular")],
    "tabular_challenger": [_classifier, _objective],
    "ranking_prepare": [data_set_files("ranking")],
    "ranking_train": [partial(_classifier, track="ranking"), _metrics("ranking")],
    "ranking_evaluate": [_metrics("ranking")],
    "recommend_prepare": [data_set_files("recommend")],
    "recommend_feedback": [_feedbacks_reward_model],
    "recommend_evaluate": [_metrics("recommend")],
    "text_prepare": [data_set_files("text")],
    "text_baseline": [_pretrained("text")],
    "text_evaluate": [_metrics("text")],
    "text_analyze": [_pretrained("text")],
    "llm_prepare": [data_set_files("llm")],
    "llm_debias": [_pretrained("llm"), _metrics("llm")],
    "llm_evaluate": [_metrics("llm")],
    "raters_audit": [data_set_files("raters")],
    "reward_train": [data_set_files("reward"), _encoder_folder],
    "reward_evaluate": [data_set_files("reward")],
    # So that a page is drawn again, without its pass, although the stages before it are frozen.
    "raters_page": [data_set_files("raters")],
    "reward_page": [data_set_files("reward"), _encoder_folder],
    "simulate": [_scenarios],
    "simulate_deploy": [_classifier, _deployed],
}
FINDERS |= {name: [data_set_files(name), _metrics(name)] for name, track in TRACKS.items() if track.run}
FINDERS[AUDIT.name] = [_beside_the_audited]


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
            yield from _plug_in_files(kind, text)


def _plug_in_files(kind: str, name: str) -> list[Path]:
    return list(own_files(kind, name).values())


def own_files(kind: str, name: str) -> dict[Path, Path]:
    """The user's own files behind a plug-in's name, found without running them, by their places in their folder.

    They are its module, every module from the same folder that this imports, and any fitted model there that one of
    those names. An installed library has none.
    """
    target = next((one.target for one in plugins.registered(kind) if one.name == name), name)
    module = target.rpartition(":" if ":" in target else ".")[0]
    found: dict[Path, Path] = {}
    for root in _roots(module.partition(".")[0]):
        pending = [module]
        while pending:
            for file in _files_of(pending.pop(), root):
                if file not in found.values():
                    nodes = _nodes(file)
                    found |= {one.relative_to(root): one for one in (file, *_models_named(nodes, file, root))}
                    pending += _imports(nodes, file, root)
    return found


def _roots(package: str) -> list[Path]:
    """The folders from which Python imports a top-level name, other than those of installed libraries."""
    spec = find_spec(package) if package.isidentifier() and package != OWN_PACKAGE else None
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [Path(place).parent for place in places if not _is_installed(Path(place))]


def _is_installed(place: Path) -> bool:
    return place.is_relative_to(get_path("stdlib")) or not {"site-packages", "dist-packages"}.isdisjoint(place.parts)


def _files_of(module: str, root: Path) -> Iterator[Path]:
    """Importing a.b runs a/__init__.py too."""
    if module.partition(".")[0] == OWN_PACKAGE:
        return
    place = root
    for part in filter(None, module.split(".")):
        place = place / part
        yield from filter(Path.is_file, (place / "__init__.py", place.with_name(f"{part}.py")))


def _nodes(file: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):
        # The stage reports it, on importing the file.
        return []


def _models_named(nodes: list[ast.AST], file: Path, root: Path) -> list[Path]:
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    paths = [
        Path(os.path.normpath(at / one)) for one in texts if one.endswith(MODEL_SUFFIXES) for at in (file.parent, root)
    ]
    return [path for path in paths if path.is_relative_to(root) and os.path.isfile(path)]  # noqa: PTH113 (it never raises)


def _imports(nodes: list[ast.AST], file: Path, root: Path) -> Iterator[str]:
    package = file.relative_to(root).parent.parts
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join([*above, node.module or "", alias.name]) for alias in node.names)
