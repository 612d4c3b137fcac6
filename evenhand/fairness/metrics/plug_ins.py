"""Metrics that the user brings, and with them all the metrics of one audit."""

import inspect
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from evenhand.core import plugins
from evenhand.core.errors import InputError
from evenhand.data.columns.labels import Task
from evenhand.data.columns.numbers import LARGEST_QUANTITY
from evenhand.fairness.metrics.catalogue import FAMILIES, METRICS
from evenhand.fairness.metrics.family import Averages, BySlice, Family, Findings, Need
from evenhand.fairness.metrics.resampled import Kinds, Resampled, repeated
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import Rule, is_built_in, parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.ratios import Ratio, RatiosOfSums

# The families for the mean of a value that each row has, such as a plug-in's or a text's chance of a flip.

_VALUE, _COUNTS = np.eye(2)
NO_ROW_COUNTS = "no row of it counts"


class RowMean(Family):
    """One metric from 0 to 1. `values` has NaN for a row that does not count."""

    def __init__(self, name: str, values: np.ndarray, predictions: Predictions) -> None:
        super().__init__(predictions)
        self._name = name
        self._values = values
        columns = np.column_stack([np.nan_to_num(values), ~np.isnan(values)]).astype(float)
        self._sums = RatiosOfSums(columns, {name: Ratio(_VALUE, _COUNTS, NO_ROW_COUNTS)}, predictions)

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        return Findings({self._name: BySlice.of([self._sums.measure(rows).ratios[self._name] for rows in slices])})

    def averaged(self, name: str) -> Averaged | None:
        return row_average(self._values, is_yes_or_no=True) if name == self._name else None

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self._sums.influences(rows)


class RowAmount(Averages):
    """One metric in any unit. `values` has NaN for a row that does not count."""

    if_empty = NO_ROW_COUNTS

    def __init__(self, name: str, values: np.ndarray, predictions: Predictions, *, is_share: bool) -> None:
        super().__init__(predictions)
        self._quantities = {name: row_average(values, is_yes_or_no=is_share)}

    def quantities(self) -> dict[str, Averaged]:
        return self._quantities


def row_average(values: np.ndarray, *, is_yes_or_no: bool) -> Averaged:
    return Averaged(np.nan_to_num(values), 1.0 * ~np.isnan(values), is_yes_or_no=is_yes_or_no)


# Metrics that the user brings.
#
# A plug-in takes any of `y_true`, `y_pred` and `y_score` by name. It returns either a value for each row, with NaN for
# a row that does not count, or one number for all the rows, as scikit-learn's metrics do.

_NEED_OF_ARGUMENT: dict[str, Need] = {"y_true": "label", "y_pred": "decision"}
_NEED_OF_ARGUMENT |= dict.fromkeys(["y_score", "y_proba", "y_prob"], "score")
_WEIGHTS = "sample_weight"
_TRIAL_ROWS = 2_000


def brier(y_true: np.ndarray, y_score: np.ndarray) -> np.ndarray:
    """The squared error of a probability."""
    return (y_score - y_true) ** 2


