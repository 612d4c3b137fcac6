"""Spreading independent tasks over local processes or a Dask cluster, with the same results either way."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from evenhand.core.blame import keep_calls

T = TypeVar("T")
Task = Callable[[Any, Any], T]


class Backend(Protocol):
    def results(self, function: Task[T], shared: Any, tasks: list[Any]) -> Iterator[T]: ...


def run_task(function: Task[T], shared: Any, task: Any) -> T:
    """One thread a task: workers can't oversubscribe the cores, and sums add up in the same order everywhere."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), using(Processes(1)):
        try:
            return function(shared, task)
        except (Exception, SystemExit) as error:
            keep_calls(error)
            raise


class Processes:
    """joblib's processes, which map large arrays from one file instead of copying them for each task."""

    def __init__(self, workers: int | None) -> None:
        self.workers = workers or -1

    def results(self, function: Task[T], shared: Any, tasks: list[Any]) -> Iterator[T]:
        from joblib import Parallel, delayed

        pool = Parallel(self.workers if len(tasks) > 1 else 1, return_as="generator")
        return pool(delayed(run_task)(function, shared, task) for task in tasks)


_current: ContextVar[Backend | None] = ContextVar("backend", default=None)


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    token = _current.set(backend)
    try:
        yield
    finally:
        _current.reset(token)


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
