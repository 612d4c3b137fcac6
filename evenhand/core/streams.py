"""Writing to pipes whose reader may leave, as `head` does. The work goes on, and the status stays the verdict's."""

import errno
import io
import os
import re
import sys
from pathlib import Path
from typing import Any, BinaryIO, TextIO

# A terminal that has hung up gives EIO.
_READER_LEFT = (errno.EPIPE, errno.ECONNRESET, errno.EIO)
_DESCRIPTOR_OF_NAME = {"/dev/stdout": 1, "/dev/stderr": 2}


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


def survive_closed_pipes() -> None:
    """Replace this process's standard streams. Left alone, typer and rich exit with 1, which means `fail`."""
    sys.stdout = _reopened(sys.stdout, forgives_all=False)
    # There is nowhere to report that notes could not be written.
    sys.stderr = _reopened(sys.stderr, forgives_all=True)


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


def is_stream(path: Path) -> bool:
    """A pipe or a device, or /dev/stdout wherever it leads. It is written to, and never replaced."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())


def open_stream(path: Path) -> BinaryIO:
    # Opening /dev/stdout anew would empty a file that the shell appends to.
    descriptor = _descriptor(path)
    return io.BufferedWriter(_Outlet(path if descriptor is None else os.dup(descriptor), "w"))
