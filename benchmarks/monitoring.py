"""False alarms, how soon a true one rings, and a new month's rerun. python -m benchmarks.monitoring [PART ...]"""

import copy
import os
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.common import print_table, run
from evenhand import audit
from evenhand.fairness.analyses.periods.alarm import Book, Bound, grant
from evenhand.fairness.stats.deciding import ComparedPairs, deciding_interval
from evenhand.fairness.stats.proportions import Proportions

ALPHA = 0.05
FOUR_FIFTHS = Bound(0.8, 0.0)
FAIR_MONTHS = 24


@dataclass(frozen=True)
class Stream:
    """Monthly counts for two groups. They go straight to the bets, so that many long runs are quick."""

    rate: float = 0.5
    second_share: float = 0.5
    rows: int = 2_000
    season: float = 0.0
    looks: int = 1

    def alarms(self, ratios: list[float], seed: int) -> tuple[int | None, int | None]:
        """The first month in which the alarm rings, and the first in which that month's own audit would fail."""
        rng = np.random.default_rng(seed)
        book, rang, failed = Book(), None, None
        for month, ratio in enumerate(ratios):
            swing = 1 + self.season * np.sin(month)
            share = self.second_share * swing
            sizes = rng.multinomial(self.rows // self.looks, [1 - share, share], self.looks)
            selected = rng.binomial(sizes, self.rate * swing * np.array([1, ratio])).cumsum(axis=0)
            before = book
            for size, chosen in zip(sizes.cumsum(axis=0), selected, strict=True):
                if not size.all():
                    continue
                book, rates = copy.deepcopy(before), Proportions(chosen / size, size.astype(float))
                book.bet([("a",), ("b",)], rates, ~np.eye(2, dtype=bool), FOUR_FIFTHS, grant(month, 12) / 2)
                if rang is None and book.capital.sum() >= 1 / ALPHA:
                    rang = month
                if failed is None:
                    high = deciding_interval([ComparedPairs(rates)], ALPHA, ALPHA, is_ratio=True)["high"]
                    failed = month if high is not None and high < FOUR_FIFTHS.ratio else None
        return rang, failed


def _runs(stream: Stream, ratios: list[float], runs: int) -> np.ndarray:
    """A row for each run, with NaN where nothing rang."""
    return np.array(Parallel(-1)(delayed(stream.alarms)(ratios, seed) for seed in range(runs)), dtype=float)


def false_alarms() -> None:
    settings = {
        "2,000 a month, for ten years": (Stream(), 120),
        "30 a month, a fifth in the second group": (Stream(rows=30, second_share=0.2), 120),
        "a rate of 2%": (Stream(rate=0.02), 120),
        "rates and shares swing by half": (Stream(season=0.5), 120),
        "a look every other day, for three years": (Stream(looks=15), 36),
    }
    rows = (
        [name, *(f"{share:.1%}" for share in np.isfinite(_runs(stream, [0.8] * months, 1_000)).mean(axis=0))]
        for name, (stream, months) in settings.items()
    )
    print_table(["the ratio is exactly 0.8", "the alarm ever rings", "a plain audit ever fails"], rows)


def delay() -> None:
    def row(stream: Stream) -> list[str]:
        months = _runs(stream, [1.0] * FAIR_MONTHS + [0.6] * 6, 1_000)[:, 0] - FAIR_MONTHS
        within = (np.mean((months >= 0) & (months < limit)) for limit in (1, 2, 3, 6))
        return [f"{share:.0%}" for share in (stream.rate, stream.second_share)] + [f"{one:.1%}" for one in within]

    streams = [Stream(rate, share) for share in (0.5, 0.2) for rate in (0.7, 0.5, 0.4, 0.3, 0.1)]
    print_table(["rate before", "second group's share", "rings in one month", "two", "three", "six"], map(row, streams))


def history(rng: np.random.Generator, rows: int, months: int, second_share: float = 0.3) -> pd.DataFrame:
    """`scale` puts the second group exactly on the four-fifths bound."""
    frame = pd.DataFrame({"month": np.repeat(np.arange(months), rows)})
    frame["group"] = (rng.random(len(frame)) < second_share).astype(int)
    return frame.assign(scale=np.where(frame["group"], 0.8, 1.0))


def _pay(rng: np.random.Generator) -> dict[str, Any]:
    frame = history(rng, 100, 36)
    pay = frame["scale"] * rng.lognormal(10, 1, len(frame))
    options = {"sensitive_features": frame["group"], "period": frame["month"], "require": "mean_outcome_ratio>=0.8"}
    return audit(pay, task="regression", **options)


def _decided(rng: np.random.Generator, frame: pd.DataFrame, **options: Any) -> dict[str, Any]:
    options = {"y_pred": rng.random(len(frame)) < 0.5 * frame["scale"], "sensitive_features": frame["group"]} | options
    return audit(period=frame["month"], require="impact_ratio>=0.8", **options)


def _weighted(rng: np.random.Generator) -> dict[str, Any]:
    frame = history(rng, 200, 36)
    return _decided(rng, frame, sample_weight=rng.lognormal(0, 1, len(frame)))


def _same_people(rng: np.random.Generator) -> dict[str, Any]:
    people = history(rng, 500, 1).drop(columns="month")
    people["decision"] = rng.random(len(people)) < 0.5 * people["scale"]
    frame = people.reset_index(names="person").merge(pd.Series(range(36), name="month"), how="cross")
    return _decided(rng, frame, y_pred=frame["decision"], person=frame["person"])


def _estimated(rng: np.random.Generator) -> dict[str, Any]:
    frame = history(rng, 500, 36)
    chance = rng.beta(0.4, 1.2, len(frame))
    frame["scale"] = np.where(rng.random(len(frame)) < chance, 0.8, 1.0)
    return _decided(rng, frame, sensitive_features=None, estimated={"race": {"a": 1 - chance, "b": chance}})


def _quota(rng: np.random.Generator) -> dict[str, Any]:
    frame = history(rng, 200, 36)
    # Of the scores above 0, the second group has four fifths of the first's at every level.
    score = np.where(rng.random(len(frame)) < frame["scale"], rng.random(len(frame)), 0)
    return _decided(rng, frame, y_pred=None, y_score=score, approval_rate=0.4)


WHOLE_AUDITS: dict[str, Callable[[np.random.Generator], dict[str, Any]]] = {
    "log-normal pay, 100 a month": _pay,
    "survey weights, 200 a month": _weighted,
    "the same 500 people and decisions every month": _same_people,
    "estimated groups, 500 a month": _estimated,
    "a quota, 200 a month": _quota,
}


def _rings(name: str, seed: int) -> bool:
    return WHOLE_AUDITS[name](np.random.default_rng(seed))["alarm"] is not None


def other_kinds() -> None:
    rows = (
        [name, f"{np.mean(Parallel(-1)(delayed(_rings)(name, seed) for seed in range(300))):.1%}"]
        for name in WHOLE_AUDITS
    )
    print_table(["the ratio is exactly 0.8, for three years", "the alarm ever rings"], rows)


def rerun() -> None:
    """The whole of `dvc repro` in a monitor, after a month is copied in. Its steps run one after another."""
    print_table(
        ["rows a month", "months", "processor seconds for `dvc repro`"],
        ([f"{rows:,}", 36, _rerun(rows)] for rows in (2_000, 30_000)),
    )


def _rerun(rows: int) -> str:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):

        def add(folder: Path, month: int) -> None:
            groups = {"sex": rng.choice(["F", "M"], rows), "race": rng.choice(list("ABC"), rows)}
            outcomes = {name: rng.integers(0, 2, rows) for name in ("y_true", "y_pred")}
            name = str(pd.Period("2022-01") + month)
            pd.DataFrame({"month": name, **groups, **outcomes}).to_csv(folder / f"{name}.csv", index=False)

        def call(command: str) -> None:
            subprocess.run(command.split(), check=True, capture_output=True)

        Path("months").mkdir()
        for month in range(33):
            add(Path("months"), month)
        options = "--sensitive sex race --period month --favourable 1 --require impact_ratio>=0.8"
        call(f"evenhand init . --track audit --csv months {options}")
        call("dvc repro")
        times = []
        for month in range(33, 36):
            add(Path("months"), month)
            before = os.times()
            call("dvc repro")
            after = os.times()
            times.append(after.children_user + after.children_system - before.children_user - before.children_system)
    return f"{np.median(times):.1f}"


if __name__ == "__main__":
    run({"false_alarms": false_alarms, "delay": delay, "other_kinds": other_kinds, "rerun": rerun})
