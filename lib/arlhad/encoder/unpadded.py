"""A stock transformers model, run on texts laid end to end: the same arithmetic with none spent on padding.

The model gets one long row of tokens, each with its place in its own text, and our attention keeps the texts
apart. Its layers are wrapped so that a pass can skip the frozen ones, and compute the last for a few rows only.
"""

from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from arlhad.encoder.attention import attend
from arlhad.encoder.hardware import linear
from arlhad.encoder.packing import Layout

KNOWN = ("bert", "roberta", "xlm-roberta", "distilbert", "modernbert")


@dataclass
class Pass:
    """One call of a model that `unpad` has prepared."""

    layout: Layout
    rows: Tensor | None = None  # those that the head reads. None: a classifier's, one for each text
    start: int = 0  # the first layer to run, on `states` [rows, hidden]
    states: Tensor | None = None
    stop: int | None = None  # the layer whose input is all that is wanted
    kept: Any = None  # in the last layer: True, and then the query, key and value of every token
    first: Any = None  # [texts, hidden], the first tokens' last states, once the pass has run

    def run(self, model: Any) -> Tensor:
        """The logits of each text or row, or the input [1, rows, hidden] of the layer `stop`."""
        start = model.config.pad_token_id + 1 if "roberta" in model.config.model_type else 0
        token = CURRENT.set(self)
        try:
            ids, places = self.layout.ids[None], self.layout.positions[None] + start
            return model(input_ids=ids, position_ids=places).logits
        except Reached as reached:
            return reached.args[0]
        finally:
            CURRENT.reset(token)


class Reached(Exception):
    """Leaves the stock model's code early, with the value that was wanted of it."""


CURRENT: ContextVar[Pass] = ContextVar("pass")


def layers_of(model: Any) -> nn.ModuleList | None:
    depth = model.config.num_hidden_layers
    return next((m for m in model.base_model.modules() if isinstance(m, nn.ModuleList) and len(m) == depth), None)


def unpad(model: Any) -> bool:
    """Prepares `model` for `Pass.run`, if it is of a known kind. Its weights and its saved form stay as they are."""
    config = model.config
    absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    if config.model_type not in KNOWN or not absolute or getattr(config, "is_decoder", False):
        return False
    transformers.AttentionInterface.register("unpadded", _attention)
    model.set_attn_implementation("unpadded")
    base, layers = model.base_model, layers_of(model) or []
    base.forward, base.embeddings.forward = partial(_base, base), partial(_embeddings, base.embeddings)
    for number, layer in enumerate(layers):
        layer.forward = partial(_layer, layer, number, number == len(layers) - 1, _pools(base))
    for module in model.modules():
        if type(module) in (nn.Dropout, nn.Linear):
            module.forward = partial(_dropout if type(module) is nn.Dropout else linear, module)
    return True


def is_unpadded(model: Any) -> bool:
    return model.config._attn_implementation == "unpadded"


def _pools(base: Any) -> bool:
    return getattr(base.config, "classifier_pooling", None) == "mean"


def _embeddings(module: Any, *arguments: Any, **options: Any) -> Tensor:
    states = CURRENT.get().states
    return type(module).forward(module, *arguments, **options) if states is None else states[None]


def _layer(module: Any, number: int, last: bool, pools: bool, x: Tensor, *arguments: Any, **options: Any) -> Tensor:
    now, stock = CURRENT.get(), partial(type(module).forward, module)
    if number == now.stop:
        raise Reached(x)
    if number < now.start:
        return x
    if not last or (pools and now.rows is None):
        return stock(x, *arguments, **options)
    # Every token is attended to, so the layer runs on all of them as far as its attention, and then on `rows`.
    try:
        now.kept = True
        stock(x, *arguments, **options)
    except Reached as reached:
        now.kept = reached.args[0]
    rows = now.layout.edges[:-1] if now.rows is None else now.rows
    if rotation := options.get("position_embeddings"):
        options["position_embeddings"] = [angles.index_select(1, rows) for angles in rotation]
    x = stock(x.index_select(1, rows), *arguments, **options)
    return x.transpose(0, 1) if now.rows is None else x  # to a classifier's head, texts of one token


def _attention(module: Any, *given: Any, dropout: float = 0.0, **options: Any) -> tuple[Tensor, None]:
    """transformers passes the query, key and value as [1, heads, rows, size]."""
    now, window = CURRENT.get(), options.get("sliding_window")
    query, key, value = (x[0].transpose(0, 1).to(given[2].dtype) for x in given[:3])
    how = now.layout, dropout * (now.layout.seed is not None), window - 1 if window else None
    if now.kept is True:
        raise Reached((query, key, value))
    if now.kept is None:
        return attend(query, key, value, *how), None
    if now.rows is None and not window and len(query) < len(now.kept[1]):
        return attend(query, now.kept[1], now.kept[2], *how), None
    return attend(*now.kept, *how).index_select(0, now.layout.edges[:-1] if now.rows is None else now.rows), None  # type: ignore[call-arg]


def _base(module: Any, *arguments: Any, **options: Any) -> Any:
    now, output = CURRENT.get(), type(module).forward(module, *arguments, **options)
    x, edges = output.last_hidden_state, now.layout.edges
    now.first = x[:, 0]
    if now.kept is None:  # every token was computed, for a head that reads their mean
        text = (now.layout.positions == 0).cumsum(0) - 1  # each spare row counts as a text of its own
        sums = torch.zeros_like(x[0]).index_add(0, text, x[0])[: len(edges) - 1]
        now.first, now.kept = x[0].index_select(0, edges[:-1]), ()
        output.last_hidden_state = (sums / edges.diff()[:, None])[:, None]
    return output


def _dropout(module: nn.Dropout, x: Tensor) -> Tensor:
    now = CURRENT.get()
    layout = now.layout
    if layout.seed is None or not module.p or layout.device.type != "cpu":
        return F.dropout(x, module.p, training=layout.seed is not None)
    before = layout.tokens_before if now.kept is None else layout.part.start
    return x * layout.noise(module.p, x.numel(), before * x.shape[-1]).view_as(x)
