"""A checkpoint for deterministic work: results are logged as they come, and replayed after an interruption."""

import json
import zlib
from collections import deque
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

import numpy as np

from evenhand.core import storage
from evenhand.core.console import show_notes

JOURNAL_FORMAT = 2


class Journal:
    """`key` identifies the inputs. A journal with another key is ignored, and one without a path keeps nothing."""

    def __init__(self, path: Path | None = None, key: str = "") -> None:
        self._path = path
        self._pending: deque[str] = deque()
        if path is None:
            return
        title = f"evenhand journal {JOURNAL_FORMAT} {key}"
        first, *lines = (path.read_text(errors="replace") if path.is_file() else "").split("\n")
        # From a line that is damaged, or that a kill cut short, the work is done again.
        sound = list(takewhile(_is_sound, lines)) if first == title else []
        self._pending.extend(line.partition(" ")[2] for line in sound)
        if sound:
            show_notes([f"resuming from {path}, which holds {len(sound)} finished steps."])
        self._opening = "".join(f"{line}\n" for line in (title, *sound))

    def step(self, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if self._pending:
            return np.array(json.loads(self._pending.popleft()))
        result = np.asarray(compute(), dtype=float)
        if self._path and self._opening:
            storage.write_text(self._path, self._opening)
            self._opening = ""
        if self._path:
            with self._path.open("a") as file:
                file.write(_with_checksum(json.dumps(result.tolist())) + "\n")
        return result

    def discard(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)


def _with_checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x} {text}"


def _is_sound(line: str) -> bool:
    return line == _with_checksum(line.partition(" ")[2])
