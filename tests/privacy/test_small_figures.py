"""No figure gives away a few people's amounts or scores, alone or by subtraction."""

import json
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from sklearn.linear_model import LinearRegression

from evenhand import InputError, audit, fairness_scorer
from evenhand.fairness.disclosure.suppression import Cell, Publication
from tests.helpers import evenhand, gap_of, people, said, slice_of, staff
from tests.privacy.canaries import found_in, planted
from tests.project.driver import Project

SECRET = 73_519
RULE = "mean_outcome_ratio>=0.9"


def with_one_person(rows=600, seed=0):
    frame = staff(rows, seed)
    frame["month"] = np.random.default_rng(seed).choice(["2024-01-15", "2024-02-15", "2024-03-15"], rows)
    frame.loc[0, ["sex", "y_true", "y_score"]] = "X", SECRET, SECRET + 1_111
    return frame


def pay_audit(frame, sensitive=("sex",), **options):
    return audit(frame.y_true, frame.y_score, sensitive_features=frame[list(sensitive)], task="regression", **options)


def published_means(part, frame, rows):
    """The rows of each mean outcome in a report, checked against the data."""
    entries = [(entry["slice"], entry["metrics"]) for entry in part["slices"]]
    for values, figures in [({}, part["overall"]), *entries]:
        if (mean := figures["mean_outcome"]["value"]) is not None:
            own = rows & (frame[list(values)] == pd.Series(values, dtype=object)).all(axis=1).to_numpy()
            assert mean == pytest.approx(frame.y_true[own].mean())
            yield own
    for stratum in part.get("strata", []):
        yield from published_means(stratum, frame, rows & (frame.grade == stratum["stratum"]).to_numpy())
    for period in part.get("periods", []):
        yield from published_means(period, frame, rows & frame.month.str.startswith(period["period"]).to_numpy())


def fewest_exposed(sums, sizes):
    """The fewest people on whom some combination of the sums rests, if under five, by trying every set of cells."""
    unknown = linalg.null_space(np.array([np.zeros(len(sizes)), *sums], dtype=float))
    small = np.flatnonzero(np.array(sizes) < 5)
    sets = (list(cells) for count in range(1, 5) for cells in combinations(small, count))
    exposed = [
        total
        for cells in sets
        if (total := sum(sizes[cell] for cell in cells)) < 5
        and (not unknown.size or np.linalg.matrix_rank(unknown[cells], tol=1e-8) < len(cells))
    ]
    return min(exposed, default=None)


def exposed_by(report, frame):
    cell = frame.groupby(["sex", "race", "grade", "month"]).ngroup().to_numpy()
    first = np.unique(cell, return_index=True)[1]
    sums = [rows[first] for rows in published_means(report, frame, np.ones(len(frame), dtype=bool))]
    return fewest_exposed(sums, np.bincount(cell))


def numbers_in(text):
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*\.?\d*", text)]


@given(st.lists(st.integers(1, 9), min_size=2, max_size=8), st.lists(st.integers(1, 255), max_size=12))
def test_no_combination_of_admitted_sums_rests_on_a_few_people(sizes, masks):
    publication = Publication([Cell(size, size) for size in sizes])
    sums = [[mask >> cell & 1 for cell in range(len(sizes))] for mask in masks]
    admitted = [one for one in sums if publication.admits(np.flatnonzero(one).tolist())]
    assert fewest_exposed(admitted, sizes) is None
    if min(sizes) >= 5:
        assert admitted == sums


def test_one_person_is_hidden_with_the_overall_figure_and_the_groups_stay():
    frame = with_one_person()
    report, shown = (pay_audit(frame, require=RULE, show_small=asked) for asked in (False, True))
    assert slice_of(shown, sex="X")["metrics"]["mean_outcome"]["value"] == SECRET
    assert "withheld" not in shown
    assert all(found["value"] is None for found in slice_of(report, sex="X")["metrics"].values())
    assert all(found["value"] is None for found in report["overall"].values())
    assert [slice_of(report, sex=sex) for sex in "FM"] == [slice_of(shown, sex=sex) for sex in "FM"]
    gap = gap_of(report, "mean_outcome", "sex")
    assert (gap["range"]["value"], gap["std"], gap["highest"]) == (None, None, {"sex": "M"})
    assert report["verdict"] == shown["verdict"]
    assert "under 5 people" in said(report)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_follows_from_groupings_strata_and_periods_together(seed):
    frame = with_one_person(330, seed).replace({"grade": {"Z": "W"}, "race": {"c": "a"}})
    options = {"within": frame.grade, "period": frame.month, "sensitive": ("sex", "race")}
    assert exposed_by(pay_audit(frame, **options, show_small=True), frame) == 1
    report = pay_audit(frame, **options)
    assert exposed_by(report, frame) is None
    assert slice_of(report, sex="F")["metrics"]["mean_outcome"]["value"] is not None


