"""Stored runs as rows of metrics, sorted into what may be averaged and what may be compared.

A *study* is one corpus, split, model and word list: the methods in it can stand in one table. A *variant* is
one method with one set of settings and one version of the code: only its seeds and folds are averaged.
"""

import json
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arlhad.analysis.metrics import Draws
from arlhad.errors import InputError, unknown
from arlhad.io.storage import digest, shown
from arlhad.runs.folder import APPENDED, EXECUTED, Run, find_runs

PAPER = ["rw", "rw-mask", "rw-remove", "ldam", "ldam-mask", "ldam-remove", "arlhad"]
CONTROLS = ["ldam-weighted", "arlhad-turns", "arlhad-ce", "arlhad-shuffled"]
ORDER = [
    "ce",
    *PAPER,
    "arlhad-fast",
    *CONTROLS,
    "tfidf",
    "jtt",
    "ear",
    "groupdro",
    "dfr",
    "swap",
    "offset-off",
    "offset",
]
UNWEIGHTED = "no class weights"  # the other reading of the ARLHAD paper: labelled, and never chosen between
RECALL = 0.7


@dataclass
class Results:
    """`rows` has one row for each run and each corpus that it was scored on."""

    rows: pd.DataFrame
    warnings: list[str]

    @classmethod
    def read(cls, folder: str | Path) -> Results:
        found, problems = find_runs(folder)
        if not found:
            raise InputError(" ".join([f"There is no finished run under {folder}.", *problems]))
        results = cls.of(found)
        results.warnings = [f"Left out: {problem}" for problem in problems]
        results.warnings += results._missing(Path(folder)) + results._mixtures()
        return results

    @classmethod
    def of(cls, runs: Iterable[Run]) -> Results:
        rows = pd.DataFrame([row for run in runs for row in _rows(run)])
        # Imported scores differ from seed to seed by nature, so only a second version of one seed is told apart.
        same, found = ["study", "variant", "seed", "fold"], dict[tuple, dict[str, Run]]()
        source = rows["source"].where(rows.groupby(same)["source"].transform("nunique") > 1, "")
        rows = rows.assign(variant=rows["variant"] + source, code=rows["code"] + source)
        rank = rows["method"].map(lambda name: ORDER.index(name) if name in ORDER else len(ORDER))
        rows = rows.assign(rank=rank).sort_values(
            ["rank", "method", "seed", "fold", "stored"], ascending=[True] * 4 + [False]
        )
        # A copy of a run, or the same training scored once more, is not another seed. The newest stands for the rest,
        # and `scored_on` leads from it to every corpus that any of them was scored on.
        for row in rows.itertuples():
            known = found.setdefault((row.study, row.variant, row.seed, row.fold), {})
            known |= {name: row.run for name in row.run.record["evaluation"]["others"] if name not in known}
        rows["scored_on"] = [found[key] for key in rows[same].itertuples(index=False, name=None)]
        rows = rows.drop_duplicates([*same, "corpus_checksum"]).sort_values("dataset", kind="stable")
        return cls(rows.drop(columns="rank").reset_index(drop=True), [])

    def check_names(self, methods: Iterable[str]) -> None:
        for name in set(methods) - {*ORDER, *self.rows["method"]}:
            raise unknown("method", name, {*ORDER, *self.rows["method"]})

    def studies(self) -> list[Study]:
        own = self.rows[self.rows["corpus"] == self.rows["dataset"]]
        studies: list[Study] = []
        for _, alike in own.groupby("texts_key", sort=False):
            # Scores that come from no encoder of ours stand beside those of each one.
            imported, ours = alike[alike["trainer"] == ""], alike[alike["trainer"] != ""]
            parts = [pd.concat([rows, imported]) for _, rows in ours.groupby("study", sort=False)]
            studies += map(Study.of, parts or [imported])
        titles = [study.title for study in studies]
        for study in studies:
            if titles.count(study.title) > 1:
                study.title += f" (data, list or weights {study.rows['study'].iloc[0][:6]})"
        return studies

    def _mixtures(self) -> list[str]:
        """What a reader should know of the runs that share a line or a table."""
        notes = []
        for study in self.studies():
            ours = study.rows[study.rows["trainer"] != ""]
            if len(versions := ours.groupby("trainer", sort=False)["method"].unique()) > 1:
                lists = "; ".join(f"{code[:4]} for {', '.join(names)}" for code, names in versions.items())
                notes.append(f"The trainer's code differs on {study.dataset}: {lists}.")
            for label, rows in study.rows.groupby("label", sort=False):
                if len(counts := rows["computed_in"].value_counts()) > 1:
                    mix = " and ".join(f"{precision} ({count})" for precision, count in counts.items())
                    notes.append(f"{label} on {study.dataset} averages runs in {mix}.")
                if rows["age"].iloc[0]:
                    notes.append(f"{label} is in {', '.join(map(shown, rows['folder']))}.")
        return notes

    def _missing(self, folder: Path) -> list[str]:
        """Jobs of a batch that have not ended, and seeds that another method of the same study has."""
        states = (json.loads(file.read_bytes()) for file in sorted(folder.rglob(f"{EXECUTED}/*/*.json")))
        jobs, gaps = [state["job"] for state in states if state["results"] is None], dict[tuple[str, str], set]()
        for study in self.studies():
            repeats = set(zip(study.rows["seed"], study.rows["fold"], strict=True))
            for label, rows in study.fine_tuned.groupby("short", sort=False):
                if lacking := repeats - set(zip(rows["seed"], rows["fold"], strict=True)):
                    gaps.setdefault((study.dataset, str(label)), set()).update(lacking)
        alike: dict[tuple[str, str], list[str]] = {}
        for (dataset, method), lacking in sorted(gaps.items()):
            seeds = ", ".join(f"{s} (fold {f})" if f else str(s) for s, f in sorted(lacking))
            alike.setdefault((dataset, seeds), []).append(method)
        return [f"Missing: {'; '.join(jobs[:10])}{f', and {len(jobs) - 10} more' * (len(jobs) > 10)}."] * bool(jobs) + [
            f"Missing: {', '.join(names)} on {dataset}, seed {seeds}." for (dataset, seeds), names in alike.items()
        ]


