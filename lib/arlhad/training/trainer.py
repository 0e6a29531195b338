"""The one training loop."""

import copy
import itertools
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from arlhad.config import Settings
from arlhad.encoder.graphs import Graphs, can_replay
from arlhad.encoder.hardware import Hardware
from arlhad.encoder.model import Encoder
from arlhad.encoder.packing import Tokens, to_device
from arlhad.errors import InputError
from arlhad.io.progress import Progress
from arlhad.training.averaging import Average
from arlhad.training.checkpoint import Checkpoint
from arlhad.training.confusion import Confusion
from arlhad.training.interface import Batch, Method, Task
from arlhad.training.models import new_classifier
from arlhad.training.scorer import score
from arlhad.training.tokens import Windows


@dataclass
class Examples:
    """The training split."""

    tokens: Tokens
    labels: np.ndarray
    has_spurious: np.ndarray | None = None
    tokenizer: Any = None
    rows: Any = None


@dataclass
class Log:
    """What a training has done so far."""

    history: list[dict[str, Any]] = field(default_factory=list)  # a line for each epoch
    steps: list[tuple[Tensor, dict[str, Tensor]]] = field(default_factory=list)  # of the epoch under way
    # For each name in `batch.record` and each epoch: the examples in the order seen, and their values.
    recorded: dict[str, list[tuple[np.ndarray, np.ndarray]]] = field(default_factory=dict)
    epoch: int = 0  # the one to keep, from 1, with its weights
    weights: dict[str, Tensor] = field(default_factory=dict)