def test_a_small_intersection_costs_one_rectangle_and_no_margin():
    frame = staff()
    frame = frame.drop(frame.index[(frame.sex == "F") & (frame.race == "c")][2:])
    report = pay_audit(frame, ("sex", "race"))
    hidden = [entry["slice"] for entry in report["slices"] if "withheld" in entry]
    assert [len(values) for values in hidden] == [2] * 4
    assert {"sex": "F", "race": "c"} in hidden
    assert report["overall"]["mean_outcome"]["value"] == pytest.approx(frame.y_true.mean())


def test_one_persons_many_rows_are_still_one_person():
    frame = with_one_person().assign(person=range(600))
    frame = pd.concat([frame, *[frame[:1]] * 35], ignore_index=True)
    report = pay_audit(frame, person=frame.person)
    assert slice_of(report, sex="X")["rows"] == 36
    assert str(SECRET) not in json.dumps(report)
    assert report["overall"]["mean_outcome"]["value"] is None


def test_that_holds_where_nobody_named_the_column_of_the_person(tmp_path):
    staffed = with_one_person(60).assign(employee=range(60))
    frame = pd.concat([staffed.assign(y_true=staffed.y_true + month) for month in range(-6, 7)])
    frame[["employee", "sex", "y_true"]].to_csv(tmp_path / "pay.csv", index=False)
    options = "--task", "regression", "--sensitive", "sex", "--report", tmp_path / "r.json"
    evenhand("eval", "--pred", tmp_path / "pay.csv", *options)
    report = json.loads((tmp_path / "r.json").read_text())
    assert ["withheld" in slice_of(report, sex=sex) for sex in "FMX"] == [False, False, True]


def test_a_doubt_quotes_no_slice_that_is_withheld_for_a_small_ones_sake():
    rng = np.random.default_rng(0)
    sizes = {("F", "a"): 4000, ("M", "a"): 4000, ("F", "b"): 40, ("M", "b"): 400, ("F", "c"): 1}
    frame = pd.DataFrame([cell for cell, size in sizes.items() for _ in range(size)], columns=["sex", "grade"])
    frame["y_score"] = frame["y_true"] = rng.normal(50_000, 2_000, len(frame))
    frame.loc[(frame.sex == "F") & (frame.grade == "b"), "y_true"] -= 20_000
    options = {"within": frame.grade, "require": f"{RULE} pooled", "favourable": 1}
    report, shown = (pay_audit(frame, **options, show_small=asked) for asked in (False, True))
    assert report["verdict"] == shown["verdict"] == "undecided"
    ratio = str(next(one["fields"]["found"]["value"] for one in shown["notices"] if one["kind"] == "strata_fail"))
    assert ratio not in json.dumps(report)
    assert f"{float(ratio):.3f}" not in said(report)
    assert "surely broken" in said(report)


def test_a_pooled_gap_does_not_solve_for_a_withheld_cell():
    frame = staff()
    frame = frame.drop(frame.index[(frame.sex == "F") & (frame.grade == "Z")][1:])
    report = pay_audit(frame, within=frame.grade, require=f"{RULE} pooled")
    (check,) = report["requirements"][0]["checks"]
    assert (report["pooled"][0]["difference"]["value"], check["value"], "telling" in check) == (None, None, False)
    assert "withheld" in said(report)


def test_a_named_group_that_is_everyone_but_two_is_withheld(tmp_path):
    frame = staff().assign(years=[40, 41, *[3, 9] * 299])
    frame.to_csv(tmp_path / "pay.csv", index=False)
    groups = {"recent": {"years": {"max": 30}}, "new": {"years": {"max": 3}}}
    (tmp_path / "groups.json").write_text(json.dumps({"sensitive": ["race"], "task": "regression", "groups": groups}))
    evenhand(
        "eval", "--pred", tmp_path / "pay.csv", "--groups", tmp_path / "groups.json", "--report", tmp_path / "r.json"
    )
    report = json.loads((tmp_path / "r.json").read_text())
    assert [entry["slice"] for entry in report["slices"] if "withheld" in entry] == [{"named group": "recent"}]


def test_a_classifiers_one_score_is_withheld_and_its_decisions_are_counted():
    frame = people()
    frame.loc[0, ["sex", "y_true", "y_score", "y_pred"]] = "X", 0, 0.73519, 1
    report = audit(frame.y_true, frame.y_pred, y_score=frame.y_score, sensitive_features=frame[["sex"]])
    assert "0.73519" not in json.dumps(report)
    assert report["overall"]["calibration_gap"]["value"] is None
    assert report["overall"]["selection_rate"]["value"] == pytest.approx(frame.y_pred.mean())
    assert "<polyline" in report.to_html()


