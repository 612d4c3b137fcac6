"""An analysis gives the same figures through `repair`, training and `text-eval` as through `eval`."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from evenhand import FairRepair, InputError
from evenhand.core import config
from evenhand.core.options import options_of
from evenhand.fairness.spec import AuditSpec, TrackAudit
from evenhand.recommend.settings import RecommendParams
from evenhand.tabular.synthetic import make_loans
from scripts import options_page
from tests.helpers import evenhand, people, tiny_encoder, training_config

ANALYSES = {
    "within": "branch",
    "adjust_for": ["tenure"],
    "period": "when",
    "search": ["tenure", "branch"],
    "groups": {"new": {"tenure": {"max": 4}}, "old": {"tenure": {"min": 4.0001}}},
}
RULES = {"require": ["impact_ratio>=0.8"]}


def with_columns(rows):
    rng = np.random.default_rng(3)
    return rows.assign(
        branch=rng.choice(["east", "west"], len(rows)),
        tenure=rng.gamma(3, 2, len(rows)).round(1),
        when=rng.choice(["2024-01-15", "2024-02-15"], len(rows)),
    )


def by_eval(preds, rows, folder, **keys):
    """The audit of a command's preds.csv, with the columns that the analyses need."""
    joined = pd.read_csv(preds).drop(columns=["branch", "tenure", "when"], errors="ignore")
    joined.join(rows[["branch", "tenure", "when"]], on="row").to_csv(folder / "joined.csv", index=False)
    (folder / "all.json").write_text(json.dumps(ANALYSES | keys))
    files = ["--pred", folder / "joined.csv", "--groups", folder / "all.json", "--report", folder / "eval.json"]
    assert evenhand("eval", *files) in (0, 1, 3)
    return json.loads((folder / "eval.json").read_text())


def rates(report):
    """Each slice's, in every stratum and period, and the gaps between like and like."""
    parts = [report, *report["strata"], *report["periods"]]
    own = [one["metrics"]["selection_rate"] for part in parts for one in part["slices"]]
    gaps = [one["difference"] for one in (*report["pooled"], *report["adjusted"]) if one["metric"] == "selection_rate"]
    return [figure["value"] for figure in (*own, *gaps)]


def assert_agrees(report, expected):
    assert len(rates(expected)) > 20
    assert rates(report) == pytest.approx(rates(expected))
    assert [one["stratum"] for one in report["strata"]] == ["east", "west"]
    assert [one["period"] for one in report["periods"]] == ["2024-01", "2024-02"]
    assert report["search"]["columns"] == ["branch", "tenure"]


def test_repair(tmp_path):
    rows = with_columns(people(3000))
    rows["hint"] = (rows.sex == "F") + np.random.default_rng(0).normal(0, 0.3, len(rows))
    rows.to_csv(tmp_path / "scores.csv", index=False)
    keys = RULES | {"sensitive": ["sex"], "favourable": 1}
    (tmp_path / "groups.json").write_text(json.dumps(ANALYSES | keys))
    files = ["--pred", tmp_path / "scores.csv", "--groups", tmp_path / "groups.json", "--out", tmp_path / "out"]
    assert evenhand("repair", *files, "--html", tmp_path / "page.html") in (0, 1, 3)
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert_agrees(report, by_eval(tmp_path / "out/preds.csv", rows, tmp_path, **keys))
    assert all("changes" in part for part in (*report["strata"], *report["periods"]))


@pytest.mark.parametrize("aims_at_the_rule", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_training(aims_at_the_rule, tmp_path):
    from evenhand.tabular import commands

    data = {"sensitive": ["sex"], "favourable": 1, "drop": ["applicant_id", "ethnicity", "branch", "when"]}
    reweigh = {"objective": "requirements", "episodes": 2}
    path = training_config(tmp_path, data, audit=ANALYSES | RULES, reweigh=reweigh)
    (rows := with_columns(make_loans(3000))).to_csv(tmp_path / "loans.csv", index=False)
    audit = commands.train(path, tmp_path / "out", reweigh=aims_at_the_rule).audit
    assert_agrees(audit, by_eval(tmp_path / "out/preds.csv", rows, tmp_path, **RULES, sensitive=["sex"]))


@pytest.mark.slow
def test_text_eval(tmp_path):
    transformers = pytest.importorskip("transformers")
    from evenhand.text.synthetic import make_appraisals

    rows = with_columns(make_appraisals().head(400)[["text"]]).assign(side=["a", "b"] * 200)
    rows.to_csv(tmp_path / "texts.csv", index=False)
    folder = tiny_encoder(tmp_path / "model")
    model = transformers.BertForSequenceClassification.from_pretrained(folder)
    model.save_pretrained(folder)
    (tmp_path / "groups.json").write_text(json.dumps(ANALYSES | {"sensitive": ["side"], "positive": "LABEL_1"}))
    given = ["--model", folder, "--csv", tmp_path / "texts.csv", "--groups", tmp_path / "groups.json"]
    assert evenhand("text-eval", *given, "--preds", tmp_path / "first.csv") in (0, 1, 3)
    threshold = pd.read_csv(tmp_path / "first.csv").y_score.median()
    outputs = ["--preds", tmp_path / "preds.csv", "--report", tmp_path / "report.json", "--html", tmp_path / "p.html"]
    assert evenhand("text-eval", *given, "--threshold", threshold, *outputs) in (0, 1, 3)
    expected = by_eval(tmp_path / "preds.csv", rows, tmp_path, sensitive=["side"], person="person")
    assert_agrees(json.loads((tmp_path / "report.json").read_text()), expected)


def test_a_refusal_gives_the_reason(tmp_path, capsys):
    given = ["--pred", tmp_path / "p.csv", "--out", tmp_path / "out", "--sensitive", "sex", "--require", "fpr=0.1"]
    assert evenhand("repair", *given, "--count", "people") == 2
    assert "does not take --count: the model decides on one row at a time" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"does not take `weight`: it belongs in dataset\.yaml"):
        config.parse(TrackAudit, {"weight": "w"}, "params.yaml")
    with pytest.raises(InputError, match="a policy has one for each item"):
        config.parse(RecommendParams, {"dataset": "offers", "audit": {"search": "age"}}, "params.yaml")
    rows = people()
    with pytest.raises(InputError, match="does not take `within`: an estimator has no table"):
        FairRepair(
            LogisticRegression().fit(rows[["y_score"]], rows.y_true), require="fpr=0.1", audit={"within": "job"}
        ).fit(rows[["y_score"]], rows.y_true, sensitive_features=rows.sex)


