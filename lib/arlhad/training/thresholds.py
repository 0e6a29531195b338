"""From a target, such as `precision=0.9`, to the threshold that meets it on labelled texts."""

import math

import numpy as np
from numpy.typing import ArrayLike

from arlhad.errors import InputError
from arlhad.mailbox import tell
from arlhad.training.confusion import Confusion

LEAST = 10  # a rate needs this many texts, and enough of them that one error would still meet it


def _needed(name: str, target: float) -> int:
    return max(LEAST, math.ceil(round(1 / (target if name == "fpr" else 1 - target), 6)))


def check_target(threshold: float | str, labels: ArrayLike) -> None:
    """Refuses a target that these texts are too few for, whatever their scores."""
    if isinstance(threshold, str):
        name, _, target = threshold.partition("=")
        have, need = int((np.asarray(labels) == (name != "fpr")).sum()), _needed(name, float(target))
        if have < need:
            best = (
                f" The most that they can show is {name}={1 / have if name == 'fpr' else 1 - 1 / have:.3g}."
                if have >= LEAST
                else ""
            )
            kind = "harmless" if name == "fpr" else "hateful"
            raise InputError(f"The threshold {threshold} needs {need} {kind} texts to rest on, and has {have}.{best}")


def resolve(threshold: float | str, labels: ArrayLike, scores: ArrayLike) -> float:
    """The highest threshold with that recall, or the lowest with that precision or false positive rate."""
    if not isinstance(threshold, str):
        return threshold
    check_target(threshold, labels)
    name, target, candidates = threshold.partition("=")[0], float(threshold.partition("=")[2]), np.unique(scores)
    counts = Confusion.at(labels, scores, candidates)
    enough = counts.tp + counts.fp >= (_needed(name, target) if name == "precision" else 0)
    reached, sign = getattr(counts, name), -1 if name == "fpr" else 1
    if len(met := candidates[enough & (sign * (reached - target) >= -1e-12)]):
        return float(met[-1] if name == "recall" else met[0])
    best = np.flatnonzero(enough)[np.argmax(sign * reached[enough])]
    raise Unreached(
        f"No threshold reaches {threshold}. The best is {name}={reached[best]:.3f}, at a threshold of "
        f"{candidates[best]:.4f}, which flags {(counts.tp + counts.fp)[best]} texts "
        f"and finds {counts.recall[best]:.0%} of the hate.",
        float(candidates[best]),
    )


def settle(threshold: float | str, labels: ArrayLike, scores: ArrayLike) -> float:
    """As `resolve`, for a training that has ended and must not be lost."""
    try:
        return resolve(threshold, labels, scores)
    except Unreached as error:
        tell(f"{error} The run is stored with that one.")
        return error.best


class Unreached(InputError):
    def __init__(self, message: str, best: float) -> None:
        super().__init__(message)
        self.best = best
