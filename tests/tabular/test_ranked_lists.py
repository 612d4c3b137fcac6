"""Repaired lists through every door: the command, `predict`, Python and the exported file."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from benchmarks.rankings import catalogue, vacancies
from evenhand import FairReranker, InputError, audit, load_model
from tests.helpers import evenhand

TOP = ("--sensitive", "sex", "--top-k", 4, "--require", "impact_ratio>=0.8")
TOLD = (*TOP, "--use-attribute")
EXPOSURE = ("--require", "exposure_ratio>=0.9")
GROUPS = {
    "older women": {"sex": "B", "age": {"min": 40}},
    "young": {"age": {"max": 30}},
    "abroad": {"town": {"none_of": ["York"]}},
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def applicants(lists=900, **options):
    rows = vacancies(lists, (8, 16), **options).rename(columns={"group": "sex"})
    return rows.assign(list="v" + rows.list.astype(str))


def with_ranks(rows):
    rank = rows.groupby("list").y_score.rank(ascending=False)
    return rows.drop(columns=["y_score", "y_true"]).assign(place=rank.where(rank <= 12).astype("Int64"))


def in_groups(rows):
    Path("groups.json").write_text(json.dumps({"groups": GROUPS}))
    rng = np.random.default_rng(0)
    return rows.assign(age=rng.integers(20, 60, len(rows)), town=rng.choice(["York", "Köln", "Pisa"], len(rows)))


def in_two_offices():
    """Each favours another group."""
    north, south = applicants(), applicants(penalties=(0.8, 0), seed=1)
    return pd.concat([north.assign(office="N"), south.assign(office="S", list="s" + south.list)], ignore_index=True)


def repair(rows, *options, status=0):
    rows.to_csv("rows.csv", index=False)
    assert evenhand("repair", "--pred", "rows.csv", "--query", "list", "--out", "fixed", *options) == status
    return json.loads(Path("fixed/report.json").read_text()) if status != 2 else None


def predicted(rows):
    rows.assign(number=rows.index).to_csv("new.csv", index=False)
    assert evenhand("predict", "--model", "fixed", "--csv", "new.csv", "--out", "out.csv", "--force") == 0
    return pd.read_csv("out.csv").set_index("number")


def exported(rows):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert evenhand("export", "--model", "fixed", "--out", "fixed.onnx") == 0
    session, feeds = onnxruntime.InferenceSession("fixed.onnx"), {}
    for one in session.get_inputs():
        column = rows[one.name.removeprefix("original_")]
        cells = column.astype(str).to_numpy(object) if "string" in one.type else column.to_numpy(float, na_value=np.nan)
        feeds[one.name] = cells[:, None]
    return session.run(None, feeds)


def printed(capsys):
    found = capsys.readouterr()
    return " ".join((found.out + found.err).split())


CASES = {
    "blind": (applicants, TOP),
    "told, with ties": (lambda: applicants(step=1).sort_values("sex", ignore_index=True), TOLD),
    "a share": (applicants, (*TOLD[:2], "--approval-rate", 0.3, *TOLD[4:])),
    "ranks": (lambda: with_ranks(applicants()), ("--rank", "place", "--sensitive", "sex", *EXPOSURE)),
    "categories": (lambda: catalogue(900, 15).round(1), ("--categories-in", "genres", *EXPOSURE)),
    "strata": (in_two_offices, (*TOLD, "--within", "office")),
    "named groups": (lambda: in_groups(applicants()), ("--groups", "groups.json", "--use-attribute", *EXPOSURE)),
}


@pytest.mark.parametrize("case", CASES)
def test_every_door_gives_the_lists_that_were_audited(case):
    make, options = CASES[case]
    rows = make()
    report = repair(rows, *options)
    assert report["repair"]["outcome"] == "repaired"
    preds, out = pd.read_csv("fixed/preds.csv").set_index("row"), predicted(rows)
    assert set(rows.list[preds.index]).isdisjoint(rows.list.drop(preds.index))
    assert sorted(out.index) == list(rows.index)
    assert out.list.drop_duplicates().tolist() == rows.list.drop_duplicates().tolist()
    assert (out.y_rank.dropna() == out.groupby("list").cumcount()[out.y_rank.notna()] + 1).all()
    assert (out.groupby("list").y_score.diff().dropna() <= 0).all()
    kept = out.sort_index().drop(columns="y_score").rename(columns={"original_y_score": "y_score"})[list(rows)]
    pd.testing.assert_frame_equal(kept.rename_axis(None), pd.read_csv("rows.csv"))
    shared = [name for name in ("y_score", "y_rank", "y_pred") if name in preds]
    pd.testing.assert_frame_equal(out.loc[preds.index, shared], preds[shared], check_names=False)

    # The report's figures are those of these very places.
    entry, held_out = report["slices"][0], out.loc[preds.index]
    name = next(iter(entry["slice"].values()))
    if case != "named groups":
        own = held_out[held_out["genres" if case == "categories" else "sex"].str.contains(name)]
        assert entry["metrics"]["exposure"]["value"] == pytest.approx((1 / np.log2(own.y_rank + 1)).fillna(0).mean())

    answers, served = out.sort_index()[shared[-1]], load_model("fixed")
    np.testing.assert_array_equal(served.predict(rows), answers)
    assert served.rank(rows).index.tolist() == out.index.tolist()
    score, answer = exported(rows)
    np.testing.assert_allclose(score, out.sort_index().y_score, atol=1e-9)
    np.testing.assert_array_equal(answer, answers.fillna(-1))


@pytest.mark.parametrize("name", ["{}", "{}.0", "u{}@example.org", "https://example.org/people/{}/cv-as-of-2.0"])
def test_ties_fall_by_name_whatever_the_order_of_the_rows_or_the_other_lists(name):
    rows = applicants(step=1).assign(applicant_id=lambda rows: (rows.index * 7919).map(name.format))
    repair(rows, *TOLD)
    out = predicted(rows)
    assert exported(rows)[1].tolist() == out.y_pred.sort_index().tolist()
    some = rows[rows.list.str.endswith("7")].sample(frac=1, random_state=0)
    assert predicted(some).y_rank.sort_index().tolist() == out.y_rank[some.index].sort_index().tolist()
    assert (out.groupby("list").y_pred.sum() == 4).all()


def test_the_order_of_the_file_changes_no_offset():
    rows = applicants()
    first, second = (repair(one, *TOLD, "--force") for one in (rows, rows.sample(frac=1, random_state=0)))
    assert first["repair"]["lists"]["offsets"] == pytest.approx(second["repair"]["lists"]["offsets"])


def test_a_list_may_lie_in_several_partitions():
    rows = applicants()
    repair(rows, *TOLD)
    Path("parts").mkdir()
    for part in (0, 1):
        rows[part::2].assign(number=rows.index[part::2]).to_parquet(f"parts/{part}.parquet", index=False)
    assert evenhand("predict", "--model", "fixed", "--csv", "parts", "--out", "ordered") == 0
    found = pd.read_parquet("ordered").set_index("number").y_rank.sort_index()
    assert found.tolist() == predicted(rows).y_rank.sort_index().tolist()


def test_eval_agrees_with_the_repair_and_knows_its_lists(capsys):
    report = repair(applicants(), *TOLD)
    predicted(applicants(seed=1))
    for name in ("fixed/preds.csv", "out.csv"):
        assert evenhand("eval", "--pred", name, "--query", "list", *TOP, "--report", "again.json", "--force") in (0, 3)
        assert json.loads(Path("again.json").read_text())["repaired"]["uses_attribute"]
        if name != "out.csv":
            again, own = (
                one["requirements"][0]["checks"][0] for one in (json.loads(Path("again.json").read_text()), report)
            )
            assert (again["value"], own["low"]) == (pytest.approx(own["value"]), 0.8)
    assert evenhand("predict", "--model", "fixed", "--csv", "out.csv", "--out", "twice.csv") == 2
    assert "repaired already" in printed(capsys)


@pytest.mark.parametrize("naming", ["--categories-in", "--sensitive"])
def test_each_category_is_judged(naming):
    rows = catalogue(200, 15, genres=10)
    rows.assign(genres=rows.genres.str.replace("|genre3", " | Genre3")).to_csv("rows.csv", index=False)
    assert (
        evenhand("eval", "--pred", "rows.csv", "--query", "list", naming, "genres", *EXPOSURE, "--report", "a.json")
        == 1
    )
    found = {one["slice"]["named group"].lower(): one for one in json.loads(Path("a.json").read_text())["slices"]}
    exposure = 1 / np.log2(rows.groupby("list").y_score.rank(ascending=False) + 1)
    members = rows.genres.str.get_dummies("|")
    assert {name: one["metrics"]["exposure"]["value"] for name, one in found.items()} == pytest.approx(
        (exposure @ members / members.sum()).to_dict()
    )
    python = audit(y_score=rows.y_score, query=rows.list, categories_in=rows.genres, require=EXPOSURE[1])
    assert python["verdict"] == "fail"


def test_items_need_no_label_no_features_and_no_lawyer(capsys):
    rows = catalogue(600, 15)[["list", "item", "y_score", "genres"]]
    repair(rows.assign(shelf=rows.genres.str[:6]).drop(columns="genres"), "--sensitive", "shelf", *EXPOSURE, status=2)
    assert "--categories-in shelf in place of --sensitive" in printed(capsys)
    report = repair(rows, "--categories-in", "genres", *EXPOSURE, "--html", "page.html")
    assert evenhand("report", "fixed/report.json", "--memo", "memo.html") == 0
    assert (report["repair"]["lists"]["relevance"], report["repair"]["lists"]["ndcg"]["before"]["value"]) == (
        "score",
        1,
    )
    for text in (printed(capsys), Path("page.html").read_text(), Path("memo.html").read_text()):
        assert "scores stand for relevance" in text
        assert "NDCG at 10" in text
        assert "unlawful" not in text


@pytest.mark.parametrize("length", [6, 99])
def test_a_small_catalogue_and_personal_tastes_stand_in_no_ones_way(length, capsys):
    rows = catalogue(2400, 20, items=150).drop(columns="age").rename(columns={"item": "item_id"})
    rows["genres"] = rows.genres.str[:length]
    taste = np.random.default_rng(1).normal(size=(2400, 6))[rows.list] * rows.genres.str.get_dummies("|")
    report = repair(rows.assign(y_score=rows.y_score + taste.sum(axis=1)), "--sensitive", "genres", *EXPOSURE)
    assert report["requirements"][0]["checks"][0]["value"] < 0.96
    assert "unlawful" not in printed(capsys)
    predicted(rows)
    assert (
        evenhand(
            "eval",
            "--pred",
            "out.csv",
            "--query",
            "list",
            "--categories-in",
            "genres",
            "--require",
            "exposure_ratio>=0.7",
        )
        == 0
    )


def test_a_protected_attribute_is_no_category(capsys):
    repair(applicants(100), "--categories-in", "sex", *EXPOSURE, status=2)
    assert "looks like a protected attribute" in printed(capsys)


def for_two_audiences(certainty):
    """The young want only kind A, and the scores know so by this much. The old want either, and are shown more of A."""
    rows = applicants(1600, penalties=(0, 0)).rename(columns={"sex": "kind"})
    is_young, is_a = rows.list.str[1:].astype(int) % 4 == 0, rows.kind == "A"
    score = np.where(is_young, is_a * certainty + rows.y_score / 3, rows.y_score + 0.9 * is_a)
    return rows.assign(
        y_score=score, y_true=np.where(is_young, is_a, rows.y_true), reader=np.where(is_young, "young", "old")
    )


def test_receivers_who_lose_more_are_named_and_spoiled_lists_earn_no_pass(capsys):
    options = ("--categories-in", "kind", *TOP[2:], "--receiver", "reader", "--force")
    report = repair(for_two_audiences(1.5), *options)
    assert {one["group"]: one["lose_more"] for one in report["repair"]["lists"]["receivers"]} == {"old": 0, "young": 1}
    assert "The lists for reader young lose more" in printed(capsys)
    assert repair(for_two_audiences(0.6), *options, status=3)["repair"]["obstacle"] == "harm"
    repair(for_two_audiences(0.6), *options, "--allow-harm")


def test_a_fix_that_loses_half_the_skill_earns_no_pass_here_or_later(capsys):
    rows = applicants(penalties=(0, 4))
    report = repair(rows.assign(y_true=1 * (rows.sex == "A")), *TOLD, status=3)
    assert report["repair"]["skill_kept"] < 0.5
    assert evenhand("eval", "--pred", "fixed/preds.csv", "--query", "list", *TOP) == 3
    capsys.readouterr()
    predicted(rows)
    assert "gained over a random order" in printed(capsys)


def test_taking_from_the_group_that_gets_least_earns_no_pass():
    """Group B has less exposure, but more of it for its relevance."""
    options = ("--sensitive", "sex", "--use-attribute", "--require", "exposure_per_relevance_ratio>=0.9")
    assert "sex B, who already fared worst" in repair(applicants(2000), *options, status=3)["repair"]["harm"]
    repair(applicants(2000), *options, "--allow-harm", "--force")


def test_lists_that_are_left_alone_report_no_change():
    record = repair(applicants(3000, penalties=(0, 0), step=1), *TOLD)["repair"]
    assert record["outcome"] == "already_met"
    assert all(one["before"] == one["after"] for one in record["figures"])


def test_predict_notes_new_categories_and_names_that_the_lot_takes_for_one(capsys):
    rows = catalogue(600, 15).round(1)
    repair(rows, "--categories-in", "genres", *EXPOSURE)
    predicted(rows.assign(genres=rows.genres.mask(rows.index < 3, "Horror").mask(rows.index == 4)))
    assert "genres: 'Horror' did not occur in training (3 rows)" in printed(capsys)
    item = load_model("fixed").about.item
    predicted(rows.assign(**{item: rows[item].astype(str).mask(rows.index == 0, "é").mask(rows.index == 1, "ü")}))
    assert "the lot can't tell" in printed(capsys)


def test_a_margin_is_kept_on_request():
    rows = applicants(4000)
    weakened, kept = (repair(rows, *TOLD, "--force", *more) for more in ((), ("--no-weaken", "--margin", 4)))
    first, second = (one["requirements"][0]["checks"][0] for one in (weakened, kept))
    assert "path" not in kept["repair"]
    assert (first["low"], second["low"] > 0.8, second["value"] > first["value"]) == (0.8, True, True)


def test_max_loss_stops_the_path():
    rows = catalogue(600, 15)
    report = repair(rows, "--categories-in", "genres", *EXPOSURE, "--max-loss", 0.002, status=1)
    assert report["repair"]["obstacle"] == "too_costly"


def test_people_are_held_out_whole_or_the_report_says_why_not():
    rows = applicants()
    rows["user"] = rows.list.str[1:].astype(int) // 3
    repair(rows, *TOLD, "--person", "user")
    held_out = pd.read_csv("fixed/preds.csv").row
    assert set(rows.user[held_out]).isdisjoint(rows.user.drop(held_out))
    rows["user"] = rows.sex + pd.Series(np.random.default_rng(0).integers(2000, size=len(rows))).astype(str)
    assert any("on both sides" in note for note in repair(rows, *TOLD, "--person", "user", "--force")["notes"])
    named = rows.drop_duplicates(["list", "user"]).rename(columns={"user": "applicant"})
    assert repair(named, *TOLD, "--force")["clustered"]


def test_rows_without_a_label_count_where_the_rule_needs_none():
    rows = applicants()
    shown = rows.groupby("list").y_score.rank(ascending=False) <= 6
    report = repair(rows.assign(y_true=rows.y_true.where(shown)), *TOLD)
    assert report["rows"] == len(pd.read_csv("fixed/preds.csv"))
    assert any("count as not relevant" in note for note in report["notes"])


def test_where_a_high_place_is_a_harm():
    report = repair(applicants(penalties=(0, 1.5)), *TOLD, "--favourable", 0)
    spared = [1 - one["metrics"]["selection_rate"]["value"] for one in report["slices"]]
    assert 0.8 < spared[0] / spared[1] < 0.9


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows, ("--sensitive", "sex", "--require", "impact_ratio>=0.8"), "Give its size with --top-k"),
        (lambda rows: rows.assign(a=rows.x0 > 0), (*TOP, "--receiver", "a"), "changes within a list"),
        (lambda rows: rows, (*TOP, "--margin", 2), "--margin does nothing"),
        (lambda rows: rows.assign(y_score=-rows.y_score), TOP, "no better than chance"),
        (lambda rows: rows.assign(y_score=1), TOP, "no order to keep"),
        (lambda rows: rows.assign(y_score=rows.y_score.mask(rows.index == 3)), TOP, "needs every row's score"),
        (lambda rows: rows.assign(list="one"), TOP, "too few lists"),
        (lambda rows: with_ranks(rows).query("place != 2"), (*TOP, "--rank", "place"), "skips a place"),
    ],
)
def test_what_cannot_be_repaired_is_refused_with_its_cause(change, options, message, capsys):
    repair(change(applicants(100)), *options, status=2)
    assert message in printed(capsys)


def test_a_few_lists_earn_no_pass():
    assert repair(applicants(8), *TOLD, status=3)["repair"]["obstacle"] == "too_few_rows"


def test_the_estimator_ranks_without_the_attribute_and_survives_a_pickle():
    rows = applicants(2400).assign(test=lambda rows: rows.y_score - rows.groupby("list").y_score.transform("mean"))
    number = rows.list.str[1:].astype(int)
    train, known, new = rows[number < 200], rows[number.between(200, 1400)], rows[number > 1400]
    model = LogisticRegression().fit(train[["test", "x0"]], train.y_true > 0)
    fair = clone(FairReranker(model, require="impact_ratio>=0.8", top_k=4))
    fair.fit(known[["test", "x0"]], known.y_true, query=known.list, sensitive_features=known.sex)
    assert (fair.verdict_, fair.guessing_auc_ > 0.8, "proxy" in fair.message_) == ("pass", True, True)
    assert fair.quality_.loc["all", "ndcg_after"] > 0.6

    fair = pickle.loads(pickle.dumps(fair))
    selected = pd.Series(fair.predict(new[["test", "x0"]], query=new.list), new.index)
    assert 0.78 < selected[new.sex == "B"].mean() / selected[new.sex == "A"].mean() < 1
    ranked = fair.rank(new[["test", "x0"]], query=new.list)
    assert ranked.y_pred.sort_index().equals(selected.rename("y_pred"))
    with pytest.raises(InputError, match="X lacks 'x0'"):
        FairReranker(require="exposure_ratio>=0.9").fit(
            known[["x0"]], query=known.list, scores=known.y_score, sensitive_features=known.sex
        ).predict(new[["test"]], query=new.list, scores=new.y_score)


def test_the_estimator_warns_without_a_pass():
    rows = applicants(10)
    with pytest.warns(UserWarning, match="give no pass"):
        FairReranker(require="exposure_ratio>=0.9", use_attribute=True).fit(
            query=rows.list, scores=rows.y_score, sensitive_features=rows.sex
        )
