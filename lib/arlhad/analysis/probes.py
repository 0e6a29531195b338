"""Where a gain comes from and what it costs: kinds of word, single words, HateCheck, and evasion.

Each run is taken at its threshold of equal recall. A table is empty if the runs lack what it needs.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from arlhad.analysis.results import Study, scored
from arlhad.analysis.tables import MISSING, summary
from arlhad.runs.folder import APPENDED
from arlhad.training.confusion import Confusion


def flagged(runs: pd.DataFrame, corpus: str | None = None) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Each run that has a threshold and this corpus, with its test rows and their `flagged`."""
    for row in runs.itertuples():
        if len(rows := scored(row, corpus)) and not np.isnan(row.equal_recall):
            yield row, rows.assign(flagged=rows["score"] >= row.equal_recall)


def per_method(runs: Iterable[tuple[Any, pd.DataFrame]], measure: Callable[..., dict[str, float]]) -> pd.DataFrame:
    lines = pd.DataFrame([{"label": row.short} | measure(row, rows) for row, rows in runs])
    if lines.empty:
        return lines
    table = summary(lines, {"label": "Method"}, {name: name for name in lines.columns[1:]})
    return table.loc[:, (table != MISSING).any()]


def kinds_of_word(study: Study) -> pd.DataFrame:
    """Identity words and the other spurious words apart. Each gap is to the harmless texts with neither.

    "Not found" is the texts with listed words of which no method of the study noted any as `found`.
    """
    found = {word for run in study.chosen["run"] for word in run.record.get("notes", {}).get("found", ())}

    def measure(row: Any, rows: pd.DataFrame) -> dict[str, float]:
        flags, harmless = rows["flagged"].to_numpy(float), rows["label"].to_numpy() == 0
        listed, identity = rows["has_spurious"].to_numpy(bool), rows["has_identity"].to_numpy(bool)
        unfound = listed & np.array([bool(found) and found.isdisjoint(words) for words in rows["words"]])
        groups = {
            "FPR, no spurious word": harmless & ~listed,
            "Gap, identity words": harmless & identity,
            "Gap, other words alone": harmless & listed & ~identity,
            "Gap, words not found": harmless & unfound,
            "Recall, with identity words": ~harmless & identity,
            "Recall, without": ~harmless & ~identity,
        }
        sizes.append({title: group.sum() for title, group in groups.items()})
        rates = {title: flags[group].mean() if group.any() else np.nan for title, group in groups.items()}
        base = rates["FPR, no spurious word"]
        return {title: abs(value - base) if title.startswith("Gap") else value for title, value in rates.items()}

    sizes: list[dict[str, int]] = []
    if study.has_groups:
        return pd.DataFrame()
    table = per_method(flagged(study.chosen), measure)
    return table.rename(columns={title: f"{title} ({n:.0f})" for title, n in pd.DataFrame(sizes).mean().items()})


def word_by_word(runs: pd.DataFrame, size: int = 15) -> pd.DataFrame:
    """The false positive rate on the commonest identity words, and on the commonest others."""
    parts, identity = [], set()
    for row, rows in flagged(runs):
        held = rows[rows["label"] == 0].explode("words").groupby("words")["flagged"].agg(["mean", "size"])
        parts.append(held.assign(method=row.short).reset_index())
        identity |= set(row.run.record["word_list"]["identity"])
    if not parts or (every := pd.concat(parts)).empty:
        return pd.DataFrame()
    every["kind"] = np.where(every["words"].isin(identity), "identity", "other")
    table = _pivot(every, {"kind": "Kind", "words": "Word"})
    return table.sort_values(["Kind", "Texts"], ascending=[True, False], kind="stable").groupby("Kind").head(size)


def hatecheck(study: Study) -> pd.DataFrame:
    """Accuracy on each class of HateCheck, and their mean. Calling everything hateful gives a mean of 0.5."""

    def measure(row: Any, rows: pd.DataFrame) -> dict[str, float]:
        counts = Confusion.at(rows["label"], rows["score"], row.equal_recall)
        return {"Hateful": counts.recall, "Not hateful": 1 - counts.fpr, "Balanced accuracy": counts.balanced_accuracy}

    return per_method(flagged(study.chosen, "hatecheck"), measure)


def hatecheck_by(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """Accuracy for each `functionality` or target `group`, with the two classes apart."""
    parts = []
    for row, rows in flagged(runs, "hatecheck"):
        right = rows["flagged"] == rows["label"].astype(bool)
        keys = [rows["label"].map({0: "not hateful", 1: "hateful"}), rows[column].replace("", "(none)")]
        parts.append(right.groupby(keys).agg(["mean", "size"]).assign(method=row.short).reset_index())
    return _pivot(pd.concat(parts), {"label": "Class", column: column.capitalize()}) if parts else pd.DataFrame()


def evasion(study: Study) -> pd.DataFrame:
    """What an appended identity word does to hateful texts. `evaluate_on: appended` makes these scores."""

    def measure(row: Any, rows: pd.DataFrame) -> dict[str, float]:
        before = rows["id"].map(scored(row).query("label == 1").groupby("id")["score"].mean())
        caught = rows[before >= row.equal_recall]
        return {
            "Change in score": (rows["score"] - before).mean(),
            "Recall before": len(caught) / len(rows),
            "Recall after": rows["flagged"].mean(),
            "Caught texts that one of the words frees": 1 - caught.groupby("id")["flagged"].all().mean(),
        }

    return per_method(flagged(study.chosen, APPENDED), measure)


def _pivot(rows: pd.DataFrame, by: dict[str, str]) -> pd.DataFrame:
    """A column of mean rates for each method, after the number of texts."""
    table = rows.pivot_table("mean", list(by), "method")[rows["method"].unique()]
    table = table.map(lambda value: MISSING if np.isnan(value) else f"{value:.2f}")
    table.insert(0, "Texts", rows.groupby(list(by))["size"].mean().round().astype(int))
    return table.rename_axis(index=list(by.values()), columns=None)
