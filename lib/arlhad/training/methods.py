"""The ARLHAD paper's methods with their controls, and the table of all that have a name.

The notebooks write these same classes out in their cells. A test keeps the two alike.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from arlhad.errors import unknown
from arlhad.training.interface import Batch, Method, Task
from arlhad.training.losses import adversary_weights, balanced_weights, cross_entropy, ldam, margins
from arlhad.training.offset import WordOffset
from arlhad.training.peers import Dfr, Ear, GroupDro, Jtt, Swap, TfIdf


@dataclass
class Reweight(Method):
    def loss(self, batch: Batch) -> Tensor:
        return balanced_weights(batch.counts)[batch.labels] * cross_entropy(batch.logits, batch.labels)


@dataclass
class Ldam(Method):
    margin: float = 0.5
    scale: float = 1.0
    class_weights: bool = True

    def loss(self, batch: Batch) -> Tensor:
        loss = ldam(batch.logits, batch.labels, margins(batch.counts, self.margin), self.scale)
        return loss * balanced_weights(batch.counts)[batch.labels] if self.class_weights else loss


@dataclass
class Arlhad(Ldam):
    floor: float = 1e-4

    def setup(self, task: Task) -> None:
        self.adversary = task.new_encoder(1)

    def g(self, batch: Batch) -> Tensor:
        logits, _ = self.adversary(batch.tokens)
        return logits[:, 0].sigmoid()

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        loss, weights = super().loss(batch), adversary_weights(self.g(batch), self.floor)
        batch.record["weight"] = weights
        return weights.detach() * loss, -weights * loss.detach()


@dataclass
class FastArlhad(Arlhad):
    frozen_share = 0.5

    def setup(self, task: Task) -> None:
        self.adversary = nn.Linear(task.hidden_size, 1)

    def g(self, batch: Batch) -> Tensor:
        return self.adversary(batch.hidden.detach())[:, 0].float().sigmoid()


@dataclass
class ShuffledArlhad(Arlhad):
    """A control: the adversary plays as ever, but each of its weights goes to a random text of the batch."""

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        _, adversary = super().loss(batch)
        weights = batch.record["weight"].detach()
        batch.record["weight"] = weights[torch.randperm(len(weights), device=weights.device)]
        return batch.record["weight"] * Ldam.loss(self, batch), adversary


@dataclass
class ArlhadInTurns(Arlhad):
    """Another reading of the paper: the learner steps, and then the adversary, against the learner as it now is."""

    turns = 2

    def loss(self, batch: Batch) -> Any:
        return super().loss(batch)[batch.turn]


METHODS = [
    Method("ce"),
    Reweight("rw"),
    Reweight("rw-mask", edit="mask"),
    Reweight("rw-remove", edit="remove"),
    Ldam("ldam"),
    Ldam("ldam-mask", edit="mask"),
    Ldam("ldam-remove", edit="remove"),
    Arlhad("arlhad"),
    FastArlhad("arlhad-fast"),
    Ldam("ldam-weighted"),
    ArlhadInTurns("arlhad-turns"),
    Arlhad("arlhad-ce", margin=0.0),
    ShuffledArlhad("arlhad-shuffled"),
    Jtt("jtt"),
    GroupDro("groupdro"),
    Ear("ear"),
    Dfr("dfr"),
    Swap("swap"),
    TfIdf("tfidf"),
    WordOffset("offset-off", strength=0.0),
    WordOffset("offset"),
]


def choose(name: str, methods: Iterable[Method] = METHODS) -> Method:
    table = {method.name: method for method in methods}
    if name not in table:
        raise unknown("method", name, table)
    return table[name]
