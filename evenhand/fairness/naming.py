"""A report's names for the favourable decision and the other one, from the words of the user's columns."""

from collections.abc import Sequence

from evenhand.data.columns.words import Sides, denied
from evenhand.fairness.results import Words

# A recommender's classes are the items that it offers.
OFFERS = Words(favourable="offered", unfavourable="not offered")


def of_decisions(sides: Sides | None, favoured: int) -> Words:
    if sides is None:
        return Words()
    return as_given(sides if favoured else sides[::-1])


def of_predictions(label: Sides | None, favoured: int) -> Words:
    """Where only the label has words. A decision is then a prediction of it, and not the outcome itself."""
    if label is None:
        return Words()
    if label.negative != denied(label.positive):
        return of_decisions(Sides(f"predicted {label.positive}", f"predicted {label.negative}"), favoured)
    word = f"predicted {label.positive}" if favoured else f"flagged for {label.positive}"
    return of_decisions(Sides(word, denied(word)), favoured)


def as_given(names: Sequence[str]) -> Words:
    """The favourable decision's name comes first."""
    return Words(favourable=names[0], unfavourable=names[1]) if names else Words()
