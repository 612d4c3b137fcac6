"""Search for a fairer model, by learned sample weights or a repair, and store the one that is chosen."""

from evenhand.core.console import run_and_exit
from evenhand.core.params import computing_as_set, load_track
from evenhand.core.storage import checkpoint_of, output_folder
from evenhand.core.tracks import TABULAR
from evenhand.data.dataset import load_prepared
from evenhand.messages.notice import worded_for
from evenhand.project.dependencies import declare_inputs
from evenhand.project.staleness import record_lineage
from evenhand.tabular.dataset import has_numeric_label
from evenhand.tabular.manifest import NO_MODEL_FILE
from evenhand.tabular.regression import leave_unmitigated
from evenhand.tabular.settings import TabularParams
from evenhand.tabular.workflow import Trainer, train_reweighted


@worded_for("file")
def main() -> None:
    declare_inputs("tabular_reweigh")
    params, seed = load_track(TabularParams, "tabular")
    out = TABULAR.models / "reweighted"
    dataset = load_prepared(TABULAR, params.dataset)
    with computing_as_set(), output_folder(out) as folder:
        if has_numeric_label(dataset):
            leave_unmitigated(folder / NO_MODEL_FILE)
        else:
            trainer = Trainer(dataset, params.for_training(), seed)
            train_reweighted(trainer, folder, checkpoint_of(out), opens_test_rows=False)
    record_lineage("tabular_reweigh")


if __name__ == "__main__":
    run_and_exit(main)
