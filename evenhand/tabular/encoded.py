"""A data set as one model takes it: in Evenhand's encoding, through the user's own steps, or as a column of scores."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from evenhand.core import storage
from evenhand.core.errors import InputError, listing
from evenhand.core.model_store import OWN_MODEL_FORMAT
from evenhand.data.about import Input
from evenhand.data.columns.categories import distinct, value_key
from evenhand.data.columns.labels import refuse_absent
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.features.as_given import describe_as_given
from evenhand.data.features.encoder import columns_by_feature, fit_encoder, tame_means
from evenhand.data.features.new_rows import describe_ranges
from evenhand.data.table import Table
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import models as said
from evenhand.messages.notice import Notice
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.classification.rescaling import Adjusted
from evenhand.mitigate.encoding import fit_table_encoder, is_standard
from evenhand.mitigate.estimators import seeded, split_steps
from evenhand.mitigate.regression.shift import RepairedAmounts
from evenhand.mitigate.repair.correction import Correction, Guesser, Repair, fit_calibration, refuse_useless_scores
from evenhand.tabular.dataset import LabelledData, LabelledSpec, has_numeric_label
from evenhand.tabular.manifest import Origin, OwnAbout, RepairAbout
from evenhand.tabular.models import make_classifier, make_regressor
from evenhand.tabular.own.finding import find_model, is_fitted, is_own
from evenhand.tabular.own.memory import Yardstick
from evenhand.tabular.own.steps import Given, blamed, by_row, transformers
from evenhand.tabular.own.trial import Trial
from evenhand.tabular.reasons import typical_of
from evenhand.tabular.repair.standalone import RepairedScores, RepairInputs, fit_imitations, with_unexplained_scores
from evenhand.tabular.settings import CostedDecision, ModelSettings
from evenhand.tabular.shapley import typical_rows


def encode(dataset: LabelledData, settings: ModelSettings, seed: int) -> "Encoded":
    kind = ScoreColumn if settings.score else OwnModel if is_own(settings) else Encoded
    return kind(dataset, settings, seed)


class Encoded:
    """For a class. The encoder sees the training rows only.

    Attributes:
        estimator: What the search fits, unless it `can_be_retrained` no more.
        features: What that takes, for all rows.
        columns: The names of those that go into them.
    """

    can_be_retrained = True
    estimator: Any
    encoder: Any
    features: Any
    columns: Any

    def __init__(self, dataset: LabelledData, settings: ModelSettings, seed: int) -> None:
        self.dataset = dataset
        self.settings = settings
        self.seed = seed
        self.is_training = dataset.mask("train")
        self.label = dataset.outcomes["label"].to_numpy()
        self.notes: list[Notice] = []
        self._encode()

    def _encode(self) -> None:
        make = make_regressor if has_numeric_label(self.dataset) else make_classifier
        self.estimator = make(self.settings, self.seed)
        self.columns = list(self.dataset.features)
        self.encoder = fit_encoder(self.dataset.features[self.is_training])
        self.features = self.encoder.transform(self.dataset.features)

    @cached_property
    def training(self) -> Any:
        """The training rows' features, which a transformer may give in another way than those of new rows."""
        return _safe_indexing(self.features, np.flatnonzero(self.is_training))

    @property
    def guess_from(self) -> Any:
        """What makes the features into a matrix that a correction can guess the groups from, unless they are one."""
        return None

    def threshold(self, audit: AuditSpec, decision: CostedDecision) -> float | None:
        """The probability from which the settings select."""
        if audit.threshold is not None and not 0 < audit.threshold < 1:
            raise InputError(f"decision.threshold is {audit.threshold:g}, but the model's scores lie between 0 and 1.")
        return audit.threshold

    def stored(self, model: Any) -> tuple[Any, dict[str, object]]:
        """The last step of the stored pipeline, and what its manifest needs to read and explain new rows."""
        about: dict[str, object] = {**self.dataset.training_rows()}
        if has_numeric_label(self.dataset):
            return model, about
        return model, about | {
            "encoded_means": tame_means(self.training).round(9).tolist(),
            "typical_rows": typical_rows(self.training, columns_by_feature(self.encoder)).round(9).tolist(),
        }

    @property
    def origin(self) -> Origin | None:
        """None for a model that is trained here."""
        return None

    def are_blank(self) -> np.ndarray | None:
        """The rows that `predict` would not decide, where those are not the ones with no value for any feature."""
        return None

    def _barred(self, table: Table) -> dict[str, str]:
        spec = self.dataset.source_spec()
        assert isinstance(spec, LabelledSpec)
        roles = {spec.label: "the label", spec.weight: "the rows' weight"}
        roles |= dict.fromkeys(spec.sensitive, "a sensitive attribute")
        return {table.column(name): role for name, role in roles.items() if name}

    def _looks_memorised(self, columns: pd.DataFrame, score: np.ndarray) -> bool:
        features = fit_table_encoder(columns, self.seed).transform(columns)
        return Yardstick(features, self.label, self.dataset.units, self.seed).is_outdone_by(
            score, self.dataset.mask("test")
        )


