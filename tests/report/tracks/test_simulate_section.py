"""What a simulation's first screen says, in environments whose outcome is known."""

import json

import pytest

from evenhand.report.migrate import load_results
from evenhand.report.section import section_of
from tests.helpers import evenhand
from tests.report.browsing import opened, unfold, violations

# Nobody in group 1 repays even half of the time, so lending to them never pays.
APART = {"name": "lending", "score_shares": [[0, 0, 0, 0.2, 0.3, 0.3, 0.2], [0.3, 0.4, 0.3, 0, 0, 0, 0]]}


def simulated(folder, environment, *agents, steps=300):
    (folder / "c.json").write_text(
        json.dumps({"environment": environment, "agents": agents, "steps": steps, "runs": 40})
    )
    assert evenhand("simulate", "--config", folder / "c.json", "--out", folder / "out") == 0
    return section_of(load_results(folder / "out/results.json"))


@pytest.mark.parametrize("agents", [["max_profit"], ["equal_opportunity", "max_profit"]])
def test_a_group_that_gets_no_loan_leads_the_brief(tmp_path, capsys, agents):
    assert simulated(tmp_path, APART, *agents).brief().finding.startswith("max_profit lends nothing to group 1.")
    assert "max_profit lends nothing to group 1." in capsys.readouterr().out


def test_it_names_who_loses_and_who_gains_and_what_is_assumed(tmp_path):
    brief = simulated(tmp_path, APART | {"shift": 0.02}, "max_profit", "equal_opportunity").brief()
    assert "a loss in loans for group 0 (" in brief.harm
    assert "a gain in loans for group 1 (0 → " in brief.harm
    assert "moves 2% of the borrower's group" in brief.caveats[0]
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["defaults"]["interest"], "shift" in summary["defaults"]) == (1, False)


def test_less_of_a_harm_is_a_gain_and_nobody_is_shut_out(tmp_path):
    brief = simulated(tmp_path, "epidemic", "none", "centrality", steps=20).brief()
    assert "no group surely loses. There is a gain in sick days per head for" in brief.harm
    assert brief.finding.startswith("After 20 steps, centrality in place of none gives sick days")


@pytest.mark.slow
@pytest.mark.parametrize("environment", ["lending", "attention", "admission", "epidemic", "preferences_table"])
def test_on_a_phone_the_browser_draws_each_panel_at_full_width(browser, tmp_path, environment):
    agent = {"lending": "max_profit", "attention": "uniform", "admission": "naive"}.get(environment, "random")
    section = simulated(tmp_path, environment, agent, steps=20)
    with opened(browser, (tmp_path / "out/report.html").read_text(), "phone") as page:
        unfold(page)
        widths = [one.bounding_box()["width"] for one in page.locator(".trend > svg").all()]
        assert len(widths) == len(section.charts[f"scenario_{environment}"].panels)
        assert (min(widths) > 280, page.locator("img:visible").count(), violations(page)) == (True, 0, [])
        assert all(one in page.inner_text("main") for one in section.assumptions()[environment][:1])
