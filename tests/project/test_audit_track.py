"""The audit track gives what `eval` gives, and misses no rows that are added."""

import json
import re
import shlex
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dvc.utils.hydra import apply_overrides

from benchmarks.populations import FLAWS
from evenhand.core import config
from evenhand.core.options import options_of
from evenhand.fairness.spec import AuditSpec
from evenhand.project.init import plan
from evenhand.project.init.repository import Repository
from tests.helpers import ROOT, evenhand, people, training_config
from tests.project.driver import Project
from tests.report.brief.test_choices import audit_command

pytestmark = pytest.mark.slow

RULE = "--sensitive sex --favourable 1 --require impact_ratio>=0.8"
MONTHS = f"--total applied --selected approved --period month {RULE}"
RESULTS, METRICS = Path("plots/audit/results.json"), Path("metrics/validation/audit.json")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A folder with some files, in which `init` makes no slow calls."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Repository, "set_up", lambda self, data: [])
    monkeypatch.setattr(Repository, "commit", lambda self, paths: True)
    monkeypatch.setattr(plan, "environment_files", lambda *_: {})
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    rows = people(2000).assign(age=np.arange(2000) % 60, chance=np.random.default_rng(0).beta(0.3, 0.3, 2000))
    rows = rows.assign(
        rest=1 - rows.chance,
        debt=rows.y_score.round(1),
        when=np.resize(["2024-01-05", "2024-02-05", "2024-03-05"], 2000),
    )
    rows.to_csv("rows.csv", index=False)
    return rows


def init(csv, options, track="audit"):
    return evenhand("init", "p", "--track", *track.split(), "--csv", csv, *shlex.split(options))


def audited():
    with chdir("p"):
        assert evenhand("stage", "audit") == 0
        return json.loads(RESULTS.read_text())["details"]["audit"]


def assert_is_as_eval(csv, options):
    """Notes name files and settings in their caller's terms, so they are compared by kind."""
    status = evenhand("eval", "--pred", csv, *shlex.split(options), "--report", "report.json")
    assert init(csv, options) == 0
    reports = [json.loads(Path("report.json").read_text()), audited()]
    for report in reports:
        provenance = report.pop("provenance")
        report["provenance"] = provenance["parameters"], set(provenance["files"].values())
        report["notices"] = [one["kind"] for one in report["notices"]]
        for judged in (report, *report["requirements"]):
            judged["doubts"] = len(judged["doubts"])
        report["notes"] = len(report["notes"])
    assert reports[0] == reports[1]
    with chdir("p"):
        assert evenhand("report", "--memo", "memo.html", "--card", "card.md") == status
        for page in ("memo.html", "card.md", "plots/audit/report.html"):
            assert not re.search("test row|validation|training|trained on", Path(page).read_text())


@pytest.mark.parametrize(
    ("csv", "options"),
    [
        ("months.csv", MONTHS),
        ("admissions.csv", f"--total applied --selected admitted --within department {RULE}"),
        ("funnel.csv", f"--total applied --stages screened interviewed hired {RULE}"),
        ("vacancies.csv", f"--query vacancy --score score --label fit --top-k 5 {RULE}"),
        ("staff.csv", "--task regression --label salary --sensitive sex --favourable high --adjust-for grade years"),
        ("rows.csv", f"--estimated group A=chance B=rest --trust-estimates {RULE}"),
        ("rows.csv", f"{RULE} --sensitive race age --bins age=30 --merge race:d=a,b --exclude race=c --filter age>=9"),
        ("rows.csv", "--sensitive sex --search age race --metric brier --reference sex=M --period when --every year"),
    ],
)
def test_its_result_is_that_of_eval(csv, options, here):
    assert_is_as_eval(csv, options)


