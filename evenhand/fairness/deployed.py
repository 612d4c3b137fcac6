"""What a pipeline stores of a deployed model on new rows, as types. At run time each is a plain dict."""

from typing import Any, NotRequired

from evenhand.core.results import StoredNotice
from evenhand.core.storage import Versioned
from evenhand.fairness.results import Audit

DEPLOYED_FORMAT = 1


class Candidate(Versioned):
    """The challenger that can be trained, or else the `obstacle`. Without new rows it has neither.

    Attributes:
        cutoff: Its rows, as `deployed` in params.yaml would name them.
        rows: Their hash, so that DVC trains it again when they change, and only then.
        period: The one that is held out.
        tries: That period's number among the new ones, each of which may have had a challenger.
    """

    cutoff: NotRequired[dict[str, Any]]
    rows: NotRequired[str]
    period: NotRequired[str]
    tries: NotRequired[int]
    obstacle: NotRequired[str]


class Monitored(Versioned):
    """The deployed model's `audit` on the rows after `until`, once there are any.

    Attributes:
        late: How many rows came late, if they are so few that they are in no audit.
        files: Each file's hash. `notices` has the notes on reading them.
        made_from: The hashes of the data, the model and its results, by their paths.
    """

    until: str
    rows: int
    late: int
    audit: Audit | None
    files: dict[str, str]
    notices: list[StoredNotice]
    made_from: dict[str, str]


class Challenge(Candidate):
    """The challenger's `audit` against the deployed model, and the hash of the `monitor` that it goes with."""

    audit: NotRequired[Audit]
    monitor: str
