"""A running average of the weights, which is steadier than those of any one step."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Average:
    """After n steps it weights step k by k (k + 1) (k + 2), so it forgets the start at any length of run."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        self.weights, self.steps = list(weights), 0
        self.kept = [weight.detach().clone() for weight in self.weights]

    @torch.no_grad()
    def update(self) -> None:
        self.steps += 1
        if self.weights:
            torch._foreach_lerp_(self.kept, self.weights, 4 / (self.steps + 3))

    @torch.no_grad()
    def swap(self) -> None:
        """Puts the average into the model. A second call puts the model's own weights back."""
        for weight, kept in zip(self.weights, self.kept, strict=True):
            own = weight.clone()
            weight.copy_(kept)
            kept.copy_(own)
