"""How far from the logged policy the evidence allows a new one to go.

With a KL penalty of some weight toward the logged policy, the best policy is the logged one tilted toward the better
items. Each weight's gain is estimated on the training rows, and the weight is chosen by the gain's lower bound, as in
high-confidence policy improvement (Thomas, Theocharous and Ghavamzadeh 2015).
"""

import numpy as np
from scipy import special

from evenhand.recommend.dataset import OfferData
from evenhand.recommend.offering import as_served
from evenhand.recommend.value import Valuer
from evenhand.recommend.world import World, stakes

# In units of the stakes.
PULLS = (0.0, 0.1, 0.25, 0.5, 1.0, 2.0)
# Under this pull the policy is all but the logged one.
NOTHING_LEARNED = 20.0
LEAST_TEMPERATURE = 0.02
# Lower bounds this near the best are as good, and then the least pull is taken.
NEARLY = 0.8


def choose_pull(train: OfferData, out_of_fold: World, caution: float) -> float:
    """`caution` is the number of standard errors by which the lower bound lies below the estimate."""
    if not caution:
        return 0.0
    valuer = Valuer(train, out_of_fold, alpha=2 * special.ndtr(-caution))
    spread = stakes(out_of_fold.rewards)
    scaled = out_of_fold.cautious(out_of_fold.rewards, spread) / spread
    logged = out_of_fold.log_propensities()

    def lower_bound(pull: float) -> float:
        return valuer.over_logged(as_served((scaled + pull * logged) / (pull + LEAST_TEMPERATURE), "sample"))["low"]

    bounds = np.array([lower_bound(pull) for pull in PULLS])
    return PULLS[(bounds >= NEARLY * bounds.max()).argmax()] if bounds.max() > 0 else NOTHING_LEARNED
