"""What a method is, and the table of those that have a name.

Notebooks 02 and 03 write these same classes out in their cells. A test keeps the two alike.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import ClassVar

from torch import Tensor, nn

from arlhad.errors import unknown
from arlhad.training.losses import adversary_weights, balanced_weights, cross_entropy, ldam, margins
from arlhad.training.tokens import Edit, Tokens


@dataclass
class Batch:
    """What a method sees at each step: n texts, in the order of `indices`."""

    logits: Tensor  # [n, 2], from the learner
    labels: Tensor  # [n]
    counts: Tensor  # [2], the training texts of each class
    hidden: Tensor  # [n, hidden], the learner's last state of the first token
    indices: Tensor  # [n], the rows of the training split
    epoch: int  # from 0
    tokens: Tokens  # the input of an encoder from `Task.new_encoder`
    has_spurious: Tensor | None = None  # [n], only for a method that reads the word list
    record: dict[str, Tensor] = field(default_factory=dict)  # put [n] values here to follow them in training


@dataclass
class Task:
    """What a method may build its own parts from."""

    hidden_size: int
    labels: Tensor  # of the whole training split
    new_encoder: Callable[[int], nn.Module]  # another pretrained encoder, with that many outputs


@dataclass
class Method:
    """A way to turn a batch into a loss. Its fields are its options, and are stored with each run."""

    name: str
    edit: Edit | None = None  # masks or removes the listed words in the training texts
    reads_word_list: ClassVar[bool] = False  # whether `loss` wants `batch.has_spurious`
    frozen_share: ClassVar[float] = 0.0  # of the encoder's layers, unless `frozen_layers` is set

    def setup(self, task: Task) -> None:
        """Builds the method's own parts. Modules and parameters set on `self` train beside the learner."""

    def loss(self, batch: Batch) -> Tensor | tuple[Tensor, Tensor]:
        """The learner's loss for each example, or a pair: that, and the loss of the method's own parts."""
        return cross_entropy(batch.logits, batch.labels)


@dataclass
class Reweight(Method):
    def loss(self, batch: Batch) -> Tensor:
        return balanced_weights(batch.counts)[batch.labels] * cross_entropy(batch.logits, batch.labels)


@dataclass
class Ldam(Method):
    margin: float = 0.5
    scale: float = 1.0
    class_weights: bool = False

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
]


def choose(name: str, methods: Iterable[Method] = METHODS) -> Method:
    table = {method.name: method for method in methods}
    if name not in table:
        raise unknown("method", name, table)
    return table[name]
