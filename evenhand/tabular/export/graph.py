"""Writing an ONNX graph as arithmetic. Numbers are doubles, with a row for each person and one or more columns.

skl2onnx and onnxmltools are not used. They keep a tree's leaves in single precision, which loses a quota's ties.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import TensorProto, helper, numpy_helper

from evenhand.core.errors import InputError

# The first with trees in double precision.
OPSETS, IR_VERSION = {"": 21, "ai.onnx.ml": 5}, 10
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


def type_of(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def cannot_export(part: Any, why: str) -> InputError:
    return InputError(
        f"this model can't be exported: its {type(part).__name__} {why}. "
        "Serve it with `evenhand predict` or `evenhand.load_model`, or train one that can be."
    )


@dataclass
class Graph:
    """Its own names start with `prefix`, as no column's does. A row that is true in any of `refused` gets no answer."""

    prefix: str
    numbers: Iterator[int] = field(default_factory=count)
    inputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)
    refused: list["Tensor"] = field(default_factory=list)

    def fresh(self) -> "Tensor":
        return Tensor(self, f"{self.prefix}{next(self.numbers)}")

    def input(self, name: str, dtype: Any, shape: Sequence[int | str | None]) -> "Tensor":
        """Several parts of a model may read one column, but not some as text and others as a number."""
        if (known := self.input_type(name)) is None:
            self.inputs.append(helper.make_tensor_value_info(name, type_of(dtype), shape))
        elif known != type_of(dtype):
            raise InputError(f"this model can't be exported: it reads {name!r} both as text and as a number.")
        return Tensor(self, name)

    def input_type(self, name: str) -> int | None:
        return next((one.type.tensor_type.elem_type for one in self.inputs if one.name == name), None)

    def several(self, kind: str, count: int, *inputs: Any, **attributes: Any) -> list["Tensor"]:
        """The outputs of an operator that has `count` of them."""
        made = [self.op(kind, *inputs, **attributes), *(self.fresh() for _ in range(count - 1))]
        self.nodes[-1].output.extend(one.name for one in made[1:])
        return made

    def constant(self, value: Any) -> "Tensor":
        """An array stays as it is. A Python float gets two dimensions, or onnxruntime may fold it in as a single."""
        made = self.fresh()
        self.constants.append(
            numpy_helper.from_array(np.asarray([[value]] if isinstance(value, float) else value), made.name)
        )
        return made

    def op(self, kind: str, *inputs: Any, named: str | None = None, **attributes: Any) -> "Tensor":
        made = Tensor(self, named) if named else self.fresh()
        names = [(one if isinstance(one, Tensor) else self.constant(one)).name for one in inputs]
        domain = "ai.onnx.ml" if kind in _ML_OPERATORS else None
        self.nodes.append(helper.make_node(kind, names, [made.name], domain=domain, **attributes))
        return made

    def proto(self, outputs: Sequence[onnx.ValueInfoProto]) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, "evenhand", self.inputs, outputs, self.constants)


def _operator(kind: str, *, is_reversed: bool = False) -> Any:
    def apply(self: "Tensor", other: Any) -> "Tensor":
        return self.graph.op(kind, other, self) if is_reversed else self.graph.op(kind, self, other)

    return apply


