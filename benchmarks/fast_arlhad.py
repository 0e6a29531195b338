"""Time to a finished MiniLM: three epochs with validation after each, on a share of Stormfront.

The stock contender is the paper's game on two stock models, tuned: batches grouped by length and a fused
optimiser. Trainer has no place for a second model, so its loop is written out. Both sides pay for loading,
tokenising, scoring the test split and saving. `params/arlhad-fast.yml` compares their quality.
"""

import tempfile
from functools import partial
from typing import Any

import pandas as pd
import torch
from harness import MINILM, Turns, race, show
from whole_run import ours

from arlhad import hub, load_corpus
from arlhad.encoder.hardware import Hardware, fastest_precision
from arlhad.training.confusion import Confusion
from arlhad.training.losses import adversary_weights, ldam, margins
from arlhad.training.models import load_tokenizer, new_classifier

EPOCHS, SIZE = 3, 64


def stock(corpus: pd.DataFrame, turns: Turns) -> None:
    from transformers.trainer_pt_utils import get_length_grouped_indices

    device, folder = torch.device("cuda" if torch.cuda.is_available() else "cpu"), hub.model_folder(MINILM)
    hardware = Hardware(device, fastest_precision(device))
    new_classifier(folder).to(device)
    turns.start()
    tokenizer, scaler = load_tokenizer(folder, 128), hardware.scaler()
    learner, adversary = players = torch.nn.ModuleList([new_classifier(folder, n) for n in (2, 1)]).to(device)
    ids = {s: tokenizer(rows["text"].tolist(), truncation=True)["input_ids"] for s, rows in corpus.groupby("split")}
    labels = {s: torch.tensor(rows["label"].tolist()) for s, rows in corpus.groupby("split")}
    optimizer = torch.optim.Adam(players.parameters(), 1e-4, fused=True)
    deltas, best = margins(labels["train"].bincount().float()).to(device), (-1.0, {})

    def padded(split: str, rows: torch.Tensor) -> Any:
        return tokenizer.pad({"input_ids": [ids[split][i] for i in rows.tolist()]}, return_tensors="pt").to(device)

    @torch.no_grad()
    def macro_f1(split: str) -> float:
        learner.eval()
        order = torch.tensor(list(map(len, ids[split]))).argsort()
        flagged = torch.cat([learner(**padded(split, rows)).logits.argmax(1) for rows in order.split(16)])
        return Confusion.at(labels[split][order].numpy(), flagged.cpu().numpy(), 1).macro_f1

    for epoch in range(EPOCHS):
        players.train()
        # One megabatch of 50 batches, as on the whole corpus. A smaller one would pad more.
        for rows in torch.tensor(get_length_grouped_indices(list(map(len, ids["train"])), SIZE, 50)).split(SIZE):
            batch = padded("train", rows)
            with hardware.autocast():
                loss = ldam(learner(**batch).logits, labels["train"][rows].to(device), deltas)
                weights = adversary_weights(adversary(**batch).logits[:, 0].sigmoid())
            scaler.scale((weights.detach() * loss - weights * loss.detach()).mean()).backward()
            scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
        if (f1 := macro_f1("validation")) > best[0]:
            best = f1, {name: weight.clone() for name, weight in learner.state_dict().items()}
        if epoch + 1 < EPOCHS:
            turns.lap()
    learner.load_state_dict(best[1])
    macro_f1("test")
    with tempfile.TemporaryDirectory() as saved:
        learner.save_pretrained(saved)
    turns.lap()


def sample(share: str) -> pd.DataFrame:
    return load_corpus("stormfront").groupby(["split", "label"]).sample(frac=float(share), random_state=0)


def main(share: str = "0.2") -> None:
    corpus = sample(share)
    contenders = {
        "ours": partial(ours, "arlhad-fast", MINILM, corpus, EPOCHS),
        "the paper's ARLHAD on tuned stock models": partial(stock, corpus),
    }
    show(f"Fast ARLHAD, {EPOCHS} epochs on {len(corpus):,} texts of stormfront", race(contenders, EPOCHS), total=True)
