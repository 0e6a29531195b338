"""What a method is, and what the trainer shows it. `docs/methods.md` is the guide."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd
from torch import Tensor, nn

from arlhad.config import check_options
from arlhad.encoder.packing import Tokens
from arlhad.training.losses import cross_entropy
from arlhad.training.tokens import Edit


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
    attention: Tensor | None = None  # [n], from the method's `from_attention`
    record: dict[str, Tensor] = field(default_factory=dict)  # put [n] values here to follow them in training
    turn: int = 0  # from 0, for a method with several `turns`


@dataclass
class Task:
    """What a method may build its own parts from. All of it is of the training split."""

    hidden_size: int
    labels: Tensor
    tokens: Tokens
    tokenizer: Any
    has_spurious: Tensor | None  # only for a method that reads the word list
    new_encoder: Callable[[int], nn.Module]  # another pretrained encoder, with that many outputs
    first_pass: Callable[[Method, int], Tensor]  # another model's scores, after that method and epochs
    notes: dict[str, Any] = field(default_factory=dict)  # plain values put here are kept in run.json
    rows: Any = None  # the table that `Method.prepare` returned


@dataclass
class Method:
    """A way to turn a batch into a loss. Its fields are its options, and are stored with each run."""

    name: str
    edit: Edit | None = None  # masks or removes the listed words in the training texts
    average: bool = field(default=False, kw_only=True, repr=False)  # keeps a running average of the weights
    reads_word_list: ClassVar[bool] = False  # whether it wants `has_spurious`
    reads_columns: ClassVar[tuple[str, ...]] = ()  # of the corpus, beside `id`, `text` and `label`
    turns: ClassVar[int] = 1  # the optimiser's steps on each batch
    frozen_share: ClassVar[float] = 0.0  # of the encoder's layers, unless `frozen_layers` is set
    pace: ClassVar[float] = 1.0  # times the model's usual learning rate, unless `learning_rate` is set
    # Optional: from attention [n, layers, heads, tokens, tokens] and a mask [n, tokens], a value for each text.
    from_attention: ClassVar[Any] = None

    def __post_init__(self) -> None:
        check_options(self)

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows to train on, from those of the training split. It may change, drop and add any."""
        return rows

    def setup(self, task: Task) -> None:
        """Builds the method's own parts. Modules and parameters set on `self` train beside the learner."""

    def loss(self, batch: Batch) -> Tensor | tuple[Tensor, Tensor]:
        """The learner's loss for each example, or a pair: that, and the loss of the method's own parts."""
        return cross_entropy(batch.logits, batch.labels)

    def adjust(self, learner: Any, task: Task) -> None:
        """May change the trained learner, before it is scored and saved."""


@dataclass
class Classical(Method):
    """A method with no encoder. It is scored and stored like the others, but keeps no model."""

    def estimator(self) -> Any:
        """A scikit-learn classifier of texts, not yet fitted."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `estimator`.")
