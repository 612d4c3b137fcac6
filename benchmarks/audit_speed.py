"""The audit's speed and memory beside its peers. python -m benchmarks.audit_speed [PART ...]"""

import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fairlearn import metrics
from sklearn.metrics import roc_auc_score

from benchmarks.common import print_table, run, seconds
from evenhand import audit
from evenhand.fairness.metrics.aucs import Ranking
from evenhand.fairness.slicing import rows_by_code


def predictions(rows: int, **attributes: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, rows)
    score = 1 / (1 + np.exp(0.75 - 1.5 * label - rng.standard_normal(rows)))
    groups = {name: rng.choice([f"{name}{i}" for i in range(count)], rows) for name, count in attributes.items()}
    return pd.DataFrame({"y_true": label, "y_score": score, "y_pred": (score >= 0.5).astype(int), **groups})


def rates() -> None:
    frame = predictions(100_000, sex=2, race=6)
    four = [
        metrics.selection_rate,
        metrics.true_positive_rate,
        metrics.false_positive_rate,
        metrics.false_negative_rate,
    ]
    shared = {"y_true": frame.y_true, "y_pred": frame.y_pred, "sensitive_features": frame[["sex", "race"]]}
    ours = seconds(partial(audit, **shared), 5)
    peer = seconds(
        partial(
            metrics.MetricFrame,
            metrics={one.__name__: one for one in four},
            n_boot=100,
            ci_quantiles=[0.025, 0.975],
            **shared,
        )
    )
    print_table(
        ["100,000 rows, 12 slices", "evenhand.audit", "MetricFrame, n_boot=100", "faster by"],
        [["rates with intervals", f"{ours:.3f} s", f"{peer:.0f} s", f"{peer / ours:,.0f}×"]],
    )


def our_aucs(score: np.ndarray, label: np.ndarray, group: np.ndarray) -> list[list[float]]:
    order = np.argsort(score)
    ranking = Ranking(score[order], label[order])
    return [
        [one.value for one in ranking.measure(rows).values()] for rows in rows_by_code(group[order], group.max() + 1)
    ]


def looped_aucs(score: np.ndarray, label: np.ndarray, group: np.ndarray) -> list[list[float]]:
    members = (group == code for code in range(group.max() + 1))
    return [[roc_auc_score(label[rows], score[rows]) for rows in (one, one != label, one == label)] for one in members]


def aucs() -> None:
    table = []
    for rows, slices in ((100_000, 12), (100_000, 100), (1_000_000, 12), (1_000_000, 100)):
        frame = predictions(rows, group=slices)
        arrays = frame.y_score.to_numpy(), frame.y_true.to_numpy() == 1, pd.factorize(frame.group)[0]
        np.testing.assert_allclose(our_aucs(*arrays), looped_aucs(*arrays), atol=1e-9)
        ours, peer = seconds(partial(our_aucs, *arrays), 7), seconds(partial(looped_aucs, *arrays))
        table.append([f"{rows:,}", slices, f"{ours:.3f} s", f"{peer:.2f} s", f"{peer / ours:.0f}×"])
    print_table(["rows", "slices", "ours, with variances", "loop over roc_auc_score", "faster by"], table)


def scale() -> None:
    """The whole command comes first, since a child's peak memory starts from its parent's."""
    table = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "preds.csv"
        write = f"from benchmarks.audit_speed import *; predictions(10**6, sex=2, race=5, age=4).to_csv({str(path)!r})"
        subprocess.run([sys.executable, "-c", write], check=True)
        command = [sys.executable, "-m", "evenhand", "eval", "--pred", str(path), "--sensitive", "sex", "race", "age"]
        took = seconds(
            partial(subprocess.run, [*command, "--report", f"{path}.json"], check=True, capture_output=True), 3
        )
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        table.append(["evenhand eval, from a CSV file", "1,000,000", f"{took:.2f} s, peak {peak:.2f} GiB"])
    for rows in (100_000, 1_000_000, 10_000_000):
        frame = predictions(rows, sex=2, race=5, age=4)
        call = partial(audit, frame.y_true, frame.y_pred, y_score=frame.y_score, sensitive_features=frame.iloc[:, 3:])
        table.append(["evenhand.audit", f"{rows:,}", f"{seconds(call, 3):.2f} s"])
    print_table(["full audit, 3 attributes, 89 slices", "rows", "time"], table)


def slices() -> None:
    """Clustered rows and a second model each give every slice a pass over the rows outside it."""
    rng, counts = np.random.default_rng(1), (10, 100)
    earlier = (predictions(100_000).y_score + rng.normal(0, 0.1, 100_000)).clip(0, 1)
    options: dict[str, dict[str, Any]] = {
        "neither": {},
        "person": {"person": rng.integers(30_000, size=100_000)},
        "against": {"against": {"y_score": earlier}},
    }
    table = []
    for name, option in options.items():
        frames = (predictions(100_000, group=count) for count in counts)
        calls = (
            partial(audit, one.y_true, y_score=one.y_score, sensitive_features=one.group, **option) for one in frames
        )
        few, many = (seconds(call, 7) for call in calls)
        table.append([name, f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.1f}×"])
    print_table(["evenhand.audit, 100,000 rows", *(f"{count} slices" for count in counts), "ratio"], table)


if __name__ == "__main__":
    run({"scale": scale, "aucs": aucs, "slices": slices, "rates": rates})
