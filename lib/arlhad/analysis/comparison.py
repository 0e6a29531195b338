"""The fair comparison: what sets methods apart once they all find the same share of the hate."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd

from arlhad.analysis import intervals, metrics
from arlhad.analysis.intervals import Bootstrap
from arlhad.analysis.results import CONTROLS, RECALL, Results, Study, scored
from arlhad.analysis.tables import summary

RANKING = {
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "subgroup_auc": "Subgroup AUC",
    "bpsn_auc": "BPSN AUC",
    "bnsp_auc": "BNSP AUC",
}
COMPARED = ("worst_fpr", "mean_f1", "macro_f1", "fpeg", "fpeg_at_recall", "identity_gap", "hatecheck")
RECALLS = np.linspace(0.3, 0.95, 27)


def columns(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return rows["label"].to_numpy(), rows["score"].to_numpy(), rows["has_spurious"].to_numpy(bool)


def aucs(study: Study) -> pd.DataFrame:
    """The test metrics that need no threshold. The subgroup is the texts with a spurious word."""
    rows = [{"label": row.short} | metrics.ranking(*columns(scored(row))) for row in study.chosen.itertuples()]
    return summary(pd.DataFrame(rows), {"label": "Method"}, RANKING)


def curves(runs: pd.DataFrame) -> pd.DataFrame:
    """Each run's test FPEG at each of `RECALLS` on the test split."""
    parts = []
    for row in runs.itertuples():
        test = metrics.Draws(*columns(scored(row)))
        gaps = [test.at([[at]])["fpeg"].item() for at in test.thresholds(RECALLS)[0]]
        parts.append(pd.DataFrame({"label": row.short, "recall": RECALLS, "fpeg": gaps}))
    return pd.concat(parts)


def differences(
    study: Study, bootstrap: Bootstrap, baselines: Iterable[str], compared: Iterable[str] = COMPARED
) -> pd.DataFrame:
    """Each method less each baseline. A cell says "better" or "worse" only where its interval does."""
    baselines = list(baselines)
    if study.of_methods(baselines).empty:
        Results(study.rows, []).check_names(baselines)
    against, lines = [label for method in baselines if (label := study.label_of(method))], {}
    for baseline, label in product(against, study.chosen["short"].unique()):
        if label != baseline and (label, baseline) not in lines:
            found = {metric: bootstrap.difference(label, baseline, metric) for metric in compared}
            lines[baseline, label] = {"Seeds": max(each.seeds for each in found.values())} | {
                metrics.TITLES[metric]: judged(difference, metric) for metric, difference in found.items()
            }
    if not lines:
        return pd.DataFrame()
    table = pd.DataFrame(lines.values(), pd.MultiIndex.from_tuples(lines, names=["Against", "Method"]))
    return table.loc[:, (table != "–").any()]


def of_function(study: Study, bootstrap: Bootstrap, metric: intervals.Metric, baseline: str = "rw") -> pd.DataFrame:
    """Any function of the test texts' labels, scores and groups: each method's mean, and its difference from one."""
    against, labels = study.label_of(baseline) or study.chosen["short"].iloc[0], study.chosen["short"].unique()
    cells = [
        [str(bootstrap.level(label, metric)).replace("+", ""), str(bootstrap.difference(label, against, metric))]
        for label in labels
    ]
    return pd.DataFrame(
        cells, pd.Index(labels, name="Method"), [getattr(metric, "__name__", metric), f"Less {against}"]
    )


def judged(difference: intervals.Difference, metric: str) -> str:
    if not difference.is_clear:
        return str(difference)
    return f"{difference} {'better' if (difference.value < 0) == (metric in metrics.LOWER_IS_BETTER) else 'worse'}"


def gain_left(study: Study, bootstrap: Bootstrap, method: str = "arlhad", baseline: str = "rw") -> str:
    """In words, how much of a method's lead in FPEG is left at equal recall. Empty if either is absent."""
    label, against = study.label_of(method), study.label_of(baseline)
    if not label or not against or label == against:
        return ""
    before, after = (bootstrap.difference(label, against, metric) for metric in ("fpeg", "fpeg_at_recall"))
    if np.isnan(before.value + after.value):
        return ""
    ours, theirs = (study.rows[study.rows["short"] == name].select_dtypes(float).mean() for name in (label, against))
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
        f"At their own thresholds, {label} has an FPEG of {ours['fpeg']:.3f} and {baseline} of {theirs['fpeg']:.3f}, "
        f"a difference of {before}. They miss {ours['fnr']:.0%} and {theirs['fnr']:.0%} of the hate. "
        f"At a validation recall of {RECALL:.2f} they have {ours['fpeg_at_recall']:.3f} and "
        f"{theirs['fpeg_at_recall']:.3f}, a difference of {after}. {left}, and {sure}."
    )


def controls(study: Study) -> pd.DataFrame:
    """ARLHAD beside RW with nothing but its threshold tuned, and beside the controls that were run."""
    if not study.label_of("arlhad") or not study.label_of("rw"):
        return pd.DataFrame()
    validation = {row.folder: columns(scored(row, split="validation"))[:2] for row in study.chosen.itertuples()}
    arlhad = study.chosen[study.chosen["short"] == study.label_of("arlhad")].itertuples()
    recall = np.mean([metrics.Confusion.at(*validation[r.folder], r.threshold).recall for r in arlhad])
    lines = []
    for row in study.of_methods(["rw", "ldam", "arlhad", *CONTROLS]).itertuples():
        thresholds = {row.short: row.threshold}
        if row.method == "rw" and recall > 0:
            thresholds[f"{row.short}, at its best macro-F1"] = metrics.threshold_at_best_f1(*validation[row.folder])
            thresholds[f"{row.short}, at ARLHAD's recall"] = metrics.threshold_at_recall(
                *validation[row.folder], recall
            )
        for name, threshold in thresholds.items():
            found = metrics.evaluate(*columns(scored(row)), threshold)
            lines.append(found | {"label": name, "fpeg_at_recall": row.fpeg_at_recall})
    shown = metrics.titled("macro_f1", "fnr", "fpeg", "fpeg_at_recall")
    return summary(pd.DataFrame(lines), {"label": "Method"}, shown)
