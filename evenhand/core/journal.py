"""A checkpoint for deterministic work: results are logged as they come, and replayed after an interruption."""

import json
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np

from evenhand.core import storage
from evenhand.core.progress import show_notes


class Journal:
    """`key` identifies the inputs. A journal with another key is ignored, and one without a path keeps nothing."""

    def __init__(self, path: Path | None = None, key: str = "") -> None:
        self._path = path
        self._pending: deque[str] = deque()
        if path is None:
            return
        # The last piece is empty, or a line that a kill cut short.
        lines = path.read_text(errors="replace").split("\n")[:-1] if path.is_file() else []
        if lines[:1] == [key] and all(map(_is_json, lines[1:])):
            self._pending.extend(lines[1:])
        if self._pending:
            show_notes([f"resuming from {path}, which holds {len(self._pending)} finished steps."])
        self._opening = "".join(f"{line}\n" for line in (key, *self._pending))

    def step(self, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if self._pending:
            return np.array(json.loads(self._pending.popleft()))
        result = np.asarray(compute(), dtype=float)
        if self._path and self._opening:
            storage.write_text(self._path, self._opening)
            self._opening = ""
        if self._path:
            with self._path.open("a") as file:
                file.write(json.dumps(result.tolist()) + "\n")
        return result

    def discard(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True
