"""Kernels that start warm: one process imports torch and transformers, and each kernel of a slot is a fork of it."""

import contextlib
import gc
import importlib
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

from arlhad.mailbox import MAILBOX
from arlhad.sweep import kernel

# Not matplotlib, which a kernel sets up before its import, nor this library, which may be edited between runs.
WARM = ["ipykernel.kernelapp", "pandas", "transformers.modeling_layers", "transformers.models.auto.tokenization_auto"]


@dataclass
class Fork:
    """As much of a `subprocess.Popen` as jupyter_client uses."""

    pid: int
    stdin = stdout = stderr = None

    def poll(self) -> int | None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, 0)
            return None
        return 0

    def wait(self) -> int:
        while self.poll() is None:
            time.sleep(0.01)
        return 0

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)


class Forks:
    """The process starts with the first kernel, and ends when its input is closed, as when the command dies."""

    def __init__(self, environment: dict[str, str], trains: bool) -> None:
        self.environment, self.command = os.environ | environment, [sys.executable, "-m", __name__, *["warm"] * trains]
        self.process: Any = None

    def new(self, mailbox: str) -> Fork:
        if not self.process or self.process.poll() is not None:
            pipes: Any = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE) | {"stderr": subprocess.DEVNULL}
            self.process = subprocess.Popen(
                self.command, env=self.environment, text=True, start_new_session=True, **pipes
            )
        print(mailbox, file=self.process.stdin, flush=True)
        if not (pid := self.process.stdout.readline()):
            raise OSError("Python died while it imported torch and transformers, perhaps for lack of memory.")
        return Fork(int(pid))

    def close(self) -> None:
        if self.process:
            self.process.communicate()


def _serve() -> None:
    answers, parent = os.fdopen(os.dup(1), "w"), os.getpid()
    os.dup2(2, 1)
    for module in WARM if "warm" in sys.argv else ():
        with contextlib.suppress(Exception):  # the notebook will meet the same error, and show it
            importlib.import_module(module)
    gc.freeze()  # or each fork's collector would walk, and so copy, all of these objects
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that a kernel that has ended is gone
    for line in sys.stdin:
        if pid := os.fork():
            print(pid, file=answers, flush=True)
        else:
            answers.close()
            return _become_kernel(parent, line.removesuffix("\n"))
    os._exit(0)


def _become_kernel(parent: int, mailbox: str) -> None:
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.environ[MAILBOX], torch = mailbox, sys.modules.get("torch")
    if not torch or torch.cuda._is_in_bad_fork() or sys.platform != "linux":  # CUDA and macOS do not survive a fork
        os.execve(sys.executable, kernel.command(mailbox), os.environ | {"JPY_PARENT_PID": str(parent)})
    torch.seed()
    sys.modules["numpy"].random.seed()
    kernel.run(parent, mailbox)


if __name__ == "__main__":
    _serve()
