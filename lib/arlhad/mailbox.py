"""How a notebook's kernel reports to `arlhad run`: through files in a folder that the batch names."""

import os
from pathlib import Path

MAILBOX = "ARLHAD_MAILBOX"
SAID, RESULTS, SECONDS_LEFT, WHY = "said", "results", "seconds_left", "why"
ASKING = "ARLHAD_ASKING"  # set while a batch only wants to know whether a notebook's results are stored
NEW = "new"  # the reason for a run of which no earlier version is stored


class NotStored(BaseException):
    """The answer no, with the reason. A notebook's own `except Exception` must not swallow it."""


def tell(sentence: str) -> None:
    """Prints a sentence, which `arlhad run` shows too."""
    print(sentence)
    _post(SAID, sentence)


def report_result(folder: Path) -> None:
    """The folder that the notebook made or found."""
    _post(RESULTS, str(folder.resolve()))


def report_seconds_left(seconds: float) -> None:
    _post(SECONDS_LEFT, f"{seconds:.0f}", "w")


def read(mailbox: str | Path, name: str) -> list[str]:
    """The lines that were posted under `name`."""
    try:
        return Path(mailbox, name).read_text(encoding="utf-8", errors="replace").splitlines()
    except FileNotFoundError:
        return []


def _post(name: str, line: str, mode: str = "a") -> None:
    if mailbox := os.environ.get(MAILBOX):
        with Path(mailbox, name).open(mode, encoding="utf-8") as file:
            file.write(line + "\n")
