"""A recommender of 34 items, on a log with a click rate of 0.5%."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import evenhand
from tests.pipeline.driver import ENVIRONMENT, Project
from tests.report.browsing import SCREENS, broken_words, check_first_screen, opened, unfold, violations

pytestmark = pytest.mark.slow

ITEMS = [f"{cloth} {kind}" for cloth in ("Linen", "Wool", "Denim", "Silk", "Cord") for kind in "ABCDEFG"][:34]


def test_its_first_screen_names_an_item_with_a_wide_gap(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    rng, rows = np.random.default_rng(0), 10_000
    gender, item = rng.choice(["Women", "Men"], rows), rng.integers(0, len(ITEMS), rows)
    taste = rng.normal(size=rows) + 3 * (gender == "Men")
    click = rng.random(rows) < 0.005 * (1 + np.tanh(taste - 1.5) * (item % 3 - 1))
    log = {"gender": gender, "taste": taste, "item": np.array(ITEMS)[item], "click": click * 1, "chance": 1 / 34}
    pd.DataFrame(log).to_csv("log.csv", index=False)
    columns = "--action item --label click --propensity chance --sensitive gender --require selection_rate=0.001"
    assert evenhand("init", ".", "--csv", "log.csv", "--track", "recommend", *columns.split()) == 0
    project = Project(tmp_path)
    project.set(
        {"recommend.ppo.updates": 4, "recommend.feedback.updates": 4, "recommend.feedback.simulated.comparisons": 500}
    )
    for stage in ("prepare", "baseline", "ppo", "feedback", "evaluate", "page"):
        assert evenhand("stage", f"recommend_{stage}") == 0

    for screen in SCREENS:
        with opened(browser, (tmp_path / "plots/recommend/report.html").read_text(), screen) as page:
            text = check_first_screen(page)
            unfold(page)
            assert (violations(page), broken_words(page)) == ([], [])
    gaps = project.read("plots/recommend/results.json")["details"]["policies"][-1]["parity_by_action"]
    (named,) = [name for name in ITEMS if f"offered {name}," in text]
    assert gaps[named] > 0.7 * max(gaps.values())
    assert "as logged" in text
