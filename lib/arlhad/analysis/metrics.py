"""The papers' metrics, each with its counts. A rate over no texts is NaN, never 0."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


def rate(count: float, total: float) -> float:
    return count / total if total else math.nan


@dataclass(frozen=True)
class Confusion:
    tn: int
    fp: int
    fn: int
    tp: int

    @classmethod
    def of(cls, labels: ArrayLike, flagged: ArrayLike) -> "Confusion":
        cells = 2 * np.asarray(labels, dtype=np.int64) + np.asarray(flagged, dtype=np.int64)
        return cls(*np.bincount(cells, minlength=4).tolist())

    @property
    def f1_positive(self) -> float:
        return rate(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def f1_negative(self) -> float:
        return rate(2 * self.tn, 2 * self.tn + self.fp + self.fn)

    @property
    def macro_f1(self) -> float:
        return (self.f1_positive + self.f1_negative) / 2


def evaluate(labels: ArrayLike, scores: ArrayLike, has_spurious: ArrayLike, threshold: float = 0.5) -> dict:
    """Every metric of Table 2, and for each rate `x` its `x_count` of errors among `x_of` texts.

    A text is flagged when its score is at least `threshold`. FPEG = |FPR with - FPR without spurious words|.
    """
    labels, listed = np.asarray(labels), np.asarray(has_spurious, dtype=bool)
    flagged = np.asarray(scores) >= threshold
    every, with_, without = (Confusion.of(labels[rows], flagged[rows]) for rows in (..., listed, ~listed))
    result = {"macro_f1": every.macro_f1, "f1_negative": every.f1_negative, "f1_positive": every.f1_positive}
    for name, wrong, right in [
        ("fpr", every.fp, every.tn),
        ("fnr", every.fn, every.tp),
        ("fpr_without", without.fp, without.tn),
        ("fpr_with", with_.fp, with_.tn),
    ]:
        result |= {name: rate(wrong, wrong + right), f"{name}_count": wrong, f"{name}_of": wrong + right}
    return result | {"fpeg": abs(result["fpr_with"] - result["fpr_without"]), "texts": len(labels)}


def threshold_at_recall(labels: ArrayLike, scores: ArrayLike, recall: float) -> float:
    """The highest threshold that flags at least `recall` of the positive texts. NaN if there are none."""
    positive = np.sort(np.asarray(scores)[np.asarray(labels) == 1])[::-1]
    return float(positive[math.ceil(round(recall * len(positive), 9)) - 1]) if len(positive) else math.nan
