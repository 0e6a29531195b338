"""Scoring texts with a saved classifier, from strings to probabilities."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from harness import MINILM, Turns, cases, device, precision, race, show, time_steps

from arlhad import Classifier, load_corpus, train

ROUNDS = 5
Rounds = list[list[list[str]]]  # batches of texts. All get the same in a round, and the sorting is not timed
PADDED = {"padding": True, "truncation": True, "return_token_type_ids": False}
TEXTS = 2_000  # and a quarter of that for a larger model on a CPU


def ours(run: Path, rounds: Rounds, bits: str, turns: Turns) -> None:
    classifier = Classifier(run, precision=bits)
    classifier.scorer.window = None  # the others cut long texts
    time_steps(turns, classifier, [([sum(batches, [])], 1.0) for batches in rounds])


def stock(run: Path, rounds: Rounds, turns: Turns) -> None:
    """In fp32, as we score."""
    classify = partial(load_pipeline(run), truncation=True)
    time_steps(turns, lambda batch: classify(batch, batch_size=len(batch)), [(batches, 1.0) for batches in rounds])


def runtime(run: Path, rounds: Rounds, file: str, turns: Turns) -> None:
    import onnxruntime
    import torch
    from transformers import AutoTokenizer

    options, tokenizer = onnxruntime.SessionOptions(), AutoTokenizer.from_pretrained(run / "model")
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would spin in the others' turns
    session = onnxruntime.InferenceSession(run.parent / file, options)

    def classify(batch: list[str]) -> None:
        session.run(None, dict(tokenizer(batch, **PADDED, return_tensors="np")))

    time_steps(turns, classify, [(batches, 1.0) for batches in rounds])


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


def best_batches(run: Path, texts: list[str]) -> list[list[str]]:
    """Sorted by tokens, at the size that suits the pipeline: by its pace on middling texts, and all its padding."""
    classify, seconds = load_pipeline(run), {}
    length = {text: len(classify.tokenizer(text, truncation=True)["input_ids"]) for text in texts}
    texts = sorted(texts, key=length.__getitem__)

    def cut(texts: list[str], size: int) -> list[list[str]]:
        return [texts[i : i + size] for i in range(0, len(texts), size)]

    def padded(texts: list[str], size: int) -> int:
        return sum(len(batch) * length[batch[-1]] for batch in cut(texts, size))

    for size in (8, 16, 32, 64, 8) if device() == "cpu" else (32, 64, 128, 32):
        middle, began = texts[len(texts) // 2 :][: max(size, 64)], time.perf_counter()
        classify(middle, batch_size=size, truncation=True)
        seconds[size] = (time.perf_counter() - began) / padded(middle, size) * padded(texts, size)
    return cut(texts, min(seconds, key=seconds.__getitem__))


def main(*arguments: str) -> None:
    sample = load_corpus("planted").groupby(["split", "label"]).head(4)  # the weights do not matter here
    for name, corpus in cases(arguments, "minilm", "bert", "roberta"):
        with tempfile.TemporaryDirectory() as folder:
            run, on_cpu = train("ce", sample, model=name, epochs=1, output_dir=folder).folder, device() == "cpu"
            texts = load_corpus(corpus)["text"][: TEXTS // (4 if on_cpu and name != MINILM else 1)].tolist()
            batches = best_batches(run, texts)
            rounds = [batches[::-1][1::10], *(batches[n::ROUNDS] for n in range(ROUNDS))]  # the first warms up
            contenders = {
                "ours": partial(ours, run, rounds, "fp32"),
                f"pipeline, sorted batches of {len(batches[0])}": partial(stock, run, rounds),
            }
            for bits in ["bf16"] * (precision() == "bf16") + ["int8"] * on_cpu:
                contenders[f"ours, {bits}"] = partial(ours, run, rounds, bits)
            if on_cpu:
                export(run)
                for bits in ("fp32", "int8"):
                    contenders[f"ONNX Runtime, {bits}"] = partial(runtime, run, rounds, f"{bits}.onnx")
            show(f"Scoring {len(texts):,} texts of {corpus} with {name}", race(contenders, ROUNDS), total=True)
