"""Audit the language model's answers, before and after its fix."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.tracks import LLM
from evenhand.data.dataset import load_prepared
from evenhand.llm.evaluation import evaluate
from evenhand.llm.fixes.record import read_fix
from evenhand.llm.settings import LlmParams
from evenhand.llm.workflow import ANSWERS_FILE, read_answers
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.holdout import Evaluation


@worded_for("file")
def main() -> None:
    declare_inputs("llm_evaluate")
    params, seed = load_track(LlmParams, LLM.name)
    cases, folder = load_prepared(LLM, params.dataset), LLM.models / "debiased"
    fix, answered = read_fix(folder)["fix"], read_answers(folder)
    Evaluation(
        LLM,
        params,
        seed,
        cases,
        evaluate=lambda settings, split: evaluate(cases, settings, seed, fix, answered, split),
        model=[folder / ANSWERS_FILE],
        made_from=[folder],
    ).run()


if __name__ == "__main__":
    run_and_exit(main)
