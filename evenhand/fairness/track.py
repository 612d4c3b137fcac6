"""The audit track: what `eval` does with a file or a growing folder, as a step of a pipeline. It trains nothing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired

from pydantic import model_validator

from evenhand.core.config import Text
from evenhand.core.errors import InputError
from evenhand.core.model_store import PREDICTIONS_FILE
from evenhand.core.results import Details, Subject, TrackResults, digests_of
from evenhand.core.tracks import AUDIT
from evenhand.data.io.folders import folder_contents
from evenhand.fairness.groups_file import with_sides_joined
from evenhand.fairness.results import Report, WrittenCondition
from evenhand.fairness.rules import alarm_figures, rule_figures
from evenhand.fairness.run import run
from evenhand.fairness.sources.files import BESIDE_PREDICTIONS, FileSource, is_of_a_model
from evenhand.fairness.spec import AuditSpec, ListedSpec
from evenhand.messages.notice import worded_for

# The name under which the results have the audited model's figures.
_AUDITED = "audited"


class AuditParams(ListedSpec):
    """The track's part of params.yaml: a groups file, with the paths that `eval` takes as --pred and --against."""

    data: Text
    against: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _groups_side_by_side(cls, data: Any) -> Any:
        return with_sides_joined(data, AUDIT.name)

    @model_validator(mode="after")
    def _goes_together(self) -> "AuditParams":
        with worded_for("file"):
            return self.checked()

    @property
    def paths(self) -> list[Path]:
        return [Path(name) for name in (self.data, self.against) if name]


class Audited(Subject):
    """`data` is the path in params.yaml, and `read` the file or the folder that `eval` would be given."""

    data: str
    read: str
    filter: NotRequired[Mapping[str, WrittenCondition]]


class AuditDetails(Details):
    """`audit` is what `eval` reports, and `settings` has the hash of each key of params.yaml that was set."""

    audit: Report
    settings: dict[str, str]


def evaluate(params: AuditParams, digests: dict[str, str]) -> TrackResults[AuditDetails]:
    made_from = digests_of(params.paths)
    report = audit_files(params.completed(), *params.paths)
    subject = Audited(
        name=params.paths[0].name,
        data=params.data,
        read=str(_to_read(params.paths[0])),
        description="",
        synthetic=False,
        notes=report["notes"],
        notices=report["notices"],
    )
    settings: Any = report["provenance"]["parameters"]
    if "filter" in settings:
        subject["filter"] = settings["filter"]
    details = AuditDetails(
        dataset=subject,
        audit=report,
        rules={"validation": {_AUDITED: rule_figures(report["requirements"]) | alarm_figures(report)}},
        settings=digests,
        provenance=report["provenance"] | {"made_from": made_from},
    )
    return TrackResults(AUDIT.name, {_AUDITED: {"rows": report["rows"]}}, {}, details)


def audit_files(spec: AuditSpec, data: Path, against: Path | None = None) -> Report:
    report: Report = run(FileSource(_to_read(data), against and _to_read(against)), spec)
    return report


def _to_read(path: Path) -> Path:
    """A folder of one file is audited as that file, which is exact at sizes at which a folder is read in chunks."""
    if not path.is_dir():
        return path
    files, notes = folder_contents(path)
    if is_of_a_model(predictions := path / PREDICTIONS_FILE):
        own = {predictions, *(path / name for name in BESIDE_PREDICTIONS)}
        if others := [file.path for file in files if file.path not in own]:
            raise InputError(
                f"{predictions} is audited with what its model's own files say of it, so {others[0]} can't join it. "
                "Name one file, or a folder with nothing but rows, under `data`."
            )
        return predictions
    return files[0].path if len(files) == 1 and not (files[0].constants or notes) else path
