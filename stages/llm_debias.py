"""Ask the language model, try each fix, and keep the best."""

import os
from pathlib import Path

from evenhand.core.console import run_and_exit
from evenhand.core.params import load_track
from evenhand.core.storage import checkpoint_of, output_folder
from evenhand.core.tracks import LLM
from evenhand.data.dataset import load_prepared
from evenhand.llm.models import cache
from evenhand.llm.settings import LlmParams
from evenhand.llm.workflow import Debiasing, write_answers
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage


@worded_for("file")
def main() -> None:
    declare_inputs("llm_debias")
    params, seed = load_track(LlmParams, LLM.name)
    cases, out = load_prepared(LLM, params.dataset), LLM.models / "debiased"
    # A queued experiment runs in a copy, and DVC_ROOT is then still the project, whose replies it can use.
    with output_folder(out) as folder, cache.opened(Path(os.environ.get("DVC_ROOT", ""), cache.CACHE_FOLDER)) as store:
        _, answered = Debiasing(cases, params, seed, store, checkpoint_of(out)).run(folder)
        write_answers(folder, answered)
    record_lineage("llm_debias")


if __name__ == "__main__":
    run_and_exit(main)
