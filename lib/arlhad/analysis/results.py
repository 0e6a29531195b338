"""Stored runs as rows of metrics, sorted into what may be averaged and what may be compared.

A *study* is one corpus, split, model and word list: the methods in it can stand in one table. A *variant* is
one method with one set of settings and one version of the code: only its seeds and folds are averaged.
"""

import json
import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arlhad.analysis.metrics import evaluate, threshold_at_recall
from arlhad.errors import InputError
from arlhad.runs import APPENDED, Run, find_runs
from arlhad.storage import digest

PAPER = ["rw", "rw-mask", "rw-remove", "ldam", "ldam-mask", "ldam-remove", "arlhad"]
CONTROLS = ["ldam-weighted", "arlhad-ce", "arlhad-shuffled"]
ORDER = ["ce", *PAPER, "arlhad-fast", *CONTROLS, "tfidf", "jtt", "ear", "groupdro", "offset-off", "offset"]
RECALL = 0.7


@dataclass
class Results:
    """`rows` has one row for each run and each corpus that it was scored on."""

    rows: pd.DataFrame
    warnings: list[str]

    @classmethod
    def read(cls, folder: str | Path) -> "Results":
        found, problems = find_runs(folder)
        if not found:
            raise InputError(" ".join([f"There is no finished run under {folder}.", *problems]))
        results = cls.of(found)
        results.warnings = [f"Left out: {problem}" for problem in problems]
        results.warnings += results._missing(Path(folder)) + results._trainers()
        return results

    @classmethod
    def of(cls, runs: Iterable[Run]) -> "Results":
        rows = pd.DataFrame([row for run in runs for row in _rows(run)])
        rank = rows["method"].map(lambda name: ORDER.index(name) if name in ORDER else len(ORDER))
        fewer = [-len(run.record["evaluation"]["others"]) for run in rows["run"]]
        rows = rows.assign(rank=rank, fewer=fewer).sort_values(
            ["dataset", "rank", "method", "seed", "fold", "fewer"], kind="stable"
        )
        # A copy of a run, or the same training scored once more, is not another seed.
        # Of those, the one that was scored on the most corpora stands for the rest.
        rows = rows.drop_duplicates(["study", "variant", "seed", "fold", "corpus", "corpus_checksum"])
        return cls(rows.drop(columns=["rank", "fewer"]).reset_index(drop=True), [])

    def studies(self) -> list["Study"]:
        own = self.rows[self.rows["corpus"] == self.rows["dataset"]]
        studies: list[Study] = []
        for _, alike in own.groupby("ground", sort=False):
            # Scores that come from no encoder of ours stand beside those of each one.
            imported, ours = alike[alike["trainer"] == ""], alike[alike["trainer"] != ""]
            parts = [pd.concat([rows, imported]) for _, rows in ours.groupby("study", sort=False)]
            studies += map(Study.of, parts or [imported])
        titles = [study.title for study in studies]
        for study in studies:
            if titles.count(study.title) > 1:
                study.title += f" (data, list or weights {study.rows['study'].iloc[0][:6]})"
        return studies

    def _trainers(self) -> list[str]:
        """Methods that stand in one table, though the trainer's code changed between them."""
        notes = []
        for study in self.studies():
            ours = study.rows[study.rows["trainer"] != ""]
            if len(versions := ours.groupby("trainer", sort=False)["method"].unique()) > 1:
                lists = "; ".join(f"{code[:4]} for {', '.join(names)}" for code, names in versions.items())
                notes.append(f"The trainer's code differs on {study.dataset}: {lists}.")
        return notes

    def _missing(self, folder: Path) -> list[str]:
        """Seeds that a batch planned, or that another method of the same study has."""
        keys, gaps = ["dataset", "method", "seed", "fold"], dict[tuple[str, str], set[tuple[int, int]]]()
        have = self.rows.groupby(keys)["study"].nunique().to_dict()
        for plan in folder.rglob("*.plan.json"):
            planned = pd.DataFrame(json.loads(plan.read_bytes()), columns=[*keys, "model"])
            for (dataset, method, seed, fold), models in planned.groupby(keys)["model"].nunique().items():
                if have.get((dataset, method, seed, fold), 0) < models:
                    gaps.setdefault((dataset, method), set()).add((seed, fold))
        for study in self.studies():
            repeats = set(zip(study.rows["seed"], study.rows["fold"], strict=True))
            for label, rows in study.fine_tuned.groupby("short", sort=False):
                if lacking := repeats - set(zip(rows["seed"], rows["fold"], strict=True)):
                    gaps.setdefault((study.dataset, str(label)), set()).update(lacking)
        alike: dict[tuple[str, str], list[str]] = {}
        for (dataset, method), lacking in sorted(gaps.items()):
            seeds = ", ".join(f"{s} (fold {f})" if f else str(s) for s, f in sorted(lacking))
            alike.setdefault((dataset, seeds), []).append(method)
        return [
            f"Missing: {', '.join(names)} on {dataset}, seed {seeds}."
            for (dataset, seeds), names in alike.items()
        ]


