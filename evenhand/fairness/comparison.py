"""Two models on the same rows: paired intervals for each change, and who lost by it."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from scipy import special

from evenhand.fairness.measurement import Measured, Measurement
from evenhand.fairness.metrics.catalogue import METRICS, NEED_A_BACKGROUND
from evenhand.fairness.metrics.ranking_by_person import RankingByPerson
from evenhand.fairness.metrics.rates import Rates
from evenhand.fairness.plug_in_metrics import PlugInMetric
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.slicing import Grouping, groupings
from evenhand.fairness.stats.gaps import TOO_FEW, Pairs, difference_floors
from evenhand.fairness.stats.intervals import Figure, all_pairs_z, figure, no_figure

NO_CHANGE = 1e-12


class _Change:
    """One metric's change in each slice of a grouping."""

    def __init__(self, metric: str, before: Measured, after: Measured, correlation: np.ndarray) -> None:
        self.metric, self.scale = metric, 1 - METRICS[metric].floor
        self.before, self.after = before.estimates(metric), after.estimates(metric)
        self.counted = np.intersect1d(before.counted(metric), after.counted(metric))
        self.value = self.scale * (self.after.value - self.before.value)
        # With few disagreements the measured correlation is too high, so one event's worth is taken off.
        events = np.sqrt(np.prod([e.value * (1 - e.value) * e.size for e in (self.before, self.after)], axis=0))
        self.correlation = np.sign(correlation) * (abs(correlation) - 1 / events.clip(min=1e-9)).clip(min=0)
        self.correlation = np.minimum(self.correlation, correlation)

    def limits(self, z: float) -> tuple[np.ndarray, np.ndarray]:
        """Newcombe's interval for paired proportions."""
        old_low, old_high = self.before.tail_limits(z)
        new_low, new_high = self.after.tail_limits(z)

        def reach(new: np.ndarray, old: np.ndarray) -> np.ndarray:
            return self.scale * np.sqrt(new**2 + old**2 - 2 * self.correlation * new * old)

        return (
            self.value - reach(self.after.value - new_low, old_high - self.before.value),
            self.value + reach(new_high - self.after.value, self.before.value - old_low),
        )

    def figures(self, alpha: float) -> list[Figure]:
        return [
            no_figure("it is undefined for one of the models") if np.isnan(value) else figure(value, low, high)
            for value, low, high in zip(self.value, *self.limits(special.ndtri(1 - alpha / 2)), strict=True)
        ]

    def of_range(self, alpha: float) -> Figure:
        """The range can't rise by more than the pair that is widest now, nor fall by more than the pair that was.

        Which pairs those are is uncertain, so all that could be are taken.
        """
        if len(self.counted) < 2:
            return no_figure(TOO_FEW)
        low, high = self.limits(all_pairs_z(len(self.counted), alpha / 2))
        floors = difference_floors(self.value[self.counted], low[self.counted], high[self.counted])
        old, new = (Pairs(model[self.counted], alpha / 4, self.scale) for model in (self.before, self.after))
        was, now = old.range(), new.range()
        least = np.maximum(floors, now["low"] + old.floors().T)[_could_be_widest(old)].min()
        most = np.minimum(-floors.T, -new.floors().T - was["low"])[_could_be_widest(new)].max()
        return figure(now["value"] - was["value"], least, most)

    def levels_down(self, benefit: int) -> bool:
        """Whether the gap narrowed while the worst-off slice gained nothing."""
        old, new = (benefit * model.value[self.counted] for model in (self.before, self.after))
        return len(old) > 1 and bool(np.ptp(new) < np.ptp(old) - NO_CHANGE and new.min() <= old.min() + NO_CHANGE)


def _could_be_widest(pairs: Pairs) -> np.ndarray:
    floors = pairs.floors()
    return (floors.max() <= -floors.T) & ~np.eye(len(floors), dtype=bool)


def compare(
    rows: tuple[Predictions, Predictions], measurements: tuple[Measurement, Measurement], settings: AuditSettings
) -> dict[str, Any]:
    """Every change is the second model's figure minus the first's."""
    before, after = measurements
    metrics = [name for name in after.metrics if name in before.metrics and name != "base_rate"]
    # What a person feels: being turned down, being turned down wrongly, and being judged less accurately.
    felt = {"selection_rate", "tpr" if settings.favoured else "fpr", "accuracy", "auc"}
    result: dict[str, Any] = {"overall": {}, "slices": [], "gaps": [], "worse": [], "levelling_down": []}
    measured = zip([before.everyone, *before.groupings], [after.everyone, *after.groupings], strict=True)
    for (old, new), correlations in zip(measured, _correlations(rows, metrics), strict=True):
        changes = [_Change(name, old, new, correlations[name]) for name in metrics]
        figures = {change.metric: change.figures(settings.alpha) for change in changes}
        if not new.by:
            result["overall"] = {name: figures[name][0] for name in metrics if name not in NEED_A_BACKGROUND}
            continue
        for index, values in enumerate(new.slices):
            result["slices"].append({"slice": values, "metrics": {name: figures[name][index] for name in metrics}})
        for change in changes:
            name, benefit = change.metric, METRICS[change.metric].benefit(settings.favoured)
            result["gaps"].append({"by": new.by, "metric": name, "range": change.of_range(settings.alpha)})
            if name not in felt:
                continue
            losses = [
                {"slice": values, "metric": name, "change": found, "sure": found["low"] * found["high"] > 0}
                for values, found in zip(new.slices, figures[name], strict=True)
                if benefit * (found["value"] or 0) < -NO_CHANGE
            ]
            result["worse"] += losses
            if change.levels_down(benefit) and any(loss["sure"] for loss in losses):
                result["levelling_down"].append({"by": new.by, "metric": name})
    return result


def _correlations(models: tuple[Predictions, Predictions], metrics: list[str]) -> Iterator[dict[str, np.ndarray]]:
    """For everyone and then for each grouping: how the two models' errors go together in each slice."""
    meters: list[list[Rates | RankingByPerson | PlugInMetric]] = [[Rates(model)] for model in models]
    for model, own in zip(models, meters, strict=True):
        own += [PlugInMetric(name, model) for name in metrics if name not in METRICS]
        if "auc" in metrics and model.score is not None and model.label is not None:
            own.append(RankingByPerson(model.score, model.label, model.weights, model.person))
    for grouping in chain([Grouping([], [{}], [np.arange(len(models[0]))])], groupings(models[0])):
        found: dict[str, list[float]] = {name: [] for name in metrics}
        for rows in grouping.rows:
            old, new = ({k: v for meter in own for k, v in meter.influences(rows).items()} for own in meters)
            for name in metrics:
                lengths = np.linalg.norm(old[name]) * np.linalg.norm(new[name])
                # Rounded, so that the order of the rows can't show in the last digits.
                found[name].append(round(old[name] @ new[name] / lengths, 8) if lengths else 0.0)
        yield {name: np.array(values) for name, values in found.items()}
