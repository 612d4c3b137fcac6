"""Whose fault an exception is, told by where it was raised."""

import traceback
from dataclasses import dataclass
from pathlib import Path

OWN_PACKAGE = "evenhand"
_WORKER_CALLS = "evenhand_worker_calls"


@dataclass(frozen=True)
class Call:
    module: str
    function: str
    file: Path
    line: int

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


def calls_of(error: BaseException) -> list[Call]:
    """From the outermost to the one that raised, which may have run in a worker."""
    return getattr(error, _WORKER_CALLS, None) or [
        Call(frame.f_globals.get("__name__", ""), frame.f_code.co_name, Path(frame.f_code.co_filename), line)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]


def keep_calls(error: BaseException) -> None:
    """An exception loses its traceback on the way back from a worker, but not its attributes."""
    vars(error)[_WORKER_CALLS] = calls_of(error)


def calls_beyond_ours(error: BaseException) -> list[Call]:
    """Those after Evenhand's last. There are none if Evenhand's own code raised."""
    calls = calls_of(error)
    ours = [index for index, call in enumerate(calls) if call.package == OWN_PACKAGE]
    return calls[max(ours, default=-1) + 1 :]


def refused_call(error: BaseException) -> str | None:
    """The qualified name of a function that did not take its arguments. Python raises that in the caller."""
    name, _, complaint = str(error).partition("() ")
    return name if isinstance(error, TypeError) and complaint.startswith(("got ", "missing ", "takes ")) else None
