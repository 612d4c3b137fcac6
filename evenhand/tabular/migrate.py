"""Bringing a stored model up to today's form as it loads, so that no other code knows of earlier releases.

A search's record is upgraded in mitigate/results.py, and core/model_store.py finds the classes that have moved.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evenhand.data.features.encoder import feature_of_columns, numeric_scales
from evenhand.data.features.new_rows import Range

if TYPE_CHECKING:
    from evenhand.tabular.manifest import Manifest

_NEWER_IN_REWEIGHTER = {"allow_harm": False} | dict.fromkeys(
    ("require", "approval_rate", "favourable", "costs", "audit", "audit_rows", "_rescaling", "_typical", "_columns")
)
_NEWER_IN_REPAIR = {"allow_harm": False, "_own_threshold": None, "_learned": None, "strength_": 1.0}


def completed_by_encoder(manifest: "Manifest", encoder: Any) -> "Manifest":
    """A trained model's encoder knows roughly where each column lay, and the average row stands in for typical ones."""
    # A pickled one lacks the keys that came later.
    manifest = manifest.model_construct(**vars(manifest))
    if manifest.repair is not None or manifest.own is not None:
        return manifest
    means, scales = numeric_scales(encoder)
    ranges = {name: Range(*(means[name] + scales[name] * np.array([-3, -3, 3, 3]))) for name in means}
    average = manifest.encoded_means or [0.0] * len(feature_of_columns(encoder))
    typical = manifest.typical_rows or [average]
    return manifest.model_copy(
        update={"ranges": manifest.ranges or ranges, "encoded_means": average, "typical_rows": typical}
    )


def upgrade_scores(stored: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """scores.parquet. Format 1 stored no decisions, and broke no ties."""
    return stored if "decision" in stored else stored.assign(decision=stored["score"] >= threshold)


def upgrade_reweighter(state: Mapping[str, Any]) -> dict[str, Any]:
    """A pickled FairReweighter's attributes."""
    return {**_NEWER_IN_REWEIGHTER, **state}


def upgrade_repair(state: Mapping[str, Any]) -> dict[str, Any]:
    """A pickled FairRepair's attributes. Its typical values once went by name, with any attributes last."""
    upgraded = {**_NEWER_IN_REPAIR, **state}
    if (typical := state.get("_typical")) is not None:
        places = {name: place for place, name in enumerate(typical) if isinstance(name, str)}
        upgraded["_typical"] = typical.rename(columns=places)
    return upgraded
