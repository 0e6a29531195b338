"""Right and wrong verdicts, and the rates made of them. A rate over no texts is NaN, never 0."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def rate(count: Any, total: Any) -> Any:
    """Of numbers or of arrays."""
    if isinstance(total, np.ndarray):
        return count / np.where(total, total, np.nan)
    return count / total if total else math.nan


@dataclass(frozen=True)
class Confusion:
    """Counts of texts, or arrays of them: one for each threshold or resample."""

    tn: Any
    fp: Any
    fn: Any
    tp: Any

    @classmethod
    def at(cls, labels: ArrayLike, scores: ArrayLike, thresholds: Any) -> Confusion:
        """A text is flagged when its score is at least the threshold."""
        labels, scores = np.asarray(labels), np.asarray(scores)
        harmless, hateful = (np.sort(scores[labels == label]) for label in (0, 1))
        at = np.asarray(thresholds, scores.dtype if scores.dtype.kind == "f" else None)
        tn, fn = np.searchsorted(harmless, at), np.searchsorted(hateful, at)
        return cls(tn, len(harmless) - tn, fn, len(hateful) - fn)

    @property
    def fpr(self) -> Any:
        return rate(self.fp, self.fp + self.tn)

    @property
    def recall(self) -> Any:
        return rate(self.tp, self.tp + self.fn)

    @property
    def precision(self) -> Any:
        return rate(self.tp, self.tp + self.fp)

    @property
    def balanced_accuracy(self) -> Any:
        return (self.recall + 1 - self.fpr) / 2

    @property
    def f1_positive(self) -> Any:
        return rate(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def f1_negative(self) -> Any:
        return rate(2 * self.tn, 2 * self.tn + self.fp + self.fn)

    @property
    def macro_f1(self) -> Any:
        return (self.f1_positive + self.f1_negative) / 2
