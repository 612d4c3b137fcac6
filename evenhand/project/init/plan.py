"""What a new project is to have, and writing all of it or nothing."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml import YAML

from evenhand.core import storage
from evenhand.core.errors import OWN_PACKAGE, InputError, listing
from evenhand.core.params import LOCK_FILE, PARAMS_FILE, PIPELINE_FILE, REPORT_PAGE
from evenhand.core.plugins import importing_copies
from evenhand.core.tracks import Track
from evenhand.core.version_control import add_ignore_rules, git_pattern
from evenhand.data.spec import SPEC_FILE
from evenhand.project.definition import ignore_rules
from evenhand.project.dependencies import update_dependencies
from evenhand.project.init.drafts import Keys
from evenhand.project.init.environment import REQUIREMENTS_FILE, environment_files
from evenhand.project.init.options import Inferences
from evenhand.project.init.repository import Repository


@dataclass
class Plan:
    """What a project is to have, by its path there.

    Attributes:
        texts: Files for git, but for those that are `local` to this machine.
        copies: Each with its source, which is a file or a folder. One that already lies there is left as it is.
        for_dvc: Files and folders that DVC is to track. Copies outside them go to git.
        changes: Keys of params.yaml, by dotted path.
        audits: Each track's settings of its audit.
    """

    texts: dict[Path, str] = field(default_factory=dict)
    copies: dict[Path, Path] = field(default_factory=dict)
    for_dvc: list[Path] = field(default_factory=list)
    local: list[Path] = field(default_factory=list)
    growing: list[Path] = field(default_factory=list)
    changes: dict[str, object] = field(default_factory=dict)
    audits: dict[Track, Keys] = field(default_factory=dict)
    inferences: Inferences = field(default_factory=Inferences)

    def add_rows(self, place: Path, source: Path) -> None:
        """As a folder even for one file, so that DVC sees a file that is copied in."""
        self.copies[place if source.is_dir() else place / name_of_copy(source)] = source
        self.for_dvc.append(place)


def carry_out(plan: Plan, folder: Path, tracks: Sequence[Track], repository: Repository) -> list[Path]:
    """Returns what the user has yet to commit."""
    top, texts = repository.folder, plan.texts
    copies = {path: source for path, source in plan.copies.items() if (top / path).resolve() != source.resolve()}
    filled = [path for path in plan.for_dvc if any(copy.is_relative_to(path) for copy in copies)]
    code = [path for path in plan.copies if not any(map(path.is_relative_to, plan.for_dvc))]
    pointers = [path.with_name(f"{path.name}.dvc") for path in plan.for_dvc]
    data_sets = [path.parent for path in texts if path.name == SPEC_FILE]

    _refuse_taken(folder, [*texts, *data_sets, *filled, *copies, *pointers, LOCK_FILE, *_outputs(tracks)])
    repository.refuse_ignored([*(path for path in texts if path not in plan.local), *code, *pointers, LOCK_FILE])
    # A .gitignore that is the user's gets its lines when the first stage runs, as it would from DVC.
    rules = {path: lines for path, lines in ignore_rules(tracks).items() if not os.path.lexists(folder / path)}
    texts = texts | {path: "\n".join([*lines, ""]) for path, lines in rules.items()}
    of_dvc = [*pointers, *(path.with_name(".gitignore") for path in plan.for_dvc)]

    environment = _environment(plan, tracks, [plan.copies[path] for path in code], repository)

    with repository.all_or_nothing([*texts, *environment, *copies, *of_dvc]):
        for path, content in environment.items():
            storage.write_bytes(top / path, content)
        for path, text in texts.items():
            storage.write_text(top / path, text)
        for path, source in copies.items():
            _copy(source, top / path)
        for path in plan.local:
            add_ignore_rules(top / path.with_name(".gitignore"), [f"/{git_pattern(path.name)}"])
        if code:
            add_ignore_rules(top / ".gitignore", ["__pycache__/"])
            of_dvc.append(Path(".gitignore"))
        with chdir(top), importing_copies(top, code):
            update_dependencies()
        written = [*texts, *environment, *code, *of_dvc, *repository.set_up(plan.for_dvc)]
        ignored = repository.ignored(written)
        for_git = [path for path in dict.fromkeys(written) if path not in ignored and (top / path).exists()]
        is_committed = repository.commit(for_git)
        originals = dict.fromkeys(source for path, source in copies.items() if path not in code)
        for source in filter(repository.would_commit, originals):
            plan.inferences.warn(
                f"the project has a copy of {source}. Move or ignore the original, or `git add .` commits it."
            )
    return [] if is_committed else for_git


def _environment(plan: Plan, tracks: Sequence[Track], code: list[Path], repository: Repository) -> Mapping[Path, bytes]:
    """The requirements.txt and whatever it installs from, unless the folder has its own."""
    own = repository.folder / REQUIREMENTS_FILE
    if os.path.lexists(own):
        if not (own.is_file() and OWN_PACKAGE.encode() in own.read_bytes().lower()):
            plan.inferences.warn(f"your {REQUIREMENTS_FILE} does not list {OWN_PACKAGE}, which CI and clones need.")
        return {}
    params = YAML(typ="safe").load(plan.texts[PARAMS_FILE])
    files = environment_files(tracks, [path for path in code if path.suffix == ".py"], params)
    _refuse_taken(repository.folder, files)
    for path, rule in repository.ignored(list(files)).items():
        plan.inferences.warn(f"git ignores {path}, which CI and clones need. The rule is {rule}.")
    return files


def _copy(source: Path, place: Path) -> None:
    """Contents only, so that a folder which could not be written to can grow here."""
    place.parent.mkdir(parents=True, exist_ok=True)
    if not source.is_dir():
        shutil.copyfile(source, place)
        return
    for child in source.iterdir():
        if not child.name.startswith((".git", ".dvc")):
            _copy(child, place / child.name)


def name_of_copy(file: Path) -> str:
    """DVC would take a file with certain names for its own, or their signs for a pattern."""
    name = re.sub(r"[^\w .()-]|^[. -]", "_", file.name)
    is_reserved = name in (SPEC_FILE, PIPELINE_FILE.name, LOCK_FILE.name) or name.endswith((".dvc", ".partial"))
    return f"data_{name}.txt" if is_reserved else name


def _outputs(tracks: Sequence[Track]) -> list[Path]:
    """Where the stages write. DVC deletes whatever it finds there."""
    places = [REPORT_PAGE]
    for track in tracks:
        places += [track.plots, track.validation_metrics]
        places += [] if track.only_audits else [track.prepared.parent, track.models, track.test_metrics]
    return places


def _refuse_taken(folder: Path, paths: Iterable[Path]) -> None:
    taken = []
    for path in paths:
        taken += [path] if os.path.lexists(folder / path) else []
        taken += [above for above in path.parents if os.path.lexists(folder / above) and not (folder / above).is_dir()]
    if taken:
        names = listing(dict.fromkeys(taken))
        raise InputError(f"{folder} already has {names}, and init never overwrites. Choose another folder.")
