"""Our method: training credits the found words, so that the model need not. `09_offset` explains it."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from arlhad.encoder.packing import Tokens
from arlhad.training.interface import Batch, Method, Task
from arlhad.training.losses import cross_entropy, offsets

LEAST_HATEFUL, LEAST_PMI = 5, 0.3


def suspicion(harmless: np.ndarray, hateful: np.ndarray, prior: float) -> np.ndarray:
    """s(w) = n(w, harmless) · max(0, ln(p(hateful | w) / p(hateful)) - 0.3), from the texts that hold each w."""
    pmi = np.log(np.maximum(hateful, 1) / np.maximum(harmless + hateful, 1) / prior)
    return harmless * np.maximum(pmi - LEAST_PMI, 0) * (hateful >= LEAST_HATEFUL)


def find_words(task: Task, size: int) -> dict[int, str]:
    """The `size` most suspicious tokens of the training split, by id. English stop words and signs are left out."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    labels = task.labels.cpu().numpy()
    counts = np.zeros((2, task.tokens.ids.max() + 1))
    for text, label in zip(task.tokens, labels, strict=True):
        counts[label, text] += 1  # once, however often a text repeats the token
    scores, found = suspicion(counts[0], counts[1], labels.mean()), dict[int, str]()
    for token in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)].tolist():
        word = task.tokenizer.decode([token]).strip().lower()
        is_word = word[-1:].isalpha() and (len(word) > 1 or not word.isascii())
        if is_word and word not in ENGLISH_STOP_WORDS and len(found) < size:
            found[token] = word
    return found


def holds(tokens: Tokens, ids: list[int]) -> Tensor:
    """For each text, 1 if it holds one of these tokens, and else 0."""
    return torch.tensor(np.logical_or.reduceat(np.isin(tokens.ids, ids), tokens.starts), dtype=torch.long)


@dataclass
class WordOffset(Method):
    strength: float = 1.5
    size: int = 50
    average: bool = field(default=True, kw_only=True)
    frozen_share = 0.5
    pace = 2.5

    def setup(self, task: Task) -> None:
        found = find_words(task, self.size)
        task.notes["found"] = list(found.values())
        sides = holds(task.tokens, list(found)).to(task.labels.device)
        counts = torch.bincount(2 * sides + task.labels, minlength=4).view(2, 2)
        self.offset = offsets(counts, self.strength)[sides]

    def loss(self, batch: Batch) -> Tensor:
        harmless, hateful = batch.logits.unbind(1)
        return cross_entropy(torch.stack([harmless, hateful + self.offset[batch.indices]], 1), batch.labels)
