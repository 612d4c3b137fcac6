"""Tables of counts as audits publish them and as pivots lay them out."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import InputError, audit
from evenhand.data.columns.counts import read_selected, read_sizes
from evenhand.messages.audits import counts_suppressed
from tests.data.saving import read
from tests.helpers import evenhand, slice_of
from tests.partitions import audited

COUNTS = ["--total", "applied", "--selected", "hired"]
TEAMS = "sex,team,applied,hired\nF,A,200,100\nF,B,210,40\nF,C,190,40\nM,A,230,100\nM,B,170,160\nM,C,200,160\n"


@pytest.fixture
def run(tmp_path):
    def of(text, *options):
        (tmp_path / "p.csv").write_text(text)
        return audited(tmp_path / "p.csv", *options)

    return of


@pytest.fixture
def refusal(tmp_path, capsys):
    def of(text, *options):
        (tmp_path / "p.csv").write_text(text)
        assert evenhand("eval", "--pred", tmp_path / "p.csv", *options) == 2
        return capsys.readouterr().err

    return of


def rates(report):
    found = {" ".join(one["slice"].values()): one["metrics"]["selection_rate"]["value"] for one in report["slices"]}
    return pytest.approx(found)


@pytest.mark.parametrize(
    "text",
    [
        "F,Sales,200,100\n,Plant,210,40\n,IT,190,40\nM,Sales,230,100\n,Plant,170,160\n,IT,200,160\n",
        "F,Sales,200,100\n,Plant,210,40\n,IT,190,40\nF Total,,600,180\nM,Sales,230,100\n,Plant,170,160\n,IT,200,160\n"
        "M Total,,600,420\nGrand Total,,1200,600\n",
        "F,,600,180\n,Sales,200,100\n,Plant,210,40\n,IT,190,40\nM,,600,420\n,Sales,230,100\n,Plant,170,160\n,IT,200,160\n",
        "F,,,\n,Sales,200,100\n,Plant,210,40\n,IT,190,40\nM,,,\n,Sales,230,100\n,Plant,170,160\n,IT,200,160\n",
        "F,1,200,100\n,2,210,40\n,3,190,40\nM,1,230,100\n,2,170,160\n,3,200,160\n",
    ],
)
def test_a_pivots_empty_cells_mean_the_label_above(run, text):
    report = run("sex,team,applied,hired\n" + text, *COUNTS, "--sensitive", "sex")
    assert (report["rows"], rates(report)) == (1200, {"F": 0.3, "M": 0.7})


def test_three_levels_of_labels_and_a_list_of_people(run):
    rows = pd.read_csv(io.StringIO(TEAMS))
    rows = pd.concat([rows.assign(year=2023), rows.assign(year=2024, hired=rows.hired // 2)])[["year", *rows]]
    blanked = rows.assign(
        sex=rows.sex.mask(rows.duplicated(["year", "sex"])), year=rows.year.mask(rows.year.duplicated())
    )
    report = run(blanked.to_csv(index=False), *COUNTS, "--sensitive", "sex", "--filter", "year=2024")
    assert rates(report) == {"F": 0.15, "M": 0.35}
    people = "sex,name,y_pred\nF,a,1\n,b,0\n,c,0\nM,d,1\n,e,1\n"
    assert rates(run(people, "--sensitive", "sex")) == {"F": 1 / 3, "M": 1}


@pytest.mark.parametrize(
    "text",
    [
        "sex,applied,hired\nF,100,50\nM,110,50\n,30,3\n",
        "sex,team,applied,hired\nF,A,100,50\nM,A,110,50\n,A,30,3\n",
        "sex,team,applied,hired\nF,A,100,50\nF,B,90,45\nM,A,110,50\n,B,30,3\n",
        "team,sex,applied,hired,rate\nA,F,100,50,0.5\n,M,110,55,0.5\n,,30,3,0.1\nB,F,90,45,0.5\n,M,80,40,0.5\n",
    ],
)
def test_an_unknown_group_stays_unknown(run, text):
    assert run(text, *COUNTS, "--sensitive", "sex")["unknown"] == {"sex": 30}


def test_a_pivots_outer_labels_are_enough():
    report = audit(total=[200, 210, 230, 170], selected=[100, 23, 120, 160], sensitive_features=["F", None, "M", None])
    assert rates(report) == {"F": 0.3, "M": 0.7}


def test_an_empty_cell_that_could_be_either_is_refused(refusal):
    text = "sex,team,applied,hired\nF,A,100,50\nM,A,110,50\n,B,30,3\n"
    assert "line 4: the empty cell in 'sex' could mean" in refusal(text, *COUNTS, "--sensitive", "sex")


SIDE_BY_SIDE = "site,men_tested,men_passed,Passed (women),Tested (women)\nN,1000,520,480,1100\nS,900,450,400,950\n"


@pytest.mark.parametrize(
    "options",
    [
        ["--total", "tested", "--selected", "passed", "--sensitive", "sex"],
        ["--total", "tested", "--selected", "passed"],
        ["--total", "tested", "--stages", "passed", "--sensitive", "sex", "--within", "site"],
        ["--total", "men_tested", "Tested (women)", "--selected", "Passed (women)", "men_passed", "--sensitive", "sex"],
    ],
)
def test_groups_side_by_side(run, tmp_path, options):
    report = run(SIDE_BY_SIDE, *options)
    assert rates(report) == {"men": 970 / 1900, "women": 880 / 2050}
    evenhand("eval", "--pred", tmp_path / "p.csv", *options, "--report", tmp_path / "first.json")
    assert audited(tmp_path / "p.csv", "--groups", tmp_path / "first.json")["slices"] == report["slices"]


def test_groups_side_by_side_in_other_forms(run, refusal):
    crosstab = "y_pred,Men,Women,Everyone\nyes,50,31,81\nno,50,69,119\n"
    assert rates(run(crosstab, "--count", "Men", "Women", "Everyone")) == {"Men": 0.5, "Women": 0.31}
    report = audit(total={"F": [100, 100], "M": [50, 50]}, selected={"F": [10, 20], "M": [20, 30]})
    assert rates(report) == {"F": 0.15, "M": 0.5}
    assert "side by side" in refusal(SIDE_BY_SIDE, "--total", "tested", "--selected", "passed", "--sensitive", "site")


@pytest.mark.parametrize("mark", ["*", "", " - ", "<5", "n/a", "NA", "suppressed", "[c]", "..", "1-4", "fewer than 5"])
def test_a_group_whose_count_is_withheld_is_named_and_not_judged(run, mark):
    text = f"group,applied,hired\nA,1200*,480\nB,900,350 (38.9%)\nC,8,{mark}\nD,0,{mark}\n\n* Fewer than 5, or so.\n"
    report = run(text, *COUNTS, "--sensitive", "group", "--exclude", "group=C")
    assert rates(report) == {"A": 0.4, "B": 350 / 900}
    (notice,) = [one for one in report["notices"] if one["kind"] == counts_suppressed.name]
    assert [(one["slice"], one["most"]) for one in notice["fields"]["groups"]] == [({"group": "C"}, 8)]


def test_in_the_long_form_the_whole_group_goes(run, refusal):
    text = "sex,y_pred,n\nF,1,40\nF,0,60\nM,1,50\nM,0,50\nX,1,<5\nX,0,9\n"
    assert rates(run(text, "--count", "n", "--sensitive", "sex")) == {"F": 0.4, "M": 0.5}
    assert "'4O' in the column 'n' is not a number" in refusal(
        text.replace("40", "4O"), "--count", "n", "--sensitive", "sex"
    )


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("result", ["0.473", "0.466"]),
        ("hired", ["47.3%", "46.6 %"]),
        ("selection rate", ["47.3", "46.6"]),
        ("hired (%)", ["47.3", "46.6"]),
        ("hired", ["567.6", "419.40000000000003"]),
    ],
)
def test_rates_stay_what_they_were_published_as(run, name, cells):
    text = f"group,applied,{name}\nA,1200,{cells[0]}\nB,900,{cells[1]}\n"
    report = run(text, "--total", "applied", "--selected", name, "--sensitive", "group")
    assert (report["rows"], rates(report)) == (2100, {"A": 0.473, "B": 0.466})
    assert slice_of(report, group="B")["metrics"]["impact_ratio"]["value"] == pytest.approx(0.985, abs=5e-4)


@given(st.lists(st.tuples(st.integers(1, 10**7), st.floats(0.011, 0.99)), min_size=1, max_size=5), st.integers(2, 4))
def test_the_true_counts_lie_within_the_bounds(groups, decimals):
    sizes = np.array([size for size, _ in groups])
    true = (sizes * [rate for _, rate in groups]).round()
    published = (true / sizes).round(decimals)
    table = read(pd.DataFrame({"n": sizes, "rate": published}).to_csv(index=False))
    counts = read_selected(table, "rate", read_sizes(table, "n"))
    assert ((counts.low <= true) & (true <= counts.high)).all()


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        ("rate", [47, 146], "146.0%, and not from 0 to 100%"),
        ("hired %", [0.4, 0.5], "could be 0.5% or 50"),
        ("hired", [567.6789, 419.123], "not a whole number"),
    ],
)
def test_figures_that_are_neither_counts_nor_rates(refusal, name, cells, cause):
    text = f"group,applied,{name}\nA,1200,{cells[0]}\nB,900,{cells[1]}\n"
    assert cause in refusal(text, "--total", "applied", "--selected", name, "--sensitive", "group")


def test_a_bad_row_of_counts_is_counted_once():
    with pytest.raises(InputError, match=r"row 3: 'soon' .* \(1 such row\)"):
        audit(total=[9, 9, 9], selected=[4, 5, 2], sensitive_features=list("aba"), period=["2024-01-05"] * 2 + ["soon"])


RULE = ["--favourable", "1", "--require", "impact_ratio>=0.8"]


def conclusion(report):
    kinds = [one["kind"] for one in report["notices"] if one["text"] in report["doubts"]]
    return report["verdict"], kinds


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("N,Unknown,300,\nN,Missing/Unknown,NA,NA", [], ("pass", [])),
        ("N,C,8,*", [], ("undecided", ["groups_withheld"])),
        ("N,C,8,*", ["--exclude", "group=c"], ("pass", [])),
        ("N,C,<10,*\nN,D,8,*", ["--min-size", "10"], ("pass", [])),
        ("N,C,*,*", ["--min-size", "10"], ("undecided", ["groups_withheld"])),
        ("S,B,8,*", [], ("pass", [])),
        ("S,B,3000,*", [], ("undecided", ["withheld_counts"])),
        ("S,B,3000,*", ["--missing-at-random"], ("pass", [])),
        ("S,B,*,*", [], ("undecided", ["withheld_counts"])),
    ],
)
def test_a_pass_holds_whatever_the_withheld_counts_are(run, rows, options, expected):
    text = f"site,group,applied,hired\nN,A,5200,2081\nN,B,4100,1610\n{rows}\n"
    assert conclusion(run(text, *COUNTS, "--sensitive", "group", *RULE, *options)) == expected


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        ("0.05", "0.06", "undecided"),
        ("0.04", "0.06", "undecided"),
        ("0.050", "0.060", "pass"),
        ("0.03", "0.06", "fail"),
    ],
)
def test_a_verdict_holds_however_the_rates_were_rounded(run, low, high, verdict):
    text = f"group,applied,rate\nA,2000000,{low}\nB,3000000,{high}\n"
    report = run(text, "--total", "applied", "--selected", "rate", "--sensitive", "group", *RULE)
    assert conclusion(report) == (verdict, ["rounded_rates"] * (verdict == "undecided"))


def test_a_pass_holds_without_rows_that_may_be_totals(run):
    text = "site,sex,applied,hired\nA,F,100,45\nA,M,100,50\nB,F,100,45\nB,M,100,50\nC,F,200,90\nC,M,200,100\n"
    options = [*COUNTS, "--sensitive", "sex", "--favourable", "1", "--require", "impact_ratio>=0.76"]
    assert conclusion(run(text, *options)) == ("undecided", ["kept_rows_may_be_totals"])
    assert conclusion(run(text, *options, "--totals", "keep")) == ("pass", [])
