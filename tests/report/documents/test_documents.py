"""The memo, the model card and the Local Law 144 summary."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, selection_rate
from markdown_it import MarkdownIt

from evenhand import InputError, audit
from evenhand.messages.audits import row_numbers_repeat
from evenhand.messages.features import feature_may_leak_label
from evenhand.messages.notice import as_stored
from tests.helpers import audit_frame, evenhand, people
from tests.report.browsing import SCREENS, opened, printed_pages, violations
from tests.report.cases import AWKWARD, CASES, FOUR_FIFTHS, case, named

BYLINE = {"model": "Screener 3", "author": "Risk team", "date": "2025-03-31"}


def applicants(rows=4000):
    rng = np.random.default_rng(0)
    sex = rng.choice(["Female", "Male", None, "Decline to state"], rows, p=[0.45, 0.45, 0.06, 0.04])
    race = rng.choice(["White", "Black", "Asian", "=Islander", None], rows, p=[0.5, 0.25, 0.19, 0.01, 0.05])
    frame = pd.DataFrame({"Gender": sex, "Ethnicity": race, "score": rng.normal(size=rows)})
    # Those of unknown sex do best, and must not become the benchmark.
    return frame.assign(hired=rng.random(rows) < np.where(frame.Gender.isin(["Female", "Male"]), 0.4, 0.9))


def summary_of(folder, report, **options):
    report.save(folder / "summary.xlsx", "ll144", **options)
    return pd.read_excel(folder / "summary.xlsx", engine="openpyxl")


@pytest.mark.parametrize("favourable", [1, 0])
def test_the_summary_has_fairlearns_rates_among_the_known(tmp_path, favourable):
    frame = applicants()
    groups = frame[["Gender", "Ethnicity"]]
    report = audit(y_pred=frame.hired == favourable, sensitive_features=groups, favourable=favourable, min_share=0.02)
    summary = summary_of(tmp_path, report)
    is_known = {"Gender": frame.Gender.isin(["Female", "Male"]), "Ethnicity": frame.Ethnicity.notna()}
    tables = {"Sex": ["Gender"], "Race/ethnicity": ["Ethnicity"], "Sex and race/ethnicity": list(groups)}
    for title, by in tables.items():
        known = frame[np.all([is_known[name] for name in by], axis=0)]
        rates = MetricFrame(
            metrics=selection_rate, y_true=known.hired, y_pred=known.hired, sensitive_features=known[by]
        )
        sizes = known.groupby(by).size()
        is_counted = sizes >= 0.02 * len(frame)
        *_, unknown, excluded = summary[summary.table == title].applicants
        table = (
            summary[summary.table == title].dropna(subset="rate").rename(columns={"sex": "Gender", "race": "Ethnicity"})
        )
        table = table.set_index(by).loc[sizes.index]

        assert (unknown, excluded) == (len(frame) - len(known), sizes[~is_counted].sum())
        assert list(table.applicants) == list(sizes)
        assert list(table.selected) == list(known.groupby(by).hired.sum())
        assert list(table.rate) == pytest.approx(list(rates.by_group))
        ratios = (rates.by_group / rates.by_group[is_counted].max()).where(is_counted)
        assert list(table["impact ratio"]) == pytest.approx(list(ratios), nan_ok=True)
    assert summary.remarks.iloc[-1].startswith("This is not legal advice.")


def test_scores_alone_give_the_scoring_rate(tmp_path):
    # As probabilities, which the audit cuts at 0.5 of its own accord.
    frame = applicants().assign(score=lambda rows: rows.score.rank(pct=True) ** 3)
    summary = summary_of(tmp_path, audit(y_score=frame.score, sensitive_features=frame[["Gender", "Ethnicity"]]))
    assert summary.rate[0] == pytest.approx((frame.score > frame.score.median())[frame.Gender == "Female"].mean())


def test_an_exclusion_that_the_law_does_not_allow_is_pointed_out(tmp_path):
    frame = applicants()
    report = audit(
        y_pred=frame.hired, sensitive_features=frame[["Gender", "Ethnicity"]], exclude={"Ethnicity": ["Black"]}
    )
    remarks = summary_of(tmp_path, report).set_index(["table", "race"]).remarks
    assert dict(remarks)["Race/ethnicity", "Black"].endswith("The law allows that only under 2%.")


@pytest.mark.parametrize(
    ("report", "message"),
    [
        (lambda: audit_frame(people().rename(columns={"race": "q2"}), ["sex", "q2"]), "Say which is the race"),
        (lambda: audit_frame(people(), sample_weight=np.linspace(1, 2, 600)), "the law counts individuals"),
        (lambda: case("estimated"), "each applicant's own"),
        (lambda: case("pay"), "not of who is selected"),
    ],
)
def test_an_audit_that_the_law_does_not_take_is_refused(tmp_path, report, message):
    with pytest.raises(InputError, match=message):
        report().save(tmp_path / "summary.html", "ll144")
    assert list(tmp_path.iterdir()) == []


def test_rejections_are_not_taken_for_selections(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    applicants().rename(columns={"hired": "rejected"}).to_csv("p.csv", index=False)
    evenhand(
        "eval", "--pred", "p.csv", "--decision", "rejected", "--sensitive", "Gender", "Ethnicity", "--report", "r.json"
    )
    assert "being rejected sounds like a harm" in capsys.readouterr().err
    assert evenhand("report", "r.json", "--ll144", "s.csv") == 2


def test_attributes_can_be_named(tmp_path):
    report = audit_frame(people().rename(columns={"sex": "q1", "race": "q2"}), ["q2", "q1"])
    assert list(summary_of(tmp_path, report, sex="q1", race="Q2").sex[:2]) == ["F", "M"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CASES, "the most"])
def test_a_memo_prints_on_two_pages(browser, tmp_path, name):
    byline = BYLINE
    if name == "the most":
        frame = named(AWKWARD)
        rules = [
            f"{metric}=0.01" for metric in ("fpr", "tpr", "auc", "accuracy", "precision", "bpsn_auc", "fnr", "tnr")
        ]
        report = audit_frame(frame, require=rules, against={"y_score": frame.y_score**2}, min_size=160)
        notes = [row_numbers_repeat(f"A long name of column {number}. " * 20) for number in range(9)]
        report["notes"].extend(notes)
        report["notices"].extend(as_stored(notes))
        byline = BYLINE | {"model": "Screener 3 " * 10, "author": "Risk team " * 12}
    else:
        report = case(name)
    report.save(tmp_path / "memo.html", "memo", **byline)
    with opened(browser, (tmp_path / "memo.html").read_text()) as page:
        for paper in ("A4", "Letter"):
            sheets = printed_pages(page, paper)
            assert len(sheets) <= 2
    wanted = (*BYLINE.values(), f"{report['rows']:,} rows", "Conclusion", "Alternatives tried", "not legal advice")
    assert all(part in " ".join(sheets) for part in wanted)


@pytest.mark.slow
@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("form", ["memo", "ll144"])
def test_the_documents_are_accessible_and_fit_the_screen(browser, tmp_path, form, screen):
    report = audit_frame(named(AWKWARD), require=FOUR_FIFTHS, against={"y_score": named(AWKWARD).y_score ** 2})
    report.save(tmp_path / "page.html", form, **BYLINE)
    with opened(browser, (tmp_path / "page.html").read_text(), screen) as page:
        assert violations(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen][0]
        assert page.locator("script").count() == 0


def test_names_stay_text_in_the_card(tmp_path):
    names = ["a | b", "<img src=x>", "*bold*", "[link](x)", "# one", "`code`", "_em_", "1. two", "line\nbreak"]
    audit_frame(named(names), ["race"], require=FOUR_FIFTHS).save(tmp_path / "card.md", model="<b>**x**</b>")
    tokens = MarkdownIt().enable("table").parse((tmp_path / "card.md").read_text())
    inline = [token for token in tokens if token.type == "inline"]
    assert {child.type for token in inline for child in token.children} == {"text", "strong_open", "strong_close"}
    texts = ["".join(child.content for child in token.children) for token in inline]
    assert "Model card: <b>**x**</b>" in texts
    assert all(any(text.endswith(name) for text in texts) for name in names[:-1])


@pytest.mark.parametrize(("old", "new"), [('"fail"', '"pass"'), ('"Women"', '"women"'), ('>=0.8"', '>=high"')])
def test_an_edited_report_gives_no_memo(tmp_path, capsys, old, new):
    case("fail").save(tmp_path / "r.json")
    (tmp_path / "r.json").write_text((tmp_path / "r.json").read_text().replace(old, new, 1))
    assert evenhand("report", tmp_path / "r.json", "--memo", tmp_path / "memo.html") == 2
    assert "damaged, or was edited" in capsys.readouterr().err


def test_the_command_writes_every_document_and_exits_with_the_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    audit_frame(people(3000), require=FOUR_FIFTHS).save("r.json")
    documents = ["--memo", "memo.html", "--card", "card.md", "--ll144", "s.html", "s.csv", "--html", "page.html"]
    for _ in range(2):
        assert evenhand("report", "r.json", *documents, "--markdown") == 1
    assert capsys.readouterr().out.startswith("## Audit\n\n**Fail: a requirement is not met.**")

    with (tmp_path / "card.md").open("a") as card:
        card.write("## Intended use\n")
    for wrong, message in [
        (["--card", "card.md"], "it was edited"),
        (["--memo", "page.html"], "an output of another kind"),
        (["--memo", "memo.pdf"], "End its name in .html"),
        (["--memo", "m.html", "--date", "3/4/25"], "year-month-day"),
        (["--author", "Risk team"], "Name one"),
    ]:
        assert evenhand("report", "r.json", *wrong) == 2
        assert message in capsys.readouterr().err
    assert (evenhand("report"), "no params.yaml here" in capsys.readouterr().err) == (2, True)


def test_a_note_that_bears_on_the_verdict_is_never_cut(tmp_path):
    report = audit_frame(people(), require="impact_ratio>=0.5")
    notes = [*(row_numbers_repeat(f"column {number}") for number in range(9)), feature_may_leak_label("paid_off", 0.99)]
    report["notes"].extend(notes)
    report["notices"].extend(as_stored(notes))
    report.save(tmp_path / "card.md", "card")
    card = (tmp_path / "card.md").read_text()
    assert card.index("may leak the label") < card.index("Who is harmed") < card.index("5 more notes")
