"""FairReranker: offsets on top of any model's scores for ranked lists."""

import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from evenhand.core import config
from evenhand.core.errors import InputError, listing
from evenhand.data.arrays import attribute_columns, table_of_arrays
from evenhand.data.frames import to_pandas
from evenhand.data.table import Table
from evenhand.fairness.groups_file import parse_spec
from evenhand.fairness.spec import AuditSpec
from evenhand.messages.notice import worded_for
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.settings import RepairSettings
from evenhand.tabular import estimators
from evenhand.tabular.manifest import Manifest
from evenhand.tabular.ranking.reading import read_lists
from evenhand.tabular.ranking.repairing import Learned, hold_out, repair_lists
from evenhand.tabular.ranking.reranker import Ranked
from evenhand.tabular.ranking.serving import ServedLists
from evenhand.tabular.repair.request import Request

# Each array's column in the table that a repair reads.
_LIST, _SCORE, _LABEL, _ITEM, _CATEGORIES = "query", "scores", "relevance", "item", "categories"
_RECEIVER, _WEIGHT, _PERSON = "receiver", "sample_weight", "person"
_ROLES = (_LIST, _SCORE, _LABEL, _ITEM, _CATEGORIES, _RECEIVER, _WEIGHT, _PERSON)


class FairReranker(BaseEstimator):
    """Keep a model that scores the rows of ranked lists, and add one offset for each group so that the lists pass.

    Fit it on lists that the model was not trained on. It learns on some of them, and the others choose the weakest
    offsets that pass and give the verdict, as in `evenhand repair --query`. By default it needs no attribute to rank:
    it infers each person's group from the features, and is therefore a proxy for the attribute.

    Args:
        estimator: A fitted classifier, regressor or ranker, which is never changed. With None, give the `scores`.
        require: A rule or a list of them, such as "exposure_ratio>=0.9", as `evenhand.audit` takes them.
        top_k: The size of each list's shortlist, if one is made.
        use_attribute: Rank by each person's group, which `predict` then needs as `sensitive_features`.
        audit: Other settings of the audit that is to be passed, such as {"reference": {"sex": "Male"}}.
        held_out: The share of the lists that choose and judge.
        max_loss: The most NDCG to give up. None sets no limit.
        allow_harm: Accept offsets that take from the group that gets least, or that go past parity.
        random_state: The seed.

    Attributes:
        verdict_: "pass", "fail" or "undecided", on the held-out lists.
        report_: All that `evenhand repair` writes to report.json.
        outcome_: "repaired", "already_met", or "closest" if it does not pass.
        obstacle_: With "closest": "too_few_rows", "too_costly", "no_signal" or "harm". Otherwise None.
        message_: The outcome in words, and whether the offsets are a proxy.
        offsets_: What is added to each group's scores. It is empty where the groups are guessed.
        guessing_auc_: How well the groups are guessed, or None.
        quality_: A data frame of NDCG and recall before and after, for all lists and by the `receiver`'s group.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        require: Any = None,
        top_k: int | None = None,
        use_attribute: bool = False,
        audit: dict[str, Any] | None = None,
        held_out: float = 0.5,
        max_loss: float | None = None,
        allow_harm: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.require = require
        self.top_k = top_k
        self.use_attribute = use_attribute
        self.audit = audit
        self.held_out = held_out
        self.max_loss = max_loss
        self.allow_harm = allow_harm
        self.random_state = random_state

    def __sklearn_clone__(self) -> Self:
        """It keeps the fitted estimator."""
        params = self.get_params(deep=False)
        return type(self)(params.pop("estimator"), **deepcopy(params))

    @worded_for("python")
    def fit(
        self,
        X: Any = None,
        y: Any = None,
        *,
        query: Any,
        scores: Any = None,
        sensitive_features: Any = None,
        categories: Any = None,
        item: Any = None,
        receiver: Any = None,
        person: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn the offsets.

        Args:
            X: The features, if there is an estimator or the groups must be guessed.
            y: Each row's relevance, yes-or-no or graded. Without it, the scores stand for relevance.
            query: Each row's list.
            scores: The model's, where there is no estimator.
            sensitive_features: The groups of those who are ranked: one array, or several as a data frame or a dict.
            categories: Each item's categories, as in "Action|Drama". The offsets always go by these.
            item: Each row's item, by whose name ties are drawn.
            receiver: The group of whoever receives the row's list.
            person: Marks the rows of one person, who is held out whole.
            sample_weight: Survey weights.
        """
        attributes = {} if sensitive_features is None else attribute_columns(sensitive_features)
        if not attributes and categories is None:
            raise InputError("FairReranker needs the groups to compare: sensitive_features, or the items' categories.")
        self._attributes = list(attributes)
        is_blind = bool(attributes) and not self.use_attribute
        self._columns = list(_as_frame(X)) if is_blind and X is not None else []
        of_fit = {_LABEL: y, _RECEIVER: receiver, _PERSON: person, _WEIGHT: sample_weight}
        table = self._table(X, query, scores, sensitive_features, {_CATEGORIES: categories, _ITEM: item, **of_fit})

        def named(column: str) -> str | None:
            return column if column in table.cells else None

        roles = {"label": _LABEL, "categories_in": _CATEGORIES, "person": _PERSON, "weight": _WEIGHT}
        spec = self._spec({key: column for key, column in roles.items() if named(column)})
        features = [_feature(name) for name in self._columns]
        read = read_lists(
            table, Request(Path(), spec, features, [], self._settings(), None, named(_RECEIVER), named(_ITEM))
        )
        repaired = repair_lists(Learned(read, hold_out(read)))
        self._served = ServedLists(repaired.pipeline, Manifest.model_validate(repaired.manifest()))
        self._describe(repaired.report)
        return self

    def _spec(self, columns: dict[str, str]) -> AuditSpec:
        if not self.require:
            raise InputError("FairReranker needs a rule to meet, such as require='exposure_ratio>=0.9'.")
        own = {"require": self.require, "top_k": self.top_k, "query": _LIST, "score": _SCORE, **columns}
        own["sensitive"] = self._attributes
        if taken := [name for name in self.audit or {} if name in own]:
            raise InputError(f"FairReranker: {taken[0]} is an argument of its own, not a key of `audit`.")
        return parse_spec({**(self.audit or {}), **own}, "FairReranker", "repair")

    def _settings(self) -> RepairSettings:
        given = {name: getattr(self, name) for name in ("held_out", "max_loss", "use_attribute", "allow_harm")}
        return config.parse(RepairSettings, given | {"seed": estimators.seed_of(self.random_state)}, "FairReranker")

    def _table(self, X: Any, query: Any, scores: Any, sensitive_features: Any, others: dict[str, Any]) -> Table:
        attributes = {} if sensitive_features is None else attribute_columns(sensitive_features)
        if len(attributes) == len(self._attributes) and attributes.keys() != set(self._attributes):
            attributes = dict(zip(self._attributes, attributes.values(), strict=True))
        if taken := [name for name in attributes if name in _ROLES]:
            raise InputError(f"a sensitive feature can't be named {listing(taken)}.")
        arrays = {_LIST: query, _SCORE: self._scores(X, scores), **others}
        estimators.warn_of_disorder({"X": X, **arrays}, sensitive_features)
        frame = _as_frame(X) if self._columns else pd.DataFrame()
        if absent := [name for name in self._columns if name not in frame]:
            raise InputError(f"X lacks {listing(absent)}, which `fit` had.")
        table = table_of_arrays(
            arrays | attributes | {_feature(name): frame[name] for name in self._columns}, "the rows"
        )
        table.cells = table.cells.drop(columns=table.unnamed)
        table.unnamed = []
        return table

    def _scores(self, X: Any, scores: Any) -> Any:
        if (self.estimator is None) == (scores is None):
            raise InputError(
                "FairReranker takes its scores from an estimator, or else as `scores`. Give one of the two."
            )
        if self.estimator is None:
            return scores
        if (classes := getattr(self.estimator, "classes_", None)) is None:
            return np.ravel(self.estimator.predict(X))
        if len(classes) == 2:
            return positive_chance(self.estimator, X, classes[1])
        if np.asarray(classes).dtype.kind not in "iuf":
            raise InputError("of three or more classes, each must be a number that says how relevant a row is.")
        return self.estimator.predict_proba(X) @ classes

    def _describe(self, report: Any) -> None:
        record = report["repair"]
        self.report_, self.verdict_ = report, report["verdict"]
        self.outcome_, self.obstacle_ = record["outcome"], record["obstacle"]
        self.message_ = " ".join(filter(None, [record["message"], record["statement"], record["warning"]]))
        self.guessing_auc_, lists = record["guessing_auc"], record["lists"]
        self.offsets_ = pd.Series(lists["offsets"], dtype=float)
        parts = {"all": lists} | {one["group"]: one for one in lists["receivers"]}
        self.quality_ = pd.DataFrame(
            {
                f"{name}_{when}": {group: one[name][when]["value"] for group, one in parts.items() if name in one}
                for name in ("ndcg", "recall")
                for when in ("before", "after")
            }
        )
        if self.verdict_ != "pass":
            why = " ".join(dict.fromkeys([self.message_, *report["doubts"]]))
            warnings.warn(f"The held-out lists give no pass. {why}", UserWarning, stacklevel=4)

    def rank(
        self,
        X: Any = None,
        *,
        query: Any,
        scores: Any = None,
        sensitive_features: Any = None,
        categories: Any = None,
        item: Any = None,
    ) -> pd.DataFrame:
        """Each list in order, with `query`, `y_score`, `y_rank` and any `y_pred`. The index says which row is which.

        Args:
            X: The features, if `fit` used them. The rows must hold whole lists.
            query: Each row's list.
            scores: The model's, where there is no estimator.
            sensitive_features: Read only with `use_attribute`.
            categories: If `fit` had them.
            item: Each row's item, by whose name ties are drawn.
        """
        table, found = self._ranked(X, query, scores, sensitive_features, categories, item)
        given = (one.index for one in (X, query, scores) if isinstance(one, pd.DataFrame | pd.Series))
        frame = pd.DataFrame({_LIST: table.cells[_LIST], **found.columns(self._served.about)})
        return frame.set_axis(next(given, frame.index)).iloc[found.order]

    def predict(self, X: Any = None, **rows: Any) -> np.ndarray:
        """For each row of `X`: 1 if it is in its list's `top_k`, and else 0. Without a `top_k`, its rank from 1.

        The other `rows` are given as to `rank`.
        """
        found = self._ranked(X, **rows)[1]
        return found.lists.selected(found.ahead).astype(int) if self._served.about.shortlist else found.ahead + 1

    def decision_function(self, X: Any = None, **rows: Any) -> np.ndarray:
        """The repaired score of each row of `X`. The other `rows` are given as to `rank`."""
        return self._ranked(X, **rows)[1].score

    @worded_for("python")
    def _ranked(
        self,
        X: Any,
        query: Any,
        scores: Any = None,
        sensitive_features: Any = None,
        categories: Any = None,
        item: Any = None,
    ) -> tuple[Table, Ranked]:
        check_is_fitted(self, "outcome_")
        about, inputs = self._served.about, self._served.pipeline["encode"]
        if inputs.attributes and sensitive_features is None:
            raise InputError("with use_attribute=True, give sensitive_features to rank.")
        if about.categories_in == _CATEGORIES and categories is None:
            raise InputError("the offsets go by the items' categories, so give those to rank.")
        table = self._table(X, query, scores, sensitive_features, {_CATEGORIES: categories, _ITEM: item})
        found = self._served.of_table(table)
        for note in table.notes:
            warnings.warn(note, UserWarning, stacklevel=4)
        return table, found


def _as_frame(X: Any) -> pd.DataFrame:
    if X is None or not (isinstance(X := to_pandas(X), pd.DataFrame) or np.ndim(X) == 2):
        raise InputError("FairReranker can infer groups only from a table of features, as X. Set use_attribute=True.")
    return pd.DataFrame(X)


def _feature(name: object) -> str:
    """It must not be taken for an attribute or another array of the same name."""
    return f"X: {name}"
