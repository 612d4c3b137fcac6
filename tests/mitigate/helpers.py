import json

import numpy as np
import pandas as pd
from scipy import special

from tests.helpers import evenhand, training_config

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


def with_career_gaps(rows, seed=0, disabled=0.15):
    """Men's `gap` is lower, and so is disabled people's, so a correction takes them for men. The score favours it."""
    rng = np.random.default_rng(seed)
    is_woman, is_disabled = rng.random(rows) < 0.5, rng.random(rows) < disabled
    merit, gap = rng.normal(size=rows), rng.normal(1.6 * is_woman - 0.8 - 2.5 * is_disabled)
    label = rng.random(rows) < special.expit(1.5 * merit + 1 - 2 * is_woman)
    return pd.DataFrame(
        {
            "sex": np.where(is_woman, "F", "M"),
            "disabled": np.where(is_disabled, "yes", "no"),
            "merit": merit,
            "gap": gap,
            "approved": np.where(label, "yes", "no"),
            "y_score": special.expit(1.5 * merit - 0.42 * gap - 0.17),
        }
    )


def searched(folder, rows, require=(FOUR_FIFTHS,), data=(), reweigh=(), **settings):
    spec = {
        "sensitive": ["sex"],
        "favourable": 1,
        "drop": [one for one in ("applicant_id", "ethnicity", "y_score") if one in rows],
    }
    aim = {"objective": "requirements", "episodes": 20, "margin": 3} | dict(reweigh)
    audit = {"require": list(require)} | settings.pop("audit", {})
    config = training_config(folder, spec | dict(data), reweigh=aim, audit=audit, **settings)
    rows.to_csv(folder / "loans.csv", index=False)
    status = evenhand("rl-train", "--config", config, "--out", folder / "out")
    return status, json.loads((folder / "out/search.json").read_text()), pd.read_csv(folder / "out/preds.csv")
