"""From a method and a corpus to a function that scores texts. All that this file reaches is a run's training code."""

import copy
import gc
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arlhad import hub
from arlhad.config import Settings
from arlhad.data.groups import Groups
from arlhad.encoder.hardware import Hardware
from arlhad.errors import InputError
from arlhad.training.interface import Method
from arlhad.training.models import load_tokenizer
from arlhad.training.scorer import Scorer
from arlhad.training.tokens import tokenize, window_size, windows
from arlhad.training.trainer import Examples, Trainer


@dataclass
class Fitted:
    score: Callable[[list[str]], np.ndarray]
    record: dict[str, Any]  # for run.json


def fine_tune(
    method: Method, corpus: pd.DataFrame, settings: Settings, model: Path, groups: Groups, work: Path
) -> Fitted:
    if hub.weight_bytes(model) > 2**24:
        gc.collect()  # an earlier run's model, which refers to itself
    method, rows = _start(method, corpus, settings)
    hardware, limit = Hardware.choose(settings.device, settings.precision), settings.max_length
    tokenizer, texts = load_tokenizer(model, limit), rows["text"].tolist()
    spans = [[match[:2] for match in found] for found in groups.words.matches(texts)] if method.edit else []
    tokens, cut = tokenize(tokenizer, texts, limit, method.edit, spans)
    if cut:
        print(f"{cut:,} of {len(texts):,} training texts are cut to {limit} tokens.")
    listed = _sides(rows, corpus, groups) if method.reads_word_list else None
    window = (settings.window or window_size(tokens.lengths)) if settings.long_texts == "windows" else None

    examples = Examples(tokens, rows["label"].to_numpy(), listed, tokenizer, rows)
    trainer, validation = (
        Trainer(method, model, examples, settings, hardware, work),
        corpus[corpus["split"] == "validation"],
    )
    learner = trainer.fit(
        windows(tokenizer, validation["text"].tolist(), limit, window), validation["label"].to_numpy()
    )
    method.adjust(learner, trainer.task)

    log = trainer.log
    record = {"history": log.history, "epoch": log.epoch, "truncated": {"train": cut}, "window": window}
    record |= {"notes": trainer.task.notes, "recorded": _means(log.recorded, rows, corpus, groups)}
    return Fitted(Scorer(learner, tokenizer, limit, window), hardware.describe() | record)


def fit_estimator(method: Any, corpus: pd.DataFrame, settings: Settings) -> Fitted:
    if method.edit or method.reads_word_list:
        raise InputError("A method with no encoder cannot read the word list or edit its words.")
    method, rows = _start(method, corpus, settings)
    estimator = method.estimator()
    estimator.set_params(**{name: settings.seed for name in estimator.get_params() if name.endswith("random_state")})
    estimator.fit(rows["text"].tolist(), rows["label"].to_numpy())
    return Fitted(lambda texts: estimator.predict_proba(texts)[:, 1], {"history": [], "epoch": 0, "recorded": []})


def _start(method: Any, corpus: pd.DataFrame, settings: Settings) -> tuple[Any, pd.DataFrame]:
    """A copy of the method, which training may change, and the rows that it wants to train on."""
    random.seed(settings.seed)
    np.random.seed(settings.seed)
    method, shown = copy.deepcopy(method), list(dict.fromkeys(["id", "text", "label", *method.reads_columns]))
    rows = method.prepare(corpus.loc[corpus["split"] == "train", shown].reset_index(drop=True))
    if not isinstance(rows, pd.DataFrame) or "text" not in rows or set(rows.get("label", ())) != {0, 1}:
        raise InputError(f"{method.name}: prepare must return a table with texts, and with labels of both 0 and 1.")
    return method, rows.reset_index(drop=True)


def _sides(rows: pd.DataFrame, corpus: pd.DataFrame, groups: Groups) -> np.ndarray:
    if groups.reference is not None and "group" not in rows:
        by_id = corpus[corpus["split"] == "train"].groupby("id")["group"].first()
        rows = rows.assign(group=rows["id"].map(by_id).fillna(groups.reference))
    return groups.of(rows)["has_spurious"].to_numpy(copy=True)


def _means(recorded: dict[str, Any], rows: pd.DataFrame, corpus: pd.DataFrame, groups: Groups) -> list[dict]:
    """Each recorded value's mean over each quarter of an epoch, by class and by side."""
    if not recorded:
        return []
    kinds = rows[["label"]].assign(has_spurious=_sides(rows, corpus, groups))
    steps = pd.concat(
        kinds.iloc[order].assign(
            name=name, value=values, epoch=epoch + (np.arange(len(order)) * 4 // len(order) + 1) / 4
        )
        for name, epochs in recorded.items()
        for epoch, (order, values) in enumerate(epochs)
    )
    means = steps.groupby(["name", "epoch", "label", "has_spurious"])["value"].agg(mean="mean", texts="size")
    return means.astype({"mean": float}).round(4).reset_index().to_dict("records")
