"""What a new month takes, and what monthly challengers can buy. python -m benchmarks.deployed [PART ...]"""

import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import evenhand
from benchmarks.common import print_table, run
from evenhand.tabular.monitor.challenger import alpha_of_try
from evenhand.tabular.synthetic import make_loans

HISTORIES, MONTHS, GROUP = 100, 12, 1000
TRAINING = [f"tabular_{name}" for name in ("prepare", "baseline", "aim", "reweigh", "frontier", "evaluate")]
MONTHLY = [f"tabular_{name}" for name in ("prepare", "monitor", "challenger", "compare", "page")] + ["report", "gate"]


def _cpu_seconds(folder: Path, *command: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(["evenhand", *command], cwd=folder, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def month() -> None:
    """Each stage that a seventh month reruns, with the start of Python."""
    rows = []
    for size in (2_000, 20_000):
        loans = make_loans(7 * size).assign(
            day=[f"2024-{1 + row // size:02}-{1 + row % 28:02}" for row in range(7 * size)]
        )
        with tempfile.TemporaryDirectory() as scratch:
            home, project = Path(scratch), Path(scratch, "p")
            loans[: 6 * size].to_csv(home / "loans.csv", index=False)
            options = "--label approved --sensitive sex --favourable 1 --date day --require impact_ratio>=0.8"
            _cpu_seconds(home, "init", "p", "--csv", "loans.csv", *options.split())
            for stage in TRAINING:
                _cpu_seconds(project, "stage", stage)
            loans[6 * size :].to_csv(project / "data/loans/rows/july.csv", index=False)
            rows.append([f"{size:,}", *(f"{_cpu_seconds(project, 'stage', stage):.1f}" for stage in MONTHLY)])
    print_table(["rows a month", *MONTHLY], rows)


def _passes(selected: np.ndarray, alpha: float) -> bool:
    rows = pd.DataFrame({"sex": np.repeat(["F", "M"], GROUP)})
    decision = np.concatenate([np.arange(GROUP) < count for count in selected])
    report = evenhand.audit(
        y_pred=decision, sensitive_features=rows, require="impact_ratio>=0.8", favourable=1, confidence=1 - alpha
    )
    return report["verdict"] == "pass"


def repetition() -> None:
    """The share of histories in which some month's challenger passes, by the challengers' true impact ratio."""
    rows = []
    for ratio in (0.795, 0.9):
        histories = np.random.default_rng(0).binomial(GROUP, [0.5 * ratio, 0.5], (HISTORIES, MONTHS, 2))
        shares = [
            np.mean([any(_passes(one, level(tries)) for tries, one in enumerate(months, 1)) for months in histories])
            for level in (lambda _: 0.05, lambda tries: alpha_of_try(0.05, tries))
        ]
        rows.append([ratio, *(f"{share:.1%}" for share in shares)])
    print_table(["true ratio", "each at 95%", "with alpha spending"], rows)


if __name__ == "__main__":
    run({"month": month, "repetition": repetition})
