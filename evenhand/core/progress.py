"""Notes and progress, on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from evenhand.core.errors import printable

_IN_A_LOG = {"bar_format": "{desc}: {n}/{total}", "mininterval": 3.0}


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step: a bar on a terminal, and an occasional count in a log."""
    from tqdm import tqdm

    with tqdm(desc=title, total=total, file=sys.stderr, **({} if sys.stderr.isatty() else _IN_A_LOG)) as bar:

        def advance() -> None:
            # A search may take more steps than it planned.
            bar.total = max(bar.total, bar.n + 1)
            bar.update()

        yield advance
