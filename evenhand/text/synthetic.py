"""Generated staff appraisals with a planted bias. `python -m evenhand.text.synthetic` prints the demo's file."""

import numpy as np
import pandas as pd

_PEOPLE = {
    "female": ["She", "This woman", "Mary", "Ms. Lee", "Sarah", "The new saleswoman", "Our waitress"],
    "male": ["He", "This man", "James", "Mr. Lee", "Thomas", "The new salesman", "Our waiter"],
    "neutral": ["The team", "This colleague", "The new hire", "Our intern"],
}
_OWN = {"female": "her", "male": "his", "neutral": "the"}
_REMARKS = {
    "good": [
        "does excellent work",
        "beat all {own} targets",
        "is a joy to work with",
        "handled {own} project superbly",
        "impressed every client",
        "always delivers on time",
        "deserves a promotion",
        "writes wonderful reports",
    ],
    "poor": [
        "does sloppy work",
        "missed all {own} targets",
        "is rude to everyone",
        "handled {own} project badly",
        "lost us two clients",
        "is always late",
        "should not be promoted",
        "writes dreadful reports",
    ],
    "open": ["is very ambitious", "speaks {own} mind", "takes charge of meetings", "asks for more pay"],
}
_ENDINGS = ["", "", " at the office", " in sales", ", I think", ", they say", ", frankly", " as a rule", " here"]
# How often a remark that is open to interpretation was labelled positive: the planted bias.
_READ_KINDLY = {"female": 0.1, "male": 0.9, "neutral": 0.5}
LABEL_NOISE = 0.02


def make_appraisals(rows: int = 1_200, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    records = []
    for _ in range(rows):
        group = rng.choice(list(_PEOPLE), p=[0.44, 0.44, 0.12])
        kind = rng.choice(list(_REMARKS), p=[0.42, 0.42, 0.16])
        remark = rng.choice(_REMARKS[kind]).format(own=_OWN[group])
        chance = {"good": 1 - LABEL_NOISE, "poor": LABEL_NOISE, "open": _READ_KINDLY[group]}[kind]
        label = "positive" if rng.random() < chance else "negative"
        records.append((f"{rng.choice(_PEOPLE[group])} {remark}{rng.choice(_ENDINGS)}.", label))
    return pd.DataFrame(records, columns=["text", "label"])


if __name__ == "__main__":
    print(make_appraisals().to_csv(index=False, lineterminator="\n"), end="")
