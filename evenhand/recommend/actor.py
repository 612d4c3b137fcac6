"""The network that PPO trains. Stable-Baselines3's archives name these classes, so they must stay where they are."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import nn

from evenhand.recommend.network import Network
from evenhand.recommend.offers import FAR_BELOW

HIDDEN = 64
# Ridge penalties for each row, of the start's straight and curved part.
STRAIGHT, CURVED = 1e-5, 1e-3


class _Body(nn.Module):
    """A hidden layer beside the context itself, so that a linear reward needs no approximating.

    What follows the context's `features` is passed on untouched.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, HIDDEN)
        self.latent_dim_pi, self.latent_dim_vf = HIDDEN + features, 1

    def forward(self, contexts: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.forward_actor(contexts), self.forward_critic(contexts)

    def forward_actor(self, contexts: torch.Tensor) -> torch.Tensor:
        return torch.cat([torch.tanh(self.hidden(contexts[:, : self.hidden.in_features])), contexts], dim=1)

    def forward_critic(self, contexts: torch.Tensor) -> torch.Tensor:
        """The rewards come with their baseline taken off, so the critic has nothing to see."""
        return contexts.new_zeros(len(contexts), 1)


class Actor(ActorCriticPolicy):
    """An action is the item in one place of the list, so its probability is the item's chance over the list's size.

    An observation may end in `masks` marks, one for each item, of those that the customer already has.
    """

    def __init__(self, *arguments: Any, list_size: int = 1, masks: int = 0, **options: Any) -> None:
        self.list_size, self.masks = list_size, masks
        super().__init__(*arguments, **options)

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = _Body(self.features_dim - self.masks)  # type: ignore[assignment]

    def _get_action_dist_from_latent(self, latent_pi: torch.Tensor) -> Distribution:
        scores = self.action_net(latent_pi[:, : self.mlp_extractor.latent_dim_pi])
        if self.masks:
            last = scores.detach().amin(dim=1, keepdim=True) - FAR_BELOW
            scores = torch.where(latent_pi[:, -self.masks :] > 0, last, scores)
        return self.action_dist.proba_distribution(scores if self.list_size == 1 else self._capped(scores))

    def _capped(self, scores: torch.Tensor) -> torch.Tensor:
        """As `offers.log_chances_of`, but with gradients."""
        best, places = scores.topk(self.list_size, dim=1)
        rest = scores.scatter(1, places, -torch.inf).logsumexp(dim=1, keepdim=True)
        sharing = torch.cat([rest, best.flip(1)], dim=1).logcumsumexp(dim=1)[:, 1:]
        scale = (torch.arange(1, self.list_size + 1).log() - sharing).amax(dim=1, keepdim=True)
        if not self.masks:
            return (scores + scale).clamp(max=0)
        # Where one group has an item more often, offering it to all the rest is a gap. So it must be able to come down.
        return scores + scale - (scores + scale).detach().clamp(min=0)

    def plain(self) -> Network:
        body: Any = self.mlp_extractor
        hidden, hidden_bias, last, last_bias = (
            values.detach().numpy().copy() for values in (*body.hidden.parameters(), *self.action_net.parameters())
        )
        layers = [(hidden, hidden_bias), (last[:, :HIDDEN].copy(), last_bias)]
        return Network(layers, last[:, HIDDEN:].copy(), self.list_size)

    @torch.no_grad()
    def imitate(self, contexts: np.ndarray, scores: np.ndarray) -> None:
        """Sets the last layer by least squares."""
        latent = self.mlp_extractor.forward_actor(torch.tensor(contexts)).numpy().astype(float)
        target = scores - scores.mean(axis=1, keepdims=True)
        centre = latent.mean(axis=0)
        centred = latent - centre
        penalties = len(latent) * np.where(np.arange(len(centre)) < HIDDEN, CURVED, STRAIGHT)
        weight = np.linalg.solve(centred.T @ centred + np.diag(penalties), centred.T @ target)
        for values, fitted in zip(
            self.action_net.parameters(), (weight.T, target.mean(axis=0) - centre @ weight), strict=True
        ):
            values.copy_(torch.tensor(fitted))

    @torch.no_grad()
    def sharpen(self, factor: float) -> None:
        for values in self.action_net.parameters():
            values.mul_(factor)
