"""Exit statuses, and the guard that turns every failure into one of them."""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import NoReturn

from evenhand.core.errors import InputError, printable
from evenhand.core.extras import installing_advice
from evenhand.core.streams import survive_closed_pipes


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
