"""Reports and results of earlier releases are brought up to date as they load, and keep all that they said."""

import json
import zipfile
from pathlib import Path

import pytest

from evenhand import InputError, audit, load_report
from evenhand.report.migrate import load_results
from evenhand.report.section import section_of
from tests.helpers import people, said

STORED = Path(__file__).parent
REPORTS = sorted(STORED.glob("*/report.json"))


def changed(old, new, place=""):
    """Where `new` lacks or alters something of `old`."""
    if isinstance(old, dict):
        return [at for key, one in old.items() for at in changed(one, new.get(key, "absent"), f"{place}/{key}")]
    if isinstance(old, list):
        return [at for pair in zip(old, new, strict=True) for at in changed(*pair, place)]
    return [] if old == new else [place]


def results_file(track, folder):
    with zipfile.ZipFile(STORED / "project_format1.zip") as project:
        return Path(project.extract(f"plots/{track}/results.json", folder))


def edited(path, folder, edit):
    stored = json.loads(path.read_text())
    edit(stored)
    (folder / "edited.json").write_text(json.dumps(stored))
    return folder / "edited.json"


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.parent.name)
def test_a_report_keeps_all_that_it_said_and_is_upgraded_once(path, tmp_path):
    stored, report = json.loads(path.read_text()), load_report(path)
    assert changed(stored, report) == []
    assert f"{stored['verdict'].capitalize()}: " in said(report)
    report.save(tmp_path / "memo.html", form="memo")
    report.save(tmp_path / "again.json")
    assert load_report(tmp_path / "again.json") == report


@pytest.mark.parametrize("track", ["tabular", "recommend", "text", "simulate"])
def test_results_keep_all_that_they_said(track, tmp_path):
    path = results_file(track, tmp_path)
    stored, results = json.loads(path.read_text())["details"], load_results(path)
    assert changed(stored, results.details) == []
    assert section_of(results).brief().verdict == stored.get("audit", {}).get("verdict")


def test_a_new_report_needs_no_upgrade(tmp_path):
    rows = people()
    report = audit(rows.y_true, rows.y_pred, sensitive_features=rows.sex, adjust_for=rows[["race"]], require="fpr=0.1")
    report.save(tmp_path / "new.json")
    assert load_report(tmp_path / "new.json") == json.loads((tmp_path / "new.json").read_text())


def test_an_old_adjusted_gap_is_known_to_be_by_a_line():
    assert load_report(STORED / "numbers/report.json")["adjustment"] == "line"


def test_an_old_rule_on_one_attribute_is_not_taken_to_cover_another(tmp_path):
    path = edited(STORED / "format1/report.json", tmp_path, lambda report: report["sensitive"].append("age"))
    assert load_report(path)["requirements"][0]["attributes_not_judged"] == ["age"]


def test_an_old_note_has_no_kind_and_so_is_in_the_memo(tmp_path):
    path = edited(STORED / "format1/report.json", tmp_path, lambda report: report["notes"].append("half is missing."))
    load_report(path).save(tmp_path / "memo.html", form="memo")
    assert "On the data: half is missing." in (tmp_path / "memo.html").read_text()


@pytest.mark.parametrize("key", ["sensitive", "selected", "overall"])
def test_an_old_report_that_lacks_more_is_refused(key, tmp_path):
    with pytest.raises(InputError, match="is damaged"):
        load_report(edited(STORED / "format1/report.json", tmp_path, lambda report: report.pop(key)))


def test_old_results_that_lack_more_are_refused(tmp_path):
    path = edited(results_file("text", tmp_path), tmp_path, lambda one: one["details"]["audit"].pop("requirements"))
    with pytest.raises(InputError, match="is damaged"):
        load_results(path)
