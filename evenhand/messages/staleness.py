"""Why a stored result may no longer hold. Each kind has the `command` that mends it."""

from evenhand.core.errors import listing
from evenhand.messages.notice import Kind


@Kind
def out_of_date(changed: list[str], command: str) -> str:
    """`changed` are keys of params.yaml, paths and stages."""
    return f"These results are out of date: {listing(changed, 3)} changed since they were made. Run `{command}`."


@Kind
def stages_frozen(stages: list[str], takes_editing: bool, command: str) -> str:
    verb = "is" if len(stages) == 1 else "are"
    run = "Remove `frozen: true` there, and run" if takes_editing else "Run"
    return f"These results may be out of date: {listing(stages)} {verb} frozen in dvc.yaml. {run} `{command}`."


@Kind
def results_unchecked(reason: str, command: str) -> str:
    cause = reason.rstrip(".")
    return f"DVC can't tell whether these results are out of date: {cause}. Mend that, and run `{command}`."


@Kind
def files_unwatched(paths: list[str], command: str) -> str:
    return f"DVC was not watching {listing(paths)}, so the report may be out of date. Run `{command}` again."
