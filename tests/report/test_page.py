"""The page in a real browser, and users' text in every output."""

import pandas as pd
import pytest
from matplotlib.text import Text

from evenhand.report.figures import slices_figure, styled
from tests.helpers import audit_frame, evenhand, said, selections
from tests.report.browsing import (
    SCREENS,
    broken_words,
    check_first_screen,
    keys_in_sentences,
    opened,
    printed_pages,
    unfold,
    violations,
)
from tests.report.cases import AWKWARD, CASES, ORDINARY, case, compared, named

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("name", ORDINARY)
def test_the_first_screen_decides_without_javascript(browser, name, screen):
    report = case(name)
    with opened(browser, report.to_html(), screen, java_script_enabled=False) as page:
        # No finding is cut, and a comparison over so many slices has more of them.
        check_first_screen(page, 180 if name in ("60 slices", "500 slices") else 150)
        assert page.inner_text(".headline").lower().startswith(report["verdict"] or "no verdict")
        assert page.locator("#first-screen .picture").count() == (name not in ("no labels", "one group"))


@pytest.mark.parametrize("name", CASES)
def test_the_unfolded_page_fits_a_screen_a_phone_and_paper(browser, name):
    report = case(name)
    with opened(browser, report.to_html()) as page:
        unfold(page)
        assert not {"None", "nan", "inf"} & set(page.inner_text("body").split() + str(report).split())
        if name in ORDINARY:
            assert keys_in_sentences(page) == set()
        if name != "500 slices":
            assert page.evaluate(
                "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth + 1)"
            )
        for media, width in (("screen", 1280), ("screen", 390), ("print", 688)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") <= width or (
                media == "print" and name == "500 slices"
            )
            assert broken_words(page) == []


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("name", ["pass", "undecided", "adjusted pay", "funnel", "3 slices", "alarm", "searched"])
def test_an_accessibility_checker_finds_nothing(browser, name, screen):
    with opened(browser, case(name).to_html(), screen) as page:
        assert violations(page) == []
        unfold(page)
        assert violations(page) == []


@pytest.mark.parametrize("name", ["fail", "harmful", "funnel", "500 slices"])
def test_it_prints_on_two_pages_at_most_and_the_first_decides(browser, name):
    with opened(browser, case(name).to_html()) as page:
        first, *others = printed_pages(page)
    assert len(others) <= 1
    assert all(part in first for part in ("Fail:", "Who is harmed", "costs", "What to do"))


def test_five_hundred_slices_stay_small_and_can_be_sorted_and_filtered(browser):
    report = case("500 slices")
    html = report.to_html()
    assert len(report["slices"]) > 500
    assert len(html.encode()) < 3_000_000
    with opened(browser, html) as page:
        page.get_by_role("link", name="Each group").click()
        plot = page.locator(".plot").first
        names = plot.locator("tbody").nth(2).locator("th[scope=row]:visible")
        assert names.count() == 500

        crossed = [one for one in report["slices"] if len(one["slice"]) == 2]
        highest = max(crossed, key=lambda one: one["metrics"]["fpr"]["value"])
        for _ in range(2):
            plot.get_by_role("button", name="Before and after").click()
        assert names.first.inner_text().startswith(" × ".join(highest["slice"].values()))
        assert plot.locator("th[aria-sort=descending]").count() == 1

        page.get_by_label("Filter the rows").first.fill("district 24 trade 19")
        assert [text.split("\n")[0] for text in names.all_inner_texts()] == ["District 24 × Trade 19"]
        assert page.locator("output").first.inner_text() == "1 of 545 rows"


def test_without_javascript_the_contents_open_a_section_and_every_row_is_there(browser):
    with opened(browser, case("60 slices").to_html(), java_script_enabled=False) as page:
        rows = page.locator(".plot").first.locator("th[scope=row]:visible")
        assert rows.count() == 0
        page.get_by_role("link", name="Each group").click()
        assert rows.count() == len(case("60 slices")["slices"])
        assert page.locator("input, button").count() == 0


def test_a_dot_stands_at_its_value_on_the_axis(browser):
    def middle(element):
        box = element.bounding_box()
        return box["x"] + box["width"] / 2

    with opened(browser, audit_frame(selections(a=(30, 100), b=(60, 100)), ["group"]).to_html()) as page:
        unfold(page)
        plot = page.locator(".plot").first
        for dot, value in zip(plot.locator("circle").all(), ("0.3", "0.6"), strict=True):
            assert middle(dot) == pytest.approx(middle(plot.locator("text", has_text=value)), abs=1.5)


