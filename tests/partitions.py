import json

import numpy as np
import pytest

from evenhand.fairness.metrics.catalogue import OF_ROWS
from tests.helpers import evenhand

ONE = ("--workers", 1)


def audited(path, *options):
    assert evenhand("eval", "--pred", path, "--report", path.parent / "r.json", *ONE, *options) in (0, 1, 3)
    return json.loads((path.parent / "r.json").read_text())


def figures(part, path=""):
    if isinstance(part, dict | list):
        items = part.items() if isinstance(part, dict) else enumerate(part)
        skipped = ("notes", "notices", "provenance", "auc_error_bound")
        return {k: v for key, one in items if key not in skipped for k, v in figures(one, f"{path}/{key}").items()}
    return {path: part}


def without_quantiles(part):
    """A folder that is read in chunks has no medians and no distribution gap."""
    if isinstance(part, dict):
        return {key: without_quantiles(one) for key, one in part.items() if key not in OF_ROWS}
    if isinstance(part, list):
        return [without_quantiles(one) for one in part if not (isinstance(one, dict) and one.get("metric") in OF_ROWS)]
    return part


def about(report, share=1e-6):
    """Equal to the `figures` of a report whose numbers are all within this share of these."""
    found = figures(report).items()
    return {key: pytest.approx(one, rel=share, abs=1e-9) if isinstance(one, float) else one for key, one in found}


def scatter(frame, folder, rng, by=None):
    """Cut the rows at random places into files of several formats, whose types and order of columns differ."""
    cuts = np.sort(rng.choice(np.arange(1, len(frame)), 5, replace=False))
    for number, rows in enumerate(np.split(np.arange(len(frame)), cuts)):
        part = frame.iloc[rows][rng.permutation(frame.columns)].reset_index(drop=True)
        whole = [name for name in part if part[name].dtype.kind == "i" and rng.random() < 0.5]
        part = part.astype(dict.fromkeys(whole, float))
        for value, some in part.groupby(by) if by else [(None, part)]:
            place = folder / f"{by}={value}" if by else folder
            place.mkdir(parents=True, exist_ok=True)
            some = some.drop(columns=by or []).reset_index(drop=True)
            if number % 3 == 0:
                some.to_parquet(place / f"{number}.parquet")
            elif number % 3 == 1:
                some.to_csv(place / f"{number}.csv", index=False)
            else:
                some.to_json(place / f"{number}.jsonl", orient="records", lines=True, double_precision=15)
    return folder
