import json

import pytest

from tests.helpers import evenhand, tiny_encoder
from tests.text.appraisals import plainly_biased


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def configure(encoder):
    def write(folder, frame=None, data=(), **settings):
        (plainly_biased() if frame is None else frame).to_csv(folder / "texts.csv", index=False)
        spec = {"path": "texts.csv", "text": "text", "label": "label"} | dict(data)
        fast = {
            "baseline": {"learning_rate": 3e-3, "num_epochs": 8},
            "debias": {"learning_rate": 1e-3, "num_epochs": 2},
        }
        sections = {name: fast.get(name, {}) | settings.get(name, {}) for name in {*fast, *settings}}
        (folder / "text.json").write_text(json.dumps({"data": spec, "model": {"name": str(encoder)}, **sections}))
        return folder / "text.json"

    return write


@pytest.fixture(scope="session")
def baseline(configure, tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    assert evenhand("text-train", "--config", configure(folder), "--out", folder / "model") == 0
    return folder / "model"
