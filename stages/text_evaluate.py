"""Audit the baseline and the debiased classifier."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.tracks import TEXT, Ranked
from evenhand.messages.notice import worded_for
from evenhand.messages.texts import AGREEMENT
from evenhand.project.dependencies import declare_inputs
from evenhand.project.holdout import Evaluation
from evenhand.text.dataset import load_texts
from evenhand.text.evaluation import evaluate
from evenhand.text.scores import SCORES_FILE
from evenhand.text.settings import TextParams


@worded_for("file")
def main() -> None:
    declare_inputs("text_evaluate")
    params, seed = load_track(TextParams, "text")
    models = {name: TEXT.models / name for name in ("baseline", "debiased")}
    dataset = load_texts(params.dataset)
    Evaluation(
        TEXT,
        params,
        seed,
        dataset,
        evaluate=lambda settings, split: evaluate(dataset, settings, seed, models, split),
        model=[models["debiased"] / SCORES_FILE],
        made_from=list(models.values()),
        ranked=None if dataset.about["labels"] else Ranked("debiased", AGREEMENT, "flip_rate"),
    ).run()


if __name__ == "__main__":
    run_and_exit(main)
