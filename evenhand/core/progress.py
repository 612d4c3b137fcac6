"""Notes and progress, on standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from evenhand.core.errors import printable

SECONDS_BETWEEN_LOG_LINES = 3.0


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step: a bar on a terminal, occasional lines in a log."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True)) as bar:
            task = bar.add_task(title, total=total)
            yield lambda: bar.advance(task)
        return

    done, shown_at = 0, time.monotonic()

    def advance() -> None:
        nonlocal done, shown_at
        done += 1
        if done == total or time.monotonic() - shown_at >= SECONDS_BETWEEN_LOG_LINES:
            print(f"{title}: {done}/{total}", file=sys.stderr, flush=True)
            shown_at = time.monotonic()

    yield advance
