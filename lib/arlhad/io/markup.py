"""Users' text stays text, in every format that we write it into."""

import re

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
          ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$",
          "[": "{[}", "]": "{]}", "\n": " ", **{mark: f"\\{mark}" for mark in "&%$#_{}"}}  # fmt: skip
_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")


def for_csv(text: str) -> str:
    """An apostrophe before what a spreadsheet would run as a formula. Numbers stay numbers."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def for_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", " ".join(text.split()))


def for_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def for_figure(text: str) -> str:
    """matplotlib reads $...$ as mathematics, and hides a legend entry that starts with an underscore."""
    return re.sub(r"^_", " _", text.replace("$", r"\$"))
