"""Do 95% intervals hold the truth, and do verdicts decide? python -m benchmarks.coverage [PART ...]"""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.at_the_bound import KINDS, rows_to_pass, wrong_verdicts
from benchmarks.common import print_table, run
from benchmarks.simulation import Scores, rate_trials, verdict_shares
from benchmarks.two_models import auc_changes, courses, range_change_results, rate_changes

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
        truth = SHAPES[shape](count, rate)
        results[count, size, rate, shape] = rate_trials(truth, _sizes(count, size), 4000, resamples=200)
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


def _sizes(count: int, size: int | str) -> np.ndarray:
    if size == "500 among 50,000":
        # The hardest case for a pass: only the first and the last slice are in any doubt.
        return np.array([500, *[50_000] * (count - 2), 500])
    return np.full(count, size) if isinstance(size, int) else np.geomspace(5000, 20, count).round().astype(int)


def bounds() -> None:
    sizes = (20, 5000, "20 to 5,000", "500 among 50,000")
    worst = {}
    for (name, kind), count in product(KINDS.items(), (2, 8, 50)):
        # The last slice is 0.15 above the first. Any others are halfway, or level with the first.
        shapes = [np.array([0, *[between] * (count - 2), 0.15]) for between in ((0.075, 0) if count > 2 else (0,))]
        settings = product(shapes, (0.02, 0.4), sizes)
        found = [wrong_verdicts(kind, rate + shape, _sizes(count, size), 2000) for shape, rate, size in settings]
        worst[name, count] = pd.DataFrame(found).max()
    print_table(
        ["rule", *(f"wrong {verdict}, {count} slices" for verdict in ("pass", "fail") for count in (2, 8, 50))],
        (
            [name, *(f"{worst[name, count][verdict]:.3f}" for verdict in ("pass", "fail") for count in (2, 8, 50))]
            for name in KINDS
        ),
    )


def rows() -> None:
    def cell(name: str, count: int) -> str:
        kind = KINDS[name]
        case = kind, np.full(count, 0.4), 0.8 if kind.is_ratio else 0.1, 500
        needed = rows_to_pass(*case)
        return f"{needed:,} ({rows_to_pass(*case, corrected=True) / needed:.2f})"

    counts = (2, 4, 8, 50)
    print_table(
        ["rule", *(f"{count} slices" for count in counts)],
        ([name, *(cell(name, count) for count in counts)] for name in KINDS),
    )


def changes() -> None:
    sizes: tuple[int | str, ...] = (30, 500, 5000, "20 to 5,000")
    results: dict[tuple[object, ...], pd.DataFrame] = {}
    for count, shared in product((2, 4, 8, 50), (0.3, 0.95)):
        for course, (before, after) in courses(count).items():
            for size, rate in product(sizes, (0.02, 0.4)):
                trials = rate_changes(rate + 0.15 * before, rate + 0.15 * after, _sizes(count, size), shared, 1000)
                results[course, count, size, shared, rate] = range_change_results(trials)
            # Many slices are slow to rank, so they get fewer trials.
            for each in {2: (40, 1000), 8: (40, 500), 50: (100,)}.get(count, ()):
                trials = auc_changes(before, after, each, shared, {2: 600, 8: 300, 50: 100}[count])
                results[course, count, f"{each} scores", shared, 0.4] = range_change_results(trials)
    table = pd.concat(results, names=["course", "slices", "size", "shared", "rate"]).reset_index()
    for key in ("course", "slices", "metric"):
        print_table(
            [key, "settings", "least coverage", "mean coverage", "mean width"],
            (
                [name, len(part), *(f"{x:.3f}" for x in (part.coverage.min(), part.coverage.mean(), part.width.mean()))]
                for name, part in table.groupby(key, sort=False)
            ),
        )


if __name__ == "__main__":
    run({"rates": rates, "scores": scores, "verdicts": verdicts, "bounds": bounds, "rows": rows, "changes": changes})
