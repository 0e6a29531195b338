"""A step of masked-LM retraining of BERT-base on banned-reddit."""

import itertools
from functools import partial

import numpy as np
from harness import BERT, Turns, race, show, time_steps, typical

from arlhad import hub
from arlhad.config import RetrainSettings
from arlhad.data.published import banned_reddit

ROUNDS = 5


def prepared(size: int, by_length: bool = False) -> tuple:
    from stock import batches_of

    from arlhad.training.models import load_tokenizer, masked_lm
    from arlhad.training.tokens import tokenize

    tokenizer = load_tokenizer(hub.model_folder(BERT), 512)
    tokens, _ = tokenize(tokenizer, banned_reddit()["text"].tolist(), 512)
    return (
        masked_lm(hub.model_folder(BERT)).train(),
        tokenizer,
        tokens,
        batches_of(tokens.lengths.tolist(), size, by_length),
    )


def ours(size: int, turns: Turns) -> None:
    from arlhad.encoder.hardware import Hardware
    from arlhad.training.masked_lm import Retrainer

    model, tokenizer, tokens, batches = prepared(size)
    retrainer = Retrainer(model, tokenizer, tokens, RetrainSettings(batch_size=size), Hardware.choose())
    rounds, steps = typical(batches, lambda rows: tokens.lengths[rows].sum(), ROUNDS), itertools.count()
    time_steps(turns, lambda rows: retrainer.step(np.array(rows), next(steps)), rounds)


def stock(size: int, by_length: bool, turns: Turns) -> None:
    from stock import time_trainer
    from transformers import DataCollatorForLanguageModeling

    model, tokenizer, tokens, batches = prepared(size, by_length)
    items = [{"input_ids": ids.tolist()} for ids in tokens]
    rounds = typical(batches, lambda rows: tokens.lengths[rows].max(), ROUNDS)
    time_trainer(turns, model, DataCollatorForLanguageModeling(tokenizer), items, rounds)


def main(size: str = "8") -> None:
    contenders = {
        "ours": partial(ours, int(size)),
        "Trainer, default collator": partial(stock, int(size), False),
        "Trainer, grouped by length": partial(stock, int(size), True),
    }
    show(f"Retraining BERT-base, a step of {size} texts", race(contenders, ROUNDS))
