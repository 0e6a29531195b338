"""The one training loop, and scoring."""

import copy
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from arlhad.analysis.metrics import Confusion
from arlhad.config import Settings
from arlhad.errors import InputError
from arlhad.progress import Progress
from arlhad.training.averaging import Average
from arlhad.training.encoder import Encoder
from arlhad.training.hardware import Hardware
from arlhad.training.interface import Batch, Method, Task
from arlhad.training.models import new_classifier
from arlhad.training.packed import to_device
from arlhad.training.tokens import Tokens


@dataclass
class Examples:
    tokens: Tokens
    labels: np.ndarray
    has_spurious: np.ndarray | None = None
    tokenizer: Any = None


@dataclass
class Fit:
    learner: Encoder
    notes: dict[str, Any]
    epoch: int = 0  # the one whose weights the learner holds, from 1
    validation_scores: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    history: list[dict[str, Any]] = field(default_factory=list)
    # For each name in `batch.record` and each epoch: the examples in the order seen, and their values.
    recorded: dict[str, list[tuple[np.ndarray, np.ndarray]]] = field(default_factory=dict)


class Trainer:
    """The learner, the method's own parts and their optimiser."""

    def __init__(
        self, method: Method, folder: Path, train: Examples, settings: Settings, hardware: Hardware
    ) -> None:
        torch.manual_seed(settings.seed)
        self.train, self.hardware, device = train, hardware, hardware.device
        vocabulary = np.unique(train.tokens.ids)

        def new_encoder(outputs: int, from_attention: Any = None) -> Encoder:
            model, frozen = new_classifier(folder, outputs), settings.frozen_layers or 0
            return Encoder(model, frozen, settings.micro_batch, vocabulary, from_attention).to(device)

        def first_pass(other: Method, epochs: int) -> Tensor:
            brief = settings.model_copy(update={"epochs": epochs, "select": "last", "patience": None})
            return to_device(fit(other, folder, train, train, brief, hardware).validation_scores, device)

        self.method = copy.deepcopy(method)  # so the caller's can be trained again from the start
        self.learner = new_encoder(2, self.method.from_attention)
        self.labels = torch.tensor(train.labels, dtype=torch.long, device=device)
        self.counts = torch.bincount(self.labels, minlength=2).float()
        listed = None if train.has_spurious is None else to_device(train.has_spurious, device)
        width = self.learner.model.config.hidden_size
        self.task = Task(width, self.labels, train.tokens, train.tokenizer, listed, new_encoder, first_pass)
        self.method.setup(self.task)
        self.parts = nn.Module()
        for name, part in vars(self.method).items():
            if isinstance(part, nn.Module | nn.Parameter):
                setattr(self.parts, name, part)
        self.players = nn.ModuleList([self.learner, self.parts]).to(device).train()
        # Adam treats each weight alone, so one optimiser is one step for each player.
        weights = [weight for weight in self.players.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.Adam(weights, settings.learning_rate, fused=True)
        self.scaler = hardware.scaler()
        self.average = Average(w for w in self.learner.parameters() if w.requires_grad and method.average)

    def step(self, rows: np.ndarray, epoch: int = 0) -> tuple[Tensor, dict[str, Tensor]]:
        """Trains on these rows. Returns the learner's mean loss, and what the method recorded."""
        tokens, indices = self.train.tokens[rows], to_device(rows, self.hardware.device)
        listed = None if self.task.has_spurious is None else self.task.has_spurious[indices]
        with self.hardware.autocast():
            logits, hidden, *attention = self.learner(tokens)
            labels = self.labels[indices]
            batch = Batch(logits, labels, self.counts, hidden, indices, epoch, tokens, listed, *attention)
            returned = self.method.loss(batch)
            losses = [loss.mean() for loss in (returned if isinstance(returned, tuple) else [returned])]
        self.scaler.scale(sum(losses)).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.average.update()
        return losses[0].detach(), {name: value.detach().float() for name, value in batch.record.items()}


def fit(
    method: Method,
    folder: Path,
    train: Examples,
    validation: Examples,
    settings: Settings,
    hardware: Hardware,
) -> Fit:
    """Trains the model in `folder`, and leaves it at the epoch that `settings.select` names."""
    trainer = Trainer(method, folder, train, settings, hardware)
    learner, result, best_f1, best_weights = (
        trainer.learner,
        Fit(trainer.learner, trainer.task.notes),
        -1.0,
        None,
    )
    shuffler, starts = np.random.default_rng(settings.seed), range(0, len(train.labels), settings.batch_size)
    with Progress(settings.epochs * len(train.tokens.ids), hardware.describe()) as progress:
        for epoch in range(settings.epochs):
            began, order, steps = time.perf_counter(), shuffler.permutation(len(train.labels)), []
            trainer.players.train()
            for step, start in enumerate(starts, epoch * len(starts)):
                if settings.schedule == "linear":
                    left = 1 - step / (settings.epochs * len(starts))
                    trainer.optimizer.param_groups[0]["lr"] = left * (settings.learning_rate or 0)
                rows = order[start : start + settings.batch_size]
                steps.append(trainer.step(rows, epoch))
                progress.advance(int(train.tokens.lengths[rows].sum()))
            loss = torch.stack([loss for loss, _ in steps]).mean().item()
            if not np.isfinite(loss):
                raise InputError(
                    f"The loss is {loss} in epoch {epoch + 1}. Check it, or lower learning_rate."
                )
            for name in steps[0][1]:
                values = torch.cat([record[name] for _, record in steps]).cpu().numpy()
                result.recorded.setdefault(name, []).append((order, values))

            trainer.average.swap()  # it is the average, if there is one, that is scored and kept
            scores = score(learner, validation.tokens)
            f1 = (
                Confusion.of(validation.labels, scores >= settings.threshold).macro_f1
                if len(scores)
                else None
            )
            seconds = round(time.perf_counter() - began, 2)
            result.history.append({"epoch": epoch + 1, "loss": loss, "validation_f1": f1, "seconds": seconds})
            if settings.select == "last" or f1 is None or f1 > best_f1:
                result.epoch, result.validation_scores, best_f1 = epoch + 1, scores, f1 or 0.0
                if settings.select == "best" and epoch + 1 < settings.epochs:
                    trained = (item for item in learner.named_parameters() if item[1].requires_grad)
                    best_weights = {name: weight.detach().to("cpu", copy=True) for name, weight in trained}
            elif settings.patience and epoch + 1 - result.epoch >= settings.patience:
                break
            if epoch + 1 < settings.epochs:
                trainer.average.swap()
    if result.epoch < len(result.history):
        learner.load_state_dict(best_weights, strict=False)
    return result


@torch.no_grad()
def score(encoder: Encoder, tokens: Tokens) -> np.ndarray:
    """Each text's probability of the positive class.

    Always in fp32: in half precision a score would depend on the texts that share its batch.
    """
    encoder.eval()
    budget = 1024 if encoder.model.device.type == "cpu" else 16384  # tokens: a CPU wants them in its cache
    order, scores = np.argsort(-tokens.lengths, kind="stable"), np.empty(len(tokens), np.float32)
    if len(tokens):
        batches = np.split(order, np.flatnonzero(np.diff(np.cumsum(tokens.lengths[order]) // budget)) + 1)
        scores[order] = (
            torch.cat([encoder(tokens[rows])[0].softmax(1)[:, 1] for rows in batches]).cpu().numpy()
        )
    return scores
