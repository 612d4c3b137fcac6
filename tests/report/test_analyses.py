"""Strata, adjusted gaps, periods and the search, as each caller's terminal, page, memo and advice give them."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from evenhand import audit
from evenhand.core import config
from evenhand.fairness.spec import TrackAudit
from evenhand.fairness.verdict import withhold
from evenhand.messages.doubts import rows_not_adjusted
from evenhand.report.brief.choices import Configured, Python
from evenhand.report.brief.command_line import CommandLine
from evenhand.report.brief.compose import brief_of
from tests.helpers import ROOT, evenhand, people, said, tiny_encoder
from tests.report.cases import FOUR_FIFTHS, commands_in

ANALYSES = {"within": "branch", "adjust_for": ["tenure"], "period": "when", "search": ["tenure"]}
OPTIONS = ["--within", "branch", "--adjust-for", "tenure", "--period", "when", "--search", "tenure"]
SAID = ["pooled over 2 strata", "Adjusted for tenure", "Over 2 months, from 2024-01 to 2024-02"]
SECTIONS = ["Over time", "pooled over the strata", "Within east"]


def with_columns(rows):
    rng = np.random.default_rng(3)
    return rows.assign(
        branch=rng.choice(["east", "west"], len(rows)),
        tenure=rng.gamma(3, 2, len(rows)).round(1),
        when=rng.choice(["2024-01-15", "2024-02-15"], len(rows)),
    )


def assert_all_are_shown(printed, page, memo, has_search=True):
    printed, page, memo = " ".join(printed.split()), Path(page).read_text(), Path(memo).read_text()
    assert [text for text in SAID if text not in printed] == []
    assert [text for text in (*SAID, *SECTIONS) if text not in page] == []
    assert "from 2024-01 to 2024-02" in memo
    assert ("A search of 1 column" in printed, "Groups that nobody named" in page) == (has_search, has_search)


@pytest.fixture
def scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = with_columns(people(4000).drop(columns=["y_pred", "race"]))
    rows["hint"] = (rows.sex == "F") + np.random.default_rng(0).normal(0, 0.3, len(rows))
    rows.to_csv("scores.csv", index=False)
    return ["--pred", "scores.csv", "--sensitive", "sex", "--favourable", "1", "--require", FOUR_FIFTHS]


def narrowed_in_one(part, key):
    """Women were selected half as often as men in both parts, and now are as often in the second."""
    rows = pd.DataFrame({"part": np.repeat(part, 4000), "sex": np.resize(np.repeat(["Women", "Men"], 2000), 8000)})
    lot = np.resize(np.arange(100), 8000)
    before = lot < np.where(rows.sex == "Women", 25, 50)
    after = before | ((lot < 50) & (rows.part == part[1]))
    keys = {key: rows.part}
    return audit(y_pred=after, against={"y_pred": before}, sensitive_features=rows.sex, favourable=1, **keys)


def test_a_change_is_told_by_stratum():
    report = narrowed_in_one(["east", "west"], "within")
    assert "The gap in selection rate within west by sex went from 25.0 to 0.0 points" in said(report)


def test_a_change_is_told_by_period():
    report = narrowed_in_one(["2024-01", "2024-02"], "period")
    assert "the gap in selection rate by sex is surely narrower in 2024-02." in said(report)
    assert "Change in the gap in selection rate" in report.to_html()


def test_a_repair_shows_them_all(scores, capsys):
    assert evenhand("repair", *scores, *OPTIONS, "--out", "out", "--html", "page.html") in (0, 1, 3)
    printed = capsys.readouterr().out
    evenhand("report", "out/report.json", "--memo", "memo.html")
    assert_all_are_shown(printed, "page.html", "memo.html")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("track", "data", "steps"),
    [
        ("tabular", "demo_loans/loans.csv", "baseline reweigh frontier evaluate"),
        ("recommend", "demo_offers/offers.csv", "baseline ppo feedback evaluate"),
        ("text", "demo_appraisals/appraisals.csv", "baseline debias evaluate analyze"),
    ],
)
def test_a_track_shows_them_all(track, data, steps, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = Path("data", data)
    shutil.copytree(ROOT / table.parent, table.parent)
    with_columns(pd.read_csv(table).head(4000)).to_csv(table, index=False)
    params = yaml.safe_load((ROOT / "params.yaml").read_text())
    own = params[track]
    own["audit"] = own["audit"] | ANALYSES
    if track == "tabular":
        own["reweigh"]["episodes"], own["frontier"]["fairness_weights"] = 2, [1]
    elif track == "recommend":
        own["ppo"]["updates"] = own["feedback"]["updates"] = 2
        del own["audit"]["search"]  # A search is of one decision, and there is one for each item.
    else:
        pytest.importorskip("transformers")
        own["model"]["name"] = str(tiny_encoder(Path("encoder")))
        own["baseline"] |= {"num_epochs": 6, "learning_rate": 0.003}
    Path("params.yaml").write_text(yaml.safe_dump({"seed": 0, track: own}))
    for step in ("prepare", *steps.split(), "page"):
        assert evenhand("stage", f"{track}_{step}") == 0
    capsys.readouterr()
    assert evenhand("stage", "summary") == 0
    printed = capsys.readouterr().out
    evenhand("report", f"plots/{track}/results.json", "--memo", "memo.html")
    assert_all_are_shown(printed, f"plots/{track}/report.html", "memo.html", has_search=track != "recommend")


def test_a_proposed_fix_is_judged_as_the_audit_was(scores, capsys):
    options = ["--within", "branch", "--search", "tenure", "--distinct-people"]
    assert evenhand("eval", *scores, *options) == 1
    repair, init = commands_in(capsys.readouterr().out)
    assert set(options) <= set(repair)
    assert evenhand(*init) == 0
    judged = TrackAudit(**config.read_mapping(Path("fair-model/params.yaml"))["tabular"]["audit"])
    assert (judged.within, judged.search, judged.distinct_people) == (["branch"], ["tenure"], True)


def test_a_further_rule_keeps_a_tracks_others():
    counts = {"total": [300] * 4, "selected": [130, 150, 135, 150], "within": list("AABB")}
    report = audit(sensitive_features=["Women", "Men"] * 2, require=FOUR_FIFTHS, favourable=1, **counts)
    (command,) = [one.command for one in brief_of(report, Configured("tabular")).choices if "pooled" in one.command]
    (override,) = OverridesParser.create().parse_overrides(shlex.split(command)[-1:])
    assert override.value() == [FOUR_FIFTHS, f"{FOUR_FIFTHS} pooled"]


def test_a_doubt_is_settled_only_by_options_that_the_caller_has():
    frame = people(3000)
    report = audit(y_pred=frame.y_pred, sensitive_features=frame.race, favourable=1, require="selection_rate=0.5")
    report = withhold(report, rows_not_adjusted(["tenure"], 40, {}))

    def advice(caller):
        return " ".join(f"{one.text} {one.command}" for one in brief_of(report, caller).choices)

    of_eval, of_repair = (advice(CommandLine(name, {"pred": ["p.csv"]})) for name in ("eval", "repair"))
    assert ("--filter" in of_eval, "--filter" in of_repair) == (True, False)
    assert "evenhand repair --pred p.csv --adjustment curve" in of_repair
    assert "++tabular.audit.adjustment=curve" in advice(Configured("tabular"))
    assert "evenhand.audit(..., adjustment='curve')" in advice(Python())
