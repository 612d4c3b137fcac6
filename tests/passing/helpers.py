import json

import numpy as np
import pandas as pd
from scipy import special

from tests.helpers import evenhand

FEATURES = ["income", "debt_ratio", "credit_years", "late_payments", "occupation", "district"]
FOUR_FIFTHS = "impact_ratio>=0.8"
# So much room that no processor's rounding can change a verdict.
ROOMY = ("--margin", 4)


def ratio(decision, groups, weight=None):
    frame = pd.DataFrame(
        {"decision": np.asarray(decision, float), "weight": 1.0 if weight is None else np.asarray(weight)}
    )
    sums = frame.assign(decision=frame.decision * frame.weight).groupby(np.asarray(groups)).sum()
    rates = sums.decision / sums.weight
    return rates.min() / rates.max()


def repaired(rows, folder, *options, rule=FOUR_FIFTHS, label="approved"):
    """The exit status, and the report and preds.csv if there are any."""
    rows.to_csv(folder / "scores.csv", index=False)
    arguments = ["--pred", folder / "scores.csv", "--label", label, "--sensitive", "sex", "--require", rule]
    status = evenhand("repair", *arguments, "--out", folder / "out", "--force", *options)
    if status not in (0, 1, 3):
        return status, None, None
    return status, json.loads((folder / "out/report.json").read_text()), pd.read_csv(folder / "out/preds.csv")


def predicted(model, rows, folder, *options):
    rows.to_csv(folder / "new.csv", index=False)
    (folder / "decided.csv").unlink(missing_ok=True)
    arguments = ["--model", model, "--csv", folder / "new.csv", "--out", folder / "decided.csv"]
    assert evenhand("predict", *arguments, *options) == 0
    return pd.read_csv(folder / "decided.csv")


def without_a_proxy(rows, seed=0):
    """The groups differ in the one feature that matters, and in nothing else."""
    rng = np.random.default_rng(seed)
    is_woman = rng.random(rows) < 0.5
    merit = rng.normal(0.6 - 1.2 * is_woman, 1)
    chance = special.expit(1.5 * merit)
    label = np.where(rng.random(rows) < chance, "yes", "no")
    return pd.DataFrame({"sex": np.where(is_woman, "F", "M"), "merit": merit, "approved": label, "y_score": chance})
