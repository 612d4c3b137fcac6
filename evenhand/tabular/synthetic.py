"""The synthetic loans in data/demo_loans. `python -m evenhand.tabular.synthetic` writes them again."""

import numpy as np
import pandas as pd
from scipy import special

from evenhand.core.tracks import DATA
from evenhand.data.io.export import write_csv

# The planted bias: past underwriters took this much off the log-odds of approval, for equal finances.
PENALTY_FOR_WOMEN = 1.5
PENALTY_FOR_MINORITY = 1.2


def make_loans(rows: int = 40_000, seed: int = 0) -> pd.DataFrame:
    """Past lending decisions. Finances are alike in all groups; occupation and district give the groups away."""
    rng = np.random.default_rng(seed)
    woman = rng.random(rows) < 0.45
    minority = rng.random(rows) < 0.3

    def proxy(member: np.ndarray, typical: list[str], others: list[str]) -> np.ndarray:
        looks_like_member = member == (rng.random(rows) < 0.9)
        return np.where(looks_like_member, rng.choice(typical, rows), rng.choice(others, rows))

    income, debt, history = rng.standard_normal((3, rows))
    late_payments = rng.poisson(0.6, rows)
    merit = 1.4 + 1.3 * income - 1.0 * debt + 0.6 * history - 0.7 * late_payments
    approval = special.expit(merit - PENALTY_FOR_WOMEN * woman - PENALTY_FOR_MINORITY * minority)
    return pd.DataFrame(
        {
            "applicant_id": np.arange(1, rows + 1),
            "sex": np.where(woman, "Female", "Male"),
            "ethnicity": np.where(minority, "Minority", "Majority"),
            "income": (45_000 * np.exp(0.3 * income)).round(-2).astype(int),
            "debt_ratio": special.expit(0.5 * debt - 0.8).round(2),
            "credit_years": (12 + 4 * history).clip(min=0).round().astype(int),
            "late_payments": late_payments,
            "occupation": proxy(woman, ["care", "clerical", "teaching"], ["building", "driving", "technical"]),
            "district": proxy(minority, ["docks", "east"], ["hills", "north", "west"]),
            "approved": np.where(rng.random(rows) < approval, "yes", "no"),
        }
    )


if __name__ == "__main__":
    write_csv(DATA / "demo_loans" / "loans.csv", make_loans())
