"""A dask.distributed cluster as a back end."""

import logging
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import dask
import joblib
from distributed import Client, KilledWorker, LocalCluster
from distributed.client import FutureCancelledError

from evenhand import __version__
from evenhand.core.console import survive_closed_pipes
from evenhand.core.errors import InputError
from evenhand.core.parallel import T, Task, run_task

SECONDS_TO_CONNECT, SECONDS_FOR_A_WORKER = 5, 60
TASKS_AHEAD_PER_THREAD = 4
SHARED_KEPT = 4


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._shared: deque[tuple[Any, Any]] = deque(maxlen=SHARED_KEPT)

    def _once(self, shared: Any) -> Any:
        """A task that holds the data. Unlike scattered data it outlives its worker, and a worker's tasks share it."""
        for known, future in self._shared:
            if known is shared:
                return future
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._shared.append((shared, self._client.submit(_Holder(shared), pure=False)))
        return self._shared[-1][1]

    def results(self, function: Task[T], shared: Any, tasks: list[Any]) -> Iterator[T]:
        data = self._once(shared)
        submitted = (self._client.submit(_Call(function, task), data, pure=False) for task in tasks)
        # Only a few tasks run ahead of the reader, so that finished results can't pile up on the workers.
        pending = deque(islice(submitted, TASKS_AHEAD_PER_THREAD * max(sum(self._client.nthreads().values()), 1)))
        try:
            while pending:
                yield pending.popleft().result()
                pending.extend(islice(submitted, 1))
        except KilledWorker:
            raise InputError("a task killed several Dask workers in turn. Give them more memory.") from None
        except (ModuleNotFoundError, RuntimeError) as error:
            if not isinstance(error, ModuleNotFoundError) and "deserializ" not in str(error):
                raise
            raise InputError(
                "the Dask cluster can't load a task. Install the same packages and plug-ins there."
            ) from None
        except FutureCancelledError as error:
            raise InputError(f"the Dask scheduler was lost or gave up a task ({error.reason}).") from None


class _Holder:
    """Keeps Dask from searching the data for tasks of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> "_Holder":
        return self


class _Call:
    def __init__(self, function: Task[Any], task: Any) -> None:
        self.function, self.task = function, task

    def __call__(self, shared: _Holder) -> Any:
        return run_task(self.function, shared.value, self.task)


@contextmanager
def connect(where: str, workers: int | None) -> Iterator[Cluster]:
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.comm.timeouts.connect": f"{SECONDS_TO_CONNECT}s"}))
        target: Any = where
        if where == "local":
            # Unlike the system's count, joblib's respects a container's quota and the CPU affinity.
            local = LocalCluster(
                host="127.0.0.1",
                n_workers=workers or joblib.cpu_count(),
                threads_per_worker=1,
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
            target = stack.enter_context(local)
        elif ":" not in where:
            raise InputError(f"dask takes `local` or an address such as tcp://127.0.0.1:8786, not {where!r}.")
        try:
            client = stack.enter_context(Client(target, timeout=SECONDS_TO_CONNECT, set_as_default=False))
        except (OSError, ValueError) as error:
            reason = f" ({error})" if isinstance(error, ValueError) else ""
            raise InputError(f"no Dask scheduler answers at {where}{reason}. Start one: dask scheduler") from None
        _check_workers(client, where)
        if where == "local":
            client.run(survive_closed_pipes)
        yield Cluster(client)


def _check_workers(client: Any, where: str) -> None:
    try:
        client.wait_for_workers(1, timeout=SECONDS_FOR_A_WORKER)
    except TimeoutError:
        raise InputError(f"the scheduler at {where} has no workers. Start one: dask worker {where}") from None
    # A lambda travels by value, so it also runs where Evenhand is missing.
    found = client.run(lambda: __import__("evenhand").__version__, on_error="return")
    if wrong := [address for address, version in found.items() if version != __version__ and not _left(version)]:
        raise InputError(f"the Dask worker at {wrong[0]} needs Evenhand {__version__} installed.")


def _left(answer: Any) -> bool:
    return isinstance(answer, OSError)
