"""A training's state on disk, so that one which is stopped ends as if it had been left alone."""

import io
import pickle
import random
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from arlhad.io.storage import atomic
from arlhad.mailbox import tell

LEAST_SECONDS = 120


class Checkpoint:
    """Keeps the `state_dict` of each of `parts`, and the attributes of each of `objects`, but none of `fixed`.

    It is due `every` so many steps. By default that is every two minutes, or as much less often as keeps
    writing under a thirtieth of the time. With no `path` it keeps nothing.
    """

    def __init__(self, path: Path | None, every: int | None, parts: list, objects: list, *fixed: Any) -> None:
        self.path, self.every, self.parts, self.objects = path, every, parts, objects
        self.due = time.monotonic() + LEAST_SECONDS
        # An attribute that points into the model must point there again, and not to a copy.
        models = [part for part in parts if isinstance(part, nn.Module)]
        self.shared = [*objects, *fixed, *(x for model in models for x in (*model.modules(), *model.parameters()))]

    def save_if_due(self, step: int) -> None:
        began = time.monotonic()
        if not self.path or (step % self.every if self.every else began < self.due):
            return
        shared, rest = self.shared, io.BytesIO()
        numbers = {id(thing): number for number, thing in enumerate(shared)}
        tensors: list[Tensor] = []  # torch writes these from where they lie, and pickle would make five copies

        class Pickler(pickle.Pickler):
            def persistent_id(self, thing: Any) -> int | None:
                if type(thing) is Tensor and thing.is_cpu and id(thing) not in numbers:
                    numbers[id(thing)] = len(shared) + len(tensors)
                    tensors.append(thing)
                return numbers.get(id(thing))

        try:  # a function has no state, and is the same in the next process
            own = [{k: v for k, v in vars(o).items() if not hasattr(v, "__code__")} for o in self.objects]
            Pickler(rest).dump([own, random.getstate(), np.random.get_state()])
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            self.path = None
            return tell(f"If this training is stopped it starts over: its method cannot be saved ({error}).")
        generators = [torch.get_rng_state(), *(torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else ())]
        with atomic(self.path) as draft, draft.open("wb") as file:
            torch.save([step, [part.state_dict() for part in self.parts], generators, rest.getvalue(), *tensors], file)
        self.due = time.monotonic() + max(LEAST_SECONDS, 30 * (time.monotonic() - began))

    def resume(self, steps: int) -> int:
        """Puts everything back as it was saved, and returns the steps that are done."""
        if not self.path or not self.path.exists():
            return 0
        step, states, generators, rest, *tensors = torch.load(self.path, map_location="cpu", weights_only=False)
        shared = self.shared + tensors

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, number: int) -> Any:
                return shared[number]

        attributes, pythons, numpys = Unpickler(io.BytesIO(rest)).load()
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
        for thing, own in zip(self.objects, attributes, strict=True):
            vars(thing).update(own)
        random.setstate(pythons)
        np.random.set_state(numpys)
        torch.set_rng_state(generators[0])
        torch.cuda.set_rng_state_all(generators[1 : 1 + torch.cuda.device_count()])
        tell(f"Resuming from step {step:,} of {steps:,}.")
        return step
