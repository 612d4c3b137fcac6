"""What a user waits for: reading a file, --help, and the default pipeline. python -m benchmarks.everyday [PART ...]"""

import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd

from benchmarks.common import DATA, print_table, run, seconds
from evenhand.data.columns.categories import read_categories
from evenhand.data.columns.numbers import numbers_if_numeric
from evenhand.data.io.reader import read_table
from evenhand.tabular.synthetic import make_loans


def _read_and_type(path: Path) -> None:
    table = read_table(path)
    for name in table.cells:
        if numbers_if_numeric(table, name) is None:
            read_categories(table, name)


def reading() -> None:
    with tempfile.TemporaryDirectory() as folder:
        make_loans(1_000_000).to_csv(path := Path(folder) / "loans.csv", index=False)
        ways = {
            "pandas.read_csv": pd.read_csv,
            "ours, as cells": read_table,
            "ours, every column typed": _read_and_type,
        }
        times = {name: seconds(partial(way, path), repeats=15) for name, way in ways.items()}
    rows = ([name, f"{value:.2f}", f"{value / times['pandas.read_csv']:.2f}×"] for name, value in times.items())
    print_table(["a million rows, ten columns", "seconds", "ratio"], rows)


def start_up() -> None:
    command = partial(subprocess.run, [sys.executable, "-m", "evenhand", "--help"], check=True, capture_output=True)
    print_table(["command", "seconds"], [["evenhand --help", f"{seconds(command, repeats=7):.2f}"]])


def pipeline() -> None:
    """Runs every stage again, in this checkout."""
    spent: dict[str, float] = defaultdict(float)
    part, since = "start", time.perf_counter()
    with subprocess.Popen(
        ["./run.sh", "--force"], cwd=DATA.parent, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        for line in chain(process.stdout or [], [""]):
            if (stage := re.match(r"Running stage '([a-z]+)", line)) or not line:
                spent[part] += time.perf_counter() - since
                part, since = stage[1] if stage else "", time.perf_counter()
    if process.returncode:
        sys.exit("./run.sh failed")
    idle = partial(
        subprocess.run, [sys.executable, "-m", "dvc", "repro"], cwd=DATA.parent, check=True, capture_output=True
    )
    spent["./run.sh in all"] = sum(spent.values())
    spent["dvc repro with nothing to do"] = seconds(idle, repeats=3)
    print_table(["stages", "seconds"], ([name, f"{value:.1f}"] for name, value in spent.items()))


if __name__ == "__main__":
    run({"reading": reading, "start_up": start_up, "pipeline": pipeline})