class Trainer:
    """The learner, the method's own parts and their optimiser. Checkpoints go into the folder `work`."""

    def __init__(
        self,
        method: Method,
        model: Path,
        train: Examples,
        settings: Settings,
        hardware: Hardware,
        work: Path | None = None,
    ) -> None:
        torch.manual_seed(settings.seed)
        self.method, self.train, self.settings, self.hardware, self.work = method, train, settings, hardware, work
        device, vocabulary, self.log, passes = hardware.device, np.unique(train.tokens.ids), Log(), itertools.count()
        self.encoders: list[Encoder] = []

        def new_encoder(outputs: int, from_attention: Any = None) -> Encoder:
            stock, frozen = new_classifier(model, outputs), settings.frozen_layers or 0
            encoder = Encoder(stock, frozen, settings.micro_batch, vocabulary, from_attention).to(device)
            if settings.cuda_graphs and not settings.micro_batch and can_replay(encoder, hardware):
                encoder.graphs = Graphs(encoder, hardware)
            self.encoders.append(encoder)
            with hardware.autocast():
                encoder.keep_frozen_states(train.tokens)
            return encoder

        def first_pass(other: Method, epochs: int) -> Tensor:
            brief = settings.model_copy(update={"epochs": epochs, "select": "last", "patience": None})
            first = Trainer(copy.deepcopy(other), model, train, brief, hardware, work and work / str(next(passes)))
            return to_device(score(first.fit(), train.tokens), device)

        self.learner = new_encoder(2, method.from_attention)
        self.labels = torch.tensor(train.labels, dtype=torch.long, device=device)
        self.counts = torch.bincount(self.labels, minlength=2).float()
        listed = None if train.has_spurious is None else to_device(train.has_spurious, device)
        width = self.learner.model.config.hidden_size
        self.task = Task(
            width, self.labels, train.tokens, train.tokenizer, listed, new_encoder, first_pass, rows=train.rows
        )
        method.setup(self.task)
        self.parts = nn.Module()
        for name, part in vars(method).items():
            if isinstance(part, nn.Module | nn.Parameter):
                setattr(self.parts, name, part)
        self.players = nn.ModuleList([self.learner, self.parts]).to(device).train()
        # Adam treats each weight alone, so one optimiser is one step for each player.
        weights = [weight for weight in self.players.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.Adam(weights, settings.learning_rate, fused=True)
        self.scaler = hardware.scaler()
        self.average = Average(w for w in self.learner.parameters() if w.requires_grad and method.average)

    def step(self, rows: np.ndarray, epoch: int = 0, turn: int = 0) -> tuple[Tensor, dict[str, Tensor]]:
        """Trains on these rows. Returns the learner's mean loss, and what the method recorded."""
        tokens, indices = self.train.tokens[rows], to_device(rows, self.hardware.device)
        listed = None if self.task.has_spurious is None else self.task.has_spurious[indices]
        with self.hardware.autocast():
            logits, hidden, *attention = self.learner(tokens)
            labels = self.labels[indices]
            batch = Batch(logits, labels, self.counts, hidden, indices, epoch, tokens, listed, *attention)
            batch.turn = turn
            returned = self.method.loss(batch)
            losses = [loss.mean() for loss in (returned if isinstance(returned, tuple) else [returned])]
        self.scaler.scale(sum(losses)).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.average.update()
        for graphs in filter(None, (encoder.graphs for encoder in self.encoders)):
            graphs.in_use = False
        return losses[0].detach(), {name: value.detach().float() for name, value in batch.record.items()}

    def fit(self, validation: Windows | None = None, labels: Any = ()) -> Encoder:
        """Trains, and returns the learner at the epoch that `select` names. `labels` are those of `validation`."""
        settings, log, lengths = self.settings, self.log, self.train.tokens.lengths
        size, per_epoch = settings.batch_size, math.ceil(len(lengths) / settings.batch_size)
        total, path = settings.epochs * per_epoch, self.work and self.work / f"{self.hardware.device.type}.pt"
        parts, objects = [self.players, self.optimizer, self.scaler], [log, self.method, self.average, self.task]
        checkpoint = Checkpoint(path, settings.checkpoint_every, parts, objects, *vars(self.train).values())
        done, shuffler = checkpoint.resume(total), np.random.default_rng(settings.seed)
        work = int(lengths.sum())
        with Progress(settings.epochs * work, self.hardware.describe(), done * work // per_epoch) as progress:
            for epoch in range(settings.epochs):
                began, order = time.perf_counter(), shuffler.permutation(len(lengths))
                self.players.train()
                for step in range(max(done, epoch * per_epoch), (epoch + 1) * per_epoch):
                    if settings.schedule == "linear":
                        self.optimizer.param_groups[0]["lr"] = (1 - step / total) * (settings.learning_rate or 0)
                    rows = order[step % per_epoch * size :][:size]
                    log.steps.append([self.step(rows, epoch, turn) for turn in range(self.method.turns)][0])
                    progress.advance(int(lengths[rows].sum()))
                    checkpoint.save_if_due(step + 1)
                if len(log.history) == epoch:
                    self._end_epoch(order, validation, labels, began)
                if settings.patience and epoch + 1 - log.epoch >= settings.patience:
                    break
        for encoder in self.encoders:
            encoder.graphs = None
        self.learner.load_state_dict(log.weights, strict=False)
        return self.learner

    def _end_epoch(self, order: np.ndarray, validation: Windows | None, labels: Any, began: float) -> None:
        log, epoch = self.log, len(self.log.history) + 1
        loss = torch.stack([loss for loss, _ in log.steps]).mean().item()
        if not np.isfinite(loss):
            raise InputError(f"The loss is {loss} in epoch {epoch}. Check it, or lower learning_rate.")
        for name in log.steps[0][1]:
            values = torch.cat([record[name] for _, record in log.steps]).cpu().numpy()
            log.recorded.setdefault(name, []).append((order, values))
        self.average.swap()  # it is the average, if there is one, that is scored and kept
        scores = validation.highest(score(self.learner, validation.tokens)) if validation else ()
        # Always at 0.5, so that the weights do not depend on the threshold that their scores are read at.
        f1 = float(Confusion.at(labels, scores, 0.5).macro_f1) if len(scores) else None
        if self.settings.select == "last" or not log.epoch or f1 > log.history[log.epoch - 1]["validation_f1"]:
            log.epoch = epoch
            for name, weight in self.learner.named_parameters():
                if weight.requires_grad:  # in place, since a new copy for each best epoch would scatter the heap
                    log.weights.setdefault(name, torch.empty_like(weight, device="cpu")).copy_(weight.detach())
        self.average.swap()
        seconds, log.steps = round(time.perf_counter() - began, 2), []
        log.history.append({"epoch": epoch, "loss": loss, "validation_f1": f1, "seconds": seconds})
