"""scikit-learn objects on disk, without pickle."""

import io
import json
import pkgutil
import sys
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NotRequired

from evenhand.core import storage
from evenhand.core.errors import InputError, listing

# In format 2, rows that tie at the threshold may be chosen at random, which a reader of format 1 would ignore.
MODEL_FORMAT = 2
# The model takes the user's own columns, which a reader of format 2 would impute and pool.
OWN_MODEL_FORMAT = 3
# The model orders lists, whose rows a reader of format 3 would decide on one by one.
LISTS_FORMAT = 4
MANIFEST_FILE = "model.json"
MODEL_FILE = "model.skops"
PREDICTIONS_FILE = "preds.csv"
# Of the files in which users bring a fitted model.
MODEL_SUFFIXES = (".joblib", ".pkl", ".pickle", ".skops")

# Our classes that stored models name by a path that they have since left.
_MOVED = {
    "evenhand.data.new_rows._Input": "evenhand.data.features.new_rows._Input",
    "evenhand.data.ranges.Range": "evenhand.data.features.new_rows.Range",
    "evenhand.tabular.adjusted.Adjusted": "evenhand.mitigate.classification.rescaling.Adjusted",
    "evenhand.tabular.numbers.Numbers": "evenhand.mitigate.encoding.TableEncoder",
    "evenhand.tabular.repair.correction.Correction": "evenhand.mitigate.repair.correction.Correction",
    "evenhand.tabular.repair.groups.Guesser": "evenhand.mitigate.repair.correction.Guesser",
    "evenhand.tabular.repair.scores.Calibration": "evenhand.mitigate.repair.correction.Calibration",
    "evenhand.tabular.repair.scores.Repair": "evenhand.mitigate.repair.correction.Repair",
    "evenhand.tabular.repair.served.RepairInputs": "evenhand.tabular.repair.standalone.RepairInputs",
    "evenhand.tabular.repair.served.RepairedScores": "evenhand.tabular.repair.standalone.RepairedScores",
    "evenhand.tabular.rescaling.Rescaling": "evenhand.mitigate.classification.rescaling.Rescaling",
}
# Our own adjustments, and parts of scikit-learn's classifiers that skops does not trust by default. They hold data, or
# compute a score.
_TRUSTED = (
    "collections.OrderedDict",
    "evenhand.mitigate.classification.rescaling.Adjusted",
    "evenhand.mitigate.repair.correction.Correction",
    "evenhand.mitigate.repair.correction.Guesser",
    "evenhand.mitigate.repair.correction.Calibration",
    "evenhand.mitigate.repair.correction.Repair",
    "evenhand.mitigate.repair.correction.TableGuesser",
    "evenhand.mitigate.encoding.TableEncoder",
    "evenhand.mitigate.ranking.offsets.Offsets",
    "evenhand.mitigate.regression.shift.RepairedAmounts",
    "evenhand.mitigate.regression.shift.Shift",
    "evenhand.tabular.own.steps.OwnEncoder",
    "evenhand.tabular.own.steps.Given",
    "evenhand.tabular.repair.standalone.RepairInputs",
    "evenhand.tabular.repair.standalone.RepairedScores",
    "evenhand.mitigate.classification.rescaling.Rescaling",
    "functools.partial",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels.",
    "sklearn.metrics._classification.accuracy_score",
    "sklearn.metrics._classification.balanced_accuracy_score",
    "sklearn.metrics._classification.f1_score",
    "sklearn.metrics._classification.matthews_corrcoef",
    "sklearn.metrics._dist_metrics.",
    "sklearn.metrics._ranking.roc_auc_score",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    "sklearn.utils.validation.check_array",
)
# LightGBM's and XGBoost's models, as long as skops only fills in their data. Its other loaders would call the class or
# hand it out to be called, and a Booster's arguments can name files to open and machines to reach.
_TRUSTED_AS_DATA = {
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
    "xgboost.sklearn.XGBRFClassifier",
    "xgboost.sklearn.XGBRFRegressor",
}


class ModelRecord(storage.Versioned):
    """The keys of model.json that are read outside the tabular track, whose `Manifest` has the rest."""

    sha256: str
    inputs: NotRequired[dict[str, object]]
    threshold: NotRequired[float]


