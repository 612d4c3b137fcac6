"""`raters` and `reward-train`."""

from collections.abc import Callable
from pathlib import Path

from evenhand.core import config, ownership, storage
from evenhand.core.console import show_notes
from evenhand.core.ownership import FolderKind
from evenhand.core.results import TrackResults, digests_of
from evenhand.data.spec import SPEC_FILE, spec_in_config
from evenhand.pretrained.files import PUBLISHED_FILES, SAVED_FILES, model_beside, model_files
from evenhand.raters.reading import files_of, load_feedback
from evenhand.raters.results import RatersReport, RewardDetails
from evenhand.raters.settings import FeedbackSpec, RatersOptions, RewardConfig
from evenhand.raters.workflow import audit_report


def audit(options: RatersOptions) -> RatersReport:
    data = load_feedback(options, Path())
    report = audit_report(data, options)
    report["provenance"]["made_from"] = digests_of(filter(Path.is_file, files_of(options, Path())))
    return report


def reward_train(
    path: Path, out: Path, publish: Callable[[TrackResults[RewardDetails], Path], None]
) -> TrackResults[RewardDetails]:
    """`publish` adds the results and their page to the folder."""
    from evenhand.raters.reward import judging, serving, workflow

    settings = config.load(RewardConfig, path)
    if name := settings.model.name:
        model = settings.model.model_copy(update={"name": model_beside(path, name)})
        settings = settings.model_copy(update={"model": model})
    spec, beside = spec_in_config(FeedbackSpec, settings.data, path)
    inputs = [path, beside / SPEC_FILE, *files_of(spec, beside)]
    own = (serving.MANIFEST_FILE, serving.WEIGHTS_FILE, serving.ENCODER_FILE, serving.REWARDS_FILE)
    kind = FolderKind("reward-model", (*own, *PUBLISHED_FILES, *SAVED_FILES))
    with ownership.claim_folder(out, kind, [*inputs, *model_files(settings.model.name)]) as folder:
        data = load_feedback(spec, beside)
        show_notes(data.about["notes"])
        candidates = workflow.train(data, settings, settings.seed, folder, storage.checkpoint_of(out))
        results = judging.evaluate(data, candidates, settings, settings.seed)
        publish(results, folder)
    return results
