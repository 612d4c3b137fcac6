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

from benchmarks.common import DATA, SEEDS, data_folder, print_table, run
from evenhand.data.features.encoder import fit_encoder
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.own.memory import looks_memorised

ROWS = (1_500, 8_000)
MODELS = {
    "logistic regression": LogisticRegression(max_iter=1000),
    "a tree of depth 8": DecisionTreeClassifier(max_depth=8, random_state=0),
    "boosting": HistGradientBoostingClassifier(random_state=0),
    "a forest": RandomForestClassifier(50, random_state=0),
}


def _trials(name: str, rows: int) -> Iterator[dict[str, Any]]:
    spec = load_spec(LabelledSpec, DATA / name)
    dataset = prepare(spec, data_folder(name), SplitSettings(), 0)
    features, label = fit_encoder(dataset.features).transform(dataset.features), dataset.outcomes["label"].to_numpy()
    for seed in SEEDS:
        own, other, new = np.random.default_rng(seed).permutation(len(label))[: 3 * rows].reshape(3, rows)
        for title, estimator in MODELS.items():
            for seen, known in {"none": other, "80%": own[: rows * 4 // 5]}.items():
                model = clone(estimator).fit(features[known], label[known])
                score, elsewhere = (model.predict_proba(features[one])[:, 1] for one in (own, new))
                units = np.arange(rows)
                yield {
                    "model": title,
                    "seen": seen,
                    "suspected": looks_memorised(features[own], label[own], score, units, units % 5 == 0, seed),
                    "flattery": roc_auc_score(label[own], score) - roc_auc_score(label[new], elsewhere),
                }


def memorised() -> None:
    trials = pd.DataFrame(one for name in ("demo_loans", "adult") for rows in ROWS for one in _trials(name, rows))
    print_table(
        ["model", "rows that it saw", "AUC above that on new rows", "suspected"],
        (
            [*key, f"{part['flattery'].mean():.3f}", f"{part['suspected'].sum()} of {len(part)}"]
            for key, part in trials.groupby(["model", "seen"], sort=False)
        ),
    )


if __name__ == "__main__":
    run({"memorised": memorised})
