"""The trees of scikit-learn, LightGBM and XGBoost, each with its library's own rounding and missing values."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from onnx import numpy_helper

from evenhand.fairness.decisions import ROUNDING
from evenhand.tabular.export.encoding import Frame, transformed
from evenhand.tabular.export.graph import (
    Category,
    Column,
    Tensor,
    are_exact,
    as_category,
    cannot_export,
    columns_of,
    mapped,
    matrix,
    side_by_side,
)

# LightGBM's, as a single.
_AS_GOOD_AS_ZERO = float(np.float32(1e-35))


@dataclass(frozen=True)
class Tree:
    """Arrays by node, of which the first is the root. A leaf's `left` is negative.

    A row goes left if its feature is at most the threshold or, at a node among the `members`, is one of those numbers.
    """

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    missing_left: np.ndarray
    value: np.ndarray
    members: Mapping[int, Sequence[int]] = field(default_factory=dict)


def _constant(value: float) -> Tree:
    """ONNX has no tree without a split, so both sides of this one's lead to the same leaf."""
    zeros, sides = np.zeros(2, dtype=int), np.array([1, -1])
    return Tree(zeros, zeros, sides, sides, zeros, np.full(2, value))


def _ensemble(trees: Sequence[Tree], frame: Frame, targets: int) -> Tensor:
    """The trees take turns in adding to each of the `targets` columns."""
    trees, numbers = _without_members(trees, frame)
    # A row that lies on a threshold must stay left of it, though a logarithm's last digit differs.
    slack = np.array([0 if are_exact([one]) else ROUNDING for one in frame.columns] + [0])
    nodes: defaultdict[str, list[np.ndarray]] = defaultdict(list)
    splits = leaves = 0
    for number, tree in enumerate(trees):
        tree = _constant(tree.value[0]) if tree.left[0] < 0 else tree
        is_leaf = tree.left < 0
        place = np.where(is_leaf, leaves + is_leaf.cumsum(), splits + (~is_leaf).cumsum()) - 1
        feature, threshold = tree.feature[~is_leaf], tree.threshold[~is_leaf].astype(float).clip(-1e300, 1e300)
        parts = {
            "tree_roots": place[:1],
            "nodes_featureids": feature,
            "nodes_splits": threshold + slack[feature.clip(max=len(slack) - 1)] * abs(threshold).clip(min=1),
            "nodes_truenodeids": place[tree.left[~is_leaf]],
            "nodes_trueleafs": is_leaf[tree.left[~is_leaf]],
            "nodes_falsenodeids": place[tree.right[~is_leaf]],
            "nodes_falseleafs": is_leaf[tree.right[~is_leaf]],
            "nodes_missing_value_tracks_true": tree.missing_left[~is_leaf],
            "leaf_targetids": np.full(is_leaf.sum(), number % targets),
            "leaf_weights": tree.value[is_leaf].astype(float),
        }
        for name, part in parts.items():
            nodes[name].append(part)
        splits, leaves = splits + len(feature), leaves + int(is_leaf.sum())
    joined = {name: np.concatenate(parts) for name, parts in nodes.items()}
    doubles = {name: numpy_helper.from_array(joined.pop(name)) for name in ("nodes_splits", "leaf_weights")}
    at_most = numpy_helper.from_array(np.zeros(splits, dtype=np.uint8))
    lists = {name: one.astype(int).tolist() for name, one in joined.items()}
    return numbers.op("TreeEnsemble", n_targets=targets, nodes_modes=at_most, **doubles, **lists)


def _without_members(trees: Sequence[Tree], frame: Frame) -> tuple[list[Tree], Tensor]:
    """Each set of categories that a node asks about becomes a column: 0 within it, 1 outside, NaN if missing."""
    asked = sorted({(tree.feature[node], tuple(one)) for tree in trees for node, one in tree.members.items()})
    parts, column_of = [frame.matrix], {key: len(frame.columns) + place for place, key in enumerate(asked)}
    for feature in sorted({feature for feature, _ in asked}):
        sets = [one for of, one in asked if of == feature]
        category = as_category(frame.columns[feature], sorted(set().union(*sets)))
        table = [[value if pd.isna(value) else float(value not in one) for one in sets] for value in category.values]
        parts.append(category.code.look_up(table))
    plain = []
    for tree in trees:
        feature, threshold = tree.feature.astype(int), tree.threshold.astype(float)
        for node, one in tree.members.items():
            feature[node], threshold[node] = column_of[tree.feature[node], tuple(one)], 0.5
        plain.append(replace(tree, feature=feature, threshold=threshold))
    return plain, side_by_side(parts)