@dataclass(eq=False)
class Study:
    """`rows` gains `chosen`, and `label`, which names a variant by what sets it apart.

    Table 2 shows the labels. What follows it shows `short`: the method's name, where that is enough.
    """

    dataset: str
    title: str
    rows: pd.DataFrame

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Study:
        """Among settings of one method and code, the one with the best mean validation macro-F1 is chosen."""
        chosen = set()
        for _, rivals in rows.groupby(["method", "code", "unweighted"], sort=False):
            scores = rivals.pivot(index=["seed", "fold"], columns="variant", values="validation_f1")
            chosen |= set(scores.columns[scores.isna().all()])  # with no validation there is no choosing
            scores = scores.dropna(axis=1, how="all")
            if not scores.empty:
                shared = scores.dropna()  # the seeds that all of them have
                chosen.add((scores if shared.empty else shared).mean().idxmax())
        first = rows.iloc[(rows["trainer"] != "").argmax()]
        rows = rows.assign(chosen=rows["variant"].isin(chosen), age="")
        for _, alike in rows.groupby("method"):
            if len(codes := alike.groupby("code")["made"].max().sort_values().index) > 1:
                ages = (
                    ["older code", "newer code"]
                    if len(codes) == 2
                    else [f"code {n + 1} of {len(codes)}, oldest first" for n in range(len(codes))]
                )
                rows.loc[alike.index, "age"] = alike["code"].map(dict(zip(codes, ages, strict=True)))
        rows["label"] = rows["variant"].map(variant_labels(rows))
        kinds = rows["variant"].where(rows["chosen"]).groupby([rows["method"], rows["unweighted"]]).transform("nunique")
        plain = rows["method"].mask(rows["unweighted"], rows["method"] + f" ({UNWEIGHTED})")
        rows["short"] = plain.where((kinds == 1) & rows["chosen"], rows["label"])
        return cls(first["dataset"], f"{first['dataset']}{first['split']}, {first['model']}, {first['sides']}", rows)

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

    def label_of(self, method: str) -> str | None:
        """A method's line: that of the default reading, and of the newest code."""
        rows = self.of_methods([method]).sort_values(["unweighted", "made"], ascending=[True, False])
        return next(iter(rows["short"]), None)

    def shared_settings(self) -> dict[str, Any]:
        settings = list(self.chosen["settings"])
        return {k: v for k, v in settings[0].items() if all(other.get(k, v) == v for other in settings)}


def scored(row: Any, corpus: str | None = None, split: str = "test") -> pd.DataFrame:
    """The stored scores behind a row of `Study.rows`, on its own corpus unless another is named."""
    return row.scored_on.get(corpus, row.run).part(corpus or row.dataset, split)