def test_a_scorer_has_its_figure_all_the_same():
    frame = with_one_person()
    model = LinearRegression().fit(frame[["y_score"]], frame.y_true)
    means = pd.Series(model.predict(frame[["y_score"]])).groupby(frame.sex).mean()
    scorer = fairness_scorer("mean_prediction_ratio", frame.sex, task="regression")
    assert scorer(model, frame[["y_score"]], frame.y_true) == pytest.approx(means.min() / means.max())


@pytest.mark.slow
def test_a_pipeline_writes_no_small_groups_amount(tmp_path):
    frame = staff()[["sex", "years", "y_true"]]
    frame.loc[:9, ["sex", "y_true"]] = "X", SECRET
    frame.to_csv(tmp_path / "pay.csv", index=False)
    options = "--label", "y_true", "--sensitive", "sex", "--require", RULE
    Project(tmp_path).run("evenhand", "init", "p", "--csv", "pay.csv", *options)
    project = Project(tmp_path / "p")
    printed = project.run("dvc", "repro") + project.run("evenhand", "stage", "summary")
    written = [path for name in ("metrics", "plots") for path in (tmp_path / "p" / name).rglob("*.*")]
    texts = [path.read_text() for path in written if path.is_file() and path.suffix != ".png"]
    assert not any(re.search("73,?519", text) for text in (printed, *texts))
    assert "withheld" in (tmp_path / "p/plots/report.html").read_text()
    assert project.read("metrics/validation/tabular.json")["r2"] > 0


