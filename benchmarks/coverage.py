"""Do 95% intervals hold the truth, and do verdicts decide? python -m benchmarks.coverage [PART ...]"""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import print_table, run
from benchmarks.simulation import Scores, rate_trials, verdict_shares

SHAPES = {
    "equal": lambda count, rate: np.full(count, rate),
    "one differs": lambda count, rate: np.append(np.full(count - 1, rate), rate + 0.15),
    "spread evenly": lambda count, rate: np.linspace(rate, rate + 0.15, count),
}
SCENARIOS = {
    "2 equal slices of 20": Scores(2, 20),
    "2 unequal slices of 200": Scores(2, 200, shift=0.5),
    "2 unequal slices of 5,000": Scores(2, 5000, shift=0.5),
    "8 unequal slices of 200": Scores(8, 200, shift=0.5),
    "50 equal slices of 100": Scores(50, 100),
    "4 slices of 500, 2% positive": Scores(4, 500, base_rate=0.02, shift=0.5),
    "2 slices of 100, AUC 0.98": Scores(2, 100, separation=3.0),
    "2 slices of 200, survey weights": Scores(2, 200, shift=0.5, weighted=True),
    "2 slices of 40 people, 5 rows each": Scores(2, 200, shift=0.5, repeats=5),
    "paired change, 2 slices of 50": Scores(2, 50, shift=0.3, paired=True),
    "paired change, 4 slices of 1,000": Scores(4, 1000, shift=0.3, paired=True),
}


def rates() -> None:
    results = {}
    for count, size, rate, shape in product((2, 8, 50), (20, 200, 5000, "20 to 5,000"), (0.02, 0.4), SHAPES):
        sizes = np.full(count, size) if isinstance(size, int) else np.geomspace(5000, 20, count).round().astype(int)
        results[count, size, rate, shape] = rate_trials(SHAPES[shape](count, rate), sizes, 4000, resamples=200)
    table = pd.DataFrame(results).T
    shown = [key for key in results if key[2] == 0.4 and key[1] in (20, 200, 5000) and key[3] != "spread evenly"]
    print_table(
        ["slices", "rows each", "truth", "coverage", "width", "bootstrap coverage", "bootstrap width"],
        (
            [
                *key[:2],
                key[3],
                *(f"{results[key][name]:.3f}" for name in ("range", "width", "bootstrap", "bootstrap_width")),
            ]
            for key in shown
        ),
    )
    worst = {name: table[name].idxmin() for name in ("slice", "range", "ratio", "variance", "bootstrap")}
    worst |= {name: table[name].idxmax() for name in ("wrong_pass", "wrong_fail")}
    print_table(
        [f"worst of {len(table)} settings", "share", "slices, rows, rate, truth"],
        ([name, f"{results[key][name]:.3f}", ", ".join(map(str, key))] for name, key in worst.items()),
    )


def scores() -> None:
    columns = ["auc", "bpsn_auc", "tpr", "fpr", "auc range", "bpsn_auc range", "tpr range", "equalised odds"]
    found = ((name, scenario.trials(1000)) for name, scenario in SCENARIOS.items())
    print_table(
        ["scenario", *columns], ([name, *(f"{one[c]:.3f}" if c in one else "" for c in columns)] for name, one in found)
    )


def verdicts() -> None:
    cases = [
        ([0.5, 0.5], 5000, "selection_rate=0.05"),
        ([0.575, 0.425], 1000, "selection_rate=0.05"),
        ([0.5, 0.45], 1000, "selection_rate=0.05"),
        ([0.5, 0.4], 1000, "impact_ratio>=0.8"),
    ]
    print_table(
        ["true rates", "rows each", "rule", "pass", "fail", "undecided"],
        ([*case, *verdict_shares(*case, trials=1000).values()] for case in cases),
    )


if __name__ == "__main__":
    run({"rates": rates, "scores": scores, "verdicts": verdicts})
