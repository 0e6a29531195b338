"""A transformers classifier as the trainer calls it: unpadded tokens in, logits and first-token states out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from arlhad.encoder.graphs import Graphs
from arlhad.encoder.packing import Layout, Tokens, to_device
from arlhad.encoder.unpadded import Pass, layers_of, unpad
from arlhad.errors import InputError

FROZEN_STATES_BYTES = 2**30


def dropout_seed(module: nn.Module) -> int | None:
    return int(torch.randint(2**62, ())) if module.training else None


def head_of(model: nn.Module) -> tuple[str, nn.Linear]:
    """The layer that gives a classifier's logits, with its name."""
    return [(name, m) for name, m in model.named_modules() if isinstance(m, nn.Linear)][-1]


def stock_inputs(model: Any, tokens: Tokens) -> dict[str, Tensor]:
    ids, mask = tokens.padded(tokens.ids, model.config.pad_token_id or 0), tokens.padded(np.ones(1), 0)
    return {"input_ids": to_device(ids, model.device), "attention_mask": to_device(mask, model.device)}


class SeenWords(nn.Module):
    """Stands in for an embedding table, of which only the rows `ids` train.

    Adam without weight decay never moves a row that has had no gradient, so leaving the other rows out
    changes nothing, and spares a pass over the whole table at every step.
    """

    def __init__(self, table: nn.Embedding, ids: np.ndarray) -> None:
        super().__init__()
        self.ids, row_of = ids.astype(np.int64), torch.full([table.num_embeddings], -1)
        row_of[self.ids] = torch.arange(len(ids))
        self.rows, self.row_of = nn.Parameter(table.weight.detach()[self.ids]), nn.Buffer(row_of, persistent=False)
        table.requires_grad_(False).forward = partial(self.forward, table)

    def forward(self, table: nn.Embedding, ids: Tensor) -> Tensor:
        rows = self.row_of[ids]
        seen = F.embedding(rows.clamp(min=0), self.rows)
        return torch.where(rows[..., None] >= 0, seen, F.embedding(ids, table.weight))


