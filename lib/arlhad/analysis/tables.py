"""The tables of the ARLHAD paper, from stored runs."""

from collections.abc import Mapping

import pandas as pd

from arlhad.analysis import papers
from arlhad.analysis.intervals import Bootstrap
from arlhad.analysis.metrics import titled
from arlhad.analysis.results import Results, Study, scored
from arlhad.runs.folder import APPENDED, Run

METRICS = titled("macro_f1", "fpr", "fnr", "fpr_without", "fpr_with", "gap")
CLASSES = titled("macro_f1", "f1_negative", "f1_positive")
RATES = ["fpr", "fnr", "fpr_without", "fpr_with"]
AT_RECALL = {"recall_at_recall": "Test recall", "macro_f1_at_recall": "Macro-F1", "gap_at_recall": "FPEG"}
HEADLINE = titled("worst_fpr", "mean_f1")
MISSING = "–"


def spread(values: pd.Series) -> str:
    """Mean ± sample deviation. Missing if any run lacks the value: a mean of the rest would hide that."""
    if values.isna().any():
        return MISSING
    return f"{values.mean():.3f}" + (f" ± {values.std():.3f}" if len(values) > 1 else "")


def summary(rows: pd.DataFrame, by: Mapping[str, str], metrics: Mapping[str, str]) -> pd.DataFrame:
    """One line for each value of `by`, which must tell variants apart. Both map a column to its title."""
    groups = rows.groupby(list(by), sort=False)
    table = groups[list(metrics)].agg(spread).rename(columns=dict(metrics))
    table.insert(0, "Runs", groups.size())
    return table.rename_axis(list(by.values()))


def table_2(study: Study) -> pd.DataFrame:
    """Test metrics at each run's own threshold, with the paper's line under ours where it has one."""
    ours = summary(study.chosen, {"label": "Method"}, METRICS)
    if study.dataset not in papers.ARLHAD_TABLE_2.index:
        return ours
    theirs, lines = papers.ARLHAD_TABLE_2.loc[study.dataset].rename(columns=lambda c: c.replace("fpeg", "gap")), {}
    for label, method in study.chosen.drop_duplicates("label")[["label", "method"]].itertuples(index=False):
        lines[label, "ours"] = ours.loc[label].tolist()
        if method in theirs.index:
            cells = theirs.loc[method]
            lines[label, "paper"] = [5, *(f"{cells[key]:.3f} ± {cells[f'{key}_std']:.2f}" for key in METRICS)]
    return pd.DataFrame(lines.values(), pd.MultiIndex.from_tuples(lines, names=["Method", "From"]), ours.columns)


def headline(results: Results) -> str:
    """Each study's headline and the paper's metrics, as plain text for a terminal."""
    shown = {"worst_fpr": "Worst-group FPR", "mean_f1": "its macro-F1"} | titled("macro_f1", "fnr", "gap")
    parts = [
        f"{s.title}\n{summary(s.chosen, {'short': ''}, shown).rename_axis(None).to_string()}" for s in results.studies()
    ]
    parts.append("The first two figures are means over recalls of 0.5 to 0.9. The rest are at the threshold.")
    notes = [note for name, note in papers.DIFFERENCES.items() if "planted" in name in set(results.rows["dataset"])]
    return "\n\n".join(parts + notes + results.warnings)


def counts(study: Study) -> pd.DataFrame:
    """The errors behind each rate, and the texts that it is taken over: means over the runs."""
    means = (
        study.chosen.groupby("short", sort=False)[[f"{r}_{x}" for r in RATES for x in ("count", "of")]].mean().round(1)
    )
    cells = {
        METRICS[r]: [f"{n:g} of {of:g}" for n, of in zip(means[f"{r}_count"], means[f"{r}_of"], strict=True)]
        for r in RATES
    }
    return pd.DataFrame(cells, index=means.index.rename("Method"))


def at_equal_recall(study: Study) -> pd.DataFrame:
    """Test metrics with each run's threshold moved to one recall on its validation split."""
    return summary(study.chosen, {"short": "Method"}, AT_RECALL)


def ablation(study: Study) -> pd.DataFrame:
    """Every variant of the methods that have several. Empty if none has."""
    rows = study.rows[study.rows.groupby("method")["variant"].transform("nunique") > 1]
    rows = rows.assign(chosen=rows["chosen"].map({True: "yes", False: ""}))
    shown = {"validation_f1": "Validation macro-F1", "macro_f1": "Test macro-F1"} | HEADLINE
    return summary(rows, {"label": "Method", "chosen": "Chosen"}, shown)


