"""The files that commands and stages write."""

from evenhand.core.errors import listing
from evenhand.messages.notice import Kind


@Kind
def edited_output_kept(path: str, kept: str) -> str:
    return f"{path} was edited, so it is kept as {kept}."


@Kind
def inputs_listed(paths: list[str], stage: str) -> str:
    return f"dvc.yaml now lists {listing(paths)} for {stage}, which the next `dvc repro` runs again."
