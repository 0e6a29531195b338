"""The fair comparison: what sets methods apart once they all find the same share of the hate."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd

from arlhad.analysis import intervals, metrics
from arlhad.analysis.intervals import Bootstrap
from arlhad.analysis.results import CONTROLS, RECALL, Study, scored
from arlhad.analysis.tables import summary

RANKING = {
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "subgroup_auc": "Subgroup AUC",
    "bpsn_auc": "BPSN AUC",
    "bnsp_auc": "BNSP AUC",
}
COMPARED = ("macro_f1", "fpeg", "macro_f1_at_recall", "fpeg_at_recall", "identity_gap", "hatecheck")
LOWER_IS_BETTER = ("fpeg", "fpeg_at_recall", "identity_gap")
RECALLS = np.linspace(0.3, 0.95, 27)


def columns(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return rows["label"].to_numpy(), rows["score"].to_numpy(), rows["has_spurious"].to_numpy(bool)


def label_of(study: Study, method: str) -> str | None:
    return next(iter(study.of_methods([method])["short"]), None)


def aucs(study: Study) -> pd.DataFrame:
    """The test metrics that need no threshold. The subgroup is the texts with a spurious word."""
    rows = [
        {"label": row.short} | metrics.ranking(*columns(scored(row))) for row in study.chosen.itertuples()
    ]
    return summary(pd.DataFrame(rows), {"label": "Method"}, RANKING)


def curves(runs: pd.DataFrame) -> pd.DataFrame:
    """Each run's test FPEG at each of `RECALLS` on the test split."""
    parts = []
    for row in runs.itertuples():
        labels, scores, listed = columns(scored(row))
        at = [metrics.threshold_at_recall(labels, scores, recall) for recall in RECALLS]
        with_, without = (
            metrics.confusion_at(labels[side], scores[side], at).fpr for side in (listed, ~listed)
        )
        parts.append(pd.DataFrame({"label": row.short, "recall": RECALLS, "fpeg": abs(with_ - without)}))
    return pd.concat(parts)


def differences(study: Study, bootstrap: Bootstrap, baselines: Iterable[str]) -> pd.DataFrame:
    """Each method less each baseline. A cell says "better" or "worse" only where its interval does."""
    against, lines = [label for method in baselines if (label := label_of(study, method))], {}
    for baseline, label in product(against, study.chosen["short"].unique()):
        if label != baseline and (label, baseline) not in lines:
            found = {metric: bootstrap.difference(label, baseline, metric) for metric in COMPARED}
            lines[baseline, label] = {"Seeds": found["macro_f1"].seeds} | {
                metrics.TITLES[metric]: judged(difference, metric) for metric, difference in found.items()
            }
    if not lines:
        return pd.DataFrame()
    table = pd.DataFrame(lines.values(), pd.MultiIndex.from_tuples(lines, names=["Against", "Method"]))
    return table.loc[:, (table != "–").any()]


def judged(difference: intervals.Difference, metric: str) -> str:
    if not difference.is_clear:
        return str(difference)
    return f"{difference} {'better' if (difference.value < 0) == (metric in LOWER_IS_BETTER) else 'worse'}"


def gain_left(study: Study, bootstrap: Bootstrap, method: str = "arlhad", baseline: str = "rw") -> str:
    """In words, how much of a method's lead in FPEG is left at equal recall. Empty if either is absent."""
    label, against = label_of(study, method), label_of(study, baseline)
    if not label or not against or label == against:
        return ""
    before, after = (bootstrap.difference(label, against, metric) for metric in ("fpeg", "fpeg_at_recall"))
    if np.isnan(before.value + after.value):
        return ""
    ours, theirs = (
        study.rows[study.rows["short"] == name].select_dtypes(float).mean() for name in (label, against)
    )
    if before.value >= 0:
        left = "It had no gain to keep"
    elif after.value >= 0:
        left = "None of its gain is left"
    else:
        share = after.value / before.value
        left = f"{share:.0%} of its gain is left" if share < 1 else "All of its gain is left"
    sure = "excludes 0" if after.is_clear else "includes 0"
    sure = f"the interval {sure}" if after.seeds > 1 else "one seed cannot settle it"
    return (
        f"At their own thresholds, {method} has an FPEG of {ours['fpeg']:.3f} and {baseline} of {theirs['fpeg']:.3f}, "
        f"a difference of {before}. They miss {ours['fnr']:.0%} and {theirs['fnr']:.0%} of the hate. "
        f"At a validation recall of {RECALL:.2f} they have {ours['fpeg_at_recall']:.3f} and "
        f"{theirs['fpeg_at_recall']:.3f}, a difference of {after}. {left}, and {sure}."
    )


def controls(study: Study) -> pd.DataFrame:
    """ARLHAD beside RW with nothing but its threshold tuned, and beside the controls that were run."""
    if not label_of(study, "arlhad") or not label_of(study, "rw"):
        return pd.DataFrame()
    validation = {
        row.folder: columns(scored(row, split="validation"))[:2] for row in study.chosen.itertuples()
    }
    arlhad = study.of_methods(["arlhad"]).itertuples()
    recall = np.mean(
        [metrics.confusion_at(*validation[r.folder], r.settings["threshold"]).recall for r in arlhad]
    )
    lines = []
    for row in study.of_methods(["rw", "ldam", "arlhad", *CONTROLS]).itertuples():
        thresholds = {row.short: row.settings["threshold"]}
        if row.method == "rw" and recall > 0:
            thresholds[f"{row.short}, at its best macro-F1"] = metrics.threshold_at_best_f1(
                *validation[row.folder]
            )
            thresholds[f"{row.short}, at ARLHAD's recall"] = metrics.threshold_at_recall(
                *validation[row.folder], recall
            )
        for name, threshold in thresholds.items():
            found = metrics.evaluate(*columns(scored(row)), threshold)
            lines.append(found | {"label": name, "fpeg_at_recall": row.fpeg_at_recall})
    shown = metrics.titled("macro_f1", "fnr", "fpeg", "fpeg_at_recall")
    return summary(pd.DataFrame(lines), {"label": "Method"}, shown)
