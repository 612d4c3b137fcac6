"""Search for a fairer model, by learned sample weights or a repair, and store the one that is chosen."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import computing_as_set, load_track
from evenhand.core.storage import checkpoint_of, output_folder
from evenhand.core.tracks import TABULAR
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage
from evenhand.tabular.settings import TabularParams
from evenhand.tabular.workflow import make_trainer, train_fairer


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_reweigh")
    params, seed = load_track(TabularParams, "tabular")
    out = TABULAR.models / "reweighted"
    dataset = load_prepared(TABULAR, params.dataset)
    with computing_as_set(), output_folder(out) as folder:
        train_fairer(make_trainer(dataset, params.for_training(), seed), folder, checkpoint_of(out))
    record_lineage("tabular_reweigh")


if __name__ == "__main__":
    run_and_exit(main)
