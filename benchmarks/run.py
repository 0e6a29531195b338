"""Runs the benchmarks: all, or those named. An argument follows a colon, as in `training:reddit`."""

import importlib
import sys

from harness import machine

NAMES = [
    "training",
    "whole_run",
    "fast_arlhad",
    "offset",
    "scoring",
    "flags",
    "retraining",
    "sharing",
    "dumps",
    "memory",
    "commands",
    "interfaces",
    "files",
    "reading",
]

if __name__ == "__main__":
    wanted = [name.split(":") for name in sys.argv[1:] or NAMES]
    if unknown := [name for name, *_ in wanted if name not in NAMES]:
        sys.exit(f"There is no benchmark {unknown[0]!r}. Choose from: {', '.join(NAMES)}.")
    print(machine(), flush=True)
    for name, *arguments in wanted:
        importlib.import_module(name).main(*arguments)