@dataclass
class Study:
    """`rows` gains `chosen`, and `label`, which names a variant by what sets it apart.

    Table 2 shows the labels. What follows it shows `short`: the method's name, where that is enough.
    """

    dataset: str
    title: str
    rows: pd.DataFrame

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Study":
        """Among settings of one method and code, the one with the best mean validation macro-F1 is chosen."""
        chosen = set()
        for _, rivals in rows.groupby(["method", "code"], sort=False):
            scores = rivals.pivot(index=["seed", "fold"], columns="variant", values="validation_f1")
            chosen |= set(scores.columns[scores.isna().all()])  # with no validation there is no choosing
            scores = scores.dropna(axis=1, how="all")
            if not scores.empty:
                shared = scores.dropna()  # the seeds that all of them have
                chosen.add((scores if shared.empty else shared).mean().idxmax())
        first = rows.iloc[(rows["trainer"] != "").argmax()]
        rows = rows.assign(
            label=rows["variant"].map(variant_labels(rows)), chosen=rows["variant"].isin(chosen)
        )
        alone = rows["variant"].where(rows["chosen"]).groupby(rows["method"]).transform("nunique") == 1
        rows["short"] = rows["method"].where(alone & rows["chosen"], rows["label"])
        return cls(first["dataset"], f"{first['dataset']}, {first['model']}, {first['sides']}", rows)

    @property
    def chosen(self) -> pd.DataFrame:
        return self.rows[self.rows["chosen"]]

    @property
    def fine_tuned(self) -> pd.DataFrame:
        """The chosen runs, less the scores that come from no encoder of ours."""
        return self.chosen[self.chosen["trainer"] != ""]

    @property
    def has_groups(self) -> bool:
        """Whether a column of groups, and not a word list, gives the two sides of FPEG."""
        return self.rows["sides"].iloc[0].startswith("groups")

    def of_methods(self, names: Iterable[str]) -> pd.DataFrame:
        """The chosen runs of those of these methods that the study has."""
        return self.chosen[self.chosen["method"].isin(list(names))]

    def shared_settings(self) -> dict[str, Any]:
        settings = list(self.chosen["settings"])
        return {k: v for k, v in settings[0].items() if all(other.get(k, v) == v for other in settings)}


def scored(row: Any, corpus: str | None = None, split: str = "test") -> pd.DataFrame:
    """The stored scores behind a row of `Study.rows`, on its own corpus unless another is named."""
    return row.run.part(corpus or row.dataset, split)


def variant_labels(rows: pd.DataFrame) -> dict[str, str]:
    """Each variant's method, with whatever differs from the method's other variants or from the usual."""
    variants = rows.drop_duplicates("variant")
    everyone: list[dict] = [row.settings if row.code else {} for row in variants.itertuples()]
    one_each = [
        own for own, again in zip(everyone, variants["method"].duplicated(), strict=True) if not again
    ]
    labels = {}
    for row, own in zip(variants.itertuples(), everyone, strict=True):
        siblings = variants[variants["method"] == row.method]
        usual = {name: statistics.mode(other[name] for other in one_each if name in other) for name in own}
        shown = {name: value for name, value in own.items() if value != usual[name]}
        for values, others in ((row.settings, siblings["settings"]), (row.options, siblings["options"])):
            shown |= {
                name: value for name, value in values.items() if any(o.get(name) != value for o in others)
            }
        if siblings["code"].nunique() > 1:
            shown["code"] = digest(row.code)[:4]
        details = ", ".join(f"{name}={value}" for name, value in shown.items())
        labels[row.variant] = f"{row.method} ({details})" if details else row.method
    return labels


def _rows(run: Run) -> Iterable[dict[str, Any]]:
    given, identity, record, scores = run.parameters, run.record["identity"], run.record, run.scores
    settings = {k: v for k, v in identity["settings"].items() if k not in ("seed", "fold")}
    # A method that reads `seed` from its notebook has it among its options, and a seed is never a setting.
    options = {k: v for k, v in identity["options"].items() if k not in ("seed", "fold")}
    code = identity.get("training_code", "") + identity.get("method_code", "")
    reference, folds = record["data"]["reference_group"], given.get("folds")
    # Each fold has its own split, and finds its own words.
    groups = (
        record["word_list"]["name"]
        if folds and record["word_list"]["name"].startswith("found")
        else record["evaluation"]["groups"]
    )
    data = [record["data"]["checksum"], folds] if folds else identity["data"]
    base = {
        "run": run,
        "folder": run.folder,
        "ground": digest([given["dataset"], data, groups]),
        "study": digest([given["dataset"], data, identity.get("model"), groups]),
        "variant": digest([given["method"], settings, options, code]),
        "code": code,
        "trainer": identity.get("training_code", ""),
        "settings": settings,
        "options": options,
        "model": Path(given["model"]).name,
        "sides": f"words: {record['word_list']['name']}"
        if reference is None
        else f"groups against {reference or 'none'}",
        "fold": given.get("fold", 0),
        **{name: given[name] for name in ("dataset", "method", "seed")},
    }
    corpus, split = scores["corpus"].to_numpy(), scores["split"].to_numpy()
    label, score, listed = (scores[name].to_numpy() for name in ("label", "score", "has_spurious"))

    def metrics(rows: np.ndarray, threshold: float) -> dict[str, float]:
        return evaluate(label[rows], score[rows], listed[rows], threshold)

    validation = (corpus == given["dataset"]) & (split == "validation")
    base["equal_recall"] = equal_recall = threshold_at_recall(label[validation], score[validation], RECALL)
    base["validation_f1"] = metrics(validation, given["threshold"])["macro_f1"]
    at = metrics(validation, equal_recall)
    base |= {"validation_f1_at_recall": at["macro_f1"], "validation_fpeg_at_recall": at["fpeg"]}
    for name in [name for name in pd.unique(corpus) if name != APPENDED]:
        test = (corpus == name) & (split == "test")
        at = metrics(test, equal_recall)
        moved = {"macro_f1_at_recall": at["macro_f1"], "fpeg_at_recall": at["fpeg"], "recall": 1 - at["fnr"]}
        if math.isnan(equal_recall):
            moved = dict.fromkeys(moved, np.nan)
        where = {"corpus": name, "corpus_checksum": record["evaluation"]["others"].get(name, "")}
        yield base | where | metrics(test, given["threshold"]) | moved
