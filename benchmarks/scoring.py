"""Scoring texts with a saved MiniLM classifier, from strings to probabilities."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from harness import MINILM, Turns, race, show

from arlhad import Classifier, load_corpus, train

ROUNDS = 5
TEXTS = {"stormfront": 10_000, "reddit": 2_000, "hateval": 2_000}


def ours(run: Path, texts: list[str], turns: Turns) -> None:
    classifier = Classifier(run)
    classifier(texts[:64])
    turns.start()
    for start in range(0, len(texts), len(texts) // ROUNDS):
        classifier(texts[start : start + len(texts) // ROUNDS])
        turns.lap()


def stock(run: Path, texts: list[str], size: int, by_length: bool, turns: Turns) -> None:
    """In fp32, as we score. It is sorted by tokens over all the texts, and the sorting is not timed."""
    classify = partial(load_pipeline(run), truncation=True, batch_size=size)
    batches = batched(run, texts, size, by_length)
    classify(texts[:64])
    turns.start()
    for round_ in range(ROUNDS):
        classify([text for batch in batches[round_::ROUNDS] for text in batch])
        turns.lap()


def load_pipeline(run: Path) -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    return transformers.pipeline("text-classification", str(run / "model"))


def batched(run: Path, texts: list[str], size: int, by_length: bool) -> list[list[str]]:
    from transformers import AutoTokenizer

    if by_length:
        tokenizer = AutoTokenizer.from_pretrained(run / "model")
        texts = sorted(texts, key=lambda text: len(tokenizer(text, truncation=True)["input_ids"]))
    return [texts[i : i + size] for i in range(0, len(texts), size)]


def best_size(run: Path, texts: list[str]) -> int:
    """The batch size at which the sorted pipeline is fastest, on 256 texts of middling length."""
    middle, classify, seconds = (sum(batched(run, texts, 1, True), [])[len(texts) // 2 :][:256], load_pipeline(run), {})
    for size in (8, 16, 32, 64, 128, 256, 8):
        began = time.perf_counter()
        classify(middle, batch_size=size, truncation=True)
        seconds[size] = time.perf_counter() - began
    return min(seconds, key=seconds.__getitem__)


def main(*corpora: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sample = load_corpus("planted").groupby(["split", "label"]).head(4)  # the weights do not matter here
        run = train("ce", sample, model=MINILM, epochs=1, output_dir=folder).folder
        for corpus in corpora or TEXTS:
            texts = load_corpus(corpus)["text"][: TEXTS.get(corpus, 2_000)].tolist()
            size = best_size(run, texts)
            contenders = {
                "ours": partial(ours, run, texts),
                "pipeline, batches of 32 in file order": partial(stock, run, texts, 32, False),
                f"pipeline, batches of {size} sorted by length": partial(stock, run, texts, size, True),
            }
            show(f"Scoring {len(texts):,} texts of {corpus} with MiniLM", race(contenders, ROUNDS), total=True)
