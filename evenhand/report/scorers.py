"""A fairness figure as a scikit-learn scorer, for `GridSearchCV` and `cross_validate`."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from evenhand.core import config
from evenhand.core.errors import InputError, listing
from evenhand.data.columns.attributes import MAX_ATTRIBUTES
from evenhand.data.columns.categories import value_key
from evenhand.data.frames import Array, to_pandas
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.rules import Requirement, parse_rule
from evenhand.fairness.spec import DECISION_RULES
from evenhand.report.api import audit

_ROUTED = ("sensitive_features", "sample_weight")
_NO_ATTRIBUTES = (
    "the scorer has no sensitive features. Give fairness_scorer the names of columns of X, or a series or data frame "
    "with X's index. Or enable scikit-learn's metadata routing, and pass sensitive_features to fit."
)
_NO_X = (
    "a threshold is tuned without X, so the scorer finds each row's group by y's index. Give y as a series, and "
    "fairness_scorer a series or data frame with that index. Or leave the sensitive features out of it, enable "
    "scikit-learn's metadata routing, and pass sensitive_features to fit."
)


def fairness_scorer(figure: str, sensitive_features: Any = None, **settings: Any) -> "_Scorer":
    """A scorer for which higher is fairer: a ratio as it is, or minus a gap, over the worst grouping.

    It is the measured figure and no verdict, so audit the chosen model on other rows. A model that gives everyone one
    answer scores NaN, which scikit-learn ranks last, and so does one for which a group has no figure. A model
    that decides by the attribute is given the sensitive features too.

    Args:
        figure: What a requirement can bound, such as "impact_ratio", "equalised_odds" or "mae_ratio".
        sensitive_features: The names of columns of X, or a series or data frame that has every row's index. If left
            out, they come through scikit-learn's metadata routing.
        **settings: Any of `audit`'s, such as `favourable=0`, `min_size=30` or `task="regression"`. With a `threshold`,
            `approval_rate` or `top_k`, decisions come from the model's scores.
    """
    if any(sign in figure for sign in "<=>≤≥"):
        raise InputError(f"a scorer takes a figure without a bound, such as 'impact_ratio' or 'fpr', not {figure!r}.")
    # Any bound will do: only the figure is read.
    rule = f"{figure}>=1" if figure.endswith("_ratio") else f"{figure}=0"
    config.parse(Requirement, rule, "fairness_scorer")
    attributes = to_pandas(sensitive_features)
    if isinstance(attributes, pd.Series | pd.DataFrame):
        if not attributes.index.is_unique:
            raise InputError("the index of sensitive_features repeats, so a fold's rows can't be looked up in it.")
    elif attributes is not None:
        attributes = [attributes] if isinstance(attributes, str) else attributes
        is_names = isinstance(attributes, list | tuple) and all(isinstance(name, str) for name in attributes)
        if not is_names or len(attributes) > MAX_ATTRIBUTES:
            raise InputError(_NO_ATTRIBUTES)
    return _Scorer(rule, attributes, settings)


class _Scorer:
    # TunedThresholdClassifierCV takes these and `_score_func` from a scorer, to score the decisions at each threshold.
    _sign = 1
    _kwargs: ClassVar[dict[str, Any]] = {}

    def __init__(
        self, rule: str, attributes: pd.Series | pd.DataFrame | Sequence[str] | None, settings: dict[str, Any]
    ) -> None:
        self._rule = rule
        self._attributes = attributes
        self._settings = settings

    def __repr__(self) -> str:
        return f"fairness_scorer({parse_rule(self._rule).name!r})"

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        for name in _ROUTED if self._attributes is None else _ROUTED[1:]:
            request.score.add_request(param=name, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks this of a scorer before it hands on the weights that `fit` was given."""
        return True

    def __call__(
        self, estimator: Any, X: Any, y_true: Array = None, sensitive_features: Any = None, sample_weight: Array = None
    ) -> float:
        attributes = self._attributes_of(X) if sensitive_features is None else sensitive_features
        return self._figure(y_true, self._outputs(estimator, X, attributes), attributes, sample_weight)

    @property
    def _score_func(self) -> Callable[..., float]:
        """Asked for before any fit, so that what can't work is refused at once."""
        if self._needs_scores or self._settings.get("task") == "regression":
            raise InputError(f"{self!r} is not about the model's own decisions, so no threshold changes it.")
        return self._figure_of_decisions

    def _figure_of_decisions(
        self, y_true: Array, y_pred: Array, sensitive_features: Any = None, sample_weight: Array = None
    ) -> float:
        if sensitive_features is None:
            if not (isinstance(self._attributes, pd.Series | pd.DataFrame) and isinstance(y_true, pd.Series)):
                raise InputError(_NO_X)
            sensitive_features = self._attributes_of(y_true)
        figure = self._figure(y_true, {"y_pred": y_pred}, sensitive_features, sample_weight)
        # The tuner would take NaN for the best. This is under any ratio, and under minus any gap between rates.
        return -1.0 if math.isnan(figure) else figure

    def _figure(self, y_true: Array, outputs: dict[str, Array], attributes: Any, sample_weight: Array) -> float:
        # A score is not stored, and needs every group's figure.
        settings: dict[str, Any] = self._settings | {"show_small": True}
        report = audit(
            y_true,
            **outputs,
            sensitive_features=attributes,
            sample_weight=sample_weight,
            require=self._rule,
            **settings,
        )
        (result,) = report["requirements"]
        checks = [check for check in result["checks"] if check["verdict"] is not None]
        is_partial = any(not one["by_setting"] for check in checks for one in check["left_out"])
        values = [check["value"] for check in checks]
        if result["doubts"] or is_partial or not values or None in values:
            return math.nan
        return float(min(values) if result["kind"] == "ratio" else -max(values))

    def _attributes_of(self, rows: Any) -> Any:
        rows, attributes = to_pandas(rows), self._attributes
        if attributes is None or not isinstance(rows, pd.DataFrame | pd.Series):
            raise InputError(_NO_ATTRIBUTES)
        if isinstance(attributes, pd.Series | pd.DataFrame):
            if not rows.index.isin(attributes.index).all():
                raise InputError("X has rows whose index is not in the scorer's sensitive_features.")
            return attributes.loc[rows.index]
        if absent := [name for name in attributes if name not in getattr(rows, "columns", ())]:
            raise InputError(f"X has no column {listing(absent)}.")
        return rows[list(attributes)]

    @property
    def _needs_scores(self) -> bool:
        metric = METRICS[parse_rule(self._rule).metrics[0]]
        return any(name in self._settings for name in DECISION_RULES) or "score" in metric.needs

    def _outputs(self, estimator: Any, rows: Any, attributes: Any) -> dict[str, Array]:
        def answers(method: str) -> Any:
            return _answers(estimator, method, rows, attributes)

        if self._settings.get("task") == "regression" or not self._needs_scores:
            return {"y_pred": answers("predict")}
        if len(estimator.classes_) != 2:
            raise InputError("a figure of scores is for two classes.")
        # The estimator's scores are for its second class.
        is_reversed = value_key(self._settings.get("positive", estimator.classes_[1])) == value_key(
            estimator.classes_[0]
        )
        if hasattr(estimator, "predict_proba"):
            return {"y_score": answers("predict_proba")[:, 0 if is_reversed else 1]}
        return {"y_score": answers("decision_function") * (-1 if is_reversed else 1)}


def _answers(estimator: Any, method: str, rows: Any, attributes: Any) -> Any:
    """A model that takes the attributes to decide gets them, also as a search's best or as a pipeline's last step."""
    model = estimator
    while (inner := model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)) is not None:
        model = inner
    takes_them = "sensitive_features" in inspect.signature(getattr(model, method)).parameters
    if not (takes_them and getattr(model, "use_attribute", True)):
        return getattr(estimator, method)(rows)
    while estimator is not model:
        if isinstance(estimator, Pipeline):
            rows, estimator = estimator[:-1].transform(rows) if len(estimator) > 1 else rows, estimator[-1]
        else:
            estimator = estimator.best_estimator_
    return getattr(model, method)(rows, sensitive_features=attributes)
