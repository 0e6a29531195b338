"""The files that a method reads while it trains. Python's audit hook reports them, whatever the way to them."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from arlhad.io.storage import digest, file_digest, remove, shown, write_json
from arlhad.runs.code import Reach, origin

WRITTEN = "written"
UNSEEN = {"subprocess.Popen": "it runs a program", "os.system": "it runs a program", "os.fork": "it starts a process",
          "socket.connect": "it uses the network", "pickle.find_class": "it loads pickled code"}  # fmt: skip
_watching: list[Watch] = []


def state_of(name: str) -> str | None:
    """A file's checksum, or that of the names in a folder."""
    path = Path(name).expanduser()
    return digest(sorted(os.listdir(path))) if path.is_dir() else file_digest(path)[:16] if path.is_file() else None


def named_files(reach: Reach) -> set[str]:
    """Compiled code opens a file unseen, so one that the method so much as names counts as read."""
    names = (os.path.expanduser(name) for name in reach.strings if len(name) < 1000 and not name.endswith(".py"))
    return {shown(os.path.abspath(name)) for name in names if os.path.isfile(name)}


def changed_file(files: dict[str, str | None], reach: Reach) -> str | None:
    """One that is not as a run found it."""
    changed = [name for name, state in files.items() if state != WRITTEN and state != state_of(name)]
    return min([*changed, *(named_files(reach) - set(files))], default=None)


class Watch:
    """`files` is kept in the folder `work` too, whose checkpoints are dropped if one of them has changed since."""

    def __init__(self, reach: Reach, work: Path) -> None:
        self.reach, self.memo = reach, work / "files.json"
        self.files: dict[str, str | None] = json.loads(self.memo.read_bytes()) if self.memo.exists() else {}
        if reach.doubts or (work / "doubt").exists() or changed_file(self.files, reach):
            remove(work)
            self.files = {}
        self.files = {name: state_of(name) for name in named_files(reach)} | self.files
        write_json(self.memo, self.files)

    @contextmanager
    def watching(self) -> Iterator[None]:
        if not hasattr(_hook, "added"):
            _hook.added = sys.addaudithook(_hook)  # type: ignore[attr-defined, func-returns-value]
        _watching.append(self)
        try:
            yield
        finally:
            _watching.remove(self)

    def note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in UNSEEN:
            module = sys.modules.get(arguments[0]) if event == "pickle.find_class" else None
            if event != "pickle.find_class" or origin(getattr(module, "__file__", None if module else "")) == "users":
                self.reach.doubts.append(UNSEEN[event])
                (self.memo.parent / "doubt").touch()
        elif not isinstance(arguments[0], int):
            path = Path(os.path.abspath(os.fsdecode(arguments[0] or ".")))
            if origin(str(path)) == "installed" or path.parts[1:2] in [("proc",), ("sys",), ("dev",)]:
                return
            if event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_CREAT):
                was_read = shown(path) in self.files and shown(path) not in named_files(self.reach)
                new = {} if was_read else {shown(path): WRITTEN}
            else:  # beside a config.json lie weights, which compiled code reads
                read = path.parent.iterdir() if path.name == "config.json" and path.exists() else [path]
                new = {name: state_of(name) for name in map(shown, read) if name not in self.files}  # type: ignore[misc]
            if new.items() - self.files.items():
                self.files |= new
                write_json(self.memo, self.files)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if _watching and (event in ("open", "os.listdir", "os.scandir") or event in UNSEEN):
        frame: Any = sys._getframe(1)
        while frame and origin(frame.f_code.co_filename) == "installed":
            if frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen", "linecache")):
                return
            frame = frame.f_back
        if frame and (origin(frame.f_code.co_filename) == "users" or frame.f_code in _watching[-1].reach.codes):
            _watching[-1].note(event, arguments)
