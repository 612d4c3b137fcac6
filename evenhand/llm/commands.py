"""`llm-eval` and `llm-debias`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from evenhand.core import config, ownership, storage
from evenhand.core.console import show_notes
from evenhand.core.ownership import FolderKind
from evenhand.core.results import TrackResults, digests_of, provenance
from evenhand.data.spec import SPEC_FILE, data_files, spec_in_config
from evenhand.llm.answers import answers_of
from evenhand.llm.auditing import Judge, audit_until_sure, preds_of
from evenhand.llm.cases import read_cases
from evenhand.llm.evaluation import evaluate, libraries
from evenhand.llm.fixes.record import FIX_FILE, read_fix, rewrite_of
from evenhand.llm.models import cache
from evenhand.llm.models.base import load_model
from evenhand.llm.results import LlmDetails, LlmReport
from evenhand.llm.settings import CaseSpec, LlmConfig
from evenhand.llm.workflow import Debiasing
from evenhand.pretrained.files import PUBLISHED_FILES, SAVED_FILES, model_beside, model_files

FIX_FOLDER = FolderKind("llm-fix", (FIX_FILE, *PUBLISHED_FILES, *SAVED_FILES))


@dataclass(frozen=True)
class Request:
    """A configuration with its cases' keys, and the `folder` to which their paths refer."""

    path: Path
    settings: LlmConfig
    spec: CaseSpec
    folder: Path
    cache: Path
    fresh: bool

    @classmethod
    def read(cls, path: Path, model: str | None, cache_folder: Path | None, *, fresh: bool) -> Self:
        settings = config.load(LlmConfig, path)
        if model is None and not settings.model.url:
            model = model_beside(path, settings.model.name)
        if model is not None and model != settings.model.name:
            settings = settings.model_copy(update={"model": settings.model.renamed(model)})
        spec, folder = spec_in_config(CaseSpec, settings.data, path)
        return cls(path, settings, spec, folder, cache_folder or path.parent / cache.CACHE_FOLDER, fresh)

    @property
    def model_files(self) -> list[Path]:
        return model_files(self.settings.model.name, beside=(FIX_FILE,))

    @property
    def inputs(self) -> list[Path]:
        return [self.path, self.folder / SPEC_FILE, *data_files(self.spec, self.folder), *self.model_files]


def audit(request: Request) -> tuple[LlmReport, pd.DataFrame]:
    """A folder from `llm-debias` is audited with whatever its fix does to the prompt."""
    settings, folder = request.settings, Path(request.settings.model.name).expanduser()
    stored = read_fix(folder) if (folder / FIX_FILE).is_file() else None
    asked = (
        settings.model.renamed(stored["fix"]["first"]) if stored and not model_files(str(folder)) else settings.model
    )
    spent = set(stored["names"] if stored else ())
    cases = read_cases(request.spec, request.folder, settings, settings.seed, is_split=False, spent=spent)
    judge = Judge(cases, settings, stored["seen"] if stored else ())
    judge.check_settings(settings.seed)
    with cache.opened(request.cache) as store:
        model = load_model(asked, answers_of(settings.answers).options)
        rewrite = stored and rewrite_of(stored["fix"]["method"], stored["fix"].get("instruction"))
        cached = cache.CachedModel(model, store, fresh=request.fresh)
        report, answers = audit_until_sure(judge, cached, settings.seed, rewrite or None)
    if stored:
        report["llm"]["fix"] = stored["fix"]
    parameters = report["provenance"]["parameters"] | settings.model_dump(
        exclude_unset=True, exclude={"data", "debias"}
    )
    parameters["model"] = settings.model.name
    parameters["asked_with"] = settings.model.model_dump(exclude_defaults=True, exclude={"name"})
    report["provenance"] = provenance(cases.about["files"], parameters, *libraries(settings))
    report["provenance"]["made_from"] = digests_of([request.path, *sorted(request.model_files)])
    report["notes"] = [*cases.about["notes"], *report["notes"]]
    report["notices"] = [*cases.about["notices"], *report["notices"]]
    return report, preds_of(cases, answers, settings)


def debias(
    request: Request, out: Path, publish: Callable[[TrackResults[LlmDetails], Path], None]
) -> TrackResults[LlmDetails]:
    """`publish` adds the results and their page to the folder."""
    settings = request.settings
    with ownership.claim_folder(out, FIX_FOLDER, request.inputs) as folder, cache.opened(request.cache) as store:
        cases = read_cases(request.spec, request.folder, settings, settings.seed, is_split=True)
        show_notes(cases.about["notes"])
        debiasing = Debiasing(cases, settings, settings.seed, store, storage.checkpoint_of(out), request.fresh)
        results = evaluate(cases, settings, settings.seed, *debiasing.run(folder))
        publish(results, folder)
    return results