def variant_labels(rows: pd.DataFrame) -> dict[str, str]:
    """Each variant's method, with whatever differs from the method's other variants or from the usual."""
    variants = rows.drop_duplicates("variant")
    everyone: list[dict] = [row.settings if row.trainer else {} for row in variants.itertuples()]
    one_each = [own for own, again in zip(everyone, variants["method"].duplicated(), strict=True) if not again]
    labels = {}
    for row, own in zip(variants.itertuples(), everyone, strict=True):
        siblings = variants[variants["method"] == row.method]
        usual = {name: statistics.mode(other[name] for other in one_each if name in other) for name in own}
        apart = {name: value for name, value in own.items() if value != usual[name]}
        for values, others in ((row.settings, siblings["settings"]), (row.options, siblings["options"])):
            apart |= {name: value for name, value in values.items() if any(o.get(name) != value for o in others)}
        apart.pop("class_weights", None)
        details = ", ".join(
            filter(None, [UNWEIGHTED * row.unweighted, *(f"{k}={v}" for k, v in apart.items()), row.age])
        )
        labels[row.variant] = f"{row.method} ({details})" if details else row.method
    return labels


def _rows(run: Run) -> Iterable[dict[str, Any]]:
    given, identity, record, scores = run.parameters, run.record["identity"], run.record, run.scores
    # A method that reads `seed` from its notebook has it among its options, and a seed is never a setting.
    settings, options = (
        {k: v for k, v in identity[part].items() if k not in ("seed", "fold", "precision")}
        for part in ("settings", "options")
    )
    settings["threshold"] = record["evaluation"]["threshold"]
    files = sorted(str(state) for state in record.get("files", {}).values() if state != "written")
    code = [
        identity.get("training_code"),
        identity.get("method_code"),
        files,
        record.get("doubt") and record.get("trained", record["made"]),
    ]
    corpus, split = scores["corpus"].to_numpy(), scores["split"].to_numpy()
    label, score, listed = (scores[name].to_numpy() for name in ("label", "score", "has_spurious"))

    def draws(name: str, part: str) -> Draws:
        rows = (corpus == name) & (split == part)
        return Draws(label[rows], score[rows], listed[rows])

    def plain(found: dict[str, Any], prefix: str = "") -> dict[str, float]:
        return {prefix + name: values.item() for name, values in found.items()}

    folds, words, own_test = (
        given.get("folds"),
        record["word_list"]["name"],
        (corpus == given["dataset"]) & (split == "test"),
    )
    if folds:  # each has its own split, and finds its own words
        texts = [
            record["data"]["checksum"],
            folds,
            words if words.startswith("found") else record["evaluation"]["groups"],
        ]
    else:
        texts = [identity["data"], record["evaluation"]["groups"], listed[own_test].tobytes().hex()]
    validation, stored = draws(given["dataset"], "validation"), record.get("made", "")
    equal_recall = validation.thresholds([RECALL])
    moved = plain(validation.at(equal_recall))
    base = {
        "run": run,
        "folder": run.folder,
        "texts_key": digest(texts),
        "study": digest([texts, identity.get("model")]),
        "variant": digest([given["method"], settings, options, code]),
        "code": digest(code),
        "trainer": identity.get("training_code", "") if identity.get("model") else "",
        "made": record.get("trained", stored),
        "stored": stored,
        "source": identity.get("source", ""),
        "computed_in": record.get("precision"),
        "settings": settings,
        "options": options,
        "unweighted": options.get("class_weights") is False,
        "model": Path(given["model"]).name,
        "split": f" in {folds} folds" * bool(folds),
        "sides": f"words: {words}" if record["data"]["reference_group"] is None else "groups of a column",
        "fold": given.get("fold", 0),
        **{name: given[name] for name in ("dataset", "method", "seed", "threshold")},
        "equal_recall": equal_recall.item(),
        "validation_f1": validation.at([[given["threshold"]]])["macro_f1"].item(),
        "validation_f1_at_recall": moved["macro_f1"],
        "validation_fpeg_at_recall": moved["fpeg"],
        **plain(validation.headline(), "validation_"),
    }
    for name in [name for name in pd.unique(corpus) if name != APPENDED]:
        test = draws(name, "test")
        moved = {
            f"{key}_at_recall": value
            for key, value in plain(test.at(equal_recall)).items()
            if key in ("macro_f1", "fpeg", "gap", "recall")
        }
        where = {
            "corpus": name,
            "corpus_checksum": f"{record['evaluation']['others'][name]} {name}" if name != given["dataset"] else "",
        }
        rows = (corpus == name) & (split == "test")
        whole = listed[rows] & np.array(
            [not len(held) or any(w[:2] != "##" for w in held) for held in scores["words"].to_numpy()[rows]], bool
        )
        moved["worst_fpr_whole"] = Draws(label[rows], score[rows], whole).headline()["worst_fpr"].item()
        yield base | where | plain(test.at([[given["threshold"]]]) | test.headline()) | moved
