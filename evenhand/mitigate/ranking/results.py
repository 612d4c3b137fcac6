"""What a repair of ranked lists reports beside any repair's record, as types. At run time each is a plain dict."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from evenhand.fairness.results import Figure


class Changed(TypedDict):
    """A mean over lists. The `change` is paired, list by list."""

    before: Figure
    after: Figure
    change: Figure


class QualityOfLists(TypedDict):
    """Of the `lists` that have a relevant row. A few people's have no figures."""

    lists: int
    ndcg: NotRequired[Changed]
    recall: NotRequired[Changed]


class Receivers(QualityOfLists):
    """They `lose_more` if their NDCG surely falls further than the others', who have the change `of_the_rest`."""

    group: str
    lose_more: bool
    of_the_rest: NotRequired[float]
    skill_kept: NotRequired[float]


class ListsRecord(QualityOfLists):
    """The `lists` key of a repair's record, for the held-out lists.

    Attributes:
        at: Where NDCG and recall are cut off: a number of places, or a share of each list.
        relevance: Without a label, the model's own scores stand for it.
        offsets: What is added to each group's scores, where the groups are not guessed.
        receiver: The column with the group of whoever receives a list.
    """

    at: str
    relevance: Literal["label", "score"]
    ndcg_at_random: float
    offsets: dict[str, float]
    receiver: str | None
    receivers: list[Receivers]
