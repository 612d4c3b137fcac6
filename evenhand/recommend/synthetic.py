"""The synthetic log in data/demo_offers. `python -m evenhand.recommend.synthetic` writes it again."""

import numpy as np
import pandas as pd
from scipy import special

from evenhand.core.tracks import DATA
from evenhand.data.io.export import write_csv

OFFERS = ["cashback", "credit", "savings", "travel"]
# The planted bias, in log-odds of acceptance: years of marketing left men readier for credit, women for savings.
PLANTED_BIAS = 0.8


def make_offers(rows: int = 15_000, seed: int = 0) -> pd.DataFrame:
    """A bank's past offers. `browsing` gives gender away, and travel was hardly ever offered to new customers."""
    rng = np.random.default_rng(seed)
    man, older = rng.random(rows) < 0.5, rng.random(rows) < 0.4
    looks_male = man == (rng.random(rows) < 0.9)
    spend, balance, trips = rng.standard_normal((3, rows))
    years = rng.integers(0, 10, rows) + 2 * older
    appeal = [
        0.1 + 0.9 * spend,
        -0.5 - 0.9 * balance + PLANTED_BIAS * man,
        -0.5 + 0.9 * balance + PLANTED_BIAS * ~man,
        -0.2 + 1.0 * trips,
    ]
    truth = special.expit(np.column_stack(appeal) - 0.5).round(3)
    habit = [0.3 * spend, 0.6 * looks_male, 0.6 * ~looks_male, -4.0 * (years == 0)]
    propensity = special.softmax(np.column_stack(habit), axis=1)
    offer = (propensity.cumsum(axis=1) > rng.random((rows, 1))).argmax(axis=1)
    return pd.DataFrame(
        {
            "gender": np.where(man, "Male", "Female"),
            "age_band": np.where(older, "45 and over", "under 45"),
            "monthly_spend": (1_500 + 400 * spend).clip(min=0).round(-1).astype(int),
            "balance": (6_000 + 2_000 * balance).round(-1).astype(int),
            "trips_a_year": (6 + 2 * trips).clip(min=0).round().astype(int),
            "years_as_customer": years,
            "browsing": np.where(
                looks_male, rng.choice(["cars", "sport"], rows), rng.choice(["family", "style"], rows)
            ),
            "offer": np.array(OFFERS)[offer],
            "propensity": propensity[np.arange(rows), offer].round(4),
            "accepted": (rng.random(rows) < truth[np.arange(rows), offer]).astype(int),
            **{f"true_{name}": truth[:, index] for index, name in enumerate(OFFERS)},
        }
    )


if __name__ == "__main__":
    write_csv(DATA / "demo_offers" / "offers.csv", make_offers())
