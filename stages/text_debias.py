"""Teach the classifier to give a text and its twin the same answer."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.storage import checkpoint_of, output_folder
from evenhand.core.tracks import TEXT
from evenhand.messages.notice import worded_for
from evenhand.project.staleness import record_lineage
from evenhand.text.dataset import load_texts
from evenhand.text.settings import TextParams
from evenhand.text.workflow import train_debiased


@worded_for("file")
def main() -> None:
    params, seed = load_track(TextParams, "text")
    out = TEXT.models / "debiased"
    with output_folder(out) as folder:
        train_debiased(load_texts(params.dataset), params, seed, TEXT.models / "baseline", folder, checkpoint_of(out))
    record_lineage("text_debias")


if __name__ == "__main__":
    run_and_exit(main)
