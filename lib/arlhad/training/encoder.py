"""A transformers classifier as the trainer calls it: unpadded tokens in, logits and first-token states out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from arlhad.errors import InputError
from arlhad.training import packed
from arlhad.training.packed import Layout, to_device
from arlhad.training.tokens import Tokens

FROZEN_STATES_BYTES = 2**30


def is_bert(model: Any) -> bool:
    """Whether the fast path knows this architecture."""
    config = model.config
    absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return config.model_type == "bert" and absolute and not config.is_decoder


def dropout_seed(module: nn.Module) -> int | None:
    return int(torch.randint(2**62, ())) if module.training else None


class SeenWords(nn.Module):
    """An embedding table of which only the rows `ids` train.

    Adam without weight decay never moves a row that has had no gradient, so leaving the other rows out
    changes nothing, and spares a pass over the whole table at every step.
    """

    def __init__(self, table: nn.Embedding, ids: np.ndarray) -> None:
        super().__init__()
        self.table, self.ids = table.requires_grad_(False), ids.astype(np.int64)
        self.rows = nn.Parameter(table.weight.detach()[self.ids])
        self.row_of = np.full(table.num_embeddings, -1)
        self.row_of[ids] = np.arange(len(ids))

    def forward(self, ids: np.ndarray) -> Tensor:
        rows, device = self.row_of[ids], self.rows.device
        seen = nn.functional.embedding(to_device(np.maximum(rows, 0), device), self.rows)
        if rows.min() >= 0:
            return seen
        return torch.where(to_device(rows[:, None] >= 0, device), seen, self.table(to_device(ids, device)))


class Encoder(nn.Module):
    """Wraps a `...ForSequenceClassification` model. BERT takes the fast path, any other the stock one.

    `frozen_layers` keeps the embeddings and that many lower layers fixed. `micro_batch` bounds the texts
    whose activations are held at once: each part is run again in the backward pass, so the loss still
    sees the whole batch. `vocabulary` lists the token ids of the training set. `from_attention` is that of a
    `Method`: training then takes the stock path, which has the attention matrices.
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
        self.seen_words: SeenWords | None = None
        self.frozen_states: dict[bytes, Tensor] = {}
        self.room, self.from_attention = FROZEN_STATES_BYTES, from_attention
        if from_attention:
            model.set_attn_implementation("eager")
        if frozen_layers:
            self._freeze()
        elif is_bert(model) and vocabulary is not None and not from_attention:
            self.seen_words = SeenWords(model.get_input_embeddings(), vocabulary)

    def forward(self, tokens: Tokens) -> tuple[Tensor, ...]:
        """Logits [texts, outputs] and the last layer's first-token states [texts, hidden], in fp32.

        In training, the values of `from_attention` follow.
        """
        order = np.argsort(-tokens.lengths, kind="stable")
        tokens, device, seed = tokens[order], self.model.device, dropout_seed(self)
        watch = self.from_attention if self.training else None
        fast, size = is_bert(self.model) and not watch, self.micro_batch or len(tokens)

        def run(part: slice, *_: Tensor) -> tuple[Tensor, ...]:
            if fast:
                return self._packed(tokens[part], Layout(tokens.lengths, device, seed, part))
            return self._stock(tokens[part], watch)

        # The stock path pads, so it takes a bucket at a time.
        groups = [slice(0, len(tokens))] if fast else Layout(tokens.lengths, device).buckets()
        parts = [slice(i, min(i + size, g.stop)) for g in groups for i in range(g.start, g.stop, size)]
        again = size < len(tokens) and torch.is_grad_enabled()
        back = to_device(np.argsort(order), device)
        # checkpoint replays the random state of its tensors' devices alone, so it is handed one.
        outputs = [checkpoint(run, part, back, use_reentrant=False) if again else run(part) for part in parts]
        return tuple(torch.cat(pieces).float().index_select(0, back) for pieces in zip(*outputs, strict=True))

    @torch.no_grad()
    def stock_model(self) -> Any:
        """The transformers model, with all that was learnt in it."""
        if self.seen_words is not None:
            self.seen_words.table.weight[self.seen_words.ids] = self.seen_words.rows
        return self.model

    def _packed(self, tokens: Tokens, layout: Layout) -> tuple[Tensor, Tensor]:
        bert = self.model.bert
        x = self._frozen(tokens) if self.frozen_layers else self._embed(tokens, layout)
        for block in bert.encoder.layer[self.frozen_layers : -1]:
            x = packed.layer(block, x, layout)
        first = packed.layer(bert.encoder.layer[-1], x, layout, rows=layout.first)
        pooled = layout.dropout(bert.pooler(first[:, None]), self.model.dropout.p, layout.part.start)
        return self.model.classifier(pooled), first

    def _embed(self, tokens: Tokens, layout: Layout) -> Tensor:
        embeddings = self.model.bert.embeddings
        if self.seen_words is None:
            return packed.embed(embeddings, embeddings.word_embeddings(layout.tensor(tokens.ids)), layout)
        return packed.embed(embeddings, self.seen_words(tokens.ids), layout)

    @torch.no_grad()
    def _frozen(self, tokens: Tokens) -> Tensor:
        """The frozen layers' output. They have no dropout, so a training text's is kept while there is room."""
        keys = [text.tobytes() for text in tokens]
        kept = self.frozen_states if self.training else {}  # scoring may use another precision
        states = {key: kept[key] for key in keys if key in kept}
        if new := [i for i, key in enumerate(keys) if key not in states]:
            missing = tokens[np.array(new)]
            layout = Layout(missing.lengths, self.model.device)
            x = self._embed(missing, layout)
            for block in self.model.bert.encoder.layer[: self.frozen_layers]:
                x = packed.layer(block, x, layout)
            states.update(zip([keys[i] for i in new], x.split(missing.lengths.tolist()), strict=True))
            if self.training and x.nbytes <= self.room:
                kept.update(states)
                self.room -= x.nbytes
        return torch.cat([states[key] for key in keys])

    def _stock(self, tokens: Tokens, watch: Callable[[Tensor, Tensor], Tensor] | None) -> tuple[Tensor, ...]:
        inside = np.arange(tokens.lengths.max()) < tokens.lengths[:, None]
        ids = np.full(inside.shape, self.model.config.pad_token_id or 0)
        ids[inside] = tokens.ids
        device = self.model.device
        mask = to_device(inside.astype(np.int64), device)
        wanted = {"output_hidden_states": True, "output_attentions": bool(watch)}
        output = self.model(input_ids=to_device(ids, device), attention_mask=mask, **wanted)
        watched = [watch(torch.stack(output.attentions, 1), mask.bool())] if watch else []
        return output.logits, output.hidden_states[-1][:, 0], *watched

    def _freeze(self) -> None:
        base, depth = self.model.base_model, self.model.config.num_hidden_layers
        layers = next((m for m in base.modules() if isinstance(m, nn.ModuleList) and len(m) == depth), None)
        if layers is None or self.frozen_layers >= depth:
            limit = f"has {depth} layers, of which one must train" if layers else "shares its layers"
            raise InputError(f"frozen_layers is {self.frozen_layers}, but the model {limit}.")
        getattr(base, "embeddings", self.model.get_input_embeddings()).requires_grad_(False)
        layers[: self.frozen_layers].requires_grad_(False)
