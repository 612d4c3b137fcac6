"""Spreading independent tasks over local processes or a Dask cluster, with the same results either way."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol, TypeVar

from evenhand.core.console import survive_closed_pipes
from evenhand.core.errors import InputError, keep_calls

T = TypeVar("T")
Task = Callable[[Any, Any], T]
SECONDS_BETWEEN_LOOKS_AT_PARENT = 0.5
# Each holds its own temporary arrays.
MOST_THREADS = 4


class Backend(Protocol):
    def results(self, function: Task[T], shared: Any, tasks: list[Any]) -> Iterator[T]: ...


_current: ContextVar[Backend | None] = ContextVar("backend", default=None)


def spread(
    function: Task[T], shared: Any, tasks: Iterable[Any], *, workers: int | None = 1, light: bool = False
) -> Iterator[T]:
    """`function(shared, task)` for each task, in order. `shared` must not change between calls.

    `workers` applies outside `computing`. `light` work is not worth starting local processes for.
    """
    backend = _current.get() or Processes(workers or 1)
    if light and isinstance(backend, Processes):
        backend = Processes(1)
    return backend.results(function, shared, list(tasks))


@contextmanager
def computing(dask: str | None, workers: int | None = None) -> Iterator[None]:
    """Choose where the tasks that are spread within this block run.

    `dask` is None for local processes, "local" for a cluster on this machine, or a scheduler's address.
    """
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


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    token = _current.set(backend)
    try:
        yield
    finally:
        _current.reset(token)


class Processes:
    """joblib's processes, which map large arrays from one file instead of copying them for each task."""

    def __init__(self, workers: int | None) -> None:
        self.workers = workers or -1

    def results(self, function: Task[T], shared: Any, tasks: list[Any]) -> Iterator[T]:
        from joblib import Parallel, delayed

        pool = Parallel(self.workers if len(tasks) > 1 else 1, return_as="generator")
        return pool(delayed(run_task)(function, shared, task) for task in tasks)


def run_task(function: Task[T], shared: Any, task: Any) -> T:
    """One thread a task: workers can't oversubscribe the cores, and sums add up in the same order everywhere."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), using(Processes(1)):
        try:
            return function(shared, task)
        except (Exception, SystemExit) as error:
            keep_calls(error)
            raise


def _tie_workers_to_this_process() -> None:
    """All of joblib's processes, including those that a model starts for its own `n_jobs`."""
    from joblib import register_parallel_backend
    from joblib.parallel import LokyBackend

    register_parallel_backend("loky", partial(LokyBackend, initializer=_start_worker, initargs=(os.getpid(),)))


def _start_worker(parent: int) -> None:
    """A killed parent can't stop its workers, so each one watches it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(SECONDS_BETWEEN_LOOKS_AT_PARENT)
        os._exit(1)

    survive_closed_pipes()
    threading.Thread(target=watch, daemon=True).start()


def in_threads(function: Callable[[Any], T], arguments: Iterable[Any], is_worth_it: bool) -> list[T]:
    """For NumPy's work on large arrays, which lets go of the interpreter. On small ones, threads get in the way."""
    if not is_worth_it:
        return list(map(function, arguments))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        return list(pool.map(function, arguments))
