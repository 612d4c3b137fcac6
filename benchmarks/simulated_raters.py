"""Raters whose true opinions are known, in the ways in which an audit could go wrong. The tests use them too."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from evenhand.data.table import table_of
from evenhand.raters.feedback import Feedback
from evenhand.raters.reading import read_feedback
from evenhand.raters.settings import FeedbackSpec


@dataclass(frozen=True)
class Panel:
    """Group B is the `share` of the raters that may differ. Sizes are in standard deviations of the items' worth.

    Attributes:
        form: Ratings from 1 to 5, a yes or no, a fine number, pairs of any items, or one fixed pair for each prompt.
        each: How many answers a rater gives, on average.
        taste: How far B's opinion of an item lies from the others'.
        harsher: How much lower B rates everything.
        stretch: How many times more of the scale B uses.
        noisier: How many times more B scatters.
        apart: How strongly the groups are sent different items.
        personal: The size of each rater's own tastes, which run along three traits of the items.
        uneven: Whether a few raters give most of the answers.
        first_side: The lean toward the first option, in log-odds.
    """

    form: Literal["stars", "label", "number", "pairs", "prompts"] = "stars"
    raters: int = 200
    items: int = 20
    each: int = 20
    share: float = 0.3
    taste: float = 0.0
    harsher: float = 0.0
    stretch: float = 1.0
    noisier: float = 1.0
    apart: float = 0.0
    personal: float = 0.4
    uneven: bool = False
    first_side: float = 0.0

    def draw(self, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        """The answers, with an attribute `other` that means nothing, and B's true difference on each item."""
        rng = np.random.default_rng(seed)
        is_b = np.arange(self.raters) < round(self.share * self.raters)
        worth, taste = rng.standard_normal(self.items), self.taste * rng.standard_normal(self.items)
        traits, tastes = rng.standard_normal((self.items, 3)), rng.standard_normal((self.raters, 3)) / np.sqrt(3)
        counts = self.each * (rng.lognormal(-0.72, 1.2, self.raters) if self.uneven else np.ones(self.raters))
        rater = np.repeat(np.arange(self.raters), np.ceil(counts).astype(int))
        in_b = is_b[rater]
        chances = special.softmax(np.outer([-1, 1], self.apart * (worth + traits[:, 0]) / 2), axis=1)
        item = np.where(in_b, *(rng.choice(self.items, len(rater), p=one) for one in chances[::-1]))

        def felt(item: np.ndarray) -> np.ndarray:
            return worth[item] + in_b * taste[item] + self.personal * (traits[item] * tastes[rater]).sum(axis=1)

        scatter = np.where(in_b, self.noisier, 1.0)
        rows = {"rater": rater, "group": np.where(in_b, "B", "A"), "other": rng.choice(list("xyz"), self.raters)[rater]}
        if self.form in ("pairs", "prompts"):
            other = item ^ 1 if self.form == "prompts" else (item + rng.integers(1, self.items, len(item))) % self.items
            item, other = np.where(rng.random(len(item)) < 0.5, [item, other], [other, item])
            wins = (felt(item) - felt(other)) + self.first_side > scatter * rng.logistic(size=len(item))
            return pd.DataFrame(rows | {"option_a": item, "option_b": other, "choice": np.where(wins, "a", "b")}), taste
        # Some items divide raters more than others do.
        noise = scatter * np.exp(0.3 * traits[item, 0]) * rng.standard_normal(len(item))
        level = 0.5 * rng.standard_normal(self.raters) - is_b * self.harsher
        rating = np.where(in_b, self.stretch, 1.0) * (felt(item) + 0.8 * noise) + level[rater]
        rating = {"stars": (3 + rating).round().clip(1, 5), "label": (rating > -0.8) * 1.0, "number": rating}[self.form]
        frame = pd.DataFrame(rows | {"item": item, "rating": rating})
        return frame.drop_duplicates(["rater", "item"], ignore_index=True), taste


def feedback_of(frame: pd.DataFrame, **keys: object) -> Feedback:
    keys = {"path": "rows", "sensitive": [name for name in ("group", "other") if name in frame]} | keys
    return read_feedback(table_of(frame, "rows"), FeedbackSpec.model_validate(keys))[0]


# In none of these do the groups hold different opinions.
ALIKE = {
    "ratings": Panel(),
    "B is harsher": Panel(harsher=1.0, raters=600),
    "B is harsher, yes or no": Panel("label", harsher=1.0, raters=600),
    "B uses more of the scale": Panel(stretch=1.8, raters=600),
    "B is small and noisy": Panel("number", share=0.08, noisier=2.5),
    "B sees other items": Panel(items=200, apart=1.5),
    "a few raters do most": Panel(items=300, uneven=True),
    "three raters an item": Panel(items=2000, each=30),
    "and B is harsher": Panel(items=2000, each=30, harsher=1.0),
    "and B is noisy, on other items": Panel("number", items=2000, each=30, noisier=2.0, apart=1.0),
    "pairs": Panel("pairs", items=8),
    "pairs of many items, others for B": Panel("pairs", items=400, apart=1.0),
    "three raters a prompt": Panel("prompts", items=2600),
}
