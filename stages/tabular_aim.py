"""Write down the part of the audit that the search aims at, so that a change in the rest trains nothing again."""

from evenhand.core import storage
from evenhand.core.console import run_and_exit, show_notes
from evenhand.core.params import load_track
from evenhand.core.tracks import TABULAR
from evenhand.fairness.forecast import unforeseen
from evenhand.messages.notice import worded_for
from evenhand.mitigate.settings import REQUIREMENTS
from evenhand.tabular.settings import TabularParams


@worded_for("file")
def main() -> None:
    params, _ = load_track(TabularParams, "tabular")
    show_notes(unforeseen(params.audit) if params.reweigh.objective == REQUIREMENTS else [])
    aim = params.for_training().audit.model_dump(mode="json", exclude_defaults=True)
    storage.write_json(TABULAR.models / "aim.json", aim)


if __name__ == "__main__":
    run_and_exit(main)