def save_model(folder: Path, model: Any, about: Mapping[str, object]) -> None:
    content = dump_estimator(model)
    storage.write_bytes(folder / MODEL_FILE, content)
    versions = storage.versions("scikit-learn", "skops", "numpy")
    manifest = {"format": MODEL_FORMAT, "sha256": storage.sha256(content), "versions": versions, **about}
    storage.write_json(folder / MANIFEST_FILE, manifest)


def read_manifest(folder: Path) -> ModelRecord:
    return storage.read_versioned(folder / MANIFEST_FILE, LISTS_FORMAT, ModelRecord)


def load_pipeline(folder: Path, *, trust: Iterable[str] = ()) -> Any:
    """What `save_model` stored. One with types that could run code loads only if `trust` names them."""
    manifest = read_manifest(folder)
    path = folder / MODEL_FILE
    storage.refuse_altered(path, manifest["sha256"], MANIFEST_FILE)
    return load_estimator(path, trust)


def load_own_model(folder: Path) -> Any:
    """For a stage, whose project has just trained the model with the very classes that it holds."""
    return load_pipeline(folder, trust=untrusted_types(folder / MODEL_FILE))


def load_estimator(path: Path, trust: Iterable[str] = ()) -> Any:
    needed = untrusted_types(path)
    trusted = {*trust, *_held_as_data(path)}
    unknown = [name for name in needed if name not in trusted and not _is_trusted(name)]
    if unknown:
        raise InputError(
            f"{path} holds types that loading would run: {listing(unknown, most=30)}. "
            "If you trust its source, name them in load_model(folder, trust=[...]) or with --trust."
        )
    try:
        return _import_skops().load(path, trusted=needed)
    except ModuleNotFoundError as error:
        raise InputError(f"{path} holds a model that needs {error.name}, which is not installed.") from None


def untrusted_types(path: Path) -> list[str]:
    """Those that skops does not trust by itself."""
    return _import_skops().get_untrusted_types(file=path)


def _held_as_data(path: Path) -> set[str]:
    otherwise = set()

    def look_at(node: dict[str, Any]) -> dict[str, Any]:
        name = f"{node.get('__module__')}.{node.get('__class__')}"
        if node.get("__loader__") != "ObjectNode":
            otherwise.add(name)
        # Old archives name a function here.
        otherwise.add(f"{node.get('module_path')}.{node.get('function')}")
        return node

    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("schema.json"), object_hook=look_at)
    return _TRUSTED_AS_DATA - otherwise


def _is_trusted(name: str) -> bool:
    name = _MOVED.get(name, name)
    return name in _TRUSTED or f"{name.rpartition('.')[0]}." in _TRUSTED


def follow_moved_classes() -> None:
    """Let skops and pickle find each moved class under the path that a stored model has for it.

    Both import that path and take no map of names, so it must be among the loaded modules.
    """
    for former in {path.rpartition(".")[0] for path in _MOVED}:
        sys.modules[former] = _FormerModule(former)


class _FormerModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if (path := _MOVED.get(f"{self.__name__}.{name}")) is None:
            raise AttributeError(name)
        return pkgutil.resolve_name(path)


def dump_estimator(estimator: Any) -> bytes:
    """A skops archive that is the same for the same model, so that DVC sees no false change."""
    try:
        original = zipfile.ZipFile(io.BytesIO(_import_skops().dumps(estimator)))
    except Exception as error:
        raise InputError(f"this model can't be stored without pickle: {error}") from None
    ids: dict[int, int] = {}
    files: dict[str, str] = {}

    # skops names objects and files by memory address.
    def renumber(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(node.get("__id__"), int):
            node["__id__"] = ids.setdefault(node["__id__"], len(ids) + 1)
        if "__loader__" in node and isinstance(node.get("file"), str):
            node["file"] = files.setdefault(node["file"], f"{len(files)}{Path(node['file']).suffix}")
        return node

    schema = json.loads(original.read("schema.json"), object_hook=renumber)
    members = {new: original.read(old) for old, new in files.items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {"schema.json": json.dumps(schema).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _import_skops() -> ModuleType:
    # skops lists estimators by importing every scikit-learn package, and this one spends seconds on torch.
    torch_shim = "sklearn.externals.array_api_compat.torch"
    blocked = torch_shim not in sys.modules
    if blocked:
        sys.modules[torch_shim] = None  # type: ignore[assignment]
    try:
        import skops.io
    finally:
        if blocked:
            del sys.modules[torch_shim]
    return skops.io
