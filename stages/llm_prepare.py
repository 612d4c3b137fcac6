"""Read and split the cases, and make each one's variants."""

from evenhand.core.console import run_and_exit, show_notes
from evenhand.core.params import load_track
from evenhand.core.storage import output_folder
from evenhand.core.tracks import DATA, LLM
from evenhand.data.spec import load_spec
from evenhand.llm.cases import read_cases
from evenhand.llm.settings import CaseSpec, LlmParams
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage


@worded_for("file")
def main() -> None:
    declare_inputs("llm_prepare")
    params, seed = load_track(LlmParams, LLM.name)
    source = DATA / params.dataset
    cases = read_cases(load_spec(CaseSpec, source), source, params, seed, is_split=True)
    show_notes(cases.about["notes"])
    with output_folder(LLM.prepared) as folder:
        cases.save(folder)
    record_lineage("llm_prepare")


if __name__ == "__main__":
    run_and_exit(main)
