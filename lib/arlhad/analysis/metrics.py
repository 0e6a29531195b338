"""The papers' metrics, each with its counts. A rate over no texts is NaN, never 0."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from arlhad.training.confusion import Confusion, rate

RECALLS = np.linspace(0.5, 0.9, 17)  # those of the headline
TITLES = {
    "worst_fpr": "Worst-group FPR",
    "mean_f1": "Macro-F1 over those recalls",
    "worst_fpr_whole": "Worst-group FPR, whole words",
    "precision": "Precision",
    "recall": "Recall",
    "gap": "FPEG",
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
LOWER_IS_BETTER = [name for name in TITLES if any(part in name for part in ("fpr", "fnr", "fpeg", "gap"))]


def titled(*names: str) -> dict[str, str]:
    return {name: TITLES[name] for name in names}


def evaluate(labels: ArrayLike, scores: ArrayLike, has_spurious: ArrayLike, threshold: float = 0.5) -> dict:
    """Every metric of Table 2, and for each rate `x` its `x_count` of errors among `x_of` texts.

    A text is flagged when its score is at least `threshold`. `gap` is FPR with less FPR without, and `fpeg` its size.
    """
    return {name: value[0].item() for name, value in Draws(labels, scores, has_spurious).at([[threshold]]).items()}


def headline(labels: ArrayLike, scores: ArrayLike, has_spurious: ArrayLike) -> dict[str, float]:
    """The larger of the two groups' false positive rates, and macro-F1, each averaged over `RECALLS`."""
    return {name: value[0].item() for name, value in Draws(labels, scores, has_spurious).headline().items()}


class Draws:
    """Scored texts, and how often each draw holds each: `weights` [draws, texts]. By default, once in one draw."""

    def __init__(self, labels: ArrayLike, scores: ArrayLike, has_spurious: ArrayLike, weights: Any = None) -> None:
        hateful, scores, listed = np.asarray(labels, bool), np.asarray(scores), np.asarray(has_spurious, bool)
        scores, weights = (
            scores if scores.dtype.kind == "f" else scores.astype(float),
            np.ones((1, len(scores)), np.uint8) if weights is None else weights,
        )
        self.kinds = []  # hateful, harmless with and harmless without: falling scores, and the texts down to each
        for kind in map(np.flatnonzero, (hateful, ~hateful & listed, ~hateful & ~listed)):
            order, above = kind[np.argsort(-scores[kind])], np.zeros((len(weights), len(kind) + 1), np.int32)
            np.cumsum(weights[:, order], 1, np.int32, above[:, 1:])
            self.kinds.append((scores[order], above))

    def thresholds(self, recalls: ArrayLike) -> np.ndarray:
        """[draws, recalls]: the highest that flags at least that share of the hateful texts. NaN if there are none."""
        scores, above = self.kinds[0]
        needed = np.ceil(np.round(above[:, -1:] * np.asarray(recalls), 9))
        return np.append(np.float64("nan"), scores)[np.array(list(map(np.searchsorted, above, needed, strict=True)))]

    def at(self, thresholds: ArrayLike) -> dict[str, np.ndarray]:
        """Each metric in each draw, as its mean over `thresholds` [draws or 1, any]."""
        at = np.asarray(thresholds, self.kinds[0][0].dtype)
        (tp, hateful), (with_, with_of), (without, without_of) = (
            (np.take_along_axis(above, np.searchsorted(-scores, -at, "right"), 1) + 0 * at.astype(float), above[:, -1:])
            for scores, above in self.kinds
        )
        every = Confusion(with_of + without_of - with_ - without, with_ + without, hateful - tp, tp)
        found = {
            name: getattr(every, name)
            for name in ("macro_f1", "f1_negative", "f1_positive", "precision", "recall", "balanced_accuracy")
        }
        counts = {
            "fpr": (every.fp, with_of + without_of),
            "fnr": (every.fn, hateful),
            "fpr_without": (without, without_of),
            "fpr_with": (with_, with_of),
        }
        for name, (wrong, of) in counts.items():
            found |= {name: rate(wrong, of), f"{name}_count": wrong, f"{name}_of": of}
        gap, worst = found["fpr_with"] - found["fpr_without"], np.maximum(found["fpr_with"], found["fpr_without"])
        found |= {"gap": gap, "fpeg": abs(gap), "worst": worst, "texts": hateful + with_of + without_of}
        return {name: values.mean(1) for name, values in found.items()}

    def headline(self) -> dict[str, np.ndarray]:
        found = self.at(self.thresholds(RECALLS))
        return {"worst_fpr": found["worst"], "mean_f1": found["macro_f1"]}


def threshold_at_recall(labels: ArrayLike, scores: ArrayLike, recall: float) -> float:
    return Draws(labels, scores, labels).thresholds([recall]).item()


def threshold_at_best_f1(labels: np.ndarray, scores: np.ndarray) -> float:
    """The threshold with the highest macro-F1. NaN if a class is absent."""
    thresholds = np.unique(scores)
    if len(set(labels)) < 2:
        return math.nan
    return float(thresholds[np.argmax(Confusion.at(labels, scores, thresholds).macro_f1)])


def auc(positive: np.ndarray, negative: np.ndarray) -> float:
    """The area under the ROC curve: how often a positive text outscores a negative one. A tie counts half."""
    ranks = sum(int(np.searchsorted(np.sort(negative), positive, side).sum()) for side in ("left", "right"))
    return rate(ranks / 2, len(positive) * len(negative))


def average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    """The area under the precision-recall curve: the mean precision at the score of each positive text."""
    positive = scores[labels == 1]
    return rate(float(Confusion.at(labels, scores, positive).precision.sum()), len(positive))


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