def other_corpora(results: Results, study: Study) -> pd.DataFrame:
    """The chosen variants on the corpora that they were not trained on. Empty if there are none."""
    keys = ["study", "variant"]
    rows = results.rows[results.rows["corpus"] != study.dataset].merge(
        study.chosen[[*keys, "short"]].drop_duplicates(), on=keys
    )
    return summary(
        rows.assign(corpus=corpus_labels(rows)).sort_values("corpus", kind="stable"),
        {"corpus": "Tested on", "short": "Method"},
        METRICS,
    )


def corpus_labels(rows: pd.DataFrame) -> pd.Series:
    """The corpora's names, with a checksum where two different ones share a name."""
    others = rows["corpus_checksum"].replace("", None)
    clash = (others.groupby(rows["corpus"]).transform("nunique") > 1) & others.notna()
    return rows["corpus"].mask(clash, rows["corpus"] + " " + rows["corpus_checksum"].str[:6])


def by_group(study: Study) -> pd.DataFrame:
    """The false positive rate in each group of a `group_column`, of any corpus that has one."""
    parts = []
    for row in study.chosen.itertuples():
        for name in [row.dataset, *(name for name in row.scored_on if name != APPENDED)]:
            harmless = scored(row, name).query("label == 0")
            if "group" in harmless and harmless.reindex(columns=["functionality"]).isna().all(axis=None):
                groups = harmless["group"].replace("", "(none)") + ("" if name == row.dataset else f", in {name}")
                flagged = (harmless["score"] >= row.threshold).groupby(groups)
                parts.append(flagged.agg(fpr="mean", texts="size").reset_index().assign(label=row.label))
    if not parts or (rows := pd.concat(parts)).empty:
        return pd.DataFrame()
    table = summary(rows, {"label": "Method", "group": "Group"}, {"fpr": "FPR"})
    table["Non-hateful texts"] = (
        rows.groupby(["label", "group"], sort=False)["texts"].mean().round().astype(int).to_numpy()
    )
    return table


def with_intervals(run: Run) -> pd.DataFrame:
    """One run's test figures at its threshold, with 95% intervals over the texts."""
    bootstrap = Bootstrap(Results.of([run]).studies()[0].chosen.assign(short=""))
    found = {
        title: bootstrap.level("", name)
        for name, title in (titled("precision", "recall", "fpr", "macro_f1") | HEADLINE).items()
    }
    cells = {title: f"{d.value:.3f} ({max(d.low, 0):.3f} to {min(d.high, 1):.3f})" for title, d in found.items()}
    return pd.Series(cells, name=f"Test, at a threshold of {run.parameters['threshold']:.3f}").to_frame()


def run_table(run: Run) -> pd.DataFrame:
    """One run's test metrics, a column for each corpus that it was scored on."""

    def cell(row: dict, key: str) -> str:
        counted = f" ({row[f'{key}_count']:.0f} of {row[f'{key}_of']:.0f})" if key in RATES else ""
        return spread(pd.Series([row[key]])) + counted

    titles = HEADLINE | CLASSES | titled("precision") | METRICS
    rows = Results.of([run]).rows.to_dict("records")
    return pd.DataFrame(
        {row["corpus"]: [cell(row, key) for key in titles] for row in rows}, index=list(titles.values())
    )


def table_1(corpora: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Each corpus's sizes, with the ARLHAD paper's line under ours where it has one."""
    lines = {}
    for name, corpus in corpora.items():
        sizes = [int((corpus["split"] == split).sum()) for split in ("train", "validation", "test")]
        ratio, words = 1 / corpus["label"].mean() - 1, corpus["text"].str.split().str.len().mean()
        lines[name, "synthetic" if name.startswith("planted") else "ours"] = [*sizes, f"1:{ratio:.1f}", round(words)]
        if name in papers.ARLHAD_TABLE_1.index and "planted" not in corpora:
            lines[name, "paper"] = papers.ARLHAD_TABLE_1.loc[name].tolist()
    index = pd.MultiIndex.from_tuples(lines, names=["Corpus", "From"])
    return pd.DataFrame(lines.values(), index, papers.ARLHAD_TABLE_1.columns)