def test_the_bars_and_the_limit_are_to_scale(browser):
    with opened(browser, case("fail").to_html()) as page:
        women, others, men = (bar.bounding_box() for bar in page.locator(".lane .is").all())
        limit = page.locator(".lane .limit").first.bounding_box()["x"] - men["x"]
    assert [women["width"], others["width"], limit] == pytest.approx(
        [men["width"] * share for share in (0.5, 0.75, 0.8)], abs=1
    )


def test_names_stay_text_in_the_page(browser):
    with opened(browser, case("awkward names").to_html(), bypass_csp=True) as page:
        assert (page.title(), page.locator("script:not([type=module])").count()) == ("Fairness report", 0)
        assert set(AWKWARD) <= set(page.locator("bdi").all_text_contents())


def test_names_stay_text_in_the_terminal_and_the_export(tmp_path, capsys):
    named([*AWKWARD[1:5], "<script>", "\x1b[2Jgone"]).to_csv(tmp_path / "p.csv", index=False)
    assert evenhand("eval", "--pred", tmp_path / "p.csv", "--sensitive", "race", "--export", tmp_path / "e.csv") == 0
    printed = capsys.readouterr().out
    assert "\x1b" not in printed
    assert all(name in printed for name in ("<script>", "$x_1$", "=1+1", "[bold", "{{ 7*7 }}"))
    assert "'=1+1" in set(pd.read_csv(tmp_path / "e.csv")["slice"])


@pytest.mark.filterwarnings("ignore:Glyph|Matplotlib currently")
def test_names_stay_text_in_figures():
    with styled([]):
        report = compared(named(AWKWARD), "race")
        figure = slices_figure(report, {"baseline": report["against"], "repaired": report}, ["auc", "fpr"])
        figure.draw_without_rendering()
    assert {"$x_1$", "$\\broken{$"} <= {text.get_text() for text in figure.findobj(Text) if not text.get_parse_math()}


def test_the_opening_names_the_surely_worst_off_and_follows_the_favourable_decision():
    frame = selections(Ants=(600, 1000), Bees=(300, 1000), Cats=(0, 2))
    text = audit_frame(frame, ["group"]).to_html()
    assert "Bees is worse off, at 30.0% against 60.0% for Ants" in text
    assert "Cats looks worst, at 0.0%, but is less sure with 2 rows" in text
    assert "Ants: 60.0% were flagged, against 30.0% for Bees" in said(audit_frame(frame, ["group"], favourable=0))


def test_a_comparison_names_the_sure_change_and_the_gaps_that_widened():
    frame = named([f"district {index}" for index in range(30)])
    report = compared(frame, "sex", "race")
    text = " ".join(str(report).split())
    assert "false positive rate by sex went from 8.1 to 24.3 points, more than chance explains" in text
    assert "false positive rate (+" in text.split("Gaps that got wider")[1]
    assert [entry["slice"]["race"] for entry in report["slices"][2:5]] == ["district 0", "district 1", "district 2"]


def test_a_filter_matches_any_part_of_a_name(browser):
    names = ["Non-Hispanic White", "Señor (retired)", *(f"district {index}" for index in range(20))]
    with opened(browser, audit_frame(named(names), ["race"]).to_html()) as page:
        unfold(page)
        for query, found in (("spanic", names[0]), ("RETIRED senor", names[1])):
            page.get_by_label("Filter the rows").first.fill(query)
            assert page.locator(".plot").first.locator("th[scope=row]:visible bdi").all_inner_texts() == [found]


@pytest.mark.parametrize("screen", SCREENS)
def test_the_contents_follow_the_brief_at_once(browser, screen):
    with opened(browser, case("pass").to_html(), screen) as page:
        brief, contents = (page.locator(one).bounding_box() for one in ("#first-screen .brief", "nav"))
    assert contents["y"] - brief["y"] - brief["height"] < 50


def test_long_names_stay_apart_in_a_figure():
    names = [f"{'Regional office of the department for long names ' * 2}{number}" for number in range(3)]
    report = audit_frame(named(names), ["race"])
    assert len({one.get_text() for one in report.plot("fpr").axes[0].get_yticklabels()}) == 3
