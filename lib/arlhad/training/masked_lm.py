"""Masked-LM training with no padding, and the vocabulary projection at the masked positions alone.

The masks, the dropout and the order of a step follow from the seed and the step's number.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from arlhad.config import RetrainSettings
from arlhad.encoder.hardware import Hardware
from arlhad.encoder.model import dropout_seed, stock_inputs
from arlhad.encoder.packing import Layout, Tokens, budget, to_device
from arlhad.encoder.unpadded import Pass, is_unpadded, unpad
from arlhad.errors import InputError
from arlhad.io.progress import Progress
from arlhad.training.checkpoint import Checkpoint

IGNORED = -100  # transformers' label for a position that is not predicted


@dataclass
class Masked:
    """Texts in order of falling length. `labels` [tokens] is the true id where one is to be predicted."""

    tokens: Tokens
    labels: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.labels != IGNORED)


def mask(tokens: Tokens, tokenizer: Any, draw: np.random.Generator, probability: float = 0.15) -> Masked:
    """Picks each ordinary token with `probability`: 80% become [MASK], 10% a random token, 10% stay."""
    tokens = tokens[np.argsort(-tokens.lengths, kind="stable")]
    ids, n = tokens.ids.astype(np.int64), len(tokens.ids)
    picked, fate = (draw.random(n) < probability) & ~np.isin(ids, tokenizer.all_special_ids), draw.random(n)
    changed = np.select([fate < 0.8, fate < 0.9], [tokenizer.mask_token_id, draw.integers(len(tokenizer), size=n)], ids)
    return Masked(Tokens(np.where(picked, changed, ids), tokens.lengths), np.where(picked, ids, IGNORED))


def masked_loss(model: Any, batch: Masked) -> Tensor:
    """The mean cross-entropy at the picked positions, of which there must be one."""
    device, tokens, rows = model.device, batch.tokens, batch.rows
    if not is_unpadded(model):
        labels = to_device(tokens.padded(batch.labels, IGNORED), device)
        return model(**stock_inputs(model, tokens), labels=labels).loss
    spare = (0, budget(len(rows)) - len(rows))
    labels = to_device(np.pad(batch.labels[rows], spare, constant_values=IGNORED), device)
    now = Pass(Layout(tokens, device, dropout_seed(model)), to_device(np.pad(rows, spare), device))
    return F.cross_entropy(now.run(model)[0].float(), labels)


@torch.no_grad()
def perplexity(model: Any, tokens: Tokens, tokenizer: Any, probability: float) -> float:
    """exp of the mean loss at masks that are the same for every model and seed."""
    model.eval()
    draw, order, total, count = np.random.default_rng(0), np.argsort(tokens.lengths, kind="stable"), 0.0, 0
    for rows in np.split(order, np.flatnonzero(np.diff(np.cumsum(tokens.lengths[order]) // 2048)) + 1):
        batch = mask(tokens[rows], tokenizer, draw, probability)
        if picked := len(batch.rows):
            total, count = total + picked * masked_loss(model, batch).item(), count + picked
    return math.exp(total / count) if count else math.nan


class Retrainer:
    """Adam with linear decay and gradients clipped to norm 1, as in transformers' masked-LM example."""

    def __init__(
        self, model: Any, tokenizer: Any, tokens: Tokens, settings: RetrainSettings, hardware: Hardware
    ) -> None:
        self.model, self.tokenizer, self.tokens = model.to(hardware.device), tokenizer, tokens
        table = model.get_input_embeddings()
        # The table's gradient is dense already, from the projection that is tied to it. A sparse one is
        # added to that in place, where a second dense one would be two more passes over the table.
        table.sparse = hardware.device.type == "cpu" and model.get_output_embeddings().weight is table.weight
        unpad(model)
        self.settings, self.hardware, self.scaler = settings, hardware, hardware.scaler()
        self.optimizer = torch.optim.Adam(model.parameters(), settings.learning_rate, fused=True)
        self.per_epoch = math.ceil(len(tokens) / settings.batch_size)
        self.steps = min(settings.epochs * self.per_epoch, settings.max_steps or 2**62)
        self.log = SimpleNamespace(history=[], losses=[])

    def step(self, rows: np.ndarray, step: int) -> Tensor | None:
        """Trains on these texts. Returns the loss, or None if no token of them was picked."""
        draw = np.random.default_rng([self.settings.seed, 1, step])
        torch.manual_seed(int(draw.integers(2**62)))
        batch = mask(self.tokens[rows], self.tokenizer, draw, self.settings.mask_probability)
        if not len(batch.rows):
            return None
        self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * (1 - step / self.steps)
        with self.hardware.autocast():
            loss = masked_loss(self.model, batch)
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return loss.detach()

    def fit(self, work: Path) -> None:
        """Trains from the checkpoint in `work`, if there is one, and keeps it up to date."""
        size, every, log = self.settings.batch_size, self.settings.checkpoint_every, self.log
        checkpoint = Checkpoint(work / "checkpoint.pt", every, [self.model, self.optimizer, self.scaler], [log])
        first = checkpoint.resume(self.steps)
        self.model.train()
        with Progress(self.steps, self.hardware.describe(), done=first) as progress:
            for step in range(first, self.steps):
                epoch, at = divmod(step, self.per_epoch)
                if at == 0 or step == first:
                    order = np.random.default_rng([self.settings.seed, 0, epoch]).permutation(len(self.tokens))
                if (loss := self.step(order[at * size : (at + 1) * size], step)) is not None:
                    log.losses.append(loss)
                progress.advance(1)
                if log.losses and ((step + 1) % every == 0 or step + 1 == self.steps):
                    mean, log.losses = torch.stack(log.losses).mean().item(), []
                    if not math.isfinite(mean):
                        raise InputError(f"The loss is {mean} by step {step + 1}. Lower learning_rate.")
                    log.history.append({"step": step + 1, "loss": round(mean, 4)})
                if step + 1 < self.steps:
                    checkpoint.save_if_due(step + 1)
