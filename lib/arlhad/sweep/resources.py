"""The `slurm` block of a params file, checked before anything is submitted."""

import inspect
import math
import re
from typing import Any, get_type_hints

from submitit.slurm.slurm import _make_sbatch_string

from arlhad.config import convert
from arlhad.errors import InputError, unknown


def checked(block: dict[str, Any]) -> dict[str, Any]:
    """Its values with the types that submitit declares."""
    kinds, found = get_type_hints(_make_sbatch_string), {}
    names = set(inspect.signature(_make_sbatch_string).parameters) - {"command", "folder", "map_count"}
    for name, value in block.items():
        if name not in names:
            raise unknown("slurm setting", name, names)
        if name in ("setup", "teardown", "srun_args") and isinstance(value, str):
            value = value.split() if name == "srun_args" else [value]
        value = _minutes(str(value)) if name == "time" else value
        found[name] = (
            value if name in ("srun_args", "additional_parameters") else convert(kinds[name], f"slurm: {name}", value)
        )
    if {"cpus_per_gpu", "cpus_per_task"} <= set(found):
        raise InputError("slurm: set cpus_per_gpu or cpus_per_task, since Slurm refuses both.")
    return found


def _minutes(time: str) -> int:
    """Of minutes, H:MM:SS, D-H or D-H:MM[:SS]. submitit requeues on a number alone."""
    if not (found := re.fullmatch(r"(\d+)|(?:(\d+)-|(?=.*:.*:))(\d+)(?::(\d\d))?(?::(\d\d))?", time)):
        raise InputError(f"slurm: time is in minutes, or as in 04:00:00 or 2-00:00:00, not {time!r}.")
    return math.ceil(
        sum(int(part or 0) * size for part, size in zip(found.groups(), (1, 1440, 60, 1, 1 / 60), strict=True))
    )
