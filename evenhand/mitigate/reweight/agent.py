"""The policy-gradient agent.

The policy is a Gaussian over actions: mean + sigma * shape @ epsilon. An episode draws mirrored pairs of
candidates, ranks their rewards, and moves the mean and the shape along the natural REINFORCE gradient (as in
xNES, Glasmachers et al. 2010), while sigma shrinks. A range over slices has narrow ridges, which a policy
follows only if it can learn its shape.
"""

from collections.abc import Callable

import numpy as np

from evenhand.mitigate.results import Episode
from evenhand.mitigate.reweight.weights import LIMIT

# Given the policy's mean and then the candidates, one row each, which starts with reward, performance and gap.
Environment = Callable[[np.ndarray], np.ndarray]

FIRST_SIGMA, LAST_SIGMA = 0.3, 0.09
MEAN_STEP = 3.0
SHAPE_STEP = 0.6


def climb(
    environment: Environment,
    mean: np.ndarray,
    shape: np.ndarray,
    rng: np.random.Generator,
    *,
    episodes: int,
    candidates: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The best policy mean that was visited, and the mean's outcome before each episode and after the last."""
    means, curve, size = [], [], shape.shape[1]
    # With more dimensions than candidates, each episode says less about any one of them.
    caution = min(1.0, candidates / (2 * size)) ** 0.5
    for sigma in np.geomspace(FIRST_SIGMA, LAST_SIGMA, episodes):
        half = rng.standard_normal((candidates // 2, size))
        epsilon = np.vstack([half, -half])
        outcomes = environment(np.vstack([mean, (mean + sigma * epsilon @ shape.T).clip(-LIMIT, LIMIT)]))
        means.append(mean)
        curve.append(outcomes[0])
        advantage = _centred_ranks(outcomes[1:, 0]) / len(epsilon)
        mean = (mean + caution * MEAN_STEP * sigma * shape @ (advantage @ epsilon)).clip(-LIMIT, LIMIT)
        stretch, axes = np.linalg.eigh((epsilon.T * advantage) @ epsilon)
        growth = np.exp(caution**2 * SHAPE_STEP * (stretch - stretch.mean()) / 2)
        shape = shape @ (axes * growth) @ axes.T
    means.append(mean)
    curve.append(environment(mean[None])[0])
    return means[int(np.argmax(np.array(curve)[:, 0]))], np.array(curve)


def as_episodes(phase: str, outcomes: np.ndarray, first: int = 0) -> list[Episode]:
    return [
        Episode(phase=phase, episode=episode, reward=reward, performance=performance, gap=gap)
        for episode, (reward, performance, gap, *_) in enumerate(outcomes.tolist(), start=first)
    ]


def _centred_ranks(rewards: np.ndarray) -> np.ndarray:
    """From -1 for the worst to 1 for the best. Equal rewards share a rank, so a flat reward moves nothing."""
    return np.sign(rewards[:, None] - rewards).sum(axis=1) / (len(rewards) - 1)
