"""Numbers, lists, adjusted and pooled gaps, and functions. python -m benchmarks.kinds [PART ...]

The peers need `pip install FairRankTune`.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.common import print_table, run, seconds
from benchmarks.known_truths import SETTINGS, Rates
from evenhand import audit

TRIALS = 1_000
LENGTH = 100
OPTIONS = {
    "numbers": "--task regression --require mean_error=500",
    "lists": "--query job --top-k 10 --require exposure_ratio>=0.8",
}


def _rates(name: str) -> Rates:
    return SETTINGS[name].rates(TRIALS)


def coverage() -> None:
    found = Parallel(-1, return_as="generator")(delayed(_rates)(name) for name in SETTINGS)
    rows = ([name, *(f"{rate:.3f}" for rate in rates)] for name, rates in zip(SETTINGS, found, strict=True))
    print_table(["setting", "least coverage", "wrong pass", "wrong fail"], rows)


def table(kind: str, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sex": rng.choice(["F", "M"], rows), "race": rng.choice(list("abcde"), rows)})
    if kind == "numbers":
        expected = rng.lognormal(10.5, 0.4, rows)
        return frame.assign(y_true=(expected * rng.lognormal(0, 0.3, rows)).round(2), y_score=expected.round(2))
    relevance = rng.integers(0, 5, rows) / 4
    return frame.assign(job=np.arange(rows) // LENGTH, y_true=relevance, y_score=relevance + rng.normal(0, 1, rows))


def _command(kind: str, rows: int, folder: Path) -> tuple[float, float]:
    """The median seconds, and the peak GiB. The table is written by a child, whose memory the command won't inherit."""
    path = folder / "rows.csv"
    write = f"from benchmarks.kinds import table; table({kind!r}, {rows}).to_csv({str(path)!r}, index=False)"
    subprocess.run([sys.executable, "-c", write], check=True)
    command = [sys.executable, "-m", "evenhand", "eval", "--pred", str(path), "--sensitive", "sex", "race"]
    times, peaks = [], []
    for _ in range(3):
        start = time.perf_counter()
        child = subprocess.Popen([*command, *OPTIONS[kind].split()], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert os.waitstatus_to_exitcode(status) in (0, 1, 3)
        times.append(time.perf_counter() - start)
        peaks.append(usage.ru_maxrss / 2**20)
    return float(np.median(times)), max(peaks)


def _ours(kind: str, frame: pd.DataFrame) -> pd.DataFrame:
    options = {"task": "regression"} if kind == "numbers" else {"query": frame.job, "top_k": 10}
    return audit(frame.y_true, y_score=frame.y_score, sensitive_features=frame[["sex", "race"]], **options).to_frame()


def _fairlearn(frame: pd.DataFrame) -> pd.Series:
    from fairlearn.metrics import MetricFrame, mean_prediction
    from sklearn.metrics import mean_absolute_error, root_mean_squared_error

    metrics = {"mean_prediction": mean_prediction, "mae": mean_absolute_error, "rmse": root_mean_squared_error}
    found = MetricFrame(
        metrics=metrics, y_true=frame.y_true, y_pred=frame.y_score, sensitive_features=frame[["sex", "race"]]
    )
    return pd.Series({(name, " × ".join(values)): value for (values, name), value in _cells(found.by_group).items()})


def _cells(by_group: pd.DataFrame) -> dict[tuple[tuple[str, ...], str], float]:
    return {(values, name): row[name] for values, row in by_group.iterrows() for name in by_group}


def _fair_rank_tune(frame: pd.DataFrame) -> pd.Series:
    from FairRankTune.Metrics import EXP, EXPU

    ordered = frame.sort_values(["job", "y_score"], ascending=[True, False])
    rankings, relevance = (pd.DataFrame(np.reshape(one, (-1, LENGTH)).T) for one in (ordered.index, ordered.y_true))
    groups = (frame.sex + " × " + frame.race).to_dict()
    found = {
        "exposure": EXP(rankings, groups, "MinMaxRatio")[1],
        "exposure_per_relevance": EXPU(rankings, groups, relevance, "MinMaxRatio")[1],
    }
    return pd.Series({(name, str(group)): value for name, values in found.items() for group, value in values.items()})


def speed() -> None:
    with tempfile.TemporaryDirectory() as folder:
        commands = {kind: _command(kind, 10**6, Path(folder)) for kind in OPTIONS}
    rows = []
    for kind, (name, peer) in {
        "numbers": ("fairlearn", _fairlearn),
        "lists": ("FairRankTune", _fair_rank_tune),
    }.items():
        frames = [table(kind, size) for size in (10**5, 10**6)]
        small, large = (seconds(partial(_ours, kind, frame), 3) for frame in frames)
        start = time.perf_counter()
        theirs = peer(frames[1])
        peer_took = time.perf_counter() - start
        ours = _ours(kind, frames[1]).set_index(["metric", "slice"]).value
        np.testing.assert_allclose(ours[theirs.index], theirs, rtol=1e-9)
        took, peak = commands[kind]
        timings = [f"{took:.1f} s, {peak:.2f} GiB", f"{large:.2f} s", f"{large / small:.1f}×"]
        rows.append([kind, *timings, f"{name}, {peer_took:.1f} s"])
    print_table(["a million rows", "eval, from CSV", "audit", "against 100,000 rows", "peer, without intervals"], rows)


if __name__ == "__main__":
    run({"speed": speed, "coverage": coverage})
