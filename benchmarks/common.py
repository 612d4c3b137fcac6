"""What the benchmarks share: data, timing and printing."""

import os
import platform
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

DATA = Path(__file__).parent.parent / "data"
SEEDS = range(5)


def data_folder(name: str) -> Path:
    """The public data sets are looked for in $EVENHAND_DATA, and otherwise in data/."""
    elsewhere = Path(os.environ.get("EVENHAND_DATA", DATA)) / name
    return elsewhere if elsewhere.is_dir() else DATA / name


def seconds(action: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def mean_and_error(values: Any, digits: int = 3) -> str:
    values = np.asarray(values, dtype=float)
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1) / len(values) ** 0.5:.{digits}f}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def run(parts: Mapping[str, Callable[[], None]]) -> None:
    """Run the parts named on the command line, or all."""
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"unknown part {sorted(unknown)}; the parts are {list(parts)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in sys.argv[1:] or parts:
        parts[name]()
