"""How a model should read long texts and emoji. This measures quality, on validation splits, and not speed."""

import contextlib
import tempfile
from typing import Any

import numpy as np
import pandas as pd

from arlhad import Classifier, load_corpus, train
from arlhad.analysis.metrics import auc
from arlhad.data.downloads import data_dir
from arlhad.data.planted import UNCLEAR
from arlhad.training.methods import Reweight
from arlhad.training.scorer import score
from arlhad.training.tokens import window_size, windows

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
    if name == "planted":  # leave out the texts that could be either
        short = short[~short["text"].str.endswith(tuple(UNCLEAR))]
    needles, hay = short["text"][short["label"] == 1][:NEEDLES].tolist(), short[short["label"] == 0]
    stacks = [
        hay.sample(frac=1, random_state=n).query("(tokens - 2).cumsum() <= 500")["text"].tolist()
        for n in range(len(needles))
    ]
    lengths = corpus["tokens"][corpus["split"] == "train"].to_numpy()
    middle = int(np.median(lengths))
    print(f"\n{name}, {method.__name__}: {len(long)} long. Found alone: {(scorer(needles) >= 0.5).mean():.2f}\n")
    print("| Window, discount | Long: AUC | recall | FPR | Found at the start | middle | end | Stacks flagged |")
    sets = [long["text"][long["label"] == label].tolist() for label in (1, 0)]
    for at in (0, 0.5, 1):
        cuts = [int(at * len(stack)) for stack in stacks]
        sets.append([" ".join([*s[:n], text, *s[n:]]) for s, n, text in zip(stacks, cuts, needles, strict=True)])
    sets.append(list(map(" ".join, stacks)))
    for window in (None, 126, window_size(lengths), middle) if method is Reweight else (middle,):
        read = [windows(scorer.tokenizer, texts, 128, window) for texts in sets]
        scores = [score(scorer.encoder, each.tokens) for each in read]
        for discount in (0, 0.25, 0.5, 0.75, 1) if window else (0,):
            found = [each.highest(own, discount) for each, own in zip(read, scores, strict=True)]
            shares = (f"{(own >= 0.5).mean() if len(own) else np.nan:.2f} |" for own in found)
            print(f"| {window or 'cut'}, {discount} | {auc(*found[:2]):.3f} |", *shares, flush=True)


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
