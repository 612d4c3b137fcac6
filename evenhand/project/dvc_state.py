"""What DVC has recorded of the stages behind a track's results, and what has changed since, frozen stages included."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from evenhand.core.errors import InputError
from evenhand.core.params import PIPELINE_FILE
from evenhand.core.tracks import Track
from evenhand.core.version_control import STAGE_COMMAND

# DVC's own objects, which have no types.
Repo: TypeAlias = Any
Stage: TypeAlias = Any
Entry: TypeAlias = Any


class Changes(NamedTuple):
    """The names of `frozen` stages, and the keys, paths and stages that have `changed`.

    DVC can't unfreeze a stage that has a ${setting} in it, which then `takes_editing`.
    """

    frozen: Sequence[str] = ()
    changed: Sequence[str] = ()
    takes_editing: bool = False


class Commit(NamedTuple):
    """A track's `results` in DVC's cache, if they are there.

    They are `stale` if they came from a frozen stage, or from other settings than the commit's params.yaml has.
    `prepared` is the hash of its split rows.
    """

    results: Path | None
    is_stale: bool
    prepared: str = ""


def in_workspace(track: Track, output: Path | None = None) -> Changes:
    """What has changed since the stages ran that lead to the track's results, or to another `output`.

    A frozen stage of the user's own, such as a download, counts only if something that it reads has changed.
    """
    if not PIPELINE_FILE.exists():
        return Changes()
    with _opened() as repo:
        stages = _stages_behind(repo, str((output or track.results).absolute()))
        changes = {stage: list(_changes(stage)) for stage in stages}
        frozen = [stage for stage, found in changes.items() if stage.frozen and (found or _is_ours(stage))]
        return Changes(
            [stage.addressing for stage in frozen],
            list(dict.fromkeys(name for found in changes.values() for name in found)),
            any(stage.raw_data.parametrized for stage in frozen),
        )


def at_commits(track: Track, commits: Iterable[str]) -> dict[str, Commit]:
    found = {}
    with _opened() as repo:
        places = [path.absolute().relative_to(repo.root_dir).parts for path in (track.results, track.prepared)]
        for commit in commits:
            with repo.switch(commit):
                results, prepared = (repo.fs.join(repo.root_dir, *parts) for parts in places)
                found[commit] = _as_committed(repo, results, prepared)
    return found


def prepared_in_workspace(track: Track) -> str:
    with _opened() as repo:
        return _recorded_hash(repo, str(track.prepared.absolute()))


def _recorded_hash(repo: Repo, output: str) -> str:
    return next((out.hash_info.value for out in repo.index.outs if out.fs_path == output and out.hash_info), "")


def is_kept(path: Path) -> bool:
    """Whether DVC recorded the output as it is now, or holds it in its cache from another run."""
    with _opened() as repo:
        return bool(repo.dvc_dir) and any(
            (found := out.get_hash()) == out.hash_info or out.cache.exists(found.value)
            for out in repo.index.outs
            if out.fs_path == str(path.absolute())
        )


def cache_places() -> Callable[[str], Path]:
    """Gives the place in DVC's cache for a hash, whether or not anything lies there."""
    with _opened() as repo:
        cache = repo.cache.local
    return lambda md5: Path(cache.oid_to_path(md5))


@contextmanager
def _opened() -> Iterator[Repo]:
    """The project in this folder. It is only read, so no lock is taken, and a running stage may ask too."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo as DvcRepo

    root = next((place for place in (Path.cwd(), *Path.cwd().parents) if (place / ".dvc").is_dir()), Path.cwd())
    try:
        with DvcRepo(str(root), uninitialized=True) as repo:
            yield repo
    except DvcException as error:
        raise InputError(" ".join(str(error).split())[:300]) from None


def _as_committed(repo: Repo, output: str, prepared: str) -> Commit:
    from dvc.exceptions import DvcException

    try:
        stages = _stages_behind(repo, output)
        is_stale = any((stage.frozen and _is_ours(stage)) or any(_changed_params(stage)) for stage in stages)
    except (DvcException, InputError):
        return Commit(None, is_stale=True)
    recorded = [out for out in repo.index.outs if out.fs_path == output and out.hash_info]
    cached = [Path(out.cache.oid_to_path(out.hash_info.value)) for out in recorded]
    return Commit(next(filter(Path.is_file, cached), None), is_stale, _recorded_hash(repo, prepared))


def _stages_behind(repo: Repo, output: str) -> list[Stage]:
    """The earliest first."""
    from dvc.repo.graph import collect_pipeline

    writer = next((out.stage for out in repo.index.outs if out.fs_path == output), None)
    if writer is None:
        raise InputError(f"no stage in {PIPELINE_FILE} writes them.")
    return [stage for stage in collect_pipeline(writer, repo.index.graph) if stage.cmd]


def _is_ours(stage: Stage) -> bool:
    return bool(STAGE_COMMAND.search(str(stage.cmd)))


def _changes(stage: Stage) -> Iterator[str]:
    yield from _changed_params(stage)
    files = [dep for dep in stage.deps if dep not in stage.params]
    yield from (str(entry) for entry in (*files, *stage.outs) if _has_changed(entry, stage))
    if stage.cmd_changed and any(out.hash_info for out in stage.outs):
        yield stage.name


def _changed_params(stage: Stage) -> Iterator[str]:
    for params in stage.params:
        if params.hash_info:
            for status in params.workspace_status().values():
                yield from status if isinstance(status, dict) else [str(params)]


def _has_changed(entry: Entry, stage: Stage) -> bool:
    """Time tells where DVC has no hash: for a file that was only just listed, or a stage that was run by hand."""
    if (entry.hash_info and stage.repo.dvc_dir) or not entry.exists:
        return bool(entry.workspace_status())
    finished = max((_last_written(out.fs_path) for out in stage.outs), default=0)
    return _last_written(entry.fs_path) > finished


def _last_written(path: str) -> int:
    files = (file for file in (Path(path), *Path(path).rglob("[!.]*")) if "__pycache__" not in file.parts)
    return max((file.stat().st_mtime_ns for file in files if file.is_file()), default=0)
