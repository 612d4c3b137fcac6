"""Fine-tune an ordinary classifier."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.storage import checkpoint_of, output_folder
from evenhand.core.tracks import TEXT
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage
from evenhand.text.dataset import load_texts
from evenhand.text.settings import TextParams
from evenhand.text.workflow import train_baseline


@worded_for("file")
def main() -> None:
    declare_inputs("text_baseline")
    params, seed = load_track(TextParams, "text")
    out = TEXT.models / "baseline"
    with output_folder(out) as folder:
        train_baseline(load_texts(params.dataset), params, seed, folder, checkpoint_of(out))
    record_lineage("text_baseline")


if __name__ == "__main__":
    run_and_exit(main)
