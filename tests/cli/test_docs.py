"""The manual's commands and examples. Those for a project or a pipeline run in tests/pipeline/."""

import json
import re
import shlex
import shutil

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import evenhand as library
from tests.helpers import ROOT, documented_commands, evenhand, gap_of, people, tiny_encoder

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    for folder in ("examples", "data/demo_loans", "data/demo_appraisals"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)


def statuses(page):
    lines = documented_commands(page).replace("\\\n", "").splitlines()
    return [evenhand(*shlex.split(line, comments=True)[1:]) for line in lines if line.startswith("evenhand ")]


def test_the_readmes_commands(tmp_path):
    assert statuses("README.md") == [0] * 4
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (report["format"], report["rows"]) == (1, 1600)
    assert gap_of(report["changes"], "bpsn_auc", "sex", "ethnicity")["range"]["value"] < -0.03


@pytest.mark.parametrize(("page", "expected"), [("audit", [1]), ("simulation", [0, 0]), ("plugins", [0])])
def test_a_pages_commands(page, expected):
    people(5000).to_csv("preds.csv")
    assert statuses(f"docs/{page}.md") == expected


def test_the_text_commands_with_a_tiny_model(tmp_path):
    config = tmp_path / "examples/text.yaml"
    text = re.sub(r"name: [^}]+", f"name: {tiny_encoder(tmp_path / 'tiny')}", config.read_text())
    config.write_text(text.replace("num_epochs: 2", "num_epochs: 5, learning_rate: 0.003"))
    assert statuses("docs/text.md") == [0] * 4
    assert "Data map" in (tmp_path / "out/analysis/report.html").read_text()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("audit", "reweighting", "simulation", "text"))]
)
def test_a_pages_python(page):
    frame = people(800)
    features, groups = frame[["y_score"]], frame[["sex", "race"]]
    given = {"X": features, "X_test": features, "y": frame.y_true, "y_test": frame.y_true, "y_true": frame.y_true}
    given |= {"y_pred": frame.y_pred, "scores": frame.y_score, "frame": frame, "people": frame, "people_test": groups}
    given |= {"sensitive": groups, "classifier": LogisticRegression(), "LogisticRegression": LogisticRegression}
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, given | {"evenhand": library, "pd": pd})


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
