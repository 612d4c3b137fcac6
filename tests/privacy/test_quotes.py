"""A text is quoted only on request."""

import json

import pytest

from tests.helpers import evenhand, tiny_encoder
from tests.privacy.canaries import PHONE, found_in
from tests.text.appraisals import plainly_biased

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    frame = plainly_biased()
    frame.assign(text=frame.text + [f" Call {PHONE}{row:03d}." for row in range(len(frame))]).to_csv(folder / "t.csv")
    data = {"path": "t.csv", "text": "text", "label": "label"}
    model = {"name": str(tiny_encoder(folder / "encoder"))}
    short = {"num_epochs": 8, "learning_rate": 3e-3}
    (folder / "c.json").write_text(json.dumps({"data": data, "model": model, "baseline": short}))
    assert evenhand("text-train", "--config", folder / "c.json", "--out", folder / "model") == 0
    return folder


def test_a_trained_model_holds_no_text(folder):
    assert found_in(folder / "model") == {}


@pytest.mark.parametrize("asked", [False, True])
def test_a_report_and_its_page_quote_only_on_request(folder, tmp_path, capsys, asked):
    outputs = ["--report", tmp_path / "r.json", "--html", tmp_path / "r.html", *["--quote"] * asked]
    assert evenhand("text-eval", "--model", folder / "model", "--csv", folder / "t.csv", *outputs) == 0
    assert set(found_in(tmp_path)) == ({"r.json", "r.html"} if asked else set())
    assert PHONE not in capsys.readouterr().out
    row = json.loads((tmp_path / "r.json").read_text())["text"]["sensitive"][0]["row"]
    assert (f"Row {row}" in (tmp_path / "r.html").read_text()) != asked
