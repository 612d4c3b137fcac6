"""Repairing a model of a number. python -m benchmarks.amounts [PART ...]

The part `peer` needs `pip install equipy`.
"""

import io
import json
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy.stats import ks_2samp
from sklearn.metrics import r2_score

from benchmarks.common import data_folder, mean_and_error, print_table, run, seconds
from evenhand import load_model
from evenhand.fairness.groups_file import parse_spec
from evenhand.mitigate.results import RepairReport
from evenhand.mitigate.settings import RepairSettings
from evenhand.tabular import commands
from evenhand.tabular.regression.repair import repair
from evenhand.tabular.repair.request import Request

SEEDS, SPLITS_BESIDE_THE_PEER = range(200, 205), range(200, 220)
RUNS = 200
POPULATION = 200_000
TREES: dict[str, Any] = {"n_estimators": 100, "num_leaves": 8, "learning_rate": 0.06, "verbose": -1, "n_jobs": 1}


class Task(NamedTuple):
    """`means` is a rule on the mean prediction that the model breaks."""

    file: str
    label: str
    attribute: str
    drop: list[str]
    favourable: int
    means: str


TASKS = {
    "Communities": Task(
        "communities/communities.csv", "ViolentCrimesPerPop", "Black", ["racepctblack"], 0, "mean_prediction=0.1"
    ),
    "CPS1988": Task("pay/CPS1988.csv", "wage", "ethnicity", ["rownames"], 1, "mean_prediction_ratio>=0.95"),
}


@cache
def _rows(name: str) -> pd.DataFrame:
    folder, file = TASKS[name].file.split("/")
    return pd.read_csv(data_folder(folder) / file).drop(columns=TASKS[name].drop)


@cache
def _scored(name: str, seed: int) -> pd.DataFrame:
    """A third of the rows train the model, and it predicts the rest."""
    task, rows = TASKS[name], _rows(name).sample(frac=1, random_state=seed).reset_index(drop=True)
    features, third = pd.get_dummies(rows.drop(columns=[task.label, task.attribute])), len(rows) // 3
    model = LGBMRegressor(**TREES, random_state=seed).fit(features[:third], rows[task.label][:third])
    scored = rows.copy().assign(y_score=model.predict(features))[third:].reset_index(drop=True)
    return scored.rename(columns={task.label: "y_true", task.attribute: "group"})


@contextmanager
def _quiet_folder() -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory() as name,
        redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield Path(name)


def _repaired(rows: pd.DataFrame, rule: str, favourable: int, folder: Path, **settings: Any) -> RepairReport:
    keys = {"task": "regression", "sensitive": "group", "favourable": favourable, "require": rule}
    rows.to_parquet(folder / "scores.parquet")
    request = Request(
        folder / "scores.parquet", parse_spec(keys, "rule", "repair"), None, [], RepairSettings(**settings)
    )
    return repair(request, folder / "out", [])


def _held_out(name: str, rule: str, seed: int, **settings: Any) -> tuple[RepairReport, pd.DataFrame]:
    with _quiet_folder() as folder:
        report = _repaired(_scored(name, seed), rule, TASKS[name].favourable, folder, seed=seed, **settings)
        return report, pd.read_csv(folder / "out/preds.csv")


def _distance(amounts: Any, group: pd.Series) -> float:
    is_first = (group == group.iloc[0]).to_numpy()
    return float(ks_2samp(np.asarray(amounts)[is_first], np.asarray(amounts)[~is_first]).statistic)


def _equipy_at(gap: float, rows: pd.DataFrame, held_out: pd.DataFrame) -> tuple[float, float]:
    """Its best R² within this gap on the held-out rows, or else at its least gap, and that gap."""
    from equipy.fairness import FairWasserstein

    learning, matcher = rows.drop(index=held_out.row), FairWasserstein()
    matcher.fit(learning.y_score.to_numpy(), learning[["group"]].reset_index(drop=True))
    own = held_out.original_y_score.to_numpy()
    matched = matcher.transform(own, held_out[["group"]])
    # Its `epsilon` blends the two in this way.
    blends = [(1 - epsilon) * matched + epsilon * own for epsilon in np.linspace(0, 1, 201)]
    found = [(r2_score(held_out.y_true, one), _distance(one, held_out.group)) for one in blends]
    return max(one for one in found if one[1] <= max(gap, min(each[1] for each in found)))


def peer() -> None:
    table = []
    for name, bound in (("Communities", 0.1), ("Communities", 0.3), ("CPS1988", 0.05), ("CPS1988", 0.1)):
        found, passes = [], 0
        for seed in SPLITS_BESIDE_THE_PEER:
            report, rows = _held_out(name, f"distribution_gap={bound}", seed, use_attribute=True)
            gap, passes = _distance(rows.y_score, rows.group), passes + (report["verdict"] == "pass")
            before = [r2_score(rows.y_true, rows.original_y_score), _distance(rows.original_y_score, rows.group)]
            found.append(
                [*before, r2_score(rows.y_true, rows.y_score), gap, *_equipy_at(gap, _scored(name, seed), rows)]
            )
        figures = np.array(found)
        cells = [f"{r2:.3f} at {gap:.3f}" for r2, gap in figures.mean(axis=0).reshape(3, 2)]
        table.append([name, bound, *cells, mean_and_error(figures[:, 2] - figures[:, 4], 4), passes])
    print_table(["data", "bound", "as it is: R² at gap", "Evenhand", "EquiPy", "lead in R²", "passes"], table)


