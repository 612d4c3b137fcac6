"""Why a figure is withheld."""

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.messages.notice import Kind, option

OF_TOO_FEW = f"withheld: it is of under {FEWEST_PEOPLE} people"
GIVES_AWAY = "withheld: a few people's values would follow from it"


@Kind
def figures_withheld(titles: str) -> str:
    return (
        f"Withheld: the {titles} of any group of under {FEWEST_PEOPLE} people, and each figure from which a few "
        f"people's would follow by subtraction. The verdict is the same. To see them, set {option('show_small')}."
    )


@Kind
def some_figures_withheld() -> str:
    return "Figures that give away a few people's values are withheld."
