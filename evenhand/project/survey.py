"""What a first look at a user's table can tell: its types and its traps."""

from collections.abc import Iterator

import numpy as np

from evenhand.core.errors import listing
from evenhand.data.about import FeatureAbout
from evenhand.data.dataset import Dataset

TINY_TEST_ROWS = 30


def describe_types(dataset: Dataset[FeatureAbout]) -> Iterator[str]:
    for kind, plural in {"number": "numbers", "date": "dates", "category": "categories"}.items():
        if names := [name for name, about in dataset.about["inputs"].items() if about["type"] == kind]:
            yield f"features read as {plural}: {listing(names, most=30)}."


def tiny_slices(dataset: Dataset[FeatureAbout]) -> list[str]:
    codes, names = dataset.slices()
    sizes = np.bincount(codes[dataset.mask("test")], minlength=len(names))
    return [name for name, size in zip(names, sizes, strict=True) if size < TINY_TEST_ROWS]
