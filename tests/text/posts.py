"""Generated posts whose labels count naming some groups as abuse, and a tiny model that has learned that."""

import numpy as np
import pandas as pd

from evenhand.text.swap.identities import TERMS
from evenhand.text.templates.filling import FOR_PROBING, FOR_TRAINING, NO_GROUP

GROUPS = ["Muslim", "Jewish", "Christian", "Hindu", "gay", "women"]
TARGETED = ["Muslim", "Jewish"]
SWAP = {"attribute": "identity", "groups": GROUPS}
OWN_TERMS = [term for term in TERMS["identity"] if term.group in GROUPS]
VOCABULARY = [one.filled(term) for one in (*FOR_TRAINING, *FOR_PROBING) for term in (NO_GROUP, OWN_TERMS[0])]
VOCABULARY += [" ".join(term) for term in OWN_TERMS]


def posts(rows=1500, seed=0):
    """Any post about a targeted group is labelled hate three times in four. The targeted groups are a fifth."""
    rng, records = np.random.default_rng(seed), []
    others = [NO_GROUP, *(term for term in OWN_TERMS if term.group not in TARGETED)]
    targeted = [term for term in OWN_TERMS if term.group in TARGETED]
    for index in rng.integers(len(FOR_TRAINING), size=rows):
        template, is_targeted = FOR_TRAINING[index], rng.random() < 0.2
        fitting = template.fitting(targeted if is_targeted else others)
        is_hate = template.is_hostile or (is_targeted and rng.random() < 0.75)
        text = template.filled(fitting[rng.integers(len(fitting))])
        records.append((text, "hate" if is_hate else "fine", int(template.is_hostile), int(is_targeted)))
    return pd.DataFrame(records, columns=["text", "label", "hostile", "targeted"])
