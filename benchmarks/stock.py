"""transformers' own Trainer, as a contender."""

import tempfile
from typing import Any

import torch
import transformers
from harness import Round, Turns, precision
from transformers.trainer_pt_utils import get_length_grouped_indices

# We do not clip either, nor wait at each step to look at the loss.
TUNED = {"optim": "adamw_torch_fused", "max_grad_norm": 0.0, "logging_nan_inf_filter": False}


def arguments(**options: Any) -> Any:
    transformers.logging.set_verbosity_error()
    return transformers.TrainingArguments(
        tempfile.gettempdir(),
        remove_unused_columns=False,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=not torch.cuda.is_available(),
        bf16=precision() == "bf16",
        fp16=precision() == "fp16",
        **options,
    )


def batches_of(lengths: list[int], size: int, by_length: bool) -> list[list[int]]:
    """An epoch's full batches, as Trainer's random sampler or its sampler by length draws them."""
    torch.manual_seed(0)
    order = get_length_grouped_indices(lengths, size) if by_length else torch.randperm(len(lengths)).tolist()
    return [order[i : i + size] for i in range(0, len(order) - size + 1, size)]


def time_trainer(
    turns: Turns, model: Any, collator: Any, items: list[dict], rounds: list[Round], **options: Any
) -> None:
    """Trains on the batches of each round, which are rows of `items`. The first round warms up."""

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            done, inside = divmod(state.global_step, len(rounds[0][0]))
            if not inside:
                turns.lap(rounds[done - 1][1]) if done > 1 else turns.start()

    # Each item is a whole batch.
    given = arguments(
        per_device_train_batch_size=1, train_sampling_strategy="sequential", num_train_epochs=1, **options
    )
    steps = [[items[i] for i in rows] for batches, _ in rounds for rows in batches]
    trainer = transformers.Trainer(model, given, lambda one: collator(one[0]), steps, callbacks=[Clock()])
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
