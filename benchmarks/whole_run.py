"""Time to a finished classifier: ten epochs with validation after each, the test split scored, the best epoch saved.

Each side pays for loading, tokenising, and capturing or compiling. torch keeps compiled code on disk, so a second
call of this benchmark shows the compiled contenders at their best.
"""

import tempfile
from functools import partial
from typing import Any

import pandas as pd
from harness import Turns, cases, device, race, show

from arlhad import hub, load_corpus, train
from arlhad.training import trainer
from arlhad.training.confusion import Confusion
from arlhad.training.models import load_tokenizer, new_classifier

SIZE = 64


def ours(method: str, name: str, corpus: pd.DataFrame, epochs: int, turns: Turns, **changes: Any) -> None:
    from arlhad.runs import experiment

    end_epoch, calls = trainer.Trainer._end_epoch, iter(range(1, 100))

    def end_and_lap(*arguments: Any) -> None:
        end_epoch(*arguments)
        if next(calls) < epochs:
            turns.lap()

    code = experiment.training_code()  # the clock is no part of a run's code
    experiment.training_code, trainer.Trainer._end_epoch = lambda _: code, end_and_lap
    new_classifier(hub.model_folder(name)).to(device())  # imports the model's code, and wakes the card
    with tempfile.TemporaryDirectory() as folder:
        turns.start()
        train(method, corpus, model=name, epochs=epochs, output_dir=folder, **changes)
    turns.lap()


def stock(name: str, corpus: pd.DataFrame, epochs: int, mode: str | None, turns: Turns) -> None:
    """The tuned Trainer, compiled in this `mode` if there is one. It keeps the best weights in memory."""
    import transformers
    from stock import TUNED, arguments

    new_classifier(folder := hub.model_folder(name)).to(device())
    best: list[Any] = [-1.0, {}]

    class Best(transformers.TrainerCallback):
        def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict, **_: Any) -> None:
            if metrics["eval_f1"] > best[0]:
                best[:] = metrics["eval_f1"], {key: weight.clone() for key, weight in model.state_dict().items()}
            if round(state.epoch) < epochs:
                turns.lap()

    def items(rows: pd.DataFrame) -> list[dict]:
        ids = tokenizer(rows["text"].tolist(), truncation=True)["input_ids"]
        return [{"input_ids": own, "label": label} for own, label in zip(ids, rows["label"].tolist(), strict=True)]

    turns.start()
    model, tokenizer = new_classifier(folder), load_tokenizer(folder, 128)
    splits = {split: items(rows) for split, rows in corpus.groupby("split")}
    options = {"per_device_train_batch_size": SIZE, "per_device_eval_batch_size": 2 * SIZE, "torch_compile_mode": mode}
    options |= {"num_train_epochs": epochs, "eval_strategy": "epoch", "train_sampling_strategy": "group_by_length"}
    fitter = transformers.Trainer(
        model,
        arguments(**TUNED, **options),
        transformers.DataCollatorWithPadding(tokenizer, pad_to_multiple_of=16 if mode == "reduce-overhead" else None),
        splits["train"],
        splits["validation"],
        compute_metrics=lambda out: {"f1": float(Confusion.at(out.label_ids, out.predictions.argmax(1), 1).macro_f1)},
        callbacks=[Best()],
    )
    fitter.remove_callback(transformers.PrinterCallback)
    fitter.train()
    model.load_state_dict(best[1])
    fitter.predict(splits["test"])
    with tempfile.TemporaryDirectory() as saved:
        model.save_pretrained(saved)
    turns.lap()


def main(*given: str) -> None:
    epochs = 10 if device() == "cuda" else 1
    for name, dataset in cases(given or ("stormfront",), "bert" if device() == "cuda" else "minilm"):
        corpus = load_corpus(dataset)
        contenders = {"ours": partial(ours, "ce", name, corpus, epochs, cuda_graphs=True)}
        for mode in (None, "default", "reduce-overhead") if device() == "cuda" else (None,):
            contenders[f"Trainer, tuned, compiled in mode {mode}" if mode else "Trainer, tuned"] = partial(
                stock, name, corpus, epochs, mode
            )
        timings = race(contenders, epochs)
        show(f"A whole run of {name}, {epochs} epochs of {dataset}", timings, total=True)
        print(*(f"{title}: {timing.seconds.round(1)}" for title, timing in timings.items()), sep="\n")
