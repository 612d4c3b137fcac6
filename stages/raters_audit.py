"""Audit the raters: who disagrees, who is overruled, and who leans."""

from evenhand.core.console import run_and_exit, show_notes
from evenhand.core.params import load_track
from evenhand.core.tracks import DATA, RATERS
from evenhand.data.spec import SPEC_FILE
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs, named_inputs
from evenhand.raters.params import RatersParams, audit_data_set, read_data_set


@worded_for("file")
def main() -> None:
    declare_inputs("raters_audit")
    params, seed = load_track(RatersParams, RATERS.name)
    data = read_data_set(DATA / params.dataset)
    show_notes(data.about["notes"])
    inputs = [DATA / params.dataset / SPEC_FILE, *named_inputs("raters_audit")]
    audit_data_set(data, params, seed).made_from(inputs).save()


if __name__ == "__main__":
    run_and_exit(main)