def test_matched_cases_are_audited_and_their_flip_rate_is_a_metric(here):
    here.assign(cv=here.index // 4, name=here.sex + here.race).to_csv("cvs.csv", index=False)
    assert_is_as_eval("cvs.csv", f"{RULE} flip_rate=0.05 --match cv")
    assert '"flip_rate_verdict": "fail"' in (Path("p") / METRICS).read_text()


def test_with_a_groups_file_an_earlier_model_and_a_metric_of_ones_own(here):
    here.assign(y_pred=here.y_score > 0.6).to_csv("earlier.csv", index=False)
    Path("asked").mkdir()
    Path("asked/my_hits.py").write_text("def hits(y_true, y_pred):\n    return float((y_true == y_pred).mean())\n")
    rules = "[my_hits.hits=0.2, {rule: fpr=0.3, attributes: sex}]"
    Path("asked/groups.yaml").write_text(f"sensitive: sex\ngroups: {{old: {{age: {{min: 40}}}}}}\nrequire: {rules}")
    assert_is_as_eval("rows.csv", "--groups asked/groups.yaml --against earlier.csv")
    sys.modules.pop("my_hits", None)
    deps = config.read_mapping(Path("p/dvc.yaml"))["stages"]["audit"]["deps"]
    assert deps == ["${audit.data}", "data/rows_earlier", "my_hits.py"]


def test_with_groups_side_by_side_in_a_file_that_needs_reading_options(here):
    Path("wide.txt").write_bytes(
        "% note\njob|men_all|men_in|women_all|women_in\nCafé|300|150|200|70\n".encode("cp1252")
    )
    reading = "--comment % --delimiter | --encoding cp1252"
    assert_is_as_eval("wide.txt", f"--total men_all women_all --selected men_in women_in {reading} {RULE}")


def test_with_a_folder_of_partitions(here):
    here.drop(columns="when").assign(month=here.when.str[:7]).to_parquet("parts", partition_cols=["month"])
    assert_is_as_eval("parts", f"--period month {RULE}")


def test_a_models_predictions_keep_what_its_files_say(here, tmp_path):
    assert evenhand("train", "--config", training_config(tmp_path, {"favourable": 0}), "--out", "model") == 0
    assert init("model/preds.csv", "--sensitive sex") == 0
    assert audited()["favourable"] == 0
    shutil.copy("model/preds.csv", "p/data/preds/more.csv")
    with chdir("p"):
        assert evenhand("stage", "audit") == 2


@pytest.mark.parametrize(
    "flaw",
    [
        *("which decision is good", "which column decides", "unused weights", "codes among amounts"),
        *("people who recur", "totals among the rows", "estimates with no true values"),
    ],
)
def test_a_random_audit_is_evals_and_its_advice_runs_in_the_project(flaw, here, capsys):
    _, _, csv, *options = audit_command(list(FLAWS).index(flaw), rows=1500)
    assert_is_as_eval(csv, shlex.join(options))
    advice = capsys.readouterr().out.rpartition("What to do:")[2].replace("\\\n", "")
    with chdir("p"):
        params, before = Path("params.yaml").read_text(), RESULTS.read_text()
        for program, *words in map(shlex.split, re.findall(r"(?m)^    ((?:dvc exp|evenhand) .*)", advice)):
            if program == "dvc":
                apply_overrides("params.yaml", words[3::2])
                words = ["stage", "audit"]
            assert evenhand(*words) in (0, 1, 3), capsys.readouterr().err
            assert program == "evenhand" or RESULTS.read_text() != before
            Path("params.yaml").write_text(params)


def test_every_option_is_a_key_that_dvc_can_set(here):
    assert init("rows.csv", RULE) == 0
    assert config.read_mapping(Path("p/params.yaml"))["audit"].keys() == {"data", "against", *options_of(AuditSpec)}
    apply_overrides("p/params.yaml", ["audit.within=race", "+audit.min_size=5", "audit.filter={age:{min:30}}"])
    audit = audited()
    assert (audit["rows"], len(audit["strata"])) == ((here.age >= 30).sum(), 3)


def test_the_memo_lists_the_other_questions_that_were_asked_but_not_earlier_months(here):
    months = pd.read_csv("months.csv")
    months.head(52).to_csv("past.csv", index=False)
    assert (init("past.csv", MONTHS), audited()["alarm"]) == (0, "2025-01")
    months.tail(2).to_csv("p/data/past/next.csv", index=False)
    audited()
    apply_overrides("p/params.yaml", ['audit.require=["impact_ratio>=0.5"]'])
    with chdir("p"):
        assert evenhand("report", "--card", "card.md") == 2
    assert audited()["verdict"] == "pass"
    with chdir("p"):
        assert evenhand("report", "--card", "card.md", "--ll144", "law.csv", "--race", "none") == 0
        assert (
            "1 other audit under other settings or on other rows. 1 of those gave no pass"
            in Path("card.md").read_text()
        )
        assert "27023" in Path("law.csv").read_text().replace(",", "")


def test_each_option_goes_to_its_place_in_a_track_that_trains(here):
    options = "--label y_true --drop y_pred y_score --filter age>=9 --decision-names in out --approval-rate 0.4"
    options += " --within race --period when --estimated group A=chance B=rest --exclude sex=M --min-size 5"
    assert init("rows.csv", f"{RULE} {options}", "tabular") == 0
    data, params = (config.read_mapping(Path("p", name)) for name in ("data/rows/dataset.yaml", "params.yaml"))
    assert (data["filter"], data["decision_names"]) == ({"age": {"min": 9}}, ["in", "out"])
    assert {"when", "chance", "rest"} <= set(data["drop"])
    assert params["tabular"]["decision"]["approval_rate"] == 0.4
    assert {key: value for key, value in params["tabular"]["audit"].items() if value is not None} == {
        "require": ["impact_ratio>=0.8"],
        "within": ["race"],
        "period": "when",
        "estimated": {"group": {"A": ["chance"], "B": ["rest"]}},
        "exclude": {"sex": ["M"]},
        "min_size": 5,
    }


def test_the_text_track_keeps_its_threshold_under_its_audit(here):
    options = "--text text --label label --positive positive --threshold 0.7 --min-size 5"
    assert init(ROOT / "data/demo_appraisals/appraisals.csv", options, "text") == 0
    audit = config.read_mapping(Path("p/params.yaml"))["text"]["audit"]
    assert (audit["threshold"], audit["min_size"], "filter" in audit) == (0.7, 5, False)


@pytest.mark.parametrize(
    ("track", "options", "message"),
    [
        ("audit", "--date when", "give --period"),
        ("audit", "--within nowhere", "no column 'nowhere'"),
        ("tabular", "--label y_true --within nowhere", "no column 'nowhere'"),
        ("tabular", "--label y_true --exclude sex=X", "no value 'X'"),
        ("tabular", "--label y_true --count age", "--track audit"),
        ("tabular", "--label y_true --against rows.csv", "for the audit track"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(track, options, message, here, capsys):
    assert (init("rows.csv", f"{RULE} {options}", track), Path("p").exists()) == (2, False)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("place", ["p/data/past/new.csv", "p/data/new.csv", "past/new.csv", "past/old.csv"])
def test_no_pass_stands_while_rows_are_left_out(place, here, capsys):
    """Wherever they are put: in the project's folder, beside it, or in the folder that `init` was given."""
    months = pd.read_csv("months.csv")
    Path("past").mkdir()
    months.head(48).to_csv("past/old.csv", index=False)
    assert (init("past", MONTHS), audited()["verdict"]) == (0, "pass")
    (months if "old" in place else months.tail(6)).to_csv(place, index=False)
    with chdir("p"):
        capsys.readouterr()
        assert (evenhand("report", "--memo", "memo.html"), Path("memo.html").exists()) == (2, False)
        advice = capsys.readouterr().out.split("up to date.")[1].replace("\\\n", "")
        for command in advice.split("&&")[:-1]:
            program, _, source, target = shlex.split(command)
            {"cp": shutil.copy, "mv": shutil.move}[program](source, target)
        assert (evenhand("stage", "audit"), evenhand("report")) == (0, 1)


def test_a_monitor_with_dvc_from_its_first_file_to_an_alarm_in_a_clone(tmp_path):
    months = pd.read_csv(ROOT / "examples/months.csv")
    months.head(46).to_csv(tmp_path / "past.csv", index=False)
    outside, project, clone = (Project(tmp_path / name) for name in ("", "p", "clone"))
    outside.run("evenhand", "init", "p", "--track", "audit", "--csv", "past.csv", *MONTHS.split())
    project.set({"gate": True})
    months[46:48].to_csv(project.folder / "data/past/past.csv", index=False, header=False, mode="a")
    assert project.repro() == ["audit", "report", "gate"]
    silent = {"impact_ratio_verdict": "pass", "alarm": False, "latest_period": "2024-12"}
    assert project.read(METRICS).items() >= silent.items()
    project.run("sh", "-ec", "dvc remote add -d store ../store; dvc push; git add .; git commit -m Audit")
    assert "csv" not in project.run("git", "ls-files")

    outside.run("git", "clone", "p", "clone")
    (clone.folder / "data/past").mkdir()
    months.tail(6).to_csv(clone.folder / "data/past/2025.csv", index=False)
    printed = clone.run("dvc", "repro", status=255).partition("earlier rows are missing")[2]
    adding = (
        f"cp data/past/2025.csv ..; {re.findall('`(.*?)`', ' '.join(printed.split()))[0]}; mv ../2025.csv data/past"
    )
    clone.run("sh", "-ec", adding)
    printed = clone.run("dvc", "repro", status=255)
    assert ("failed to reproduce 'gate'" in printed, "The alarm rang in 2025-01" in printed) == (True, True)
    last = months.tail(2).set_index("sex")
    rates = last.approved / last.applied
    metrics = clone.read(METRICS)
    assert (metrics["alarm"], metrics["alarm_period"]) == (True, "2025-01")
    assert metrics["impact_ratio_latest"] == pytest.approx(rates.min() / rates.max(), abs=1e-5)
    (plot,) = json.loads(clone.run("dvc", "plots", "show", "--json"))["data"]["Audit over time"]
    assert [point["period"] for point in plot["content"]["data"]["values"]] == list(months.month.unique())
