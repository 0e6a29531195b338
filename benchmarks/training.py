"""A step of fine-tuning on 64 texts: the same arithmetic, several ways."""

from functools import partial

import numpy as np
from harness import Turns, cases, device, precision, race, show, time_steps, typical

from arlhad import Settings, hub, load_corpus

ROUNDS, SIZE = 5, 64


def prepared(name: str, corpus: str, by_length: bool = False) -> tuple:
    from stock import batches_of

    from arlhad.training.models import load_tokenizer
    from arlhad.training.tokens import tokenize

    rows, tokenizer = (load_corpus(corpus).query("split == 'train'"), load_tokenizer(hub.model_folder(name), 128))
    tokens, _ = tokenize(tokenizer, rows["text"].tolist(), 128)
    return tokenizer, tokens, rows["label"].to_numpy(), batches_of(tokens.lengths.tolist(), SIZE, by_length)


def ours(name: str, corpus: str, graphs: bool, turns: Turns) -> None:
    from arlhad.encoder.hardware import Hardware
    from arlhad.training.methods import choose
    from arlhad.training.trainer import Examples, Trainer

    _, tokens, labels, batches = prepared(name, corpus)
    settings = Settings(learning_rate=2e-5, cuda_graphs=graphs)
    trainer = Trainer(choose("ce"), hub.model_folder(name), Examples(tokens, labels), settings, Hardware.choose())
    rounds = typical(batches, lambda rows: tokens.lengths[rows].sum(), ROUNDS)
    time_steps(turns, lambda rows: trainer.step(np.array(rows)), rounds)


def stock(name: str, corpus: str, tuned: bool, turns: Turns) -> None:
    from stock import TUNED, time_trainer
    from transformers import DataCollatorWithPadding

    from arlhad.training.models import new_classifier

    tokenizer, tokens, labels, batches = prepared(name, corpus, by_length=tuned)
    items = [{"input_ids": ids.tolist(), "label": int(y)} for ids, y in zip(tokens, labels, strict=True)]
    rounds = typical(batches, lambda rows: tokens.lengths[rows].max(), ROUNDS)
    model, collator = new_classifier(hub.model_folder(name)), DataCollatorWithPadding(tokenizer)
    time_trainer(turns, model, collator, items, rounds, **(TUNED if tuned else {}))


def products(name: str, corpus: str, turns: Turns) -> None:
    """The three products of each linear layer of our step, into memory that is ready."""
    import torch

    _, tokens, _, _ = prepared(name, corpus)
    n, (width, depth, _) = round(SIZE * tokens.lengths.mean()), hub.shape(hub.model_folder(name))
    square, feed = [(width, width)], [(width, 4 * width), (4 * width, width)]
    shapes = [(n, *s) for s in (4 * square + feed) * (depth - 1) + 2 * square] + [(SIZE, *s) for s in 3 * square + feed]
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision()]
    new = partial(torch.randn, dtype=dtype, device=device())
    tensors = {(r, i, o): [new(size) for size in [(r, i), (o, i), (r, o)] * 2] for r, i, o in set(shapes)}

    def step(_: int) -> None:
        for shape in shapes:
            x, w, dy, dx, dw, y = tensors[shape]
            torch.mm(x, w.T, out=y), torch.mm(dy, w, out=dx), torch.mm(dy.T, x, out=dw)

    time_steps(turns, step, typical([n] * (ROUNDS + 1), int, ROUNDS))


def main(*arguments: str) -> None:
    for name, corpus in cases(arguments, "bert", "roberta", "distilbert", "modernbert"):
        contenders = {
            "ours": partial(ours, name, corpus, True),
            "Trainer, padded per batch": partial(stock, name, corpus, False),
            "Trainer, tuned": partial(stock, name, corpus, True),
        }
        if device() == "cuda":
            contenders["ours, without cuda_graphs"] = partial(ours, name, corpus, False)
        if "Modern" not in name:  # its layers have other shapes
            contenders["the matrix products alone"] = partial(products, name, corpus)
        show(f"Training {name}, a step of {SIZE} texts of {corpus}", race(contenders, ROUNDS))
