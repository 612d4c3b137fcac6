"""scikit-learn's transformers. A category has few values, so its encoder is simply asked what each becomes."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import compose, decomposition, impute, pipeline, preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, get_tags

from evenhand.tabular.export.graph import (
    Category,
    Column,
    Number,
    Tensor,
    are_exact,
    as_category,
    cannot_export,
    columns_of,
    mapped,
    matrix,
    side_by_side,
)

HOLDS_ROWS = "keeps training rows or their values, and the file must hold no people's rows"
IS_CODE = "is Python code from outside scikit-learn, which an ONNX file can't hold"
_KEEPING_ROWS = {"KNNImputer", "QuantileTransformer", "KernelPCA", "Nystroem"}
_FUNCTIONS: dict[Any, Callable[[Tensor], Tensor]] = {
    np.log1p: Tensor.log1p,
    np.log: lambda x: x.op("Log"),
    np.log10: lambda x: x.op("Log") / float(np.log(10)),
    np.exp: lambda x: x.op("Exp"),
    np.sqrt: lambda x: x.op("Sqrt"),
    np.abs: lambda x: x.op("Abs"),
    np.square: lambda x: x * x,
}


class Frame(NamedTuple):
    """What a step is given. XGBoost takes a zero for a missing value if that `is_sparse`."""

    columns: list[Column]
    is_sparse: bool = False
    # Of the user's own columns, until a step changes them.
    names: Sequence[str] = ()

    @property
    def matrix(self) -> Tensor:
        return matrix(self.columns)

    def take(self, places: Any) -> "Frame":
        return Frame([self.columns[place] for place in places], self.is_sparse)

    def becoming(self, tensor: Tensor, *, is_exact: bool = True) -> "Frame":
        """The same columns, with other numbers."""
        columns = columns_of(tensor, len(self.columns), is_exact=is_exact and are_exact(self.columns))
        return Frame(columns, self.is_sparse)


def is_from(part: Any, package: str) -> bool:
    """A subclass from elsewhere may do anything."""
    return type(part).__module__.partition(".")[0] == package


def transformed(step: Any, frame: Frame) -> Frame:
    if step is None or isinstance(step, str):
        return Frame([]) if step == "drop" else frame
    if type(step) in _HOLDERS:
        return _HOLDERS[type(step)](step, frame)
    is_selector = isinstance(step, SelectorMixin) and is_from(step, "sklearn")
    if not (is_selector or type(step) in _STEPS):
        why = HOLDS_ROWS if type(step).__name__ in _KEEPING_ROWS else "is not among the transformers in docs/export.md"
        raise cannot_export(step, why if is_from(step, "sklearn") else IS_CODE)
    validate(step, frame)
    return frame.take(step.get_support(indices=True)) if is_selector else _STEPS[type(step)](step, frame)


def validate(step: Any, frame: Frame) -> None:
    """Refuse the rows that this part of scikit-learn would: with an infinite number, and perhaps with a missing one."""
    numbers = [one for one in frame.columns if isinstance(one, Number)]
    if computed := [one for one in numbers if not one.is_exact]:
        computed[0].tensor.graph.refused.append(matrix(computed).op("IsInf"))
    if numbers and not get_tags(step).input_tags.allow_nan:
        numbers[0].tensor.graph.refused.append(matrix(numbers).op("IsNaN"))


def through(steps: list[tuple[str, Any]], frame: Frame) -> Frame:
    for _, step in steps:
        frame = transformed(step, frame)
    return frame


def _joined(whole: Any, parts: dict[str, Frame]) -> list[Column]:
    weights = whole.transformer_weights or {}
    parts |= {
        name: parts[name].becoming(parts[name].matrix * float(weights[name])) for name in weights if name in parts
    }
    return [column for part in parts.values() for column in part.columns]


def _by_column(step: Any, frame: Frame) -> Frame:
    places = step._transformer_to_input_indices
    if frame.names and hasattr(step, "feature_names_in_"):
        # It may have been fitted on a wider frame, or in another order. The columns that it drops may be absent.
        used = {
            name: step.feature_names_in_[places.get(name, [])] for name, one, _ in step.transformers_ if one != "drop"
        }
        places = {name: list(map(frame.names.index, columns)) for name, columns in used.items()}
    parts = {
        name: transformed(one, frame.take(places[name])) for name, one, _ in step.transformers_ if places.get(name)
    }
    return Frame(_joined(step, parts), step.sparse_output_)


def _union(step: Any, frame: Frame) -> Frame:
    parts = {name: transformed(one, frame) for name, one in step.transformer_list}
    return Frame(_joined(step, parts), any(part.is_sparse for part in parts.values()))


def _function(step: Any, frame: Frame) -> Frame:
    if step.func is None or (isinstance(step.func, partial) and step.func.func is check_array):
        return frame
    if step.func not in _FUNCTIONS or step.kw_args:
        raise cannot_export(step, f"runs the Python function {getattr(step.func, '__name__', step.func)!r}")
    return frame.becoming(_FUNCTIONS[step.func](frame.matrix), is_exact=False)


def _standard(step: Any, frame: Frame) -> Frame:
    return _scaled(frame, step.mean_ if step.with_mean else None, step.scale_)


def _scaled(frame: Frame, centre: np.ndarray | None, scale: np.ndarray | None) -> Frame:
    numbers = frame.matrix if centre is None else frame.matrix - centre.astype(float)
    if scale is not None:
        numbers = numbers * (1 / scale.astype(float)) if frame.is_sparse else numbers / scale.astype(float)
    return frame.becoming(numbers)


def _min_max(step: Any, frame: Frame) -> Frame:
    numbers = frame.matrix * step.scale_.astype(float) + step.min_.astype(float)
    return frame.becoming(numbers.clip(*step.feature_range) if step.clip else numbers)


def _max_abs(step: Any, frame: Frame) -> Frame:
    scaled = _scaled(frame, None, step.scale_)
    return scaled.becoming(scaled.matrix.clip(-1, 1)) if getattr(step, "clip", False) else scaled


def _power(step: Any, frame: Frame) -> Frame:
    def box_cox(logs: Tensor, power: np.ndarray) -> Tensor:
        is_zero = abs(power) < np.spacing(1.0)
        return logs.graph.op("Where", is_zero, logs, ((logs * power).op("Exp") - 1.0) / np.where(is_zero, 1, power))

    x, power = frame.matrix, step.lambdas_.astype(float)
    if step.method == "box-cox":
        x.graph.refused.append(x <= 0.0)
        numbers = box_cox(x.op("Log"), power)
    else:
        logs = x.op("Abs").log1p()
        numbers = (x >= 0.0).where(box_cox(logs, power), -box_cox(logs, 2 - power))
    frame = frame.becoming(numbers, is_exact=False)
    return _standard(step._scaler, frame) if step.standardize else frame


def _polynomial(step: Any, frame: Frame) -> Frame:
    """Each term is a product of as many factors as the highest degree, of which the spare ones are 1."""
    width = len(frame.columns)
    padded = frame.matrix.op("Pad", [0, 0, 0, 1], np.array(1.0))
    degree = step.powers_.sum(axis=1).max()
    factors = np.array([np.repeat(np.arange(width + 1), [*row, degree - row.sum()]) for row in step.powers_])
    product = padded.take(factors[:, -1])
    for places in factors.T[-2::-1]:
        product = product * padded.take(places)
    return Frame(columns_of(product, len(factors), is_exact=are_exact(frame.columns)), frame.is_sparse)


def _projected(step: Any, frame: Frame) -> Frame:
    numbers = (frame.matrix - getattr(step, "mean_", 0.0)) @ step.components_.T.astype(float)
    if getattr(step, "whiten", False):
        numbers = numbers / np.sqrt(step.explained_variance_.astype(float)).clip(min=np.finfo(float).eps)
    return Frame(columns_of(numbers, len(step.components_), is_exact=False))


def _binned(step: Any, frame: Frame) -> Frame:
    columns: list[Column] = []
    for column, edges in zip(frame.columns, step.bin_edges_, strict=True):
        columns.append(Category(matrix([column]).place_among([*edges[1:-1], np.inf]), list(range(len(edges) - 1))))
    return Frame(columns) if step.encode == "ordinal" else _encoded(step._encoder, Frame(columns))


def _is_missing(value: Any, missing: Any) -> bool:
    if missing is None:
        return value is None
    return bool(pd.isna(value) if pd.isna(missing) else value == missing)


def _missing_among(numbers: Tensor, missing: Any) -> Tensor:
    return (
        numbers.op("IsNaN")
        if pd.isna(missing)
        else numbers.equals(np.nan if isinstance(missing, str) else float(missing))
    )


def _are_numbers(columns: list[Column]) -> bool:
    return bool(columns) and all(isinstance(one, Number) for one in columns)


def _imputed(step: Any, frame: Frame) -> Frame:
    kept = np.flatnonzero(pd.notna(step.statistics_) | step.keep_empty_features)
    columns = _filled(frame.take(kept).columns, step.statistics_[kept], step.missing_values)
    return Frame(columns + (_indicated(step.indicator_, frame).columns if step.add_indicator else []), frame.is_sparse)


def _filled(columns: list[Column], fills: np.ndarray, missing: Any) -> list[Column]:
    if _are_numbers(columns) and not any(isinstance(fill, str) for fill in fills):
        numbers = matrix(columns)
        return Frame(columns).becoming(_missing_among(numbers, missing).where(fills.astype(float), numbers)).columns
    if len(columns) != 1:
        return [one for at, column in enumerate(columns) for one in _filled([column], fills[[at]], missing)]
    (column,), (fill,) = columns, fills
    if isinstance(column, Number):
        return [replace(column, blank=fill) if pd.isna(missing) else column]
    return [mapped(column, lambda value: fill if _is_missing(value, missing) else value)]


def _indicated(step: Any, frame: Frame) -> Frame:
    def flags(columns: list[Column]) -> Tensor:
        if _are_numbers(columns):
            return _missing_among(matrix(columns), step.missing_values)
        if len(columns) > 1:
            return side_by_side([flags([one]) for one in columns])
        category = as_category(columns[0], [step.missing_values])
        return category.code.look_up([[_is_missing(value, step.missing_values)] for value in category.values])

    columns = frame.take(step.features_).columns
    return Frame(columns_of(flags(columns).cast(), len(columns)) if columns else [])


def _encoded(step: Any, frame: Frame) -> Frame:
    is_one_hot = isinstance(step, preprocessing.OneHotEncoder)
    widths = step._n_features_outs if is_one_hot else [1] * len(frame.columns)
    ends, columns = np.cumsum([0, *widths]), []
    for place, (column, width) in enumerate(zip(frame.columns, widths, strict=True)):
        category = as_category(column, step.categories_[place])
        # Which column is hot, counting from 1, or else the one column's value.
        answers, are_refused = _answers(step, place, category.values, slice(*ends[place : place + 2]))
        if are_refused.any():
            category.code.graph.refused.append(category.code.look_up(are_refused[:, None]))
        answer = category.code.look_up(answers[:, None])
        if width:
            columns += columns_of(answer.equals(np.arange(width) + 1.0).cast() if is_one_hot else answer, width)
    return Frame(columns, is_one_hot and step.sparse_output)


def _answers(step: Any, place: int, values: list[Any], own: slice) -> tuple[np.ndarray, np.ndarray]:
    """For each value of one input: its `own` columns, each times its number, and whether the encoder refuses it."""

    def asked(cells: list[Any]) -> np.ndarray:
        rows = pd.DataFrame({at: known[:1].repeat(len(cells)) for at, known in enumerate(step.categories_)})
        rows[place] = pd.Series(cells, dtype=object if step.categories_[place].dtype.kind in "OU" else None)
        with warnings.catch_warnings(action="ignore"):
            answer = step.transform(rows)
        answer = answer.tocsr() if sparse.issparse(answer) else np.asarray(answer)
        return answer[:, own] @ (np.arange(own.stop - own.start) + 1.0)

    answers, are_refused = np.zeros(len(values)), np.zeros(len(values), dtype=bool)
    cells = pd.Series(values, dtype=object)
    are_known = cells.isin(pd.Series(step.categories_[place]).dropna())
    for rows in (are_known, cells.isna(), ~are_known & cells.notna()):
        try:
            answers[rows] = asked(list(cells[rows]))
        except (TypeError, ValueError):
            are_refused[rows] = True
    return answers, are_refused


_HOLDERS: dict[type, Callable[[Any, Frame], Frame]] = {
    pipeline.Pipeline: lambda step, frame: through(step.steps, frame),
    pipeline.FeatureUnion: _union,
    compose.ColumnTransformer: _by_column,
    FrozenEstimator: lambda step, frame: transformed(step.estimator, frame),
    preprocessing.FunctionTransformer: _function,
}
_STEPS: dict[type, Callable[[Any, Frame], Frame]] = {
    impute.SimpleImputer: _imputed,
    impute.MissingIndicator: _indicated,
    preprocessing.StandardScaler: _standard,
    preprocessing.RobustScaler: lambda step, frame: _scaled(frame, step.center_, step.scale_),
    preprocessing.MinMaxScaler: _min_max,
    preprocessing.MaxAbsScaler: _max_abs,
    preprocessing.PowerTransformer: _power,
    preprocessing.Binarizer: lambda step, frame: frame.becoming((frame.matrix > float(step.threshold)).cast()),
    preprocessing.KBinsDiscretizer: _binned,
    preprocessing.PolynomialFeatures: _polynomial,
    preprocessing.OneHotEncoder: _encoded,
    preprocessing.OrdinalEncoder: _encoded,
    preprocessing.TargetEncoder: _encoded,
    decomposition.PCA: _projected,
    decomposition.TruncatedSVD: _projected,
}
