"""A step of fine-tuning BERT-base on 64 texts: the same arithmetic, four ways."""

from functools import partial

import numpy as np
from harness import BERT, CORPORA, Turns, precision, race, show, typical

from arlhad import Settings, hub, load_corpus

ROUNDS, SIZE = 3, 64


def prepared(corpus: str, by_length: bool = False) -> tuple:
    from stock import batches_of

    from arlhad.training.models import load_tokenizer
    from arlhad.training.tokens import tokenize

    rows, tokenizer = (
        load_corpus(corpus).query("split == 'train'"),
        load_tokenizer(hub.model_folder(BERT), 128),
    )
    tokens, _ = tokenize(tokenizer, rows["text"].tolist(), 128)
    return tokenizer, tokens, rows["label"].to_numpy(), batches_of(tokens.lengths.tolist(), SIZE, by_length)


def ours(corpus: str, turns: Turns) -> None:
    from arlhad.training.hardware import Hardware
    from arlhad.training.methods import choose
    from arlhad.training.trainer import Examples, Trainer

    _, tokens, labels, batches = prepared(corpus)
    settings = Settings(learning_rate=2e-5)
    trainer = Trainer(
        choose("ce"), hub.model_folder(BERT), Examples(tokens, labels), settings, Hardware.choose()
    )
    (warm_up, _), *timed = typical(batches, lambda rows: tokens.lengths[rows].sum(), ROUNDS + 1)
    trainer.step(np.array(warm_up))
    turns.start()
    for rows, scale in timed:
        trainer.step(np.array(rows))
        turns.lap(scale)


def stock(corpus: str, tuned: bool, turns: Turns) -> None:
    from stock import time_trainer
    from transformers import DataCollatorWithPadding

    from arlhad.training.models import new_classifier

    tokenizer, tokens, labels, batches = prepared(corpus, by_length=tuned)
    items = [{"input_ids": ids.tolist(), "label": int(y)} for ids, y in zip(tokens, labels, strict=True)]
    chosen = typical(batches, lambda rows: tokens.lengths[rows].max(), ROUNDS + 1)
    options = {"optim": "adamw_torch_fused", "max_grad_norm": 0.0} if tuned else {}  # we do not clip either
    model, collator = new_classifier(hub.model_folder(BERT)), DataCollatorWithPadding(tokenizer)
    time_trainer(
        turns, model, collator, [([items[i] for i in rows], scale) for rows, scale in chosen], **options
    )


def products(corpus: str, turns: Turns) -> None:
    """The three products of each linear layer of our step, into memory that is ready."""
    import torch

    _, tokens, _, _ = prepared(corpus)
    n, (width, depth, _) = round(SIZE * tokens.lengths.mean()), hub.shape(hub.model_folder(BERT))
    square, feed = [(width, width)], [(width, 4 * width), (4 * width, width)]
    shapes = [(n, *s) for s in (4 * square + feed) * (depth - 1) + 2 * square] + [
        (SIZE, *s) for s in 3 * square + feed
    ]
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision()]
    new = partial(torch.randn, dtype=dtype, device="cuda" if torch.cuda.is_available() else "cpu")
    tensors = {(r, i, o): [new(size) for size in [(r, i), (o, i), (r, o)] * 2] for r, i, o in set(shapes)}
    turns.start()
    while True:
        for shape in shapes:
            x, w, dy, dx, dw, y = tensors[shape]
            torch.mm(x, w.T, out=y), torch.mm(dy, w, out=dx), torch.mm(dy.T, x, out=dw)
        turns.lap()


def main(*corpora: str) -> None:
    for corpus in corpora or CORPORA:
        contenders = {
            "ours": partial(ours, corpus),
            "Trainer, padded per batch": partial(stock, corpus, False),
            "Trainer, tuned": partial(stock, corpus, True),
            "the matrix products alone": partial(products, corpus),
        }
        show(f"Training BERT-base, a step of {SIZE} texts of {corpus}", race(contenders, ROUNDS))