def false_omission_rate(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Of those not selected, the share whose true outcome is positive."""
    return np.where(y_pred < 0.5, y_true, np.nan)


def refuse_taken_names(asked: Iterable[str]) -> None:
    """The built-in metric would silently stand in for a package's metric of the same name."""
    for name in filter(is_built_in, asked):
        plugins.refuse_clash("metrics", name)


class PlugInMetric:
    def __init__(self, name: str, task: Task) -> None:
        self._name = name
        self._function = plugins.find("metrics", name)
        parameters: Mapping[str, inspect.Parameter] = (
            inspect.signature(self._function).parameters if callable(self._function) else {}
        )
        self._takes_weights = _WEIGHTS in parameters
        self._arguments = _needs_of(parameters, name, is_log_loss=getattr(self._function, "__name__", "") == "log_loss")
        if task == "regression":
            self._arguments = {
                argument: "label" if need == "label" else "score" for argument, need in self._arguments.items()
            }
        self.metric = replace(METRICS[name], needs=tuple(self._arguments.values()))

    def family(self, predictions: Predictions) -> Family:
        arrays: Kinds = {need: getattr(predictions, need).astype(float) for need in self._arguments.values()}
        # Rows that share a last place have a fraction for their decision, which scikit-learn's metrics refuse.
        whole = arrays | {"decision": arrays["decision"].round()} if "decision" in arrays else arrays
        values = self._call(whole)
        if values.ndim == 0:
            heeds_weights = self._takes_weights and self._counts_weights_as_rows(whole)
            self._refuse_design(arrays, predictions, heeds_weights=heeds_weights)
            return Resampled(self._name, self._weighted if heeds_weights else self._repeating, arrays, predictions)
        if "decision" in arrays and (whole["decision"] != arrays["decision"]).any():
            values = self._call(arrays)
        if values.shape != (len(predictions),) or (abs(values) > LARGEST_QUANTITY).any():
            raise InputError(f"the metric {self._name!r} must give one number, or for each row a number or NaN.")
        is_share = predictions.task == "classification" and not ((values < 0) | (values > 1)).any()
        if is_share and predictions.query is None:
            return RowMean(self._name, values, predictions)
        return RowAmount(self._name, values, predictions, is_share=is_share)

    def _call(self, arrays: Kinds, weight: np.ndarray | None = None) -> np.ndarray:
        arguments = {argument: arrays[need] for argument, need in self._arguments.items()}
        if self._takes_weights:
            arguments[_WEIGHTS] = np.ones(len(next(iter(arrays.values())))) if weight is None else weight
        with plugins.blamed(f"the metric {self._name!r}"):
            return np.asarray(self._function(**arguments), dtype=float)

    def _weighted(self, kinds: Kinds, weight: np.ndarray) -> float:
        return float(self._call(kinds, weight))

    def _repeating(self, kinds: Kinds, weight: np.ndarray) -> float:
        return float(self._call(repeated(kinds, weight, self._name)))

    def _counts_weights_as_rows(self, arrays: Kinds) -> bool:
        """Rows alike are joined into one with their weight, which a function that ignores weights would get wrong."""
        rows = len(next(iter(arrays.values())))
        trial = {role: values[:: max(rows // _TRIAL_ROWS, 1)] for role, values in arrays.items()}
        weight = np.random.default_rng(0).integers(1, 5, len(next(iter(trial.values())))).astype(float)
        with suppress(ValueError, ArithmeticError), warnings.catch_warnings(action="ignore"):
            return bool(
                np.isclose(
                    self._weighted(trial, weight), self._repeating(trial, weight), rtol=1e-9, atol=0, equal_nan=True
                )
            )
        return True

    def _refuse_design(self, arrays: Kinds, predictions: Predictions, *, heeds_weights: bool) -> None:
        if predictions.query is not None or predictions.crossing is not None:
            where = "where people share texts" if predictions.query is None else "in ranked lists"
            raise InputError(f"the metric {self._name!r} gives one number, but {where} it must give one for each row.")
        has_shared_places = "decision" in arrays and (arrays["decision"] % 1).any()
        if not heeds_weights and (predictions.weight is not None or has_shared_places):
            cause = "rows share the last places" if has_shared_places else "the rows have weights"
            raise InputError(
                f"the metric {self._name!r} needs a `{_WEIGHTS}` argument that counts as so many rows, since {cause}."
            )


def _needs_of(parameters: Mapping[str, inspect.Parameter], name: str, *, is_log_loss: bool) -> dict[str, Need]:
    """By their names or, as fairlearn takes them, the outcome and then the prediction.

    Older versions of scikit-learn's log_loss call the probability y_pred.
    """
    required = [
        one.name for one in parameters.values() if one.default is one.empty and one.kind == one.POSITIONAL_OR_KEYWORD
    ]
    required = [argument for argument in required if argument != _WEIGHTS]
    if len(required) == 2 and not _NEED_OF_ARGUMENT.keys() & required:
        return {required[0]: "label", required[1]: "decision"}
    needs = {argument: need for argument, need in _NEED_OF_ARGUMENT.items() if argument in parameters}
    if "y_proba" in needs:
        # scikit-learn keeps that argument's old name, y_prob or y_pred, beside it.
        needs = {argument: need for argument, need in needs.items() if argument in ("y_true", "y_proba")}
    elif is_log_loss:
        needs["y_pred"] = "score"
    if not needs:
        raise InputError(f"the metric {name!r} must be a function of y_true, y_pred or y_score.")
    return needs


# The metrics of one audit: the built-in ones, and the plug-ins that its settings name.


class AskedMetrics:
    def __init__(self, spec: AuditSpec, task: Task) -> None:
        rules = [parse_rule(one.rule) for one in spec.require]
        refuse_taken_names([*spec.metrics, *(name for rule in rules for name in (rule.name, *rule.metrics))])
        self._plug_ins = {name: PlugInMetric(name, task) for name in spec.plug_in_metrics}
        self.metrics = METRICS | {name: plug_in.metric for name, plug_in in self._plug_ins.items()}
        self._shows_small = spec.show_small

    def families(self, names: Collection[str], predictions: Predictions) -> list[Family]:
        """Those that give the named metrics."""
        built_in = [family(predictions) for family in FAMILIES if family.metrics.keys() & names]
        for family in built_in:
            family.asked, family.shows_small = names, self._shows_small
        return built_in + [plug_in.family(predictions) for name, plug_in in self._plug_ins.items() if name in names]

    def as_means(self, names: Sequence[str], predictions: Predictions) -> dict[str, Averaged | None]:
        """Each metric as a mean over rows. None for one that is no such mean, as an AUC is not."""
        families = self.families(names, predictions)
        return {name: next(filter(None, (family.averaged(name) for family in families)), None) for name in names}

    def needs(self, rule: Rule, predictions: Predictions) -> tuple[str, ...]:
        """The fields of the predictions that it is judged on."""
        return self.metrics[rule.metrics[0]].given(predictions).needs
