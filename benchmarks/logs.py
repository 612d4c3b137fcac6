"""Logs whose truth is known: simulated ones, and ones made from labelled data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from benchmarks.common import DATA, data_folder
from evenhand.data.dataset import Dataset
from evenhand.data.features.encoder import fit_encoder
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.recommend.dataset import OfferAbout, OfferData
from evenhand.recommend.items import Items
from evenhand.recommend.offers import draw
from evenhand.tabular import dataset as labelled

Kind = Literal["no difference", "good logger", "holes", "real gain"]
FEATURES, TRAITS = 6, 3


@dataclass(frozen=True)
class KnownLog:
    """With each row's true reward for each item, and its chances under the logging policy."""

    dataset: OfferData
    truth: np.ndarray
    logging: np.ndarray

    def value(self, chances: np.ndarray, rows: np.ndarray) -> float:
        """Of one place in the list."""
        return float((chances * self.truth[rows]).sum() / chances.sum())

    def gain(self, chances: np.ndarray, rows: np.ndarray) -> float:
        return self.value(chances, rows) - self.value(self.logging[rows], rows)


def drawn_outcomes(truth: np.ndarray, logging: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    rows, action = np.arange(len(truth)), draw(logging, 1, rng)[:, 0]
    return pd.DataFrame(
        {
            "action": pd.Categorical.from_codes(action, [f"item {number}" for number in range(truth.shape[1])]),
            "reward": 1.0 * (rng.random(len(rows)) < truth[rows, action]),
            "propensity": logging[rows, action],
        }
    )


def _logged(
    features: pd.DataFrame,
    sensitive: pd.DataFrame,
    truth: np.ndarray,
    logging: np.ndarray,
    split: np.ndarray,
    rng: np.random.Generator,
    items: Items | None = None,
) -> KnownLog:
    outcomes = drawn_outcomes(truth, logging, rng)
    actions = list(outcomes["action"].cat.categories)
    about = OfferAbout(
        name="log", description="", synthetic=True, notes=[], files={}, rows={}, inputs={}, person=None,
        kind="log", actions=actions, items=items or {},
    )  # fmt: skip
    placed = pd.DataFrame({"row": range(len(truth)), "split": split})
    return KnownLog(Dataset(features, sensitive, outcomes, placed, about), truth, logging)


def simulated_log(kind: Kind, train: int, test: int, rate: float, seed: int, items: int = 10) -> KnownLog:
    """An item's appeal follows from its traits and the person's features, and from things that the table lacks.

    no difference: all items are equally good for a person, so no policy gains anything.
    good logger: the log's policy knew each item's whole appeal, and mostly took the best.
    holes: it never offered an item that was bad for a reason that the table lacks, and chose evenly among the rest.
    real gain: it chose evenly among all.
    """
    rng, rows = np.random.default_rng([seed, items]), train + test
    traits = rng.standard_normal((items, TRAITS))
    slopes = traits @ rng.normal(0, 0.15, (TRAITS, FEATURES)) + rng.normal(0, 0.1, (items, FEATURES))
    levels = traits @ rng.normal(0, 0.2, TRAITS) + rng.normal(0, 0.15, items)
    people = rng.standard_normal((rows, FEATURES))
    appeal = people @ slopes.T + levels
    logging = np.full((rows, items), 1 / items)
    if kind == "no difference":
        appeal = np.repeat(appeal[:, :1], items, axis=1)
        logging = special.softmax(people @ slopes.T, axis=1)
    elif kind == "good logger":
        appeal += rng.normal(0, 0.5, (rows, items))
        logging = 0.9 * special.softmax(3 * appeal, axis=1) + 0.1 * logging
    elif kind == "holes":
        is_bad = rng.random((rows, items)).argsort(axis=1) < items // 2
        appeal -= 4 * is_bad
        logging = ~is_bad / (items - items // 2)

    def above_rate(shift: float) -> float:
        return (logging[:2_000] * special.expit(appeal[:2_000] + shift)).sum(axis=1).mean() - rate

    truth = special.expit(appeal + optimize.brentq(above_rate, -20, 20))
    group = pd.Categorical(np.where(people[:, 0] + rng.standard_normal(rows) > 0, "a", "b"))
    features = pd.DataFrame(people).add_prefix("x")
    split = np.repeat(["train", "test"], [train, test])
    return _logged(features, pd.DataFrame({"group": group}), truth, logging, split, rng, Items(traits=traits.tolist()))


def census_log(column: str, rate: float, seed: int) -> KnownLog:
    """Offering a person of the Adult data their own value of `column` is rewarded, with the chance `rate`.

    The logging policy is half a classifier that saw 500 rows, and half uniform.
    """
    spec = load_spec(labelled.LabelledSpec, DATA / "adult").model_copy(update={"sensitive": ["sex"]})
    spec = spec.model_copy(update={"drop": [*spec.drop, "race"]})
    source = labelled.prepare(spec, data_folder("adult"), SplitSettings(), seed)
    label, values = pd.factorize(source.features[column], use_na_sentinel=False)
    features = source.features.drop(columns=[column, *(["education_num"] * (column == "education"))], errors="ignore")
    rng = np.random.default_rng(seed)
    contexts = fit_encoder(features).transform(features)
    seen = rng.choice(np.flatnonzero(source.mask("train")), 500, replace=False)
    weak = LogisticRegression(C=0.1, max_iter=1_000).fit(contexts[seen], label[seen])
    logging = np.full((len(label), len(values)), 0.5 / len(values))
    logging[:, weak.classes_] += 0.5 * weak.predict_proba(contexts)
    truth = rate * np.eye(len(values))[label]
    return _logged(features, source.sensitive, truth, logging, source.rows["split"].to_numpy(), rng)
