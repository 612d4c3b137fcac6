"""Notices about a deployed model, the rows that came after it, and its challenger."""

from evenhand.core.errors import counted, listing
from evenhand.messages.notice import Kind

RETRAIN = "evenhand promote --all-rows"


@Kind
def data_retrains(date: str | None) -> str:
    return (
        "the data has changed, so the models are trained again, on a new split. To keep a deployed model as it is and "
        f"audit it on new rows, run `{RETRAIN}{'' if date else ' --date COLUMN'}` before they come."
    )


@Kind
def old_rows_retrain(until: str) -> str:
    return f"the rows up to {until} have changed, so the models are trained again."


@Kind
def old_rows_changed(until: str) -> str:
    return (
        f"rows up to {until} were changed, removed or reordered, which would replace the deployed model. To keep it, "
        "put them back as they were, with any late rows at the end or in a file of their own. To train a new model, "
        f"run `{RETRAIN} && dvc repro`."
    )


@Kind
def files_not_read(paths: list[str], spec: str) -> str:
    return f"not read, since `path` in {spec} leaves it out: {listing(paths)}."


@Kind
def rows_came_late(rows: int, until: str) -> str:
    return f"Not audited: {counted(rows, 'row')} dated up to {until} that came after the model was made."


@Kind
def late_rows_audited(rows: int, until: str) -> str:
    return f"{counted(rows, 'row')} dated up to {until} came after the model was made, and count as new."


@Kind
def people_seen_before(rows: int) -> str:
    return f"{counted(rows, 'new row')} are of people whom the model's own rows have too, so its errors may look small."


@Kind
def new_groups(attribute: str, groups: list[str]) -> str:
    return f"{attribute!r} has {listing(groups)} in the new rows only. If that is a new spelling, join it with `merge`."


@Kind
def unlabelled_left_out(rows: int) -> str:
    return f"{counted(rows, 'row')} with no label yet could not be learned from."


@Kind
def rules_wait_for_labels(rules: list[str]) -> str:
    return f"Until the new rows have their labels, {listing(rules)} can't be judged on them."


@Kind
def no_period_labelled(every: str) -> str:
    return f"no new {every} has all its labels yet. If some will never come, `filter` those rows out."


@Kind
def challenger_fails_earlier() -> str:
    return "In an earlier new period the challenger surely fails too, so the newest alone can't earn it a pass."