def blind() -> None:
    def row(name: str, rule: str, use_attribute: bool) -> list[Any]:
        runs = [_held_out(name, rule, seed, use_attribute=use_attribute) for seed in SEEDS]
        figures = [
            [r2_score(rows.y_true, amounts), _distance(amounts, rows.group), np.ptp(amounts.groupby(rows.group).mean())]
            for _, rows in runs
            for amounts in (rows.original_y_score, rows.y_score)
        ]
        before, after = np.reshape(figures, (len(runs), 2, 3)).mean(axis=0)
        obstacles = pd.Series([report["repair"]["obstacle"] for report, _ in runs]).value_counts()
        return [
            name,
            rule,
            "attribute" if use_attribute else "blind",
            *(f"{was:.3g} to {now:.3g}" for was, now in zip(before, after, strict=True)),
            sum(report["verdict"] == "pass" for report, _ in runs),
            ", ".join(f"{obstacle} {count}" for obstacle, count in obstacles.items()),
        ]

    rules = [(name, rule) for name, task in TASKS.items() for rule in (task.means, "distribution_gap=0.1")]
    rows = (row(name, rule, use_attribute) for name, rule in rules for use_attribute in (False, True))
    print_table(["data", "rule", "by", "R²", "distribution gap", "gap in means", "passes", "obstacles"], rows)


def simulated_pay(rows: int, seed: int) -> pd.DataFrame:
    """Skewed pay, of which one group gets less through its jobs. `y_score` is the true mean for a row's features."""
    rng = np.random.default_rng(seed)
    is_behind = rng.random(rows) < 0.3
    job, skill, sector = rng.normal(size=(3, rows)) + np.outer([-1, 0, 1.5], is_behind)
    mean = 40_000 * np.exp(0.15 * job + 0.25 * skill)
    columns = {"job": job, "skill": skill, "sector": sector, "group": np.where(is_behind, "b", "a")}
    return pd.DataFrame(columns | {"y_score": mean, "y_true": mean * rng.lognormal(-0.02, 0.2, rows)})


def truth() -> None:
    """Each run has rows of its own. What its repair truly does is measured on a large population."""
    population, table = simulated_pay(POPULATION, 10**6), []
    figures = {
        "mean_prediction_ratio>=0.95": lambda by_group: 0.95 - by_group.mean().min() / by_group.mean().max(),
        "median_prediction=2000": lambda by_group: np.ptp(by_group.median()) - 2000,
        "distribution_gap=0.12": lambda by_group: ks_2samp(*(one for _, one in by_group)).statistic - 0.12,
    }
    for rule, excess in figures.items():
        passes = wrong = 0
        for seed in range(RUNS):
            with _quiet_folder() as folder:
                if _repaired(simulated_pay(6000, seed), rule, 1, folder, seed=seed)["verdict"] == "pass":
                    amounts = pd.Series(load_model(folder / "out").predict(population))
                    passes, wrong = passes + 1, wrong + (excess(amounts.groupby(population.group)) > 0)
        table.append([rule, passes, wrong])
    print_table([f"of {RUNS} runs on 6,000 rows", "pass", "pass wrongly"], table)


def agent() -> None:
    """The pipeline's search, in which the agent's weights stand beside the shift."""
    table = []
    for model in ("sklearn.linear_model.LinearRegression", "sklearn.ensemble.HistGradientBoostingRegressor"):
        best: dict[str, list[float]] = {"baseline": [], "policy gradient": [], "repair": []}
        passes = 0
        for seed in SEEDS:
            with _quiet_folder() as folder:
                simulated_pay(20_000, seed).drop(columns="y_score").to_parquet(folder / "pay.parquet")
                data = {"path": "pay.parquet", "label": "y_true", "task": "regression", "sensitive": "group"}
                config = {"data": data | {"favourable": 1}, "seed": seed, "model": {"class": model}}
                config |= {"audit": {"require": ["mean_prediction_ratio>=0.95"]}, "reweigh": {"max_loss": 0.2}}
                (folder / "train.json").write_text(json.dumps(config))
                trained = commands.train(folder / "train.json", folder / "out", reweigh=True)
            assert trained.search is not None
            passes += trained.audit["verdict"] == "pass"
            for method, found in best.items():
                tried = [one for one in trained.search["alternatives"] if one["method"] == method]
                able = [one["r2"] for one in tried if one["would_pass"] or method == "baseline"]
                found += [max(able)] if able else []
        cells = [f"{np.mean(found):.3f} ({len(found)})" if found else "none" for found in best.values()]
        table.append([model.rpartition(".")[2], *cells, passes])
    print_table(["model", "R² as it is", "weights (splits with room to pass)", "shift", "passes"], table)


def speed() -> None:
    def time(rows: pd.DataFrame, rule: str) -> str:
        with _quiet_folder() as folder:
            return f"{seconds(lambda: _repaired(rows, rule, 1, folder)):.1f} s"

    rules = ["mean_prediction_ratio>=0.95", "distribution_gap=0.1"]
    sizes = (10_000, 100_000, 1_000_000)
    print_table(["rows", *rules], ([f"{n:,}", *(time(simulated_pay(n, 0), rule) for rule in rules)] for n in sizes))


if __name__ == "__main__":
    run({"peer": peer, "blind": blind, "truth": truth, "agent": agent, "speed": speed})
