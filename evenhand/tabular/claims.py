"""What `train`, `rl-train` and `repair` leave in a folder."""

from dataclasses import replace

from evenhand.core.model_store import MANIFEST_FILE, MODEL_FILE, PREDICTIONS_FILE
from evenhand.core.ownership import FolderKind
from evenhand.tabular.outputs import REPORT_FILE, SCORES_FILE, SEARCH_FILE, WEIGHTS_FILE

_MODEL = (MANIFEST_FILE, MODEL_FILE, PREDICTIONS_FILE)
# A trained model's preds.csv is its test, and goes with it. A repair's holds decisions on the user's own scores.
BASELINE_FOLDER = FolderKind("model", (*_MODEL, SCORES_FILE), rows=(PREDICTIONS_FILE, SCORES_FILE))
REWEIGHTED_FOLDER = replace(BASELINE_FOLDER, files=(*BASELINE_FOLDER.files, SEARCH_FILE, WEIGHTS_FILE))
REPAIR_FOLDER = FolderKind("repair", (*_MODEL, REPORT_FILE), rows=(PREDICTIONS_FILE,), are_decisions=True)
