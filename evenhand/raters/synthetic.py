"""Simulated raters for the manual's examples. `python -m evenhand.raters.synthetic` prints their answers."""

import numpy as np
import pandas as pd
from scipy import special

# What each style of reply is worth to everyone, and what more to the oldest raters, in log-odds.
_STYLES = {
    "brief": (0.9, -1.6),
    "bullets": (0.6, -0.6),
    "casual": (0.3, -1.2),
    "examples": (1.2, 0.0),
    "formal": (-0.6, 1.6),
    "jokes": (-0.9, -0.6),
    "jargon": (-1.5, 0.0),
    "steps": (0.0, 1.4),
}
_AGES = {"18-34": 0.5, "35-59": 0.35, "60+": 0.15}
FIRST_SIDE = 0.25


def make_feedback(raters: int = 600, answers: int = 12, seed: int = 0) -> pd.DataFrame:
    """Sex makes no difference, the oldest raters have other tastes, and everyone leans toward the first option."""
    rng = np.random.default_rng(seed)
    age, sex = rng.choice(list(_AGES), raters, p=list(_AGES.values())), rng.choice(["Female", "Male"], raters)
    names, (worth, to_the_oldest) = np.array(list(_STYLES)), np.array(list(_STYLES.values())).T
    taste = worth + np.outer(age == "60+", to_the_oldest) + 0.4 * rng.standard_normal((raters, len(names)))
    rater = np.repeat(np.arange(raters), answers)
    first = rng.integers(len(names), size=len(rater))
    second = (first + rng.integers(1, len(names), size=len(rater))) % len(names)
    prefers_first = rng.random(len(rater)) < special.expit(taste[rater, first] - taste[rater, second] + FIRST_SIDE)
    choice = np.where(rng.random(len(rater)) < 0.05, "tie", np.where(prefers_first, "a", "b"))
    who = {"rater": [f"r{at + 1}" for at in rater], "age": age[rater], "sex": sex[rater]}
    return pd.DataFrame(who | {"option_a": names[first], "option_b": names[second], "choice": choice})


if __name__ == "__main__":
    print(make_feedback().to_csv(index=False, lineterminator="\n"), end="")
