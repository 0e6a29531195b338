"""Scoring texts with a saved classifier, from strings to probabilities."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from harness import MINILM, Turns, cases, device, precision, race, show, time_steps

from arlhad import Classifier, load_corpus, train

ROUNDS = 5
PADDED = {"padding": True, "truncation": True, "return_token_type_ids": False}
TEXTS = 2_000  # and a quarter of that for a larger model on a CPU


def ours(run: Path, texts: list[str], bits: str, turns: Turns) -> None:
    classifier = Classifier(run, precision=bits)
    classifier.scorer.window = None  # the others cut long texts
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


def runtime(run: Path, texts: list[str], size: int, file: str, turns: Turns) -> None:
    """ONNX Runtime, on the batches of the sorted pipeline."""
    import onnxruntime
    import torch
    from transformers import AutoTokenizer

    options, tokenizer = onnxruntime.SessionOptions(), AutoTokenizer.from_pretrained(run / "model")
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would spin in the others' turns
    session, batches = onnxruntime.InferenceSession(run.parent / file, options), batched(run, texts, size, True)

    def classify(batch: list[str]) -> None:
        session.run(None, dict(tokenizer(batch, **PADDED, return_tensors="np")))

    time_steps(turns, classify, [(batches[:2], 1.0), *((batches[n::ROUNDS], 1.0) for n in range(ROUNDS))])


def export(run: Path) -> None:
    import torch
    from onnxruntime.quantization import quantize_dynamic

    classify = load_pipeline(run)
    given = dict(classify.tokenizer(["a text", "a longer text"], **PADDED, return_tensors="pt"))
    axes = {name: {0: "texts", 1: "tokens"} for name in given}
    names = {"input_names": list(given), "dynamic_axes": axes}
    torch.onnx.export(classify.model, (), run.parent / "fp32.onnx", kwargs=given, dynamo=False, **names)
    quantize_dynamic(run.parent / "fp32.onnx", run.parent / "int8.onnx", per_channel=True)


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
    """The batch size at which the sorted pipeline is fastest, on 128 texts of middling length."""
    middle, classify, seconds = (sum(batched(run, texts, 1, True), [])[len(texts) // 2 :][:128], load_pipeline(run), {})
    for size in (8, 16, 32, 64, 8) if device() == "cpu" else (32, 64, 128, 32):
        began = time.perf_counter()
        classify(middle, batch_size=size, truncation=True)
        seconds[size] = time.perf_counter() - began
    return min(seconds, key=seconds.__getitem__)


def main(*arguments: str) -> None:
    sample = load_corpus("planted").groupby(["split", "label"]).head(4)  # the weights do not matter here
    for name, corpus in cases(arguments, "minilm", "bert", "roberta"):
        with tempfile.TemporaryDirectory() as folder:
            run, on_cpu = train("ce", sample, model=name, epochs=1, output_dir=folder).folder, device() == "cpu"
            texts = load_corpus(corpus)["text"][: TEXTS // (4 if on_cpu and name != MINILM else 1)].tolist()
            size = best_size(run, texts)
            contenders = {
                "ours": partial(ours, run, texts, "fp32"),
                "pipeline, batches of 32 in file order": partial(stock, run, texts, 32, False),
                f"pipeline, batches of {size} sorted by length": partial(stock, run, texts, size, True),
            }
            for bits in ["bf16"] * (precision() == "bf16") + ["int8"] * on_cpu:
                contenders[f"ours, {bits}"] = partial(ours, run, texts, bits)
            if on_cpu:
                export(run)
                for bits in ("fp32", "int8"):
                    contenders[f"ONNX Runtime, {bits}"] = partial(runtime, run, texts, size, f"{bits}.onnx")
            show(f"Scoring {len(texts):,} texts of {corpus} with {name}", race(contenders, ROUNDS), total=True)
