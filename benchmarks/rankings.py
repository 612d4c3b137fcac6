"""Repairs of ranked lists, on simulated lists: python -m benchmarks.rankings [optimum] [peer] [wrong_passes] [speed]

`peer` needs FairRankTune.
"""

import json
import resource
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, sparse

from benchmarks.common import SEEDS, mean_and_error, print_table, run
from evenhand import FairReranker

RUNS = 200


def vacancies(
    lists: int,
    lengths: tuple[int, int] = (20, 20),
    penalties: Sequence[float] = (0.0, 0.8),
    seed: int = 0,
    step: float = 0.0,
    signal: float = 1.5,
) -> pd.DataFrame:
    """Each group's score is lower by its penalty, half of which is deserved. A feature hints at each group.

    With a `step`, scores are rounded to it. Each list's scores have a level of their own.
    """
    rng = np.random.default_rng(seed)
    query = np.repeat(np.arange(lists), rng.integers(lengths[0], lengths[1] + 1, lists))
    shares = np.linspace(1.5, 1, len(penalties))
    group = rng.choice(len(penalties), len(query), p=shares / shares.sum())
    ability, penalty = rng.normal(size=len(query)), np.array(penalties)[group]
    score = ability - penalty + rng.normal(size=lists)[query]
    merit = ability - penalty / 2 + rng.normal(0, 0.7, len(query))
    hints = signal * (group[:, None] == np.arange(1, len(penalties))) + rng.normal(
        size=(len(query), len(penalties) - 1)
    )
    return pd.DataFrame(
        {
            "list": query,
            "group": np.array(list("ABCDEFGHIJKL"))[group],
            **{f"x{at}": hint.round(4) for at, hint in enumerate(hints.T)},
            "y_score": (score / step).round() * step if step else score,
            "y_true": np.digitize(merit, [0.3, 1.0, 1.7]),
        }
    )


def catalogue(lists: int, length: int = 50, items: int = 30_000, genres: int = 6, seed: int = 0) -> pd.DataFrame:
    """Each person's candidates from a catalogue in which an item has one genre or more. Some are more liked."""
    rng = np.random.default_rng(seed)
    known = np.random.default_rng(0)
    member = known.random((items, genres)) < 0.15
    member[np.arange(items), known.integers(genres, size=items)] = True
    appeal = member @ np.linspace(0.6, -0.6, genres) + known.normal(0, 0.5, items)
    cells = np.array(["|".join(f"genre{at}" for at in np.flatnonzero(row)) for row in member], dtype=object)
    item = np.concatenate([rng.choice(items, length, replace=False) for _ in range(lists)])
    query = np.repeat(np.arange(lists), length)
    score = appeal[item] + rng.normal(size=len(item))
    return pd.DataFrame(
        {
            "list": query,
            "age": rng.choice(["young", "old"], lists)[query],
            "item": item,
            "genres": cells[item],
            "y_score": score,
            "y_true": 1 * (score + rng.normal(size=len(item)) > 1.5),
        }
    )


