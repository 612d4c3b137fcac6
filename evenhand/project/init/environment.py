"""A new project's requirements.txt, with which CI or a colleague installs what made its results."""

import ast
import base64
import hashlib
import io
import json
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from evenhand.core import config, storage
from evenhand.core.errors import OWN_PACKAGE
from evenhand.core.params import PARAMS_FILE, PIPELINE_FILE
from evenhand.core.tracks import TEXT, Track
from evenhand.project.definition import definition_folder
from evenhand.project.dependencies import Params, reward_encoder, sources_of

REQUIREMENTS_FILE, WHEELS = Path("requirements.txt"), Path("vendor")
# A fitted model may need these, although no file of the project imports them.
_BOOSTERS = ("lightgbm", "xgboost", "catboost")
_OWN_LINE = re.compile(rf"\./{WHEELS}/{OWN_PACKAGE}-|{OWN_PACKAGE}[\[= @]".encode())
_HEADING = "# The versions that made this project. Add your DVC remote's, such as dvc-s3, and any other that you need."


def environment_files(tracks: Sequence[Track], code: Iterable[Path], params: Params) -> Mapping[Path, bytes]:
    """`code` are the user's own Python files. An Evenhand that was installed from this disk goes along as a wheel."""
    # A reward model needs transformers only if it is built on an encoder.
    needing = [*tracks, TEXT] if reward_encoder(params) else tracks
    own, extras = metadata.distribution(OWN_PACKAGE), sorted({track.extra for track in needing if track.extra})
    origin = json.loads(own.read_text("direct_url.json") or "{}")
    wanted, files = f"[{','.join(extras)}]" * bool(extras), {}
    if origin.get("url", "").startswith("file:"):
        wheel = WHEELS / f"{OWN_PACKAGE}-{own.version}-py3-none-any.whl"
        line, files = f"./{wheel.as_posix()}{wanted}", {wheel: _wheel(own)}
    elif source := origin.get("vcs_info"):
        line = f"{OWN_PACKAGE}{wanted} @ {source['vcs']}+{origin['url']}@{source['commit_id']}"
    else:
        line = f"{OWN_PACKAGE}{wanted}" + (f" @ {origin['url']}" if origin else f"=={own.version}")
    pins = sorted({*_pinned(_needed(own, extras)), *_pinned(_imported(code))})
    return {REQUIREMENTS_FILE: "\n".join([_HEADING, line, *pins, ""]).encode(), **files}


def update_environment(tracks: Sequence[Track], *, is_wanted: bool) -> Iterator[str]:
    """Name this Evenhand in a requirements.txt that `init` wrote, or write one if that `is_wanted`. A line a change."""
    lines = REQUIREMENTS_FILE.read_bytes().splitlines() if REQUIREMENTS_FILE.exists() else None
    if not (is_wanted if lines is None else _HEADING.encode() in lines):
        return
    code = [path for track in tracks for path in sources_of(track) if path.suffix == ".py"]
    files = dict(environment_files(tracks, [] if lines else code, config.read_mapping(PARAMS_FILE)))
    if lines:
        own = files[REQUIREMENTS_FILE].splitlines()[1]
        files[REQUIREMENTS_FILE] = b"".join((own if _OWN_LINE.match(line) else line) + b"\n" for line in lines)
    for path, content in files.items():
        if not path.exists() or path.read_bytes() != content:
            storage.write_bytes(path, content)
            yield f"{path} now installs this Evenhand."


def _needed(own: metadata.Distribution, extras: Sequence[str]) -> Iterator[str]:
    for one in map(Requirement, own.requires or []):
        if one.marker is None or any(one.marker.evaluate({"extra": extra}) for extra in extras):
            yield one.name


def _imported(code: Iterable[Path]) -> list[str]:
    modules = {name for name in _BOOSTERS if name in sys.modules}
    for node in (node for file in code for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.add(node.module)
    owners = metadata.packages_distributions() if modules else {}
    return [name for module in modules for name in owners.get(module.partition(".")[0], [])]


def _pinned(names: Iterable[str]) -> Iterator[str]:
    """Without a mark such as +cpu, which only a special index has."""
    for name in set(names) - {OWN_PACKAGE}:
        with suppress(metadata.PackageNotFoundError):
            yield f"{name.lower().replace('_', '-')}=={metadata.version(name).partition('+')[0]}"


def _wheel(own: metadata.Distribution) -> bytes:
    """Of the code that is running. Building one from its source would need the network, and that source."""
    package, definition = Path(__file__).parents[2], definition_folder()
    sources = {f"{OWN_PACKAGE}/{path.relative_to(package).as_posix()}": path for path in package.rglob("*.*")}
    for path in (definition / PIPELINE_FILE, definition / PARAMS_FILE, *definition.glob("stages/*.py")):
        sources[f"{OWN_PACKAGE}/project/pipeline/{path.relative_to(definition).as_posix()}"] = path
    members = {name: path.read_bytes() for name, path in sorted(sources.items()) if "__pycache__" not in name}
    about = f"{OWN_PACKAGE}-{own.version}.dist-info"
    for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
        members[f"{about}/{name}"] = (own.read_text(name) or "").encode()
    record = [f"{name},sha256={_encoded_hash(content)},{len(content)}" for name, content in members.items()]
    members[f"{about}/RECORD"] = "\n".join([*record, f"{about}/RECORD,,", ""]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _encoded_hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
