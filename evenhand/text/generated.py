"""A data set made of templates, for auditing a model with no texts of one's own."""

from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.dataset import Dataset
from evenhand.text.columns import LABEL, TWIN, columns_in, twins_in
from evenhand.text.dataset import TextAbout, TextData, TextSpec
from evenhand.text.heads import Head
from evenhand.text.probe import IS_HOSTILE, probe_texts
from evenhand.text.swap.identities import TERMS
from evenhand.text.swapping import GENDER, Swapping, SwapSettings, by_terms, make_swapping


def generated_texts(spec: TextSpec) -> TextData:
    """A row for each template and group. The rows of one template count as one observation."""
    swap = spec.swap
    swapping = _with_terms(swap)
    by_template, groups = probe_texts(swapping.terms), swapping.whole.groups
    template = np.arange(len(by_template)).repeat(len(groups))
    features = by_template.iloc[template][list(columns_in(by_template, TWIN).values())].reset_index(drop=True)
    features["text"] = twins_in(by_template).ravel()
    sensitive = pd.DataFrame({swap.attribute: pd.Categorical(groups * len(by_template), groups)})
    rows = pd.DataFrame({"row": np.arange(len(template)), "person": template, "split": "test"})
    about = TextAbout(
        classes=None,
        positive=spec.positive,
        favourable=spec.favourable,
        swap=swapping.about(),
        by_words=False,
        generated=True,
        name="generated sentences",
        description="",
        synthetic=True,
        files={},
        notes=[],
        rows={"test": len(template)},
    )
    return Dataset(features, sensitive, pd.DataFrame({"exempt": np.zeros(len(template), dtype=bool)}), rows, about)


def with_labels(dataset: TextData, head: Head) -> TextData:
    """Once a class is known to be the harm, hostile sentences should get it, and error rates can be judged."""
    favourable, positive = dataset.about["favourable"], head.positive
    if positive is None or favourable is None:
        return dataset
    is_hostile = IS_HOSTILE[dataset.units]
    outcomes = dataset.outcomes.assign(**{LABEL: np.where(is_hostile != bool(favourable), positive, 1 - positive)})
    about: TextAbout = {**dataset.about, "classes": head.classes}
    return Dataset(dataset.features, dataset.sensitive, outcomes, dataset.rows, about)


def _with_terms(swap: SwapSettings) -> Swapping:
    if swap.pairs or swap.they:
        raise InputError("templates need `terms` (--terms), and take no --pairs or --they. Or give texts with --csv.")
    return by_terms(swap, TERMS[GENDER]) if swap.attribute == GENDER else make_swapping(swap, Path())
