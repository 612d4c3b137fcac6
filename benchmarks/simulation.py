"""Samples whose truth is known, for the coverage benchmark and for the tests."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from evenhand.fairness.analysis import AuditRows
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Figure, find_gap, find_parity
from evenhand.fairness.run import run
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.gaps import Pairs
from evenhand.fairness.stats.proportions import Proportions

ALPHA = 0.05


def covers(found: Figure, truth: float) -> float:
    return np.nan if found["value"] is None else float(found["low"] - 1e-12 <= truth <= found["high"] + 1e-12)


def rate_trials(rates: np.ndarray, sizes: np.ndarray, trials: int, resamples: int = 0) -> pd.Series:
    """Means over trials. A selection rate's interval depends on the counts alone, so only those are drawn."""
    rng, truth, results = np.random.default_rng(0), float(np.ptp(rates)), []
    for _ in range(trials):
        estimates = Proportions(rng.binomial(sizes, rates) / sizes, sizes * 1.0)
        pairs, (low, high) = Pairs(estimates, ALPHA), estimates.limits(ALPHA)
        gap = pairs.range()
        result = {
            "slice": np.mean((low <= rates) & (rates <= high)),
            "range": covers(gap, truth),
            "width": gap["high"] - gap["low"],
            "ratio": covers(pairs.ratio(), rates.min() / rates.max()),
            "variance": covers(pairs.variance(), float(rates.var())),
            # The hardest tolerances: the true gap itself, and a hair under it.
            "wrong_fail": gap["low"] > truth,
            "wrong_pass": gap["high"] < truth,
        }
        if resamples:
            ranges = np.ptp(rng.binomial(sizes, estimates.value, (resamples, len(sizes))) / sizes, axis=1)
            ends = np.quantile(ranges, [ALPHA / 2, 1 - ALPHA / 2])
            result |= {"bootstrap": ends[0] - 1e-12 <= truth <= ends[1] + 1e-12, "bootstrap_width": np.ptp(ends)}
        results.append(result)
    return pd.DataFrame(results, dtype=float).mean()


def groups_of(codes: np.ndarray) -> dict[str, pd.Categorical]:
    return {"group": pd.Categorical.from_codes(codes, [str(code) for code in range(codes.max() + 1)])}


def verdict_shares(rates: list[float], size: int, rule: str, trials: int) -> dict[str, float]:
    rng, group = np.random.default_rng(0), np.repeat(np.arange(len(rates)), size)
    settings = AuditSpec.model_validate({"require": rule})
    samples = (rng.random(len(group)) < np.array(rates)[group] for _ in range(trials))
    verdicts = [run(AuditRows(Predictions(groups_of(group), decision=one)), settings)["verdict"] for one in samples]
    return {name: verdicts.count(name) / trials for name in ("pass", "fail", "undecided")}


@dataclass(frozen=True)
class Scores:
    """Normal scores: positives lie `separation` higher, and slices are shifted evenly from 0 to `shift`.

    With `repeats`, each person has that many correlated rows. With `paired`, a second model has half the shift.
    """

    slices: int
    size: int
    base_rate: float = 0.3
    shift: float = 0.0
    separation: float = 1.5
    weighted: bool = False
    repeats: int = 1
    paired: bool = False

    def truth(self, shift: float) -> dict[str, np.ndarray]:
        shifts = np.linspace(0, shift, self.slices)
        pairs = special.ndtr((self.separation + shifts[:, None] - shifts) / 2**0.5)
        return {
            "auc": pairs.diagonal(),
            "bpsn_auc": (pairs.sum(axis=0) - pairs.diagonal()) / (self.slices - 1),
            "tpr": special.ndtr(self.separation + shifts - 1),
            "fpr": special.ndtr(shifts - 1),
        }

    def draw(self, rng: np.random.Generator) -> Callable[[float], Predictions]:
        person = np.arange(self.slices * self.size) // self.repeats
        group = np.arange(self.slices * self.size) // self.size
        label = (rng.random(person.max() + 1) < self.base_rate)[person]
        shared = 0.5**0.5 * (rng.standard_normal(person.max() + 1)[person] + rng.standard_normal(len(person)))
        weight = rng.lognormal(0, 0.8, len(person)) if self.weighted else None

        def model(shift: float) -> Predictions:
            noise = 0.96 * shared + 0.28 * rng.standard_normal(len(person))
            score = self.separation * label + np.linspace(0, shift, self.slices)[group] + noise
            return Predictions(groups_of(group), label, score, score >= 1, weight, person if self.repeats > 1 else None)

        return model

    def trials(self, count: int) -> pd.Series:
        """Coverage through the whole audit, as means over trials."""
        rng, results = np.random.default_rng(0), []
        truth, earlier = self.truth(self.shift), self.truth(2 * self.shift)
        for _ in range(count):
            model = self.draw(rng)
            report = run(AuditRows(model(self.shift), model(2 * self.shift) if self.paired else None), AuditSpec())
            part: Any = report["changes"] if self.paired else report
            result = {}
            for name, values in truth.items():
                wanted = values - earlier[name] * self.paired
                hits = [covers(entry["metrics"][name], one) for entry, one in zip(part["slices"], wanted, strict=True)]
                result[name] = pd.Series(hits).mean()
                if not find_gap(report, name, ["group"])["left_out"]:
                    gap = np.ptp(values) - np.ptp(earlier[name]) * self.paired
                    result[f"{name} range"] = covers(find_gap(part, name, ["group"])["range"], gap)
            if not self.paired and "tpr range" in result:
                odds = find_parity(report, ["group"])["equalised_odds"]["difference"]
                result["equalised odds"] = covers(odds, max(np.ptp(truth["tpr"]), np.ptp(truth["fpr"])))
            results.append(result)
        return pd.DataFrame(results).mean()
