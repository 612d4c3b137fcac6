"""Format 1 of an audit of raters, a reward model and its configuration, from simulated raters."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from evenhand import load_report, load_reward_model
from tests.helpers import evenhand

FOLDER = Path(__file__).parent / "raters_format1"


@pytest.mark.parametrize(
    ("name", "status", "words"), [("raters.json", 1, "Raters disagree by age."), ("model/results.json", 3, "24 raters")]
)
def test_the_reports_open(tmp_path, name, status, words):
    assert evenhand("report", FOLDER / name, "--html", tmp_path / "page.html") == status
    assert words in (tmp_path / "page.html").read_text()


def test_the_audit_opens_in_python():
    assert load_report(FOLDER / "raters.json").to_frame()["group"].tolist() == ["age 18-34", "age 35-59", "age 60+"]


def test_the_model_gives_the_rewards_that_it_gave():
    model = load_reward_model(FOLDER / "model")
    rows = pd.DataFrame(
        {"item": ["new", "Steps"], "text": ["A reply which is long", "A reply in the style steps, which is long"]}
    )
    assert model.score(rows) == pytest.approx([-0.1600761, 0.4920552])
    assert model.score(["jargon"]) == pytest.approx([-0.979005], abs=1e-6)
    assert model.has_seen([f"r{at}" for at in range(1, 121)]).sum() == 96


def test_the_configuration_still_trains(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "copy")
    assert evenhand("reward-train", "--config", folder / "reward.yaml", "--out", tmp_path / "model") == 3
