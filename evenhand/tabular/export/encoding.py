"""scikit-learn's transformers. A category has few values, so its encoder is simply asked what each becomes."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import compose, decomposition, impute, pipeline, preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array

from evenhand.tabular.export.graph import (
    Category,
    Column,
    Tensor,
    are_exact,
    cannot_export,
    columns_of,
    matrix,
    side_by_side,
)

HOLDS_ROWS = "keeps training rows or their values, and the file must hold no people's rows"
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
    if isinstance(step, SelectorMixin) and is_from(step, "sklearn"):
        return frame.take(step.get_support(indices=True))
    if type(step) in _STEPS:
        return _STEPS[type(step)](step, frame)
    raise cannot_export(step, HOLDS_ROWS if type(step).__name__ in _KEEPING_ROWS else "has no ONNX form in Evenhand")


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
    width, x = len(frame.columns), frame.matrix
    x.graph.refused.append(x.op("IsNaN"))
    padded = x.op("Pad", [0, 0, 0, 1], np.array(1.0))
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
        number = matrix([column])
        number.graph.refused.append(number.op("IsNaN"))
        columns.append(Category(number.place_among([-np.inf, *edges[1:-1]]), [0, *range(len(edges) - 1)]))
    return Frame(columns) if step.encode == "ordinal" else _encoded(step._encoder, Frame(columns))


def _is_missing(value: Any, missing: Any) -> bool:
    if missing is None:
        return value is None
    return bool(pd.isna(value) if pd.isna(missing) else value == missing)


def _missing_among(numbers: Tensor, missing: Any) -> Tensor:
    return numbers.op("IsNaN") if pd.isna(missing) else numbers.equals(float(missing))


def _imputed(step: Any, frame: Frame) -> Frame:
    kept = np.flatnonzero(pd.notna(step.statistics_) | step.keep_empty_features)
    columns, fills, missing = frame.take(kept).columns, step.statistics_[kept], step.missing_values
    if any(isinstance(one, Category) for one in columns):
        columns = [_filled(one, fill, step) for one, fill in zip(columns, fills, strict=True)]
    elif columns:
        numbers = matrix(columns)
        columns = (
            Frame(columns).becoming(_missing_among(numbers, missing).where(_as_fills(fills, step), numbers)).columns
        )
    return Frame(columns + (_indicated(step.indicator_, frame).columns if step.add_indicator else []), frame.is_sparse)


def _as_fills(fills: Any, step: Any) -> np.ndarray:
    try:
        return np.asarray(fills, dtype=float)
    except ValueError:
        raise cannot_export(step, "fills a column of numbers with text") from None


def _filled(column: Column, fill: Any, step: Any) -> Column:
    if isinstance(column, Category):
        return Category(column.code, [fill if _is_missing(one, step.missing_values) else one for one in column.values])
    number = matrix([column])
    filled = _missing_among(number, step.missing_values).where(_as_fills([[fill]], step), number)
    return Frame([column]).becoming(filled).columns[0]


def _indicated(step: Any, frame: Frame) -> Frame:
    columns, missing = frame.take(step.features_).columns, step.missing_values
    if columns and not any(isinstance(one, Category) for one in columns):
        return Frame(columns_of(_missing_among(matrix(columns), missing).cast(), len(columns)))
    flags = [
        one.code.look_up([[_is_missing(value, missing)] for value in one.values])
        if isinstance(one, Category)
        else _missing_among(matrix([one]), missing)
        for one in columns
    ]
    return Frame(columns_of(side_by_side(flags).cast(), len(flags)) if flags else [])


def as_category(column: Column, known: Any) -> Category:
    """A number is one of the `known` ones, missing, or unseen."""
    if isinstance(column, Category):
        return column
    keys = [one for one in known if pd.notna(one)]
    number = matrix([column])
    code = number.op("IsNaN").flat().where(len(keys) + 1, number.place_in(keys or [np.inf]))
    return Category(code, [max(keys, default=0) + 1, *keys, np.nan])


def _encoded(step: Any, frame: Frame) -> Frame:
    is_one_hot = isinstance(step, preprocessing.OneHotEncoder)
    widths = step._n_features_outs if is_one_hot else [1] * len(frame.columns)
    ends, columns = np.cumsum([0, *widths]), []
    for place, (column, width) in enumerate(zip(frame.columns, widths, strict=True)):
        category = as_category(column, step.categories_[place])
        table, are_refused = _answers(step, place, category.values, slice(*ends[place : place + 2]))
        if are_refused.any():
            category.code.graph.refused.append(category.code.look_up(are_refused[:, None]))
        if is_one_hot and width:
            hot = np.where(table.any(axis=1), table.argmax(axis=1), -1)
            columns += columns_of(category.code.look_up(hot[:, None]).equals(np.arange(width)).cast(), width)
        elif width:
            columns += columns_of(category.code.look_up(table), 1)
    return Frame(columns, is_one_hot and step.sparse_output)


def _answers(step: Any, place: int, values: list[Any], own: slice) -> tuple[np.ndarray, np.ndarray]:
    """The encoder's `own` columns for each value of one input, and the values that it refuses."""

    def asked(cells: list[Any]) -> np.ndarray:
        rows = pd.DataFrame({at: known[:1].repeat(len(cells)) for at, known in enumerate(step.categories_)})
        rows[place] = pd.Series(cells, dtype=object if step.categories_[place].dtype.kind in "OU" else None)
        with warnings.catch_warnings(action="ignore"):
            answer = step.transform(rows)
        return (answer.tocsr()[:, own].toarray() if sparse.issparse(answer) else np.asarray(answer)[:, own]).astype(
            float
        )

    table, are_refused = np.zeros((len(values), own.stop - own.start)), np.zeros(len(values), dtype=bool)
    are_known = pd.Series(values, dtype=object).isin(pd.Series(step.categories_[place]).dropna()).to_numpy()
    for rows in [np.flatnonzero(are_known), *np.flatnonzero(~are_known)[:, None]]:
        try:
            table[rows] = asked([values[row] for row in rows])
        except (TypeError, ValueError):
            are_refused[rows] = True
    return table, are_refused


_STEPS: dict[type, Callable[[Any, Frame], Frame]] = {
    pipeline.Pipeline: lambda step, frame: through(step.steps, frame),
    pipeline.FeatureUnion: _union,
    compose.ColumnTransformer: _by_column,
    FrozenEstimator: lambda step, frame: transformed(step.estimator, frame),
    impute.SimpleImputer: _imputed,
    impute.MissingIndicator: _indicated,
    preprocessing.FunctionTransformer: _function,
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
