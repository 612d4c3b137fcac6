"""Notes and progress, on standard error."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from evenhand.core.errors import printable

WIDTH = 100
_IN_A_LOG = {"bar_format": "{desc}: {n}/{total}", "mininterval": 3.0}


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        line = f"note: {printable(note)}"
        if sys.stderr.isatty():
            # In a log, each note stays one line, where a search can find it.
            width = min(shutil.get_terminal_size().columns, WIDTH)
            line = textwrap.fill(line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
        print(line, file=sys.stderr)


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
