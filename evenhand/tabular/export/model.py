"""The whole file: inputs, encoding, model, correction and decision rule, and what a server needs to know of them."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper

from evenhand import __version__
from evenhand.data.about import Input
from evenhand.fairness.decisions import ROUNDING, DecisionRule
from evenhand.mitigate.classification.rescaling import Adjusted
from evenhand.mitigate.regression.shift import RepairedAmounts
from evenhand.tabular.export import estimators, inputs, lots, repairs
from evenhand.tabular.export.encoding import Frame, transformed
from evenhand.tabular.export.graph import IR_VERSION, OPSETS, Category, Column, Graph, Tensor, as_category, side_by_side
from evenhand.tabular.manifest import Manifest
from evenhand.tabular.own.steps import OwnEncoder
from evenhand.tabular.repair.standalone import RepairedScores, RepairInputs

EXPORT_FORMAT = 1
NO_DECISION = -1


def build(model: Any, manifest: Manifest, about: Mapping[str, Any]) -> onnx.ModelProto:
    """`about` joins the metadata, in which each value is JSON."""
    graph = graph_for(manifest.inputs)
    score, encoded = scored(graph, model, manifest)
    is_blank = side_by_side([*graph.refused, score.op("IsNaN"), score.op("IsInf")]).any()
    score = is_blank.where(np.nan, score)

    if manifest.classes:
        likeliest = is_blank.flat().where(len(manifest.classes), score.op("ArgMax", axis=1, keepdims=0))
        answer, kind = likeliest.look_up(np.array([*manifest.classes, ""], dtype=object)), np.dtype(object)
    elif manifest.task == "regression":
        answer, kind = score.flat(), np.dtype(float)
    else:
        selected = _decided(manifest.rule, score, encoded).cast(np.int64)
        answer, kind = is_blank.where(np.int64(NO_DECISION), selected).flat(), np.dtype(np.int64)
    shape: list[int | str] = ["rows", len(manifest.classes)] if manifest.classes else ["rows"]
    outputs = [
        (score if manifest.classes else score.flat()).op("Identity", named="y_score").declared(float, shape),
        answer.op("Identity", named="y_pred").declared(kind, ["rows"]),
    ]
    return finished(graph, outputs, {**_metadata(manifest), **about})


def graph_for(columns: Collection[str]) -> Graph:
    prefix = "_"
    while any(name.startswith(prefix) for name in columns):
        prefix += "_"
    return Graph(prefix)


def scored(graph: Graph, model: Any, manifest: Manifest) -> tuple[Tensor, Frame]:
    """Each row's score, and its encoded features."""
    encoded = encoded_by(model["encode"], inputs.read(graph, manifest))
    if manifest.task == "regression":
        return _amounts(model["regress"], encoded), encoded
    return _chances(model["classify"], encoded), encoded


def finished(graph: Graph, outputs: list[onnx.ValueInfoProto], about: Mapping[str, Any]) -> onnx.ModelProto:
    built = helper.make_model(
        graph.proto(outputs),
        opset_imports=[helper.make_opsetid(*one) for one in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="evenhand",
        producer_version=__version__,
    )
    annotate(built, {"format": EXPORT_FORMAT, **about})
    return built


def annotate(built: onnx.ModelProto, about: Mapping[str, Any]) -> None:
    for key, value in about.items():
        built.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))


def encoded_by(encoder: Any, columns: dict[str, Column]) -> Frame:
    if isinstance(encoder, OwnEncoder):
        columns = dict(columns)
        for name, levels in encoder.categories.items():
            found = as_category(columns[name], levels)
            columns[name] = Category(found.code, [one if one in levels else np.nan for one in found.values], levels)
        return transformed(encoder.steps, Frame([columns[name] for name in encoder.dtypes], names=list(encoder.dtypes)))
    if not isinstance(encoder, RepairInputs):
        return transformed(encoder, Frame([columns[name] for name in encoder.feature_names_in_]))
    features = [] if encoder.encoder is None else encoded_by(encoder.encoder, columns).columns
    member = repairs.membership(encoder, columns).columns if encoder.attributes else []
    return Frame([*(columns[name] for name in encoder.scores), *features, *member])


def _amounts(regressor: Any, encoded: Frame) -> Tensor:
    """`RepairedAmounts.predict`, or any other regressor's."""
    if not isinstance(regressor, RepairedAmounts):
        return estimators.prediction(regressor, encoded)
    if regressor.estimator is not None:
        return repairs.shifted(regressor.shift, estimators.prediction(regressor.estimator, encoded), encoded)
    own, given = (np.ravel(one) for one in regressor.parts(np.arange(len(encoded.columns))[None]))
    return repairs.shifted(regressor.shift, encoded.take(own).matrix, encoded.take(given))


def _chances(classifier: Any, encoded: Frame) -> Tensor:
    """As `serving.decide` has them."""
    if isinstance(classifier, Adjusted):
        own = estimators.positive_chance(classifier.estimator, encoded, classifier.positive)
        return repairs.rescaled(classifier.rescaling, repairs.corrected(classifier.correction, own, encoded))
    if not isinstance(classifier, RepairedScores):
        return estimators.positive_chance(classifier, encoded)
    repair = classifier.repair
    scores, _, given = (np.ravel(one) for one in classifier.parts(np.arange(len(encoded.columns))[None]))
    own = repairs.own_chances(repair, encoded.take(scores).matrix, len(scores))
    return repairs.rescaled(repair.rescaling, repairs.corrected(repair.correction, own, encoded.take(given)))


def _decided(rule: DecisionRule, score: Tensor, encoded: Frame) -> Tensor:
    """`DecisionRule.decide`."""
    is_above = score >= float(rule.threshold)
    if rule.tie_share is None:
        return is_above
    are_tied = (score - float(rule.threshold)).op("Abs") <= ROUNDING * abs(rule.threshold)
    wins = lots.draws(encoded, are_tied, rule.seed) < float(rule.tie_share)
    return (are_tied & wins) | (~are_tied & is_above)


def _metadata(manifest: Manifest) -> dict[str, Any]:
    if manifest.task == "regression":
        outputs = "y_score and y_pred are both the predicted number, or NaN for a row that gets none."
    elif manifest.classes:
        outputs = "y_score has each class's chance, and y_pred the likeliest. A row that gets none has NaN and ''."
    else:
        outputs = (
            f"y_pred is 1 for {manifest.rule.words}, and else 0. "
            f"A row that gets no decision has y_pred {NO_DECISION} and y_score NaN."
        )
    decides = manifest.task == "classification" and not manifest.classes
    return {
        "inputs": inputs_in_words(manifest),
        "outputs": outputs,
        "task": manifest.task,
        "favourable": manifest.favourable,
        **({"classes": manifest.classes} if manifest.classes else {}),
        **({"threshold": manifest.threshold, "tie_share": manifest.tie_share} if decides else {}),
    }


def inputs_in_words(manifest: Manifest) -> dict[str, dict[str, Any]]:
    names, described = inputs.input_names(manifest), inputs.described_inputs(manifest)
    return {names[name]: _described(name, one, manifest) for name, one in described.items()}


def _described(column: str, about: Input, manifest: Manifest) -> dict[str, Any]:
    if inputs.is_text(about):
        spelling = (
            "any case and spacing"
            if inputs.takes_other_spellings(about, manifest)
            else "exact, but for spaces around it"
        )
        return {"column": column, "type": "string", "missing": "", "values": about["values"], "spelling": spelling}
    unit = {"unit": "days since 1970-01-01 UTC"} if about["type"] == "date" else {}
    return {"column": column, "type": "double", "missing": "NaN", **unit}
