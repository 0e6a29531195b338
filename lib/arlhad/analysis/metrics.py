"""The papers' metrics, each with its counts. A rate over no texts is NaN, never 0."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

TITLES = {
    "macro_f1": "Macro-F1",
    "f1_negative": "F1, negative",
    "f1_positive": "F1, positive",
    "fpr": "FPR",
    "fnr": "FNR",
    "fpr_without": "FPR without",
    "fpr_with": "FPR with",
    "fpeg": "FPEG",
    "macro_f1_at_recall": "Macro-F1 at equal recall",
    "fpeg_at_recall": "FPEG at equal recall",
    "identity_gap": "Identity gap at equal recall",
    "hatecheck": "HateCheck at equal recall",
}


def titled(*names: str) -> dict[str, str]:
    return {name: TITLES[name] for name in names}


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
    def of(cls, labels: ArrayLike, flagged: ArrayLike) -> "Confusion":
        cells = 2 * np.asarray(labels, dtype=np.int64) + np.asarray(flagged, dtype=np.int64)
        return cls(*np.bincount(cells, minlength=4).tolist())

    @property
    def fpr(self) -> Any:
        return rate(self.fp, self.fp + self.tn)

    @property
    def recall(self) -> Any:
        return rate(self.tp, self.tp + self.fn)

    @property
    def balanced_accuracy(self) -> Any:
        return (self.recall + 1 - self.fpr) / 2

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


def flagged_at(scores: np.ndarray, thresholds: ArrayLike) -> np.ndarray:
    """How many of `scores` each threshold flags."""
    return len(scores) - np.searchsorted(np.sort(scores), np.asarray(thresholds))


def confusion_at(labels: np.ndarray, scores: np.ndarray, thresholds: ArrayLike) -> Confusion:
    fp, tp = (flagged_at(scores[labels == label], thresholds) for label in (0, 1))
    return Confusion((labels == 0).sum() - fp, fp, (labels == 1).sum() - tp, tp)


def threshold_at_best_f1(labels: np.ndarray, scores: np.ndarray) -> float:
    """The threshold with the highest macro-F1. NaN if a class is absent."""
    thresholds = np.unique(scores)
    if len(set(labels)) < 2:
        return math.nan
    return float(thresholds[np.argmax(confusion_at(labels, scores, thresholds).macro_f1)])


def auc(positive: np.ndarray, negative: np.ndarray) -> float:
    """The area under the ROC curve: how often a positive text outscores a negative one. A tie counts half."""
    ranks = sum(int(np.searchsorted(np.sort(negative), positive, side).sum()) for side in ("left", "right"))
    return rate(ranks / 2, len(positive) * len(negative))


def average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    """The area under the precision-recall curve: the mean precision at the score of each positive text."""
    positive = scores[labels == 1]
    return rate(float((flagged_at(positive, positive) / flagged_at(scores, positive)).sum()), len(positive))


def ranking(labels: np.ndarray, scores: np.ndarray, subgroup: np.ndarray) -> dict[str, float]:
    """The metrics that need no threshold, with the three AUCs of Borkan et al. (2019) for `subgroup`.

    BPSN sets hate outside the subgroup against harmless texts in it, and BNSP the other way round.
    """
    (out_0, out_1), (in_0, in_1) = (
        [scores[side & (labels == label)] for label in (0, 1)] for side in (~subgroup, subgroup)
    )
    return {
        "roc_auc": auc(scores[labels == 1], scores[labels == 0]),
        "pr_auc": average_precision(labels, scores),
        "subgroup_auc": auc(in_1, in_0),
        "bpsn_auc": auc(out_1, in_0),
        "bnsp_auc": auc(in_1, out_0),
    }
