"""Asks notebooks whether their results are stored, by running each as far as its training, which only looks.

So a batch and a notebook cannot disagree. The imports are paid once, and each notebook gets a fork of its own.
"""

import json
import os
import subprocess
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from arlhad.mailbox import ASKING, MAILBOX, NEW, RESULTS, WHY, NotStored, read
from arlhad.sweep.execute import temporary_folder
from arlhad.sweep.kernel import watch


def ask(questions: list[tuple[list[str | None], dict[str, Any]]]) -> list[list[Path] | str]:
    """For each notebook's cells and parameters, the folders of its results, or the reason that it has to run."""
    if not questions:
        return []
    with temporary_folder() as folder:
        Path(folder, "questions").write_text(json.dumps(questions, default=str))
        quiet = {ASKING: "1", "MPLBACKEND": "agg", "OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
        command = [sys.executable, "-m", __name__, folder, str(os.getpid())]
        subprocess.run(
            command, env=os.environ | quiet, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True
        )
        said = [(read(f"{folder}/{n}", WHY), read(f"{folder}/{n}", RESULTS)) for n in range(len(questions))]
    return [next(iter(why), "") or list(map(Path, results)) or NEW for why, results in said]


def _answer(cells: list[str | None], parameters: dict[str, Any]) -> str:
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    injected = "# Parameters\n" + "".join(f"{name} = {value!r}\n" for name, value in parameters.items())
    for cell in cells:
        result = shell.run_cell(injected if cell is None else cell, store_history=True)
        if error := result.error_before_exec or result.error_in_exec:
            return str(error) if isinstance(error, NotStored) else traceback.format_exception_only(error)[-1].strip()
    return ""


def _main(folder: str, parent: int) -> None:
    threading.Thread(target=watch, args=(parent, folder), daemon=True).start()
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    from arlhad.runs.experiment import training_code

    training_code()  # parses the library once, for every fork
    InteractiveShell.instance(config=Config(HistoryManager={"enabled": False})).showtraceback = lambda *_, **__: None
    for number, question in enumerate(json.loads(Path(folder, "questions").read_bytes())):
        if number >= min(os.cpu_count() or 1, 8):
            os.wait()
        if not os.fork():
            try:
                os.mkdir(mailbox := os.environ.setdefault(MAILBOX, f"{folder}/{number}"))
                Path(mailbox, WHY).write_text("it could not be checked")
                Path(mailbox, WHY).write_text(_answer(*question), encoding="utf-8")
            finally:
                os._exit(0)
    try:
        while True:
            os.wait()
    except ChildProcessError:
        os._exit(0)


if __name__ == "__main__":
    os.environ.pop(MAILBOX, None)
    _main(sys.argv[1], int(sys.argv[2]))
