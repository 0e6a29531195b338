"""From a trained encoder to scores, by one rule in validation, testing and prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from arlhad.encoder.hardware import Hardware
from arlhad.encoder.model import Encoder
from arlhad.encoder.packing import Tokens
from arlhad.training.models import load_tokenizer, saved_classifier
from arlhad.training.tokens import chunks, windows


def score(encoder: Encoder, tokens: Tokens, label: int = 1) -> np.ndarray:
    """Each row's probability of `label`. The labels of a head exclude each other, unless its model says not."""
    if not len(tokens):
        return np.empty(0, np.float32)
    logits = encoder.logits(tokens)
    apart = logits.shape[1] == 1 or encoder.model.config.problem_type == "multi_label_classification"
    return (logits.sigmoid() if apart else logits.softmax(1))[:, label].cpu().numpy()


@dataclass
class Scorer:
    """Scores cleaned texts. One over `max_length` is read in windows of `window` tokens, or cut if that is None."""

    encoder: Encoder
    tokenizer: Any
    max_length: int
    window: int | None
    label: int = 1
    long: int = 0  # the texts so far that were over `max_length`

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        scores = [np.empty(0, np.float32)]
        for part in chunks(texts):
            read = windows(self.tokenizer, texts[part], self.max_length, self.window)
            scores.append(read.highest(score(self.encoder, read.tokens, self.label)))
            self.long += read.long
        return np.concatenate(scores)


def saved_scorer(folder: Path, max_length: int, window: int | None, device: str, label: int = 1) -> Scorer:
    tokenizer, encoder = load_tokenizer(folder, max_length), Encoder(saved_classifier(folder))
    return Scorer(encoder.to(Hardware.choose(device).device), tokenizer, max_length, window, label)
