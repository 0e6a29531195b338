"""The kernel of a batch. It ends, with all that it started, when the command that started it does."""

import os
import shutil
import signal
import sys
import threading
import time


def watch(parent: int, mailbox: str) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    shutil.rmtree(mailbox, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # jupyter_client gives a kernel its own process group


def command(mailbox: str) -> list[str]:
    return [sys.executable, "-m", "arlhad.sweep.kernel", mailbox]


def run(parent: int, mailbox: str) -> None:
    threading.Thread(target=watch, args=(parent, mailbox), daemon=True).start()
    if "SLURM_JOB_ID" in os.environ:
        # Slurm warns every process of a pre-empted job. Were the kernel to die of it, the job would end
        # as a failure before it is requeued.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    log = os.open(os.path.join(mailbox, "log"), os.O_WRONLY | os.O_CREAT)
    os.dup2(log, 1)
    os.dup2(log, 2)

    from ipykernel.kernelapp import launch_new_instance

    launch_new_instance(["-f", f"{mailbox}/kernel.json"])


if __name__ == "__main__":
    run(int(os.environ.pop("JPY_PARENT_PID")), sys.argv[1])