def test_a_track_stores_no_named_group_of_single_people(tmp_path, capsys):
    chosen = make_loans(2000).applicant_id.head(40).tolist()
    path = training_config(tmp_path, audit={"groups": {"those": {"applicant_id": {"one_of": chosen}}}})
    assert evenhand("train", "--config", path, "--out", tmp_path / "out") == 2
    assert "picks out single people" in capsys.readouterr().err


def test_an_option_refers_only_to_options():
    options = options_of(AuditSpec)
    assert {other for one in options.values() for other in (*one.needs, *one.conflicts)} <= options.keys()
    assert options.keys() == AuditSpec.model_fields.keys() - {"format"}


def test_the_page_of_options_is_up_to_date():
    assert options_page.PAGE.read_text(encoding="utf-8") == options_page.page(), "python -m scripts.options_page"


def drifting_loans(folder, **settings):
    """A model that is fair over the year, and that turns most women down in December."""
    rng, count = np.random.default_rng(5), 20_000
    rows = pd.DataFrame({"sex": rng.choice(["F", "M"], count), "month": rng.integers(1, 13, count)})
    rows["merit"] = rng.normal(0.5 - 1.8 * ((rows.sex == "F") & (rows.month == 12)))
    rows = rows.assign(approved=(rows.merit + rng.normal(0, 0.3, count) > 0).astype(int), tenure=rng.gamma(3, 2, count))
    rows.assign(when=[f"2024-{month:02}-15" for month in rows.pop("month")]).to_csv(folder / "rows.csv", index=False)
    data = {"path": "rows.csv", "label": "approved", "sensitive": "sex", "favourable": 1, "features": ["merit"]}
    (folder / "train.json").write_text(json.dumps({"data": data, "reweigh": {"episodes": 2}} | settings))
    return folder / "train.json"


def test_trainings_predictions_are_audited_by_its_periods(tmp_path, capsys):
    path = drifting_loans(tmp_path, audit=RULES | {"period": "when"})
    assert evenhand("train", "--config", path, "--out", tmp_path / "out") == 1
    given = ["--pred", tmp_path / "out/preds.csv", "--sensitive", "sex", "--require", *RULES["require"]]
    assert evenhand("eval", *given) == 1
    assert "--period is 'when', as in training" in capsys.readouterr().err
    assert evenhand("eval", *given, "--period", "") == 0
    pd.read_csv(tmp_path / "out/preds.csv").drop(columns="when").to_csv(tmp_path / "earlier.csv", index=False)
    assert evenhand("eval", *given, "--against", tmp_path / "earlier.csv") == 1


@pytest.mark.slow
def test_a_fix_says_what_it_cannot_aim_at_and_the_verdict_still_judges_it(tmp_path, capsys):
    rules = [*RULES["require"], "selection_rate=0.2 adjusted"]
    path = drifting_loans(tmp_path, audit={"require": rules, "period": "when", "adjust_for": "tenure"})
    assert evenhand("rl-train", "--config", path, "--out", tmp_path / "out") == 1
    printed = capsys.readouterr()
    assert "can't aim at 'selection_rate=0.2 adjusted' or at any one period" in printed.err
    assert "margin" not in printed.out.partition("What to do")[2]


def test_a_repair_of_trainings_predictions_keeps_its_periods_and_hands_them_on(tmp_path):
    path = drifting_loans(tmp_path, audit=RULES | {"period": "when"}, split={"test": 0.6})
    assert evenhand("train", "--config", path, "--out", tmp_path / "out") == 1
    rule = ["--sensitive", "sex", "--require", *RULES["require"]]
    assert (
        evenhand("repair", "--pred", tmp_path / "out/preds.csv", *rule, "--use-attribute", "--out", tmp_path / "r") == 1
    )
    assert evenhand("eval", "--pred", tmp_path / "r/preds.csv", *rule) == 1


def test_no_pass_for_predictions_whose_named_groups_were_left_behind(tmp_path, capsys):
    groups = {"weak": {"merit": {"max": 0}}}
    path = drifting_loans(tmp_path, audit=RULES | {"groups": groups})
    assert evenhand("train", "--config", path, "--out", tmp_path / "out") == 1
    given = ["--pred", tmp_path / "out/preds.csv", "--sensitive", "sex", "--require", *RULES["require"]]
    assert (evenhand("eval", *given), evenhand("eval", *given, "--exclude-undefined")) == (3, 0)
    (tmp_path / "groups.json").write_text(json.dumps({"groups": groups}))
    assert evenhand("eval", *given, "--groups", tmp_path / "groups.json") == 1
