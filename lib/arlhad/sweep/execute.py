"""One notebook through papermill, in a kernel of its own."""

import logging
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arlhad.mailbox import MAILBOX, RESULTS, SAID, SECONDS_LEFT, read
from arlhad.sweep import kernel
from arlhad.sweep.forks import Forks


@dataclass
class Outcome:
    error: str | None = None
    results: list[Path] = field(default_factory=list)
    said: list[str] = field(default_factory=list)
    mailbox: Path | None = None  # while it runs

    def seconds_left(self) -> float | None:
        return next(map(float, read(self.mailbox, SECONDS_LEFT)), None) if self.mailbox else None


def temporary_folder() -> tempfile.TemporaryDirectory:
    """A socket's whole path must fit in about a hundred characters."""
    return tempfile.TemporaryDirectory(
        prefix="arlhad-", dir="/tmp" if tempfile.gettempdir()[50:] else None, ignore_cleanup_errors=True
    )


def execute(
    notebook: Path, executed: Path, parameters: dict[str, Any], forks: Forks | None, outcome: Outcome
) -> Outcome:
    """Runs `notebook` into `executed`. It never raises: a failure is the outcome's `error`."""
    import papermill
    from nbclient.exceptions import DeadKernelError

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        executed.parent.mkdir(parents=True, exist_ok=True)
        with temporary_folder() as mailbox:
            outcome.mailbox = Path(mailbox)
            try:
                papermill.execute_notebook(
                    *(
                        str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, executed)
                    ),  # it formats them
                    parameters,
                    kernel_name="python3",
                    language="python",
                    progress_bar=False,
                    start_timeout=300,
                    shutdown_kernel="immediate",
                    kernel_manager_class=_manager(mailbox, forks),
                )
            except DeadKernelError:
                last = read(mailbox, "log")[-1:]
                outcome.error = " ".join(["The kernel died, perhaps for lack of memory: try micro_batch.", *last])
            finally:
                outcome.said = read(mailbox, SAID)
                outcome.results = list(map(Path, read(mailbox, RESULTS)))
    except papermill.PapermillExecutionError as error:
        outcome.error = error.evalue if error.ename == "InputError" else f"{error.ename}: {error.evalue}"
    except Exception as error:
        outcome.error = f"{type(error).__name__}: {error}"
    if outcome.error and "No space left" in outcome.error:
        outcome.error = f"The disk is full. Free some space. ({outcome.error})"
    return outcome


def _manager(mailbox: str, forks: Forks | None) -> type:
    """This Python's kernel, on sockets in its own folder: parallel kernels clash on TCP ports."""
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import AsyncKernelManager

    class Manager(AsyncKernelManager):
        kernel_spec = KernelSpec(argv=kernel.command(mailbox), env={MAILBOX: mailbox}, language="python")
        ipykernel = True

        def __init__(self, **options: Any) -> None:
            files = {"ip": f"{mailbox}/socket", "connection_file": f"{mailbox}/kernel.json"}
            super().__init__(transport="ipc", **files, **options)

        async def _async_launch_kernel(self, kernel_cmd: list[str], **options: Any) -> None:
            if not forks:
                return await super()._async_launch_kernel(kernel_cmd, **options)
            keeper: Any = self.provisioner
            keeper.process = forks.new(mailbox)
            keeper.pid = keeper.pgid = keeper.process.pid

    return Manager
