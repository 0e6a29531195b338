"""The one error that means "fix your input", and how it suggests a fix."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A parameter, file or folder is wrong. The message says which, and what would be right."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, which would only bury the cause."""
        return [f"InputError: {self}"]


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is none of `known`."""
    known = sorted(known)
    close = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")