OPTIONS = {
    "no rule": [],
    "a rule": ["--require", RULE],
    "a fail": ["--require", "mean_outcome_ratio>=0.99", "--sensitive", "race"],
    "left out": ["--require", "mean_outcome_ratio>=0.7", "--min-size", 10],
    "against a reference": ["--require", "mean_outcome=9000 vs reference", "--reference", "sex=X"],
    "adjusted": ["--require", "mean_outcome=2000 adjusted", "--adjust-for", "years", "--reference", "sex=M"],
    "strata": ["--require", RULE, "--require", f"{RULE} pooled", "--within", "grade"],
    "periods": ["--require", "mean_outcome_ratio>=0.99", "--period", "month", "--sensitive", "race"],
    "an earlier model": ["--require", "mae=3000", "--against", "earlier.csv"],
    "a search": ["--search", "years", "grade"],
}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_no_output_has_the_amount_and_each_says_why(options, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = with_one_person()
    frame.to_csv("pay.csv", index=False)
    frame.assign(y_score=frame.y_score + 500).to_csv("earlier.csv", index=False)
    command = ["eval", "--pred", "pay.csv", "--task", "regression", "--sensitive", "sex", "--favourable", 1, *options]
    status = evenhand(*command, "--show-small", "--report", "all.json")
    assert str(SECRET) in (tmp_path / "all.json").read_text()
    capsys.readouterr()

    assert evenhand(*command, "--report", "r.json", "--html", "page.html", "--export", "table.csv") == status
    evenhand("report", "r.json", "--memo", "memo.html", "--card", "card.md")
    outputs = {
        name: (tmp_path / name).read_text() for name in ("r.json", "page.html", "table.csv", "memo.html", "card.md")
    }
    everything = json.loads((tmp_path / "all.json").read_text())
    means = [slice_of(everything, sex=sex)["metrics"]["mean_outcome"]["value"] for sex in "FM"]
    telling = [SECRET, SECRET + 1_111, frame.y_true.mean(), *(SECRET - mean for mean in means)]
    for name, text in (outputs | {"terminal": capsys.readouterr().out}).items():
        assert not np.isclose(np.array(numbers_in(text))[:, None], telling, rtol=0, atol=0.501).any(), name
        assert "withheld" in text.lower(), name
    ratios = [min(mean / SECRET, SECRET / mean) for mean in means]
    assert not np.isclose(np.array(numbers_in(outputs["r.json"]))[:, None], ratios, rtol=1e-7).any()


@pytest.mark.parametrize("option", ["--adjust-for", "--search"])
def test_a_report_names_no_rare_value_of_another_column(option, tmp_path):
    frame = planted(staff(1500).assign(job="clerk"), "years", "job")
    frame.loc[8:19, "y_score"] *= 3
    frame.to_csv(tmp_path / "pay.csv", index=False)
    options = "--task", "regression", "--sensitive", "sex", option, "years", "job"
    assert evenhand("eval", "--pred", tmp_path / "pay.csv", *options, "--report", tmp_path / "r.json") == 0
    assert found_in(tmp_path, but=["pay.csv"]) == {}


def test_neither_empty_weights_nor_an_adjusting_column_single_anyone_out():
    sex, pay = ["F"] * 20 + ["M"] * 20 + ["X"] * 8, [*range(40_000, 87_000, 1000), 73_519]
    options = {"sensitive_features": {"sex": sex}, "task": "regression"}
    assert "73,519" not in str(audit(pay, sample_weight=[1] * 40 + [0] * 7 + [1], **options))
    with pytest.raises(InputError, match="sets only 1 row apart"):
        audit(pay, adjust_for={"role": ["staff"] * 47 + ["chief"]}, **options)


def with_a_chief(pay, rows=600):
    frame = staff(rows, 0)
    frame.loc[0, ["sex", "y_true"]] = "M", pay
    return frame


def test_no_interval_tells_one_amount_far_above_the_rest_from_another():
    def reaches(pay):
        report = pay_audit(with_a_chief(pay))
        women, men = (slice_of(report, sex=sex)["metrics"]["mean_outcome"] for sex in "FM")
        return [women["value"] - women["low"], women["high"] - women["value"], men["high"] - men["value"]]

    assert reaches(9_000_000) == pytest.approx(reaches(16_000_000), rel=0.03)


def test_a_mean_that_is_nearly_all_one_amount_is_withheld_and_does_not_follow_from_the_others():
    frame = with_a_chief(9_000_000)
    frame.loc[:7, "sex"] = "X"
    report = pay_audit(frame)
    assert slice_of(report, sex="X")["metrics"]["mean_outcome"]["withheld"]
    assert report["overall"]["mean_outcome"]["withheld"]
    assert slice_of(report, sex="F")["metrics"]["mean_outcome"]["value"] == pytest.approx(
        frame.y_true[frame.sex == "F"].mean()
    )


def test_one_wild_error_is_not_told_by_the_root_mean_square():
    men = slice_of(pay_audit(with_a_chief(1_234_567)), sex="M")["metrics"]
    assert [men[name]["value"] is None for name in ("rmse", "mae", "mean_outcome")] == [True, False, False]


@pytest.mark.parametrize("kept", ["id=E10005,E10006,E10007", "grade!=Chief", "y_true<1234567"])
def test_a_filter_that_singles_someone_out_is_not_stored(tmp_path, kept):
    frame = with_a_chief(1_234_567).assign(id=[f"E{10_000 + row}" for row in range(600)])
    frame.assign(grade=frame.grade.mask(frame.index == 0, "Chief")).to_csv(tmp_path / "p.csv", index=False)
    outputs = ["--report", tmp_path / "r.json", "--html", tmp_path / "r.html"]
    evenhand(
        "eval", "--pred", tmp_path / "p.csv", "--task", "regression", "--sensitive", "sex", "--filter", kept, *outputs
    )
    assert not re.search("E10005|Chief|123456[67]", "".join(path.read_text() for path in outputs[1::2]))


def test_identifiers_in_a_filter_are_not_stored(tmp_path, capsys):
    planted(people(600), "y_score", "race").assign(y_score=people(600).y_score).to_csv(tmp_path / "p.csv", index=False)
    given = ["--pred", tmp_path / "p.csv", "--filter", "contact!=p3@example.invalid", "family!=Canarywick7", "sex=F,M"]
    out = tmp_path / "out"
    evenhand("eval", *given, "--sensitive", "sex", "--report", out / "r.json", "--html", out / "r.html")
    assert not found_in(out)
    assert json.loads((out / "r.json").read_text())["provenance"]["parameters"]["filter"]["sex"]["one_of"] == ["F", "M"]
    assert evenhand("eval", *given[:2], "--groups", out / "r.json") == 2
    assert "give the condition on 'contact' again" in capsys.readouterr().err
    assert evenhand("eval", *given, "--groups", out / "r.json") == 0


def test_a_pass_whose_worst_figure_is_withheld_shows_no_better_one_in_its_place():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": ["F", "M"] * 750, "role": ["chief"] + ["director"] * 10 + ["staff"] * 1489})
    pay = rng.normal(np.where(rows.role == "staff", 50_000, 70_000), 1_000)
    groups = {role: {"role": role} for role in ("director", "staff")}
    stated = {"groups": groups, "data": rows, "exclude_undefined": True, "favourable": 1}
    report = audit(pay, sensitive_features=rows.sex, task="regression", require="mean_outcome_ratio>=0.6", **stated)
    assert report["verdict"] == "pass"
    assert "at least 0.6. The figure is withheld." in said(report)
    assert "Furthest behind" not in said(report)