class OwnModel(Encoded):
    """For an estimator that takes the user's data frame. Weights go to its last step, so the rest is fitted once."""

    def _encode(self) -> None:
        name, dataset, table = self.settings.class_path, self.dataset, self.dataset.table()
        model, is_numeric = find_model(self.settings), has_numeric_label(dataset)
        if hasattr(model, "__sklearn_tags__") and is_regressor(model) != is_numeric:
            kind = "a number, and it is no regressor" if is_numeric else "a class, and it is a regressor"
            raise InputError(f"{name} does not suit the label, which is {kind}.")
        self.can_be_retrained = not is_fitted(model)
        if self.can_be_retrained:
            with blamed(name):
                model = seeded(model, self.seed)
        target = self.label if is_numeric else self.label.astype(int)
        spec = dataset.source_spec()
        assert isinstance(spec, LabelledSpec)
        barred, coded = self._barred(table), list(map(table.column, spec.categorical))
        listed = [one for one in map(table.column, spec.features or []) if one not in map(table.column, spec.drop)]
        trial = Trial(name, model, not self.can_be_retrained, table, target, self.is_training, barred, coded)
        features = list(dict.fromkeys([*listed, *(one for one in table.cells if one in dataset.features)]))
        self.columns, self.frame, self.encoder = trial.run(features, are_listed=spec.features is not None)

        *head, (_, self.estimator) = split_steps(model)
        if not (self.can_be_retrained or hasattr(model, "feature_names_in_")) and hasattr(model, "n_features_in_"):
            as_array = ColumnTransformer([("array", "passthrough", list(self.columns))])
            head.insert(0, ("as array", as_array.fit(self.encoder.typed(self.frame))))
        self.encoder.steps = transformers(head) if head else None
        if self.can_be_retrained and head:
            rows = self.encoder.typed(self.frame[self.is_training])
            with blamed(name):
                self.training = by_row(self.encoder.steps.fit_transform(rows, target[self.is_training]))
        self.features = self.encoder.transform(self.frame)
        if not (self.can_be_retrained or is_numeric):
            self.estimator = Given(self.estimator, self._positive(table.cells[table.column(spec.label)], table))

    def _positive(self, column: pd.Series, table: Table) -> Any:
        """The fitted model's own name for the positive label."""
        name, classes = self.settings.class_path, np.ravel(getattr(self.estimator, "classes_", [])).tolist()
        codes, texts = distinct(table, str(column.name))
        keys = np.array([*map(value_key, texts)])[codes]
        positive, every = set(keys[self.label == 1]), set(keys)
        named = [one for one in classes if value_key(one) in positive]
        is_named = len(named) == 1 and set(map(value_key, classes)) <= every
        if not (is_named or set(classes) == {0, 1}):
            has = f"the classes {listing(classes)}" if classes else "no classes"
            raise InputError(f"{name} has {has}, but {column.name!r} holds {listing(sorted(every))}.")
        label, chosen = self.label[self.is_training], named[0] if is_named else classes[1]
        with blamed(name):
            score = positive_chance(self.estimator, self.training, chosen)
        if not is_named:
            # Words were numbered for it in an order that it does not record.
            chosen = chosen if roc_auc_score(label, score) >= 0.5 else classes[0]
            self.notes.append(said.class_taken_as_positive(int(chosen), sorted(positive)))
        elif roc_auc_score(label, score) < 0.5:
            raise InputError(f"{name} scores the rows whose {column.name!r} is {chosen!r} lowest for that very class.")
        return chosen

    @cached_property
    def guess_from(self) -> Any:
        return None if is_standard(self.training) else fit_table_encoder(self.training, self.seed)

    def are_blank(self) -> np.ndarray:
        return self.frame.isna().all(axis=1).to_numpy()

    def _answers(self, estimator: Any, features: Any) -> np.ndarray:
        with blamed(self.settings.class_path):
            if has_numeric_label(self.dataset):
                return np.ravel(estimator.predict(features)).astype(float)
            return positive_chance(estimator, features)

    def stored(self, model: Any) -> tuple[Any, dict[str, object]]:
        known, person = self.frame[self.is_training], self.dataset.part("train").person
        typical = typical_of(known.select_dtypes(exclude=["datetime", "datetimetz"]).reindex(columns=list(known)))
        assert typical is not None
        own = OwnAbout.of(self.columns, typical.dropna(axis=1, how="all"))
        about = {
            **self.dataset.training_rows(),
            "format": OWN_MODEL_FORMAT,
            "inputs": describe_as_given(known, self.columns, person),
            "ranges": describe_ranges(known, person),
            "own": own.with_answers(lambda rows: self._answers(model, self.encoder.transform(rows))).model_dump(),
        }
        return model, about | ({"origin": self.origin.model_dump()} if self.origin else {})

    @cached_property
    def origin(self) -> Origin | None:
        if self.can_be_retrained:
            return None
        file, is_unseen = self.settings.file, self.settings.unseen
        numbers = {name: float for name, column in self.columns.items() if column.is_numeric}
        columns = self.frame.astype(numbers).apply(lambda one: one.rank() if one.dtype.kind == "M" else one)
        answers = self._answers(self.estimator, self.features)
        return Origin(
            kind="fitted",
            name=file.name if file else self.settings.class_path,
            sha256=storage.file_digest(file) if file else None,
            is_unseen=is_unseen,
            looks_memorised=self._looks_memorised(columns, answers),
        )


