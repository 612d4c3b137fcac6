"""What a prepared data set says of itself, in about.json and in a track's results. Each track adds its own keys."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from evenhand.core.results import Subject
from evenhand.data.copies import Copies


class Input(TypedDict):
    """How one of a model's features was read, so that new rows are read in the same way.

    `values` leaves out those that too few people share, and `has_rare` says that there were some.
    """

    type: Literal["number", "date", "category"]
    values: NotRequired[list[str]]
    has_rare: NotRequired[bool]
    missing: NotRequired[list[str]]
    merge: NotRequired[dict[str, list[str]]]
    bins: NotRequired[list[float]]


Inputs = dict[str, Input]


class SourceAbout(Subject):
    """`files` has each file's hash, and `rows` the size of each split.

    With a `cutoff`, `files` has one hash, of the rows up to it.
    """

    files: dict[str, str]
    rows: dict[str, int]
    filter: NotRequired[dict[str, dict[str, object]]]
    cutoff: NotRequired[dict[str, object]]


class AboutRows(TypedDict):
    """What a model stores so that it can read new rows. Stored results may have `inputs` only."""

    inputs: Inputs
    ranges: NotRequired[dict[str, list[float]]]
    reading: NotRequired[dict[str, object]]


class FeatureAbout(SourceAbout, AboutRows):
    """For a table of features. `person` names the column that identifies one, and `copies` are any that were found.

    `left_out` has the columns that nobody dropped, but that are not safe as features.
    """

    person: str | None
    left_out: NotRequired[list[str]]
    copies: NotRequired[Copies | None]
