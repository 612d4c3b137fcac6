"""What the DVC project around a path does with it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evenhand.core import config
from evenhand.core.errors import InputError
from evenhand.core.params import PIPELINE_FILE

# The command of one of Evenhand's stages, and that stage's name.
STAGE_COMMAND = re.compile(r"(?:-m stages\.|evenhand stage )(\w+)")


def project_around(path: Path) -> Path | None:
    return next((place for place in path.resolve().parents if (place / PIPELINE_FILE).is_file()), None)


def stage_writing(path: Path) -> str | None:
    """The stage of Evenhand's that has the path among its outputs, all of which DVC deletes before it runs."""
    stages = _stages_listing(path, "outs", "metrics")
    return next((name for name, stage in stages if STAGE_COMMAND.search(str(stage.get("cmd")))), None)


def is_read_by_a_stage(path: Path) -> bool:
    return any(_stages_listing(path, "deps"))


def _stages_listing(path: Path, *keys: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those that list the path, or a folder above it. A dvc.yaml that is damaged is DVC's to report."""
    if not (project := project_around(path)):
        return
    inside = path.resolve().relative_to(project).as_posix()
    try:
        for name, entry in config.read_mapping(project / PIPELINE_FILE)["stages"].items():
            stage = entry.get("do", entry)
            listed = (one if isinstance(one, str) else next(iter(one)) for key in keys for one in stage.get(key, []))
            if any(re.fullmatch(_pattern(one), inside) for one in listed):
                yield name, stage
    except (InputError, LookupError, AttributeError, TypeError):
        return


def _pattern(listed: str) -> str:
    """Any name may stand in for a ${setting}."""
    return "[^/]+".join(map(re.escape, re.split(r"\$\{.*?\}", Path(listed).as_posix()))) + "(/.*)?"