@dataclass(frozen=True, eq=False)
class Tensor:
    graph: Graph
    name: str

    # So that NumPy leaves `array * tensor` to this class.
    __array_ufunc__ = None
    __add__, __radd__ = _operator("Add"), _operator("Add")
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", is_reversed=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", is_reversed=True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__, __matmul__ = _operator("And"), _operator("Or"), _operator("MatMul")
    equals = _operator("Equal")

    def __invert__(self) -> "Tensor":
        return self.op("Not")

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def cast(self, dtype: Any = float) -> "Tensor":
        return self.op("Cast", to=type_of(dtype))

    def where(self, yes: Any, no: Any) -> "Tensor":
        return self.op("Where", yes, no)

    def take(self, columns: Any) -> "Tensor":
        return self.op("Gather", np.asarray(columns, dtype=np.int64), axis=1)

    def look_up(self, table: Any) -> "Tensor":
        """The table's entries at these positions."""
        return self.graph.op("Gather", np.asarray(table), self)

    def flat(self) -> "Tensor":
        """From one column to a vector."""
        return self.op("Squeeze", [1])

    def sum(self) -> "Tensor":
        return self.op("ReduceSum", [1])

    def any(self) -> "Tensor":
        return self.cast().sum() > 0.0

    def clip(self, low: float, high: float) -> "Tensor":
        return (self < float(low)).where(float(low), (self > float(high)).where(float(high), self))

    def worth(self, each: np.ndarray) -> "Tensor":
        """The sum of `each` true column's whole number, as a vector."""
        return (self.cast(np.int64) @ each[:, None]).flat()

    def place_among(self, edges: Any) -> "Tensor":
        """For one column, how many of the edges are not above it, as a vector."""
        return (self >= np.asarray(edges, dtype=float)).worth(np.ones(len(edges), dtype=int))

    def place_in(self, keys: Any) -> "Tensor":
        """For one column, which of the distinct keys it is, counting from 1, and 0 for none, as a vector."""
        return self.equals(np.asarray(keys, dtype=float)).worth(np.arange(1, len(keys) + 1))

    def log1p(self) -> "Tensor":
        above = self + 1.0
        return above.equals(1.0).where(self, above.op("Log") * self / (above - 1.0))

    def expit(self) -> "Tensor":
        """onnxruntime's Sigmoid loses the digits of small chances."""
        return 1.0 / (1.0 + (-self).op("Exp"))

    def declared(self, dtype: Any, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, type_of(dtype), shape)


def side_by_side(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else tensors[0].op("Concat", *tensors[1:], axis=1)


@dataclass(frozen=True, eq=False)
class Number:
    """One of a tensor's `width` columns. It `is_exact` while it has the very bits that scikit-learn would have.

    NaN stands for `blank`, which is a word if an imputer put one among the numbers.
    """

    tensor: Tensor
    index: int
    width: int
    is_exact: bool
    blank: Any = np.nan


@dataclass(frozen=True, eq=False)
class Category:
    """A column that has one of a few `values`, whose position is in the vector `code`. In pandas it has `levels`."""

    code: Tensor
    values: list[Any]
    levels: list[Any] | None = None


@dataclass(frozen=True, eq=False)
class Text:
    """A column whose values only its encoder knows. Told those, it is a category."""

    among: Callable[[Sequence[Any]], Category]


Column = Number | Category | Text


def as_category(column: Column, known: Sequence[Any] = ()) -> Category:
    """Any value that is neither `known` nor missing is one that was never seen."""
    if not isinstance(column, Number):
        return column.among(known) if isinstance(column, Text) else column
    keys = [one for one in known if pd.notna(one) and not isinstance(one, str)]
    number = matrix([column])
    code = number.op("IsNaN").flat().where(len(keys) + 1, number.place_in(keys or [np.inf]))
    return Category(code, [max(keys, default=0) + 1, *keys, column.blank])


def mapped(column: Category | Text, change: Callable[[Any], Any]) -> Category | Text:
    if isinstance(column, Text):
        return Text(lambda known: as_category(mapped(column.among(known), change)))
    return Category(column.code, list(map(change, column.values)))


def columns_of(tensor: Tensor, width: int, *, is_exact: bool = True) -> list[Column]:
    return [Number(tensor, index, width, is_exact) for index in range(width)]


def are_exact(columns: Sequence[Column]) -> bool:
    return all(not isinstance(one, Number) or one.is_exact for one in columns)


def matrix(columns: Sequence[Column]) -> Tensor:
    parts = []
    for tensor, run in groupby(map(_as_number, columns), key=lambda one: one.tensor):
        first, *others = run
        places = [one.index for one in (first, *others)]
        parts.append(tensor if places == list(range(first.width)) else tensor.take(places))
    return side_by_side(parts)


def _as_number(column: Column) -> Number:
    """scikit-learn takes the text of a number for that number, and refuses other text."""
    if isinstance(column, Number):
        return column
    column = as_category(column)
    numbers, are_refused = np.zeros((len(column.values), 1)), np.zeros((len(column.values), 1), dtype=bool)
    for place, value in enumerate(column.values):
        try:
            numbers[place] = float(value)
        except (TypeError, ValueError):
            are_refused[place] = True
    column.code.graph.refused.append(column.code.look_up(are_refused))
    return Number(column.code.look_up(numbers), 0, 1, is_exact=True)
