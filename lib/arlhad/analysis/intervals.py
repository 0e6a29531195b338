"""Intervals for the difference between two methods, from a paired bootstrap over texts and seeds.

A resample draws the validation texts, which set each threshold at equal recall, and the test texts. Every run
meets the same draws. It then draws each method's seeds, the same ones where two methods have the same.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from arlhad.analysis.metrics import Confusion, rate
from arlhad.analysis.results import RECALL, scored

RESAMPLES = 1000


@dataclass(frozen=True)
class Difference:
    """One method's mean less another's, with its 95% interval. `seeds` is the fewer of the two's."""

    value: float
    low: float
    high: float
    seeds: int

    @property
    def is_clear(self) -> bool:
        """One seed shows nothing of how a method varies, so it is never clear."""
        return self.seeds > 1 and (self.low > 0 or self.high < 0)

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "–"
        return f"{self.value:+.3f}" + (
            "" if np.isnan(self.low) else f" ({self.low:+.3f} to {self.high:+.3f})"
        )


UNKNOWN = Difference(np.nan, np.nan, np.nan, 0)


class Bootstrap:
    """Over rows of one study. It resamples a run when it first needs it."""

    def __init__(self, rows: pd.DataFrame, resamples: int = RESAMPLES) -> None:
        self.rows, self.resamples = rows, resamples
        self._values: dict[str, dict[str, pd.DataFrame]] = {}
        self._draws: dict[Any, np.ndarray] = {}

    def difference(self, label: str, baseline: str, metric: str) -> Difference:
        ours, theirs = (self._of(name)[metric].dropna(subset=0) for name in (label, baseline))
        folds = ours.index.unique("fold").intersection(theirs.index.unique("fold"))
        if folds.empty:
            return UNKNOWN
        ours, theirs = (values.loc[folds].groupby("seed").mean() for values in (ours, theirs))
        return _interval(_over_seeds(ours) - _over_seeds(theirs), min(len(ours), len(theirs)))

    def level(self, label: str, metric: str) -> Difference:
        """One method's own mean, for a metric that is itself a difference."""
        values = self._of(label)[metric].dropna(subset=0).groupby("seed").mean()
        return _interval(_over_seeds(values), len(values)) if len(values) else UNKNOWN

    def _of(self, label: str) -> dict[str, pd.DataFrame]:
        """For each metric, a row for each run. Column 0 is of the texts as they are, and the rest of resamples."""
        if label not in self._values:
            rows = self.rows[self.rows["short"] == label]
            runs, index = (
                [self._run(row) for row in rows.itertuples()],
                pd.MultiIndex.from_frame(rows[["fold", "seed"]]),
            )
            self._values[label] = {
                name: pd.DataFrame(np.stack([run[name] for run in runs]), index) for name in runs[0]
            }
        return self._values[label]

    def _run(self, row: Any) -> dict[str, np.ndarray]:
        hateful = scored(row, split="validation").query("label == 1")["score"].to_numpy()
        thresholds = np.full(self.resamples + 1, np.nan)
        if len(hateful):
            order = np.argsort(-hateful)
            for part, weights in self._weights(("validation", row.fold), len(hateful)):
                enough = weights[:, order].cumsum(1) >= round(RECALL * len(hateful), 9)
                thresholds[part] = hateful[order][enough.argmax(1)]
        test, own = scored(row, row.corpus), np.full_like(thresholds, row.settings["threshold"])
        plain, moved = (self._metrics(("test", row.fold), test, at) for at in (own, thresholds))
        cases = self._metrics("hatecheck", scored(row, "hatecheck"), thresholds)
        return {
            **plain,
            **{f"{name}_at_recall": moved[name] for name in ("macro_f1", "fpeg")},
            "identity_gap": moved["identity_gap"],
            "hatecheck": cases["balanced_accuracy"],
        }

    def _metrics(self, key: Any, rows: pd.DataFrame, thresholds: np.ndarray) -> dict[str, np.ndarray]:
        label, listed, identity = (
            rows[name].to_numpy(bool) for name in ("label", "has_spurious", "has_identity")
        )
        groups = np.stack([label, ~label & listed, ~label & ~listed, ~label & identity], 1).astype(np.float32)
        scores, (flagged, texts) = rows["score"].to_numpy(), np.zeros((2, len(thresholds), 4))
        for part, weights in self._weights(key, len(rows)):
            flagged[part] = (weights * (scores >= thresholds[part, None].astype(scores.dtype))) @ groups
            texts[part] = weights @ groups
        flagged[np.isnan(thresholds)] = np.nan
        tp, fp, rates = flagged[:, 0], flagged[:, 1:3].sum(1), rate(flagged, texts)
        every = Confusion(texts[:, 1:3].sum(1) - fp, fp, texts[:, 0] - tp, tp)
        direct = ("macro_f1", "f1_negative", "f1_positive", "fpr", "balanced_accuracy")
        return {
            **{name: getattr(every, name) for name in direct},
            "fnr": 1 - every.recall,
            "gap": rates[:, 1] - rates[:, 2],
            "fpeg": abs(rates[:, 1] - rates[:, 2]),
            "identity_gap": abs(rates[:, 3] - rates[:, 2]),
        }

    def _weights(self, key: Any, size: int) -> Iterator[tuple[slice, np.ndarray]]:
        """How often each resample holds each text, a part at a time. The first holds each once."""
        if (key, size) not in self._draws:
            draw = np.random.default_rng(zlib.crc32(repr(key).encode()))
            self._draws[key, size] = times = np.ones((self.resamples + 1, size), np.uint8)
            for resample in times[1:] if size else ():
                resample[:] = np.bincount(draw.integers(size, size=size), minlength=size)
        step = 1 + 2**18 // max(size, 1)
        for start in range(0, self.resamples + 1, step):
            yield slice(start, start + step), self._draws[key, size][start : start + step].astype(np.float32)


def over_seeds_alone(values: pd.Series) -> Difference:
    """Student's interval for the mean of one value from each seed. One seed gives none."""
    half = stdtrit(len(values) - 1, 0.975) * values.sem()
    return Difference(values.mean(), values.mean() - half, values.mean() + half, len(values))


def _interval(draws: np.ndarray, seeds: int) -> Difference:
    low, high = np.nanpercentile(draws[1:], [2.5, 97.5])
    return Difference(float(draws[0]), float(low), float(high), seeds)


def _over_seeds(values: pd.DataFrame) -> np.ndarray:
    """From [seeds, 1 + resamples], the mean over drawn seeds.

    A bootstrap of a few values is too narrow, so the drawn mean's deviation is widened to Student's t.
    """
    table, n = values.to_numpy(), len(values)
    picks = np.random.default_rng(values.index.tolist()).integers(n, size=table.shape)
    picks[:, 0] = np.arange(n)
    widen = np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.975) / ndtri(0.975) if n > 1 else 0
    return table.mean(0) + widen * (table[picks, 0].mean(0) - table[:, 0].mean())