class Encoder(nn.Module):
    """Takes over a `...ForSequenceClassification` model. The common encoders run unpadded, and others as they are.

    `frozen_layers` keeps the embeddings and that many lower layers fixed. `micro_batch` bounds the texts
    whose activations are held at once: each part is run again in the backward pass, so the loss still
    sees the whole batch. `vocabulary` lists the token ids of the training set. `from_attention` is that of a
    `Method`: it takes the stock path, which has the attention matrices.
    """

    def __init__(
        self,
        model: Any,
        frozen_layers: int = 0,
        micro_batch: int | None = None,
        vocabulary: np.ndarray | None = None,
        from_attention: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.model, self.frozen_layers, self.micro_batch = model, frozen_layers, micro_batch
        self.from_attention, self.fast = from_attention, not from_attention and unpad(model)
        self.seen_words: SeenWords | None = None
        self.frozen_states: dict[bytes, Tensor] = {}
        self.graphs: Graphs | None = None
        if from_attention:
            model.set_attn_implementation("eager")
        if frozen_layers:
            self._freeze()
        elif self.fast and vocabulary is not None:
            self.seen_words = SeenWords(model.get_input_embeddings(), vocabulary)

    def forward(self, tokens: Tokens) -> tuple[Tensor, ...]:
        """Logits [texts, outputs] and the last layer's first-token states [texts, hidden], in fp32.

        In training, the values of `from_attention` follow.
        """
        order = np.argsort(-tokens.lengths, kind="stable")
        tokens, device, seed = tokens[order], self.model.device, dropout_seed(self)
        size, back = self.micro_batch or len(tokens), to_device(np.argsort(order), device)

        def run(part: slice, *_: Tensor) -> tuple[Tensor, ...]:
            if not self.fast:
                return self._stock(tokens[part])
            states = self._frozen(tokens[part]) if self.training and self.frozen_layers else None
            if self.graphs and self.graphs.serves(self):
                return self.graphs.run(self, tokens, states)
            return self.unpadded(Layout(tokens, device, seed, part), states)

        # The stock path pads, so it takes a bucket at a time.
        groups = [slice(0, len(tokens))] if self.fast else Layout(tokens, device).buckets()
        parts = [slice(i, min(i + size, g.stop)) for g in groups for i in range(g.start, g.stop, size)]
        again = size < len(tokens) and torch.is_grad_enabled()
        # checkpoint replays the random state of its tensors' devices alone, so it is handed one.
        outputs = [checkpoint(run, part, back, use_reentrant=False) if again else run(part) for part in parts]
        return tuple(torch.cat(pieces).float().index_select(0, back) for pieces in zip(*outputs, strict=True))

    def unpadded(self, layout: Layout, states: Tensor | None) -> tuple[Tensor, Tensor]:
        """One pass, from the frozen layers' output [tokens, hidden] if that is given."""
        now = Pass(layout)
        if states is not None:
            now.start, now.states = self.frozen_layers, F.pad(states, (0, 0, 0, layout.size - len(states)))
        return now.run(self.model), now.first

    @torch.no_grad()
    def logits(self, tokens: Tokens) -> Tensor:
        """Of any number of texts, with no dropout."""
        self.eval()
        # A CPU wants a batch in its cache.
        batches = tokens.batches(1024 if self.model.device.type == "cpu" else 16384)
        back = to_device(np.argsort(np.concatenate(batches)), self.model.device)
        return torch.cat([self(tokens[rows])[0] for rows in batches])[back]

    @property
    def head(self) -> nn.Linear:
        return head_of(self.model)[1]

    def features(self, tokens: Tokens) -> Tensor:
        """What `head` reads of each text."""
        with self.head.register_forward_hook(lambda _, given, logits: given[0]):
            return self.logits(tokens)

    @torch.no_grad()
    def stock_model(self) -> Any:
        """The transformers model with all that was learnt in it, to be saved."""
        if self.seen_words is not None:
            self.model.get_input_embeddings().weight[self.seen_words.ids] = self.seen_words.rows
        return self.model

    def keep_frozen_states(self, tokens: Tokens) -> None:
        """Runs the frozen layers, which have no dropout, once on as many training texts as there is room for."""
        room = FROZEN_STATES_BYTES // (4 * self.model.config.hidden_size)
        tokens = tokens[: np.searchsorted(np.cumsum(tokens.lengths), room)]
        for rows in tokens.batches(2048) if self.fast and self.frozen_layers else ():
            self.frozen_states |= self._frozen_layers(tokens[rows])

    def _frozen(self, tokens: Tokens) -> Tensor:
        keys = [text.tobytes() for text in tokens]
        new = [i for i, key in enumerate(keys) if key not in self.frozen_states]
        states = self._frozen_layers(tokens[np.array(new)]) if new else {}
        return torch.cat([states[key] if key in states else self.frozen_states[key] for key in keys])

    @torch.no_grad()
    def _frozen_layers(self, tokens: Tokens) -> dict[bytes, Tensor]:
        x = Pass(Layout(tokens, self.model.device), stop=self.frozen_layers).run(self.model)
        each = x[0, : len(tokens.ids)].split(tokens.lengths.tolist())
        return {text.tobytes(): states for text, states in zip(tokens, each, strict=True)}

    def _stock(self, tokens: Tokens) -> tuple[Tensor, ...]:
        inputs, watch = stock_inputs(self.model, tokens), self.from_attention if self.training else None
        output = self.model(**inputs, output_hidden_states=True, output_attentions=bool(watch))
        watched = [watch(torch.stack(output.attentions, 1), inputs["attention_mask"].bool())] if watch else []
        return output.logits, output.hidden_states[-1][:, 0], *watched

    def _freeze(self) -> None:
        layers, base = layers_of(self.model), self.model.base_model
        if layers is None or self.frozen_layers >= len(layers):
            limit = f"has {len(layers)} layers, of which one must train" if layers else "shares its layers"
            raise InputError(f"frozen_layers is {self.frozen_layers}, but the model {limit}.")
        getattr(base, "embeddings", self.model.get_input_embeddings()).requires_grad_(False)
        layers[: self.frozen_layers].requires_grad_(False)
