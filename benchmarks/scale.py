"""Partitioned data and Dask on one machine: python -m benchmarks.scale [PART ...]

A scheduler and two workers, capped at 1 GiB each, run as separate processes. It needs 2 GB of temporary disk.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from distributed import Client
from pyarrow import dataset

from benchmarks.common import print_table, run, seconds
from evenhand.tabular.synthetic import make_loans

PARTITION_ROWS = 500_000
LOANS = {"path": "parts", "label": "approved", "sensitive": ["sex", "ethnicity"], "drop": ["applicant_id"]}


@contextmanager
def _cluster(folder: Path, workers: int) -> Iterator[tuple[str, list[psutil.Process]]]:
    def start(*arguments: str) -> psutil.Popen:
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", folder / "scheduler.json"]
        return psutil.Popen(command, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0")]
    processes += [start("worker", "--nthreads", "1", "--memory-limit", "1GiB") for _ in range(workers)]
    try:
        with Client(scheduler_file=folder / "scheduler.json") as client:
            client.wait_for_workers(workers, timeout=120)
            # A standing cluster has long imported its libraries.
            client.run(lambda: __import__("evenhand.tabular.commands") and None)
            yield (
                client.scheduler.address,
                [psutil.Process(pid) for pid in client.run(lambda: __import__("os").getpid()).values()],
            )
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()
        (folder / "scheduler.json").unlink(missing_ok=True)


def _measure(folder: Path, arguments: Sequence[str], workers: int = 2) -> tuple[float, float, float]:
    """A command's seconds, its own peak memory and the largest worker's, in GiB."""
    with _cluster(folder, workers) as (address, watched):
        start, peaks = time.perf_counter(), np.zeros(1 + len(watched))
        command = [sys.executable, "-m", "evenhand", *arguments, "--dask", address]
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peaks = np.maximum(peaks, [one.memory_info().rss / 2**30 for one in (process, *watched)])
            time.sleep(0.05)
        if process.returncode or not all(one.is_running() for one in watched):
            sys.exit(f"{arguments[0]} failed, or a worker died")
        return time.perf_counter() - start, peaks[0], peaks[1:].max()


def _predictions(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    sex, race, label = rng.integers(2, size=rows), rng.choice(3, rows, p=[0.8, 0.15, 0.05]), rng.integers(2, size=rows)
    groups = {"sex": pd.array(["F", "M"], "str").take(sex), "race": pd.array(list("abc"), "str").take(race)}
    score = 1 / (1 + np.exp(-rng.normal(1.5 * label + 0.3 * sex - 0.9)))
    return pd.DataFrame({"y_true": label, "y_score": score, **groups})


def _growth(
    make: Callable[[int, int], pd.DataFrame],
    sizes: Sequence[int],
    each: int,
    arguments: Sequence[str],
    result: Callable[[Path], str],
) -> None:
    table = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "parts").mkdir()
        (folder / "train.json").write_text(json.dumps({"data": LOANS}))
        for size in sizes:
            for number in range(size // each):
                if not (path := folder / "parts" / f"{number}.parquet").exists():
                    make(each, number).to_parquet(path, index=False)
            elapsed, own, worker = _measure(folder, arguments)
            table.append([f"{size:,}", f"{elapsed:.1f}", f"{own:.2f}", f"{worker:.2f}", result(folder)])
    print_table([f"{arguments[0]}: rows", "seconds", "command, GiB", "largest worker, GiB", "result"], table)


def audit() -> None:
    def bound(folder: Path) -> str:
        scan = seconds(lambda: sum(map(len, dataset.dataset(folder / "parts").to_batches())))
        error = json.loads((folder / "r.json").read_text())["auc_error_bound"]
        return f"AUC error at most {error:.1e}; pyarrow reads the rows in {scan:.1f} s"

    arguments = ["eval", "--pred", "parts", "--sensitive", "sex", "race", "--report", "r.json"]
    _growth(_predictions, (5_000_000, 50_000_000), PARTITION_ROWS, arguments, bound)


def reweigh() -> None:
    def gaps(folder: Path) -> str:
        tried = json.loads((folder / "out/search.json").read_text())["alternatives"]
        return f"BPSN range {tried[0]['bpsn_range']:.3f} to {tried[-1]['bpsn_range']:.3f}"

    _growth(make_loans, (1_000_000, 5_000_000), 250_000, ["rl-train", "--config", "train.json", "--out", "out"], gaps)


def wide() -> None:
    """`rl-train` at its limit of slices and near that of features, in memory and without a cluster."""
    rng, rows = np.random.default_rng(0), 20_000
    frame = pd.DataFrame(rng.normal(size=(rows, 556))).add_prefix("x")
    logit = frame.iloc[:, :10].sum(axis=1) / 2 + rng.logistic(size=rows)
    frame = frame.assign(y=logit > 0, a=rng.integers(10, size=rows), b=rng.integers(20, size=rows))
    with tempfile.TemporaryDirectory() as name:
        frame.to_parquet((folder := Path(name)) / "wide.parquet")
        data = {"path": "wide.parquet", "label": "y", "sensitive": ["a", "b"]}
        (folder / "train.json").write_text(json.dumps({"data": data}))
        table = []
        for command in ("train", "rl-train"):
            start, peak = time.perf_counter(), 0
            arguments = [sys.executable, "-m", "evenhand", command, "--config", "train.json", "--out", command]
            process = psutil.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, process.memory_info().rss)
                time.sleep(0.005)
            if process.returncode:
                sys.exit(f"{command} failed")
            table.append([command, f"{time.perf_counter() - start:.0f}", f"{peak / 2**30:.2f}"])
    print_table(["20,000 rows, 556 features, 200 slices", "seconds", "peak, GiB"], table)


def workers() -> None:
    """The whole `rl-train` command, with boosted trees as its candidates."""
    with tempfile.TemporaryDirectory() as name:
        make_loans(100_000).to_parquet((folder := Path(name)) / "loans.parquet")
        model = {"class": "boosting", "params": {"early_stopping": False, "max_iter": 200}}
        settings = {"data": LOANS | {"path": "loans.parquet"}, "model": model, "reweigh": {"refit_episodes": 6}}
        (folder / "train.json").write_text(json.dumps(settings))
        arguments, times, models = ["rl-train", "--config", "train.json", "--out", "out"], [], set()
        for count in (1, 2):
            times.append(_measure(folder, arguments, count)[0])
            models.add((folder / "out/model.skops").read_bytes())
    row = [f"{times[0]:.1f}", f"{times[1]:.1f}", f"{times[0] / times[1]:.2f}×", len(models) == 1]
    print_table(["one worker, s", "two workers, s", "ratio", "same model"], [row])


if __name__ == "__main__":
    run({"audit": audit, "reweigh": reweigh, "wide": wide, "workers": workers})
