"""Compare the two classifiers' attention, and map the training rows."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.storage import checkpoint_of
from evenhand.core.tracks import TEXT
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.text.analysis import analyse
from evenhand.text.dataset import load_texts
from evenhand.text.settings import TextParams
from evenhand.text.workflow import load_trained


@worded_for("file")
def main() -> None:
    declare_inputs("text_analyze")
    params, seed = load_track(TextParams, "text")
    models = {name: load_trained(params.model, TEXT.models / name) for name in ("baseline", "debiased")}
    analyse(load_texts(params.dataset), params, seed, models, TEXT.plots, checkpoint_of(TEXT.models / "analysis"))


if __name__ == "__main__":
    run_and_exit(main)
