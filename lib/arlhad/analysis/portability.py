"""The two tables of the HateBERT paper, from stored runs."""

import pandas as pd

from arlhad.analysis import papers
from arlhad.analysis.results import Results
from arlhad.analysis.tables import CLASSES, MISSING, corpus_labels, spread


def systems(results: Results) -> pd.DataFrame:
    """The rows of each study's chosen variants, with `system`: the model, and the method if there are several."""
    parts = []
    for study in results.studies():
        chosen = study.chosen[["study", "variant", "label"]].drop_duplicates()
        parts.append(results.rows.merge(chosen, on=["study", "variant"]))
    rows = pd.concat(parts).drop_duplicates(["folder", "corpus"])
    system = rows["model"].str.replace(r"(\+.*)_[0-9a-f]{10}\+*$", r"\1", regex=True)
    if rows["label"].nunique() > 1:
        system += ", " + rows["label"]
    clash = rows["study"].groupby([rows["dataset"], system]).transform("nunique") > 1
    rows = rows.assign(system=system.mask(clash, system + " " + rows["study"].str[:6]), corpus=corpus_labels(rows))
    order = [*papers.HATEBERT_TABLE_1, *sorted({*rows["dataset"], *rows["corpus"]})]
    return rows.sort_values(
        ["dataset", "corpus", "system"], key=lambda c: c if c.name == "system" else c.map(order.index)
    )


def in_dataset(results: Results) -> pd.DataFrame:
    """Table 1: each model on the test split of the corpus that it was trained on."""
    rows, lines = systems(results), {}
    for dataset, own in rows[rows["corpus"] == rows["dataset"]].groupby("dataset", sort=False):
        for system, runs in own.groupby("system", sort=False):
            lines[dataset, system] = [len(runs), *(spread(runs[key]) for key in CLASSES)]
        for model, values in papers.HATEBERT_TABLE_1.get(str(dataset), {}).items():
            lines[dataset, f"paper: {model}"] = [5, *(f"{value:.3f}" for value in values)]
    index = pd.MultiIndex.from_tuples(lines, names=["Corpus", "Model"])
    return pd.DataFrame(lines.values(), index, ["Runs", *CLASSES.values()])


def cross_dataset(results: Results) -> pd.DataFrame:
    """Table 2: macro-F1 of a model trained on the row's corpus and tested on the column's."""
    rows, lines = systems(results), {}
    tested = list(rows["corpus"].unique())
    for dataset, own in rows.groupby("dataset", sort=False):
        for system, runs in own.groupby("system", sort=False):
            cells = runs[runs["corpus"] != dataset].groupby("corpus")["macro_f1"].agg(spread)
            lines[dataset, system] = [cells.get(name, MISSING) for name in tested]
        for model in papers.HATEBERT_TABLE_1.get(str(dataset), {}):
            theirs = (papers.HATEBERT_TABLE_2.get((str(dataset), name)) for name in tested)
            lines[dataset, f"paper: {model}"] = [f"{cell[model]:.3f}" if cell else MISSING for cell in theirs]
    return pd.DataFrame(lines.values(), pd.MultiIndex.from_tuples(lines, names=["Trained on", "Model"]), tested)


def matrices(results: Results) -> dict[str, pd.DataFrame]:
    """For each model, and each of the paper's, mean macro-F1 by training corpus and test corpus."""
    rows = systems(results)
    trained, tested = rows["dataset"].unique(), rows["corpus"].unique()
    found = {
        str(system): runs.pivot_table("macro_f1", "dataset", "corpus").reindex(index=trained, columns=tested)
        for system, runs in rows.groupby("system", sort=False)
    }
    names = list(papers.HATEBERT_TABLE_1)
    for model in ("BERT", "HateBERT") if set(trained) & set(names) else ():
        cells = [[papers.HATEBERT_MACRO_F1[a, b][model] for b in names] for a in names]
        found[f"paper: {model}"] = pd.DataFrame(cells, names, names)
    return found
