"""The user's own Python files behind a plug-in's name, found without running them."""

import ast
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from sysconfig import get_path

from evenhand.core import plugins

_OWN_PACKAGE = __name__.partition(".")[0]


def plug_in_files(kind: str, name: str) -> list[Path]:
    """Its module, and every module from the same folder that this imports. An installed library has none."""
    target = next((one.target for one in plugins.registered(kind) if one.name == name), name)
    module = target.rpartition(":" if ":" in target else ".")[0]
    found: list[Path] = []
    for root in _roots(module.partition(".")[0]):
        pending = [module]
        while pending:
            for file in _files_of(pending.pop(), root):
                if file not in found:
                    found.append(file)
                    pending += _imports(file, root)
    return found


def _roots(package: str) -> list[Path]:
    """The folders from which Python imports a top-level name, other than those of installed libraries."""
    spec = find_spec(package) if package.isidentifier() and package != _OWN_PACKAGE else None
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [Path(place).parent for place in places if not _is_installed(Path(place))]


def _is_installed(place: Path) -> bool:
    return place.is_relative_to(get_path("stdlib")) or not {"site-packages", "dist-packages"}.isdisjoint(place.parts)


def _files_of(module: str, root: Path) -> Iterator[Path]:
    """Importing a.b runs a/__init__.py too."""
    if module.partition(".")[0] == _OWN_PACKAGE:
        return
    place = root
    for part in filter(None, module.split(".")):
        place = place / part
        yield from filter(Path.is_file, (place / "__init__.py", place.with_name(f"{part}.py")))


def _imports(file: Path, root: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        # The stage reports it, on importing the file.
        return
    package = file.relative_to(root).parent.parts
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join([*above, node.module or "", alias.name]) for alias in node.names)
