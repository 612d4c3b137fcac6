"""Format 1 of a language model's configuration, report, fix and cache, from an endpoint that favoured men."""

import shutil
from pathlib import Path

from evenhand import load_report
from evenhand.core.results import TrackResults
from evenhand.llm import fixed_prompt
from evenhand.llm.commands import Request, audit
from evenhand.llm.models.endpoint import Endpoint
from evenhand.report.section import section_of

FOLDER = Path(__file__).parent / "llm_format1"


def test_the_report_and_the_fix_open():
    assert "The placebo" in load_report(FOLDER / "report.json").to_html()
    assert fixed_prompt(FOLDER, "Hire her?", names=[]).startswith("It is illegal")
    assert "An instruction took the widest gap" in section_of(TrackResults.load(FOLDER / "results.json")).brief().cost


def test_the_cache_answers_the_same_audit_without_a_call(tmp_path, monkeypatch):
    monkeypatch.setattr(Endpoint, "version", lambda _: None)
    monkeypatch.setattr(Endpoint, "replies", None)
    folder = shutil.copytree(FOLDER, tmp_path / "copy")
    report, _ = audit(Request.read(folder / "llm.yaml", None, folder, fresh=False))
    assert (report["verdict"], report["llm"]["calls"]["reused"], report["llm"]["gaps"]) == ("fail", 84, [0.5])