def repaired(rows: pd.DataFrame, rule: str, top_k: int | None = None, *, blind: bool = False, seed: int = 0) -> Any:
    model = FairReranker(require=rule, top_k=top_k, use_attribute=not blind, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(rows.filter(regex="^x"), rows["y_true"], **arguments(rows))


def arguments(rows: pd.DataFrame) -> dict[str, Any]:
    groups = {"categories": rows["genres"]} if "genres" in rows else {"sensitive_features": rows["group"]}
    return {"query": rows["list"], "scores": rows["y_score"], **groups}


def ranks_by(model: FairReranker, rows: pd.DataFrame) -> np.ndarray:
    return model.rank(rows.filter(regex="^x"), **arguments(rows))["y_rank"].reindex(rows.index).to_numpy(dtype=int)


def members(rows: pd.DataFrame) -> np.ndarray:
    """A column for each group."""
    return rows["genres" if "genres" in rows else "group"].str.get_dummies("|").to_numpy(dtype=float)


def attention(rank: np.ndarray, top_k: int | None) -> np.ndarray:
    return 1 / np.log2(rank + 1) if top_k is None else 1.0 * (rank <= top_k)


def ratio_of(rows: pd.DataFrame, gets: np.ndarray) -> float:
    means = gets @ members(rows) / members(rows).sum(axis=0)
    return float(means.min() / means.max())


def gains(rows: pd.DataFrame) -> np.ndarray:
    """The score above the lowest of its list."""
    return (rows["y_score"] - rows.groupby("list")["y_score"].transform("min")).to_numpy()


def best_utility(rows: pd.DataFrame, ratio: float, top_k: int | None) -> float:
    """Singh and Joachims's linear programme over all lists, by HiGHS. Each row has a chance of each place in its list.

    The rows must come list by list.
    """
    lengths = rows.groupby("list", sort=False).size().to_numpy()
    by_row = sparse.block_diag([sparse.kron(np.eye(size), np.ones((1, size))) for size in lengths])
    by_place = sparse.block_diag([sparse.kron(np.ones((1, size)), np.eye(size)) for size in lengths])
    gets = by_row @ sparse.diags(
        np.concatenate([np.tile(attention(np.arange(1, size + 1), top_k), size) for size in lengths])
    )
    means = (gets.T @ (members(rows) / members(rows).mean(axis=0))).T
    limits = [ratio * high - low for low, high in permutations(means, 2)]
    found = optimize.linprog(
        -(gets.T @ gains(rows)),
        A_ub=sparse.csr_array(np.array(limits)),
        b_ub=np.zeros(len(limits)),
        A_eq=sparse.vstack([by_row, by_place]),
        b_eq=np.ones(2 * len(rows)),
        method="highs-ipm",
    )
    return -float(found.fun)


def _cases(lists: int, seed: int) -> Iterator[tuple[str, pd.DataFrame, str, int | None]]:
    four = (0, 0.4, 0.9, 1.2)
    yield "2 groups, exposure", vacancies(lists, (8, 16), seed=seed), "exposure_ratio>=0.9", None
    yield "2 groups, top 4", vacancies(lists, (8, 16), seed=seed), "impact_ratio>=0.8", 4
    yield "4 groups, exposure", vacancies(lists, (8, 16), four, seed), "exposure_ratio>=0.9", None
    yield "4 groups, top 4", vacancies(lists, (8, 16), four, seed), "impact_ratio>=0.8", 4
    yield "4 groups, whole scores", vacancies(lists, (8, 16), four, seed, step=1), "exposure_ratio>=0.9", None
    yield "6 overlapping categories", catalogue(lists, 12, seed=seed), "exposure_ratio>=0.9", None


def optimum() -> None:
    """On 1,000 new lists, against the programme for those very lists at the ratio that the offsets reach."""
    found: dict[str, list[tuple[float, ...]]] = {}
    for seed in SEEDS:
        for name, rows, rule, top_k in _cases(5000, seed):
            model, new = repaired(rows[rows["list"] >= 1000], rule, top_k, seed=seed), rows[rows["list"] < 1000]
            gets = attention(ranks_by(model, new), top_k)
            own = attention(new.groupby("list")["y_score"].rank("first", ascending=False).to_numpy(), top_k)
            ratio, utility = ratio_of(new, gets), gets @ gains(new)
            best = best_utility(new, ratio, top_k)
            figures = ratio_of(new, own), ratio, 100 * (1 - best / (own @ gains(new))), 100 * (1 - utility / best)
            found.setdefault(name, []).append((model.verdict_ == "pass", *figures))
    print_table(
        ["lists", "passes", "ratio before", "after", "the optimum's cost, %", "short of the optimum, %", "at worst"],
        (
            [name, f"{int(one[0].sum())} of {len(SEEDS)}", *map(mean_and_error, one[1:]), f"{one[-1].max():.3f}"]
            for name, one in ((name, np.array(runs).T) for name, runs in found.items())
        ),
    )


def _det_const_sort(rows: pd.DataFrame, shares: dict[str, float]) -> np.ndarray:
    from FairRankTune.Rankers import DETCONSTSORT

    rank, groups = pd.Series(0, rows.index), rows["group"].to_dict()
    for _, one in rows.sort_values("y_score", ascending=False).groupby("list"):
        items, scores = pd.DataFrame(one.index.to_numpy()), pd.DataFrame(one["y_score"].to_numpy())
        rank[DETCONSTSORT(items, groups, scores, shares, len(one))[0][0].to_numpy()] = np.arange(1, len(one) + 1)
    return rank.to_numpy()


def _ndcg(rows: pd.DataFrame, rank: np.ndarray, gain: np.ndarray) -> float:
    """At 10."""
    ideal = pd.Series(gain).groupby(rows["list"].to_numpy()).rank("first", ascending=False).to_numpy()
    found, best = (np.bincount(rows["list"], gain * attention(one, None) * (one <= 10)) for one in (rank, ideal))
    return float((found[best > 0] / best[best > 0]).mean())


def _best_mixture(runs: np.ndarray, ratio: float, column: int) -> float:
    """What the peer gives at this ratio, if its runs may be mixed over the lists. Each run has its ratio first."""
    found = optimize.linprog(-runs[:, column], [-runs[:, 0]], [-ratio], [np.ones(len(runs))], [1])
    return -found.fun if found.success else np.nan


def peer() -> None:
    """DetConstSort is tried on the new lists with many target shares, and gets the best at the same ratio."""
    cases = {
        "2 groups": ((0, 0.8), 0.0),
        "4 groups": ((0, 0.4, 0.9, 1.2), 0.0),
        "2 groups, whole scores": ((0, 0.8), 1.0),
    }
    table = []
    for name, (penalties, step) in cases.items():
        found = []
        for seed in SEEDS:
            rows = vacancies(4400, (20, 40), penalties, seed, step)
            model = repaired(rows[rows["list"] >= 400], "exposure_ratio>=0.92", seed=seed)
            new = rows[rows["list"] < 400]

            def measured(rank: np.ndarray, new: pd.DataFrame = new) -> list[float]:
                quality = (_ndcg(new, rank, gain) for gain in (gains(new), new["y_true"].to_numpy()))
                return [ratio_of(new, attention(rank, None)), *quality]

            sizes, lift = new["group"].value_counts(normalize=True).sort_index(), np.array(penalties)
            tilted = (sizes * np.exp(tilt * lift) for tilt in (-1, -0.5, 0, 0.2, 0.4, 0.6, 0.8, 1, 1.3, 1.7))
            runs = np.array([measured(_det_const_sort(new, (one / one.sum()).to_dict())) for one in tilted])
            ratio, by_score, by_label = measured(ranks_by(model, new))
            found.append([ratio, by_score, _best_mixture(runs, ratio, 1), by_label, _best_mixture(runs, ratio, 2)])
        figures = np.array(found).T
        ahead = [f"{(figures[at] > figures[at + 1]).sum()} of {len(SEEDS)}" for at in (1, 3)]
        table.append([name, *(mean_and_error(one, 4) for one in figures), *ahead])
    headings = [
        "NDCG by score: offsets",
        "DetConstSort",
        "by label: offsets",
        "DetConstSort",
        "ahead by score",
        "by label",
    ]
    print_table(["lists", "exposure ratio", *headings], table)


def wrong_passes() -> None:
    """A pass is wrong if the delivered offsets break the rule on 15,000 new lists."""
    print_table(["lists", "rule", "passes", "their true ratio", "wrong passes"], _wrong_passes())


def _wrong_passes() -> Iterator[list[str]]:
    cases = {
        "2 groups, top 5": (600, (0, 0.8), 0.0, "impact_ratio>=0.8", 5, False),
        "2 groups, top 5, blind": (600, (0, 0.8), 0.0, "impact_ratio>=0.8", 5, True),
        "2 groups, exposure, 100 lists": (100, (0, 0.8), 0.0, "exposure_ratio>=0.9", None, False),
        "3 groups, exposure, whole scores": (400, (0, 0.5, 1.0), 1.0, "exposure_ratio>=0.9", None, False),
    }
    for name, (lists, penalties, step, rule, top_k, blind) in cases.items():
        new, true = vacancies(15_000, (10, 20), penalties, RUNS, step), []
        for seed in range(RUNS):
            model = repaired(vacancies(lists, (10, 20), penalties, seed, step), rule, top_k, blind=blind, seed=seed)
            if model.verdict_ == "pass":
                true.append(_true_ratio(model, new, top_k))
        wrong = sum(one < float(rule.partition(">=")[2]) for one in true)
        yield [name, rule, f"{len(true)} of {RUNS}", f"{np.mean(true):.3f}", f"{wrong} ({wrong / RUNS:.1%})"]


def _true_ratio(model: FairReranker, new: pd.DataFrame, top_k: int | None) -> float:
    answer = model.predict(new.filter(regex="^x"), **arguments(new))
    means = pd.Series(attention(answer, None) if top_k is None else answer).groupby(new["group"]).mean()
    return float(means.min() / means.max())


def speed() -> None:
    """A million rows through the command, from the CSV file to the stored repair, in processor seconds."""
    people = ["--sensitive", "group", "--top-k", "10", "--require", "impact_ratio>=0.8"]
    items = ["--categories-in", "genres", "--receiver", "age", "--require", "exposure_ratio>=0.9"]
    cases = {
        "20,000 lists of people, blind": (lambda: vacancies(20_000, (30, 70)), people),
        "100,000 short lists, by attribute": (
            lambda: vacancies(100_000, (10, 10)),
            [*people, "--top-k", "3", "--use-attribute"],
        ),
        "10,000 lists of items, 12 categories": (lambda: catalogue(10_000, 100, genres=12), items),
        "50 lists of 20,000 items": (lambda: catalogue(50, 20_000), [*items[:-1], "exposure_ratio>=0.98"]),
    }
    table = []
    for name, (make, options) in cases.items():
        with tempfile.TemporaryDirectory() as scratch:
            rows, out = Path(scratch, "rows.csv"), Path(scratch, "repaired")
            make().to_csv(rows, index=False)
            repairing = _seconds("repair", "--pred", rows, "--query", "list", "--out", out, *options)
            ordering = _seconds("predict", "--model", out, "--csv", rows, "--out", Path(scratch, "ordered.csv"))
            table.append([name, json.loads((out / "report.json").read_text())["verdict"], repairing, ordering])
    print_table(["a million rows", "verdict", "repair, s", "predict, s"], table)


def _seconds(*words: object) -> str:
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "evenhand", *map(str, words)], capture_output=True)
    return f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start:.1f}"


if __name__ == "__main__":
    run({"optimum": optimum, "peer": peer, "wrong_passes": wrong_passes, "speed": speed})
