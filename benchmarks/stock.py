"""transformers' own Trainer, as a contender."""

import tempfile
from typing import Any

import torch
import transformers
from harness import Turns, precision
from transformers.trainer_pt_utils import get_length_grouped_indices


def batches_of(lengths: list[int], size: int, by_length: bool) -> list[list[int]]:
    """An epoch's full batches, as Trainer's random sampler or its sampler by length draws them."""
    torch.manual_seed(0)
    order = get_length_grouped_indices(lengths, size) if by_length else torch.randperm(len(lengths)).tolist()
    return [order[i : i + size] for i in range(0, len(order) - size + 1, size)]


def time_trainer(
    turns: Turns, model: Any, collator: Any, batches: list[tuple[list[dict], float]], **options: Any
) -> None:
    """Trains on the first of `batches` to warm up, and then on another in each round."""

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            turns.start() if state.global_step == 1 else turns.lap(batches[state.global_step - 1][1])

    transformers.logging.set_verbosity_error()
    arguments = transformers.TrainingArguments(
        tempfile.gettempdir(),
        per_device_train_batch_size=1,  # each item is a whole batch
        train_sampling_strategy="sequential",
        num_train_epochs=1,
        remove_unused_columns=False,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=not torch.cuda.is_available(),
        bf16=precision() == "bf16",
        fp16=precision() == "fp16",
        **options,
    )
    items = [batch for batch, _ in batches]
    trainer = transformers.Trainer(model, arguments, lambda one: collator(one[0]), items, callbacks=[Clock()])
    trainer.train()