class ScoreColumn(Encoded):
    """For a model that stays elsewhere. It is stored as `evenhand repair` stores one."""

    can_be_retrained = False

    def _encode(self) -> None:
        dataset, table = self.dataset, self.dataset.table()
        self.name = name = table.column(self.settings.score or "")
        if role := self._barred(table).get(name):
            raise InputError(f"{name!r} can't be both the score and {role}.")
        self.score = read_numbers(table, name)
        refuse_absent(table, name, np.isnan(self.score), "A repair needs every row's score.")
        self.columns = dataset.features.drop(columns=name, errors="ignore")
        encoder = fit_encoder(self.columns[self.is_training]) if self.columns.shape[1] else None
        if encoder is None:
            self.notes.append(said.score_without_features())
        self.encoder = RepairInputs([name], encoder, [], [], np.zeros(0))
        self.features = self.encoder.transform(self.columns.assign(**{name: self.score}))

        if has_numeric_label(dataset):
            self.estimator = RepairedAmounts(None, None)
            return

        weight = np.ones(len(dataset)) if dataset.weight is None else dataset.weight
        known = [one[self.is_training] for one in (self.score, self.label, weight)]
        refuse_useless_scores(*known)
        are_probabilities = 0 <= self.score.min() <= self.score.max() <= 1
        calibration = None if are_probabilities else fit_calibration(*known, are_probabilities=False)
        if calibration is not None and calibration.slope <= 0:
            raise InputError(f"{name!r} does not rise with the rate of the positive label, so it can't be calibrated.")
        self.repair = Repair(calibration, Correction(np.zeros((1, 1)), False, Guesser([], 1)), None)
        self.estimator = Given(RepairedScores(self.repair, [], 0, []), 1)

    @property
    def guess_from(self) -> Any:
        return FunctionTransformer(_without_the_score)

    def threshold(self, audit: AuditSpec, decision: CostedDecision) -> float | None:
        """The settings' threshold is on the score's own scale, so costs can set it only for probabilities."""
        calibration = self.repair.calibration
        if calibration is None:
            return 0.5 if audit.threshold is None else super().threshold(audit, decision)
        if audit.threshold is None or (decision.costs and not decision.decision_rules):
            raise InputError(
                f"the scores in {self.name!r} are not probabilities, so say how they decide: with a threshold, an "
                "approval rate or top_k (--threshold, --approval-rate or --top-k, or under `decision`)."
            )
        if len(np.unique(self.score >= audit.threshold)) < 2:
            raise InputError(f"a threshold of {audit.threshold:g} on {self.name!r} gives everyone the same decision.")
        # Just under it, so that rounding can't drop the rows that score exactly that.
        return float(calibration.apply(np.array(audit.threshold))) * (1 - 1e-9)

    def are_blank(self) -> np.ndarray:
        return self.columns.isna().all(axis=1).to_numpy() & (self.columns.shape[1] > 0)

    def stored(self, model: Any) -> tuple[Any, dict[str, object]]:
        if not isinstance(model, RepairedAmounts):
            return self._stored_classifier(model)
        shift = model.shift and replace(model.shift, guesser=_of_features(model.shift.guesser))
        return RepairedAmounts(None, shift), self._about(0.0)

    def _stored_classifier(self, model: Any) -> tuple[Any, dict[str, object]]:
        repair, is_other = self.repair, ~self.is_training
        if isinstance(model, Adjusted):
            assert model.correction is not None
            correction = replace(model.correction, guesser=_of_features(model.correction.guesser))
            repair = Repair(repair.calibration, correction, model.rescaling)
        chances = repair.probabilities(self.score)
        imitations, fidelity = fit_imitations(chances, _without_the_score(self.features), is_other, self.seed)
        classifier = RepairedScores(repair, [], 0, imitations)
        typical = typical_rows(with_unexplained_scores(classifier, self.training), self.encoder.blocks())

        return classifier, self._about(fidelity) | {"typical_rows": typical.round(9).tolist()}

    def _about(self, fidelity: float) -> dict[str, object]:
        rows = self.dataset.training_rows()
        inputs = {name: about for name, about in rows["inputs"].items() if name != self.name}
        return {
            **rows,
            "inputs": {self.name: Input(type="number"), **inputs},
            "ranges": rows["ranges"] | describe_ranges(pd.DataFrame({self.name: self.score[self.is_training]})),
            "repair": RepairAbout(
                scores=[self.name], classes=[], fidelity=round(fidelity, 3), warning=None
            ).model_dump(),
            "origin": self.origin.model_dump(),
        }

    @cached_property
    def origin(self) -> Origin:
        is_unseen, columns = self.settings.unseen, self.columns.join(self.dataset.sensitive)
        score = self.score if has_numeric_label(self.dataset) else self.repair.probabilities(self.score)
        looks_memorised = self._looks_memorised(columns, score)
        return Origin(kind="score", name=self.name, is_unseen=is_unseen, looks_memorised=looks_memorised)


def _of_features(guesser: Guesser | None) -> Guesser:
    """One that takes the features alone, as a repair that stands alone gives them."""
    assert guesser is not None
    return Guesser(guesser.models, guesser.slices)


def _without_the_score(matrix: np.ndarray) -> np.ndarray:
    return matrix[:, 1:]
