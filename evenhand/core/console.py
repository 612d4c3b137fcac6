"""A command as a process: its exit status, its notes and progress, and its standard streams."""

import errno
import io
import os
import re
import shutil
import signal
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, TextIO

from evenhand.core.errors import InputError, installing_advice, printable

WIDTH = 100
_IN_A_LOG = {"bar_format": "{desc}: {n}/{total}", "mininterval": 3.0}
# A terminal that has hung up gives EIO.
_READER_LEFT = (errno.EPIPE, errno.ECONNRESET, errno.EIO)
_DESCRIPTOR_OF_NAME = {"/dev/stdout": 1, "/dev/stderr": 2}


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    INTERNAL = 70
    INTERRUPTED = 130


STATUS_OF_VERDICT = {"pass": Status.DONE, "fail": Status.FAILED, "undecided": Status.UNDECIDED}


def run_and_exit(action: Callable[[], int | None]) -> NoReturn:
    """Run a command or a stage as the whole process."""
    survive_closed_pipes()
    # Unwind as on Ctrl-C, so that workers end and temporary files are removed. What nohup ignores stays ignored.
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    status = guarded(action)
    # DVC reports every failed stage as 255; run.sh recovers the real status from this file.
    if status and (status_file := os.environ.get("EVENHAND_STATUS_FILE")):
        Path(status_file).write_text(str(status))
    sys.exit(status)


def guarded(action: Callable[[], int | None]) -> int:
    try:
        status = int(action() or Status.DONE)
        sys.stdout.flush()
        return status
    except InputError as error:
        return _complain(str(error), Status.BAD_INPUT)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _complain(f"{place}{error.strerror or error}", Status.BAD_INPUT)
    except KeyboardInterrupt:
        return _complain("interrupted", Status.INTERRUPTED)
    # Also a library's sys.exit or panic, whose status of 0 or 1 would be read as a verdict.
    except BaseException as error:
        if advice := installing_advice(error):
            return _complain(advice, Status.BAD_INPUT)
        if os.environ.get("EVENHAND_DEBUG"):
            traceback.print_exc()
        return _complain(
            f"a fault in Evenhand ({type(error).__name__}: {error}). Set EVENHAND_DEBUG=1 for a traceback.",
            Status.INTERNAL,
        )


def _complain(message: str, status: Status) -> int:
    print(f"error: {printable(message)}", file=sys.stderr)
    return int(status)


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


def survive_closed_pipes() -> None:
    """Let the work go on, and the status stay the verdict's, when a reader such as `head` leaves.

    This replaces the process's standard streams. Left alone, typer and rich exit with 1, which means `fail`.
    """
    sys.stdout = _reopened(sys.stdout, forgives_all=False)
    # There is nowhere to report that notes could not be written.
    sys.stderr = _reopened(sys.stderr, forgives_all=True)


def is_stream(path: Path) -> bool:
    """A pipe or a device, or /dev/stdout wherever it leads. It is written to, and never replaced."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())


def open_stream(path: Path) -> BinaryIO:
    # Opening /dev/stdout anew would empty a file that the shell appends to.
    descriptor = _descriptor(path)
    return io.BufferedWriter(_Outlet(path if descriptor is None else os.dup(descriptor), "w"))


class _Outlet(io.FileIO):
    """After a failed write the rest is dropped, so that Python's last flush can't change the exit status."""

    forgives_all = False

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            has_left = error.errno in _READER_LEFT and not self.seekable()
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
            if has_left or self.forgives_all:
                return len(content)
            raise


def _reopened(stream: TextIO | None, *, forgives_all: bool) -> TextIO:
    if stream is None:
        return Path(os.devnull).open("w", errors="backslashreplace")
    if not isinstance(stream, io.TextIOWrapper) or stream not in (sys.__stdout__, sys.__stderr__):
        return stream
    outlet = _Outlet(stream.fileno(), "w", closefd=False)
    outlet.forgives_all = forgives_all
    by_line = bool(stream.line_buffering or stream.write_through)
    return io.TextIOWrapper(io.BufferedWriter(outlet), stream.encoding, "backslashreplace", line_buffering=by_line)


def _descriptor(path: Path) -> int | None:
    found = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path))
    return int(found[1]) if found else _DESCRIPTOR_OF_NAME.get(str(path))