def _added_in_order(trees: Sequence[Tree], frame: Frame, dtype: Any = float) -> Tensor:
    """onnxruntime's own order depends on its threads. A forest's sum can be exactly a half in one order only."""
    return _ensemble(trees, frame, len(trees)).cast(dtype).op("CumSum", np.array(1)).take([-1])


def _in_singles(frame: Frame) -> Frame:
    return Frame(columns_of(frame.matrix.cast(np.float32).cast(), len(frame.columns)))


def _of_scikit_learn(fitted: Any, column: int = 0, factor: float = 1.0) -> Tree:
    tree = fitted.tree_
    sides = (tree.children_left, tree.children_right, tree.missing_go_to_left)
    return Tree(tree.feature, tree.threshold, *sides, factor * tree.value[:, 0, column])


def forest(model: Any, frame: Frame, column: int = 0) -> Tensor:
    """The mean of a class's `column`, for a forest or a single tree."""
    trees = [_of_scikit_learn(one, column) for one in getattr(model, "estimators_", [model])]
    return _added_in_order(trees, _in_singles(frame)) / float(len(trees))


def gradient_boosting(model: Any, frame: Frame) -> Tensor:
    if model.init not in (None, "zero"):
        raise cannot_export(model, "starts from another model (`init`)")
    trees = [_of_scikit_learn(one, factor=model.learning_rate) for one in model.estimators_.ravel()]
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))
    return _ensemble(trees, _in_singles(frame), model.estimators_.shape[1]) + start


def histogram_boosting(model: Any, frame: Frame) -> Tensor:
    def of_predictor(predictor: Any) -> Tree:
        nodes = predictor.nodes
        bits = np.unpackbits(predictor.raw_left_cat_bitsets.astype("<u4").view(np.uint8), axis=1, bitorder="little")
        on_categories = np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"].astype(bool))
        members = {int(node): np.flatnonzero(bits[nodes["bitset_idx"][node]]).tolist() for node in on_categories}
        left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(int))
        sides = (left, nodes["right"], nodes["missing_go_to_left"])
        return Tree(nodes["feature_idx"], nodes["num_threshold"], *sides, nodes["value"], members)

    trees = [of_predictor(one) for iteration in model._predictors for one in iteration]
    frame = transformed(model._preprocessor, frame)
    return _ensemble(trees, frame, model.n_trees_per_iteration_) + model._baseline_prediction


def _as_codes(frame: Frame, levels: list[list[Any]] | None = None) -> Frame:
    """Each pandas category by its place among the `levels` of training, which are by default its own."""
    trained = iter(levels or [])

    def coded(column: Column) -> Column:
        if not isinstance(column, Category) or column.levels is None:
            return column
        places = {value: float(place) for place, value in enumerate(next(trained, column.levels))}
        return mapped(column, lambda value: places.get(value, np.nan))

    return Frame(list(map(coded, frame.columns)), frame.is_sparse)


def lightgbm(model: Any, frame: Frame, *, is_raw: bool = False) -> Tensor:
    """A chance, or a regressor's prediction, or else the sum that they come from."""
    dumped = model.booster_.dump_model()
    objective, *options = dumped.get("objective", "custom").split()
    if any("leaf_const" in node for one in dumped["tree_info"][-1:] for node in _nodes_of(one["tree_structure"])):
        raise cannot_export(model, "has linear trees")
    zero_is_missing: set[int] = set()
    trees = [_of_lightgbm(one["tree_structure"], zero_is_missing) for one in dumped["tree_info"]]
    columns = _as_codes(frame, dumped["pandas_categorical"]).columns
    for feature in zero_is_missing:
        number = matrix([columns[feature]])
        columns[feature : feature + 1] = columns_of((number.op("Abs") <= _AS_GOOD_AS_ZERO).where(np.nan, number), 1)
    total = _ensemble(trees, Frame(columns), 1)
    if is_raw:
        return total
    total = total / float(len(trees)) if dumped["average_output"] else total
    if objective in ("binary", "cross_entropy"):
        return (total * float(options[0].removeprefix("sigmoid:") if options else 1)).expit()
    if objective in ("poisson", "gamma", "tweedie"):
        return total.op("Exp")
    if objective in ("regression", "regression_l1", "huber", "fair", "quantile", "mape"):
        return total * total.op("Abs") if "sqrt" in options else total
    raise cannot_export(model, f"has the objective {objective!r}")


