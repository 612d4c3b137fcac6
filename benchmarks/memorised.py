"""How often a fitted model is suspected of having memorised its rows, when it has and when it has not."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import DATA, data_folder, print_table, run
from evenhand.data.features.encoder import fit_encoder
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.own.memory import Yardstick

ROWS = (1_500, 8_000)
# The test was worked out on the usual seeds, so it is measured on others.
SEEDS = range(100, 105)
MODELS = {
    "logistic regression": LogisticRegression(max_iter=1000),
    "a tree of depth 8": DecisionTreeClassifier(max_depth=8, random_state=0),
    "boosting of depth 3": HistGradientBoostingClassifier(max_depth=3, random_state=0),
    "boosting": HistGradientBoostingClassifier(random_state=0),
    "a forest": RandomForestClassifier(50, random_state=0),
}


def _trials(name: str, rows: int) -> Iterator[dict[str, Any]]:
    spec = load_spec(LabelledSpec, DATA / name)
    dataset = prepare(spec, data_folder(name), SplitSettings(), 0)
    features, label = fit_encoder(dataset.features).transform(dataset.features), dataset.outcomes["label"].to_numpy()
    for seed in SEEDS:
        own, other, new = np.random.default_rng(seed).permutation(len(label))[: 3 * rows].reshape(3, rows)
        yardstick = Yardstick(features[own], label[own], np.arange(rows), seed)
        for title, estimator in MODELS.items():
            for seen, known in {"none": other, "80%": own[: rows * 4 // 5]}.items():
                model = clone(estimator).fit(features[known], label[known])
                score, elsewhere = (model.predict_proba(features[one])[:, 1] for one in (own, new))
                yield {
                    "model": title,
                    "seen": seen,
                    "suspected": yardstick.is_outdone_by(score, np.arange(rows) % 5 == 0),
                    "flattery": roc_auc_score(label[own], score) - roc_auc_score(label[new], elsewhere),
                }


def memorised() -> None:
    trials = pd.DataFrame(one for name in ("demo_loans", "adult") for rows in ROWS for one in _trials(name, rows))
    rows = []
    for key, part in trials.groupby(["model", "seen"], sort=False):
        passed = part["flattery"][~part["suspected"]]
        gains = (f"{one.mean():.3f}" if len(one) else "" for one in (part["flattery"], passed))
        rows.append([*key, f"{part['suspected'].sum()} of {len(part)}", *gains])
    print_table(["model", "rows that it saw", "suspected", "AUC above that on new rows", "where not suspected"], rows)


if __name__ == "__main__":
    run({"memorised": memorised})
