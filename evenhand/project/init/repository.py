"""The git and DVC repository of a new project: looked at first, then set up, and undone if that fails."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evenhand.core import storage
from evenhand.core.errors import InputError

_DVC = (sys.executable, "-P", "-m", "dvc")
_DVC_FILES = [Path(".dvcignore"), Path(".dvc/config"), Path(".dvc/.gitignore")]


def _run(
    folder: Path, *command: str | Path, allowed: Sequence[int] = (0,), given: str = ""
) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(
        command, cwd=folder, env=environment, input=given, capture_output=True, text=True, errors="surrogateescape"
    )
    if done.returncode not in allowed:
        raise InputError(f"setting up git and DVC failed, so no project was made: {done.stderr.strip()}")
    return done


def _ignored(top: Path, paths: Sequence[Path], *git_options: str) -> dict[Path, str]:
    """The paths that git ignores, which need not exist, each with the rule that does it."""
    command = ("git", *git_options, "check-ignore", "--verbose", "--stdin", "-z")
    fields = _run(top, *command, allowed=(0, 1), given="".join(f"{path}\0" for path in paths)).stdout.split("\0")
    matches = zip(fields[0::4], fields[1::4], fields[2::4], fields[3::4], strict=False)
    return {
        Path(path): f"{rule!r} in {top / file}, line {line}" for file, line, rule, path in matches if rule[0] != "!"
    }


@dataclass(frozen=True)
class Repository:
    """`folder` is the project's. `top` is that of the git repository around it, or None if it is to get its own."""

    folder: Path
    top: Path | None

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        if not shutil.which("git"):
            raise InputError("DVC needs git, which is not on PATH.")
        folder = folder.resolve()
        nearest = next(place for place in (folder, *folder.parents) if place.is_dir())
        found = _run(nearest, "git", "rev-parse", "--show-toplevel", allowed=(0, 128))
        top = None if found.returncode else Path(found.stdout.removesuffix("\n"))
        # A folder that the repository around it ignores needs one of its own.
        if top and top != folder and _ignored(top, [folder / "dvc.yaml"]):
            return cls(folder, None)
        return cls(folder, top)

    def ignored(self, paths: Sequence[Path]) -> dict[Path, str]:
        """Those of the project's paths that git ignores, or will once there is a repository."""
        if self.top:
            found = _ignored(self.top, [self.folder / path for path in paths])
            return {path.relative_to(self.folder): rule for path, rule in found.items()}
        with tempfile.TemporaryDirectory() as scratch:
            _run(Path(scratch), "git", "init", "--quiet")
            tree = self.folder if self.folder.is_dir() else Path(scratch)
            return _ignored(tree, paths, f"--git-dir={scratch}/.git", f"--work-tree={tree}")

    def refuse_ignored(self, paths: Sequence[Path]) -> None:
        for path, rule in self.ignored([*paths, *_DVC_FILES[:2]]).items():
            raise InputError(
                f"git ignores {path}, which DVC needs it to keep. The rule is {rule}. Narrow that rule, or make the "
                "project where it does not apply. The data itself stays out of git anyway. Nothing was written."
            )

    def would_commit(self, file: Path) -> bool:
        """Whether `git add .` in the project would take in a file that git does not hold yet."""
        file = file.parent.resolve() / file.name
        if not file.is_relative_to(self.folder):
            return False
        listed = ("git", "--literal-pathspecs", "ls-files", "--others", "--exclude-standard", "--", file)
        return bool(_run(self.folder, *listed).stdout)

    def is_versioned(self, path: Path) -> bool:
        """Whether git holds any of it, or DVC tracks it or a folder above it."""
        if any((self.folder / f"{place}.dvc").is_file() for place in (path, *path.parents[:-1])):
            return True
        return bool(self.top and _run(self.folder, "git", "--literal-pathspecs", "ls-files", "--", path).stdout)

    @contextmanager
    def all_or_nothing(self, paths: Sequence[Path]) -> Iterator[None]:
        """On any failure, remove those of the paths, and of the folders above them, that were not there before."""
        places = [self.folder / path for path in (*paths, *_DVC_FILES, *([] if self.top else [Path(".git")]))]
        new = {place for path in places for place in (path, *path.parents) if not os.path.lexists(place)}
        outermost = [place for place in new if place.parent not in new]
        # DVC puts some of its files into git's index.
        index = self.top and self.top / _run(self.top, "git", "rev-parse", "--git-path", "index").stdout.strip()
        staged = index.read_bytes() if index and index.exists() else None
        try:
            yield
        except BaseException:
            for place in outermost:
                if place.is_dir():
                    shutil.rmtree(place)
                elif os.path.lexists(place):
                    place.unlink()
            if index and staged:
                index.write_bytes(staged)
            elif index:
                index.unlink(missing_ok=True)
            raise

    def set_up(self, data: Sequence[Path]) -> list[Path]:
        """Put the data under DVC. Returns the files that were written for DVC itself."""
        folder = self.folder
        written = [path for path in _DVC_FILES if not (folder / path).exists()]
        if not self.top:
            _run(folder, "git", "init", "--quiet")
        if not (folder / ".dvcignore").exists():
            storage.write_text(folder / ".dvcignore", "__pycache__\n*.partial\n.evenhand/\n")
        if not (folder / ".dvc").exists():
            _run(folder, *_DVC, "init", *([] if self.top in (None, folder) else ["--subdir"]))
            with (folder / ".dvc/config").open("w") as config:
                config.write("[core]\n    analytics = false\n    check_update = false\n")
        if data:
            _run(folder, *_DVC, "add", *data)
        return [path for path in written if (folder / path).exists()]

    def commit(self, paths: Sequence[Path]) -> bool:
        """A first commit, which experiments need, is made only in a repository that is new. It needs a user's name."""
        if self.top:
            return False
        _run(self.folder, "git", "add", "--", *paths)
        message = "Start an Evenhand project"
        return not _run(self.folder, "git", "commit", "--quiet", "--message", message, allowed=(0, 1, 128)).returncode
