"""What the weights are, what they cost in sample size, and which features stand in for an attribute."""

import numpy as np
import pandas as pd

from evenhand.data.columns.association import cramers_v, levels_of
from evenhand.tabular.rows import CellSizes, Rows

PROXIES_SHOWN = 5
WEAKEST_PROXY = 0.1


def weight_table(rows: Rows, cells: CellSizes, weights: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "slice": np.repeat(np.array(rows.slice_names, dtype=object), 2),
            "label": list(rows.classes) * len(rows.slice_names),
            "rows": cells.rows,
            "weight": weights,
        }
    )
    return table[table["rows"] > 0].reset_index(drop=True)


def effective_sample_size(cells: CellSizes, weights: np.ndarray) -> float:
    """Kish's: the number of equally weighted rows that would be as informative."""
    return float((abs(weights) @ cells.weight) ** 2 / (weights**2 @ cells.squares))


def proxies(features: pd.DataFrame, sensitive: pd.DataFrame) -> pd.DataFrame:
    """Each attribute's strongest proxies by Cramér's V, from 0 (unrelated) to 1 (gives it away)."""
    levels = {str(name): levels_of(column) for name, column in features.items()}
    found = []
    for attribute, column in sensitive.items():
        groups = pd.factorize(column, use_na_sentinel=False)[0]
        strengths = sorted(((cramers_v(codes, groups), name) for name, codes in levels.items()), reverse=True)
        found += [(attribute, name, value) for value, name in strengths[:PROXIES_SHOWN] if value >= WEAKEST_PROXY]
    return pd.DataFrame(found, columns=["attribute", "feature", "strength"])
