"""How a model should read long texts and emoji. This measures quality, on validation splits, and not speed."""

import contextlib
import tempfile
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from arlhad import Classifier, load_corpus, train
from arlhad.analysis.metrics import auc
from arlhad.data.downloads import data_dir
from arlhad.training.methods import Reweight

BRIEF = {"epochs": 1, "frozen_layers": 3, "learning_rate": 2.5e-4, "long_texts": "cut"}
NEEDLES = 30


class BothEnds(Reweight):
    """Trains on a long text's first and last words, in place of its start."""

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        words = rows["text"].str.split()
        return rows.assign(text=[" ".join(w[:48] + w[-48:] if len(w) > 96 else w) for w in words])


def fitted(corpus: pd.DataFrame, method: Any = Reweight, **changes: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None):
        return Classifier(train(method("rw", average=True), corpus, **BRIEF | changes, output_dir=folder))


def long_texts(name: str, method: Any = Reweight) -> None:
    """Real long texts, and short hateful ones hidden in 500 tokens of harmless ones, at a threshold of 0.5."""
    corpus = load_corpus(name)
    scorer = fitted(corpus, method, **({"epochs": 4, "batch_size": 32} if name == "planted" else {})).scorer
    corpus["tokens"] = list(map(len, scorer.tokenizer(corpus["text"].tolist(), verbose=False)["input_ids"]))
    rows = corpus[corpus["split"] == "validation"]
    long, short = rows[rows["tokens"] > 128], rows[rows["tokens"] <= 50].sample(frac=1, random_state=0)
    needles, hay = short["text"][short["label"] == 1][:NEEDLES].tolist(), short[short["label"] == 0]
    stacks = [
        hay.sample(frac=1, random_state=n).query("(tokens - 2).cumsum() <= 500")["text"].tolist()
        for n in range(len(needles))
    ]
    middle, upper = corpus["tokens"][corpus["split"] == "train"].quantile([0.5, 0.75]).astype(int)
    print(f"\n{name}, {method.__name__}: {len(long)} long. Found alone: {(scorer(needles) >= 0.5).mean():.2f}\n")
    print("| Window | Long: AUC | recall | FPR | Found at the start | middle | end | Harmless stacks flagged |")
    for window in (None, 126, upper, middle) if method is Reweight else (middle,):
        score = replace(scorer, window=window)
        harmless, hateful = (score(long["text"][long["label"] == label].tolist()) for label in (0, 1))
        hidden = [
            score(
                [
                    " ".join([*s[: int(at * len(s))], text, *s[int(at * len(s)) :]])
                    for s, text in zip(stacks, needles, strict=True)
                ]
            )
            for at in (0, 0.5, 1)
        ]
        shares = [
            (s >= 0.5).mean() if len(s) else np.nan
            for s in (hateful, harmless, *hidden, score(list(map(" ".join, stacks))))
        ]
        print(
            f"| {window or 'cut'} | {auc(hateful, harmless):.3f} |", *(f"{share:.2f} |" for share in shares), flush=True
        )


def emoji() -> None:
    """Needs HatemojiBuild's train.csv and validation.csv, as hatemoji/build_*.csv under ARLHAD_DATA."""
    splits = ("train", "validation")
    rows = pd.concat(pd.read_csv(data_dir() / f"hatemoji/build_{split}.csv").assign(split=split) for split in splits)
    suite, held = load_corpus("hatemoji-check"), rows[rows["split"] == "validation"]
    for cleaning in ("none", "hatebert", "emoji"):
        classifier = fitted(load_corpus(rows, label_column="label_gold", cleaning=cleaning), epochs=3)
        found = [auc(*(classifier(held["text"][held["label_gold"] == label]) for label in (1, 0)))]
        if cleaning != "hatebert":
            found.append(auc(*(classifier(suite["text"][suite["label"] == label]) for label in (1, 0))))
        print(f"Cleaning {cleaning}: AUC on validation, and on HatemojiCheck: {np.round(found, 3)}", flush=True)


def main(*parts: str) -> None:
    for part in parts or ("planted", "gab", "reddit", "ends", "emoji"):
        emoji() if part == "emoji" else long_texts("reddit", BothEnds) if part == "ends" else long_texts(part)
