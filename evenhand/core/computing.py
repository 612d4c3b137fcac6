"""Choosing where a command's tasks run: in local processes, or on a Dask cluster."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from evenhand.core.errors import InputError
from evenhand.core.parallel import Processes, using
from evenhand.core.streams import survive_closed_pipes

SECONDS_BETWEEN_LOOKS_AT_PARENT = 0.5


@contextmanager
def computing(dask: str | None, workers: int | None = None) -> Iterator[None]:
    """`dask` is None for local processes, "local" for a cluster on this machine, or a scheduler's address."""
    if workers is not None and not 1 <= workers <= 4 * (os.cpu_count() or 1):
        raise InputError(f"workers is {workers}, but must be from 1 to four times this machine's cores.")
    _tie_workers_to_this_process()
    if dask is None:
        with using(Processes(workers)):
            yield
        return
    from evenhand.core.cluster import connect

    with connect(dask, workers) as cluster, using(cluster):
        yield


def _start_worker(parent: int) -> None:
    """A killed parent can't stop its workers, so each one watches it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(SECONDS_BETWEEN_LOOKS_AT_PARENT)
        os._exit(1)

    survive_closed_pipes()
    threading.Thread(target=watch, daemon=True).start()


def _tie_workers_to_this_process() -> None:
    """All of joblib's processes, including those that a model starts for its own `n_jobs`."""
    from joblib import register_parallel_backend
    from joblib.parallel import LokyBackend

    register_parallel_backend("loky", partial(LokyBackend, initializer=_start_worker, initargs=(os.getpid(),)))