def _nodes_of(root: dict[str, Any]) -> list[dict[str, Any]]:
    """Level by level."""
    nodes = [root]
    for node in nodes:
        nodes += [node["left_child"], node["right_child"]] if "split_feature" in node else []
    return nodes


def _of_lightgbm(root: dict[str, Any], zero_is_missing: set[int]) -> Tree:
    rows, members, lefts = [], {}, count(1, 2)
    for place, node in enumerate(_nodes_of(root)):
        if "split_feature" not in node:
            rows.append((0, 0.0, -1, -1, False, node["leaf_value"]))
            continue
        feature, threshold, missing_left = node["split_feature"], node["threshold"], node["default_left"]
        if node["decision_type"] == "==":
            members[place], threshold, missing_left = list(map(int, str(threshold).split("||"))), 0.0, False
        elif node["missing_type"] == "None":
            missing_left = threshold >= 0
        elif node["missing_type"] == "Zero":
            zero_is_missing.add(feature)
        first = next(lefts)
        rows.append((feature, threshold, first, first + 1, missing_left, 0.0))
    feature, threshold, left, right, missing_left, value = map(np.array, zip(*rows, strict=True))
    return Tree(feature, threshold, left, right, missing_left, value, members)


def xgboost(model: Any, frame: Frame) -> Tensor:
    """A chance, or a regressor's prediction. All of XGBoost's arithmetic is in single precision."""
    booster = model.get_booster()
    booster = booster[: booster.best_iteration + 1] if hasattr(booster, "best_iteration") else booster
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, grown = learner["objective"]["name"], learner["gradient_booster"]
    if grown["name"] != "gbtree":
        raise cannot_export(model, f"has the booster {grown['name']!r}, and only 'gbtree' can be")
    if (link := _XGBOOST_LINKS.get(objective)) is None:
        raise cannot_export(model, f"has the objective {objective!r}")

    def exp(single: Tensor) -> Tensor:
        return single.cast().op("Exp").cast(np.float32)

    one = np.ones((1, 1), dtype=np.float32)
    start = np.float32(learner["learner_model_param"]["base_score"].strip("[]"))
    if link != "identity":
        start = np.float32(np.log(float(start)) if link == "log" else -np.log(float(1 / start - 1)))
    trees = [_constant(float(start)), *map(_of_xgboost, grown["model"]["trees"])]
    numbers = _in_singles(_as_codes(frame)).matrix
    for absent in [0.0] * frame.is_sparse + [float(np.float32(model.missing))] * pd.notna(model.missing):
        numbers = numbers.equals(absent).where(np.nan, numbers)
    total = _added_in_order(trees, Frame(columns_of(numbers, len(frame.columns))), np.float32)
    return (total if link == "identity" else exp(total) if link == "log" else one / (exp(-total) + one)).cast()


_XGBOOST_LINKS = (
    dict.fromkeys(["binary:logistic", "reg:logistic"], "logit")
    | dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "log")
    | dict.fromkeys(["reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"], "identity")
    | dict.fromkeys(["reg:absoluteerror", "reg:quantileerror"], "identity")
)


def _of_xgboost(tree: dict[str, Any]) -> Tree:
    """A row goes left if under the condition, but right if among the categories. A leaf's condition is its value."""
    value = np.array(tree["split_conditions"], dtype=np.float32).astype(float)
    left, right, missing_left = (np.array(tree[key]) for key in ("left_children", "right_children", "default_left"))
    nodes, starts, sizes = (tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
    members = {node: tree["categories"][at : at + size] for node, at, size in zip(nodes, starts, sizes, strict=True)}
    left[nodes], right[nodes], missing_left[nodes] = right[nodes], left[nodes], 1 - missing_left[nodes]
    return Tree(
        np.array(tree["split_indices"]), np.nextafter(value, -np.inf), left, right, missing_left, value, members
    )
