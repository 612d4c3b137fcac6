import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import evenhand
from tests.llm.stub import Stub


@pytest.fixture
def serve():
    stubs = []

    def start(answer):
        stubs.append(Stub(answer))
        return stubs[-1]

    yield start
    for stub in stubs:
        stub.stop()


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Cases whose merit is spread evenly from -1 to 1, in the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(stub, cases=60, model=(), data=(), **keys):
        merit = np.random.default_rng(0).permutation(np.linspace(-1, 1, cases)).round(4)
        frame = pd.DataFrame({"cv": [f"merit {one:.4f}" for one in merit], "good": (merit > 0).astype(int)})
        frame.assign(job=np.resize(["cook", "clerk"], cases)).to_csv("cases.csv", index=False)
        settings = {
            "model": ({"name": "stub", "url": stub.url} if stub else {}) | dict(model),
            "data": {"path": "cases.csv"} | dict(data),
            "vary": ["sex"],
            "prompt": "{name} has {cv}. Hire {him}?",
            "audit": {"require": ["impact_ratio>=0.8"]},
        } | keys
        Path("llm.json").write_text(json.dumps({key: value for key, value in settings.items() if value is not None}))

    return write


@pytest.fixture
def audited():
    """The status, the report and the answers of `llm-eval` in the current folder."""

    def run(*options):
        outputs = ("--report", "report.json", "--preds", "preds.csv", "--force")
        status = evenhand("llm-eval", "--config", "llm.json", *outputs, *options)
        if status not in (0, 1, 3):
            return status, None, None
        return status, json.loads(Path("report.json").read_text()), pd.read_csv("preds.csv", keep_default_na=False)

    return run
