"""95% intervals for a method's mean, and for the difference between two. `docs/comparison.md` gives the reasons.

Over seeds, the variance is C + s²ₐ/S + s²ᵦ/S. Each s² is a method's variance over its S seeds. C is what the
test texts add: the covariance between *different* seeds' values over resamples of the texts, which every run shares.
Folds test different texts, so each is a replicate of the whole study and Student's interval needs no resampling.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from arlhad.analysis.metrics import Draws
from arlhad.analysis.results import RECALL, scored

RESAMPLES, MARGIN = 400, 0.02
Metric = (
    str | Callable[[np.ndarray, np.ndarray, np.ndarray], float]
)  # a name, or a function of labels, scores and groups


@dataclass(frozen=True)
class Difference:
    """One method's mean less another's, with its 95% interval. `seeds` counts its replicates: seeds, or folds."""

    value: float
    low: float
    high: float
    seeds: int

    @property
    def is_clear(self) -> bool:
        """One seed shows nothing of how a method varies, so it is never clear."""
        return self.seeds > 1 and (self.low > 0 or self.high < 0)

    @property
    def is_within_margin(self) -> bool:
        return self.seeds > 1 and self.low >= -MARGIN and self.high <= MARGIN

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "–"
        return f"{self.value:+.3f}" + ("" if np.isnan(self.low) else f" ({self.low:+.3f} to {self.high:+.3f})")


UNKNOWN = Difference(np.nan, np.nan, np.nan, 0)


class Bootstrap:
    """Over rows of one study. It resamples a run when it first needs it."""

    def __init__(self, rows: pd.DataFrame, resamples: int = RESAMPLES) -> None:
        self.rows, self.resamples = rows, resamples
        self._values: dict[Any, dict[Metric, np.ndarray]] = {}
        self._draws: dict[Any, np.ndarray] = {}

    def difference(self, label: str, baseline: str, metric: Metric) -> Difference:
        return self._interval({label: 1, baseline: -1}, metric) if label != baseline else UNKNOWN

    def level(self, label: str, metric: Metric) -> Difference:
        """One method's own mean."""
        return self._interval({label: 1}, metric)

    def _interval(self, signs: dict[str, int], metric: Metric) -> Difference:
        runs = [self.rows[self.rows["short"] == label] for label in signs]
        folds = set.intersection(*(set(rows["fold"]) for rows in runs))
        sides = []  # a row for each run. Column 0 is of the texts as they are, and the rest of resamples
        for sign, rows in zip(signs.values(), runs, strict=True):
            rows = rows[rows["fold"].isin(folds)]
            values = [
                sign * self._of(row, metric, 0 if len(folds) > 1 else self.resamples) for row in rows.itertuples()
            ]
            sides.append(pd.DataFrame(values, pd.MultiIndex.from_frame(rows[["fold", "seed"]])))
        if not folds or any(side[0].isna().all() for side in sides):
            return UNKNOWN
        sides = [side.dropna(subset=0) for side in sides]
        if len(folds) > 1:
            return students(pd.concat([side[0].groupby("fold").mean() for side in sides], axis=1).dropna().sum(axis=1))
        sizes, every = np.array([len(side) for side in sides]), pd.concat(sides).dropna(axis=1)
        seeds, side = every.index.get_level_values("seed").to_numpy(), np.repeat(range(len(sides)), sizes)
        covariances, of_texts = np.atleast_2d(np.cov(every.to_numpy()[:, 1:])), 0.0
        for a, b in np.ndindex(len(sides), len(sides)):
            block, apart = covariances[side == a][:, side == b], seeds[side == a, None] != seeds[side == b]
            of_texts += block[apart].mean() if apart.any() else block.mean()
        of_seeds = np.nan_to_num([side[0].var() for side in sides]) / sizes
        variance, unsure = max(of_texts, 0) + of_seeds.sum(), (of_seeds**2 / np.maximum(sizes - 1, 1)).sum()
        half = stdtrit(variance**2 / unsure if unsure else 1e9, 0.975) * np.sqrt(variance)  # Satterthwaite's
        value = sum(side[0].mean() for side in sides)
        return Difference(value, value - half, value + half, int(sizes.min()))

    def _of(self, row: Any, metric: Metric, resamples: int) -> np.ndarray:
        values, test = self._values.setdefault((row.Index, resamples), {}), scored(row, row.corpus)
        if metric not in values and callable(metric):
            given = [test[name].to_numpy() for name in ("label", "score", "has_spurious")]
            draws = (times for part in self._weights("test", test, resamples) for times in part)
            values[metric] = np.array(
                [metric(*(np.repeat(column, times) for column in given)) for times in draws], float
            )
        elif metric not in values:
            values |= self._built_in(row, test, resamples)
        return values[metric]

    def _built_in(self, row: Any, test: pd.DataFrame, resamples: int) -> dict[Metric, np.ndarray]:
        validation, cases, parts = scored(row, split="validation"), scored(row, "hatecheck"), []
        tables = {"test": test, "validation": validation[validation["label"] == 1], "hatecheck": cases}
        for weights in zip(
            *(self._weights(name, rows, resamples, len(test)) for name, rows in tables.items()), strict=True
        ):
            own, hateful, suite = (
                Draws(t["label"], t["score"], t["has_spurious"], w)
                for t, w in zip(tables.values(), weights, strict=True)
            )
            named = Draws(test["label"], test["score"], test["has_identity"], weights[0])
            moved = own.at(at := hateful.thresholds([RECALL]))
            parts.append(
                own.at(np.full_like(at, row.threshold))
                | own.headline()
                | {f"{name}_at_recall": moved[name] for name in ("macro_f1", "fpeg")}
                | {"hatecheck": suite.at(at)["balanced_accuracy"]}
                | {"identity_gap": abs(named.at(at)["fpr_with"] - moved["fpr_without"])}
            )
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _weights(self, name: str, rows: pd.DataFrame, resamples: int, longest: int = 1) -> Iterator[np.ndarray]:
        """How often each resample holds each text, a part at a time. The first holds each once."""
        if (key := (name, size := len(rows), resamples)) not in self._draws:
            draw = np.random.default_rng(zlib.crc32(name.encode()))
            self._draws[key] = times = np.ones((resamples + 1, size), np.uint8)
            for resample in times[1:] if size else ():
                resample[:] = np.bincount(draw.integers(size, size=size), minlength=size)
        step = 1 + 2**22 // max(longest, 1)
        return (self._draws[key][start : start + step] for start in range(0, resamples + 1, step))


def students(values: pd.Series) -> Difference:
    """Student's interval for the mean of independent values. One gives none."""
    half = stdtrit(len(values) - 1, 0.975) * values.sem()
    return Difference(values.mean(), values.mean() - half, values.mean() + half, len(values))
