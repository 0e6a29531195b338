"""Which column is the text, which the label, and which labels are positive. Nothing is taken from an order."""

import re
from collections.abc import Iterable

import pandas as pd

from arlhad.config import Settings
from arlhad.data.files import TEXT_NAMES, as_text, plain
from arlhad.errors import InputError

HATEFUL = ("hate", "hateful", "hatespeech", "toxic", "offensive", "abusive", "off")
HARMLESS = {"not", "none", "normal", "neutral", "neither", "clean", "ok"} | {
    f"{prefix}{word}" for prefix in ("no", "non", "not") for word in HATEFUL
}
LABEL_NAMES = ("label", "labels", "class", *HATEFUL[:-1], *(f"is{word}" for word in HATEFUL[:-1]))
# In a column whose name holds one of these words, 1 may well mean harmless.
OPPOSITE = HARMLESS | set("no non safe harmless benign civil good fine acceptable approved allowed keep".split())
TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def find_column(table: pd.DataFrame, name: str, source: str) -> str:
    """The column that `name` means, whatever its letter case and spacing."""
    found = [name] if name in table else _among(table, [plain(name)])
    if len(found) != 1:
        problem = "several columns like" if found else "no column"
        raise InputError(f"{source} has {problem} {name!r}. Its columns are {_listed(table.columns)}.")
    return found[0]


def optional_column(table: pd.DataFrame, name: str | None, usual: str, source: str) -> str | None:
    if name == "none" and not _among(table, [name]):
        return None
    if name or _among(table, [usual]):
        return find_column(table, name or usual, source)
    return None


def text_column(table: pd.DataFrame, name: str | None, source: str) -> str:
    """The column named, or else the only one that is called like a text, or that reads like one."""
    if name:
        return find_column(table, name, source)
    found = _among(table, ["text"]) or _among(table, TEXT_NAMES)
    if not found and len(table.columns) > 1:
        found = [c for c in table if as_text(table[c].head(500)).str.count(r"\S\s+\S").median() >= 2]
        # A long header is more likely the first text of a file that has no header.
        found = [] if any(len(str(column).split()) > 1 for column in found) else found
    return _only(found, table, "text_column", source)


def label_column(table: pd.DataFrame, name: str | None, taken: Iterable[str | None], source: str) -> str:
    """The column named, or else the only one that is called like a label, or the only one left."""
    if name:
        return find_column(table, name, source)
    found = (
        _among(table, ["label"]) or _among(table, LABEL_NAMES) or list(table.columns.difference([*filter(None, taken)]))
    )
    column = _only(found, table, "label_column", source)
    if plain(column) not in LABEL_NAMES and canonical(column) in map(canonical, as_text(table[column]).unique()):
        raise InputError(f"{source} seems to have no header. Add a first line that names its columns.")
    return column


def canonical(label: str) -> str:
    """One spelling for `1`, `1.0` and `True`, and one for `Not hate` and `not_hate`."""
    label = label.strip()
    if re.fullmatch(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?", label):
        return f"{float(label.replace(',', '.')) + 0:.15g}"
    return TRUTH.get(plain(label), plain(label) or label)


def binary_labels(values: pd.Series, places: pd.Series, settings: Settings, source: str) -> tuple[pd.Series, str]:
    """1, 0, or missing for a blank or ignored label; and a sentence on which is which.

    `places` gives each row's file and line. A `positive` such as ">=0.5" cuts a column of shares or ratings.
    """
    if cut := re.fullmatch(r"(>=?) *(\d*\.?\d+)", "".join(settings.positive or [])):
        numbers = pd.to_numeric(values.str.replace(",", "."), errors="coerce")
        if (bad := numbers.isna() & (values.str.strip() != "")).any():
            raise InputError(f"{places[bad].iloc[0]}: the label {values[bad].iloc[0][:60]!r} is no number.")
        above = numbers.ge(float(cut[2])) if cut[1] == ">=" else numbers.gt(float(cut[2]))
        return above.astype(float).mask(numbers.isna()), f"Positive: {cut[0]}."
    spelled = {value: canonical(value) for value in values.unique()}
    keys, shown = values.map(spelled), {key: value.strip() for value, key in reversed(spelled.items())}
    positive, negative, ignored = (
        {canonical(value) for value in named or []} for named in (settings.positive, settings.negative, settings.ignore)
    )
    present = [key for key in keys.value_counts().index if key and key not in ignored]
    everything = _listed(shown[key] for key in present)
    if len(present) < 2:
        raise InputError(f"{source} has one class only, and two are needed. Its labels are: {everything or 'blank'}.")
    if absent := (positive | negative) - set(present):
        raise InputError(f"{source} has no label {min(absent)!r}. Its labels are {everything}.")
    if both := positive & negative:
        raise InputError(f"The label {shown[min(both)]!r} is named both positive and negative.")
    if not positive:
        hateful = [key for key in present if key in HATEFUL]
        words = {plain(values.name), *map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+", str(values.name)))}
        named = settings.label_column or not words.isdisjoint((*LABEL_NAMES, "target", "y"))
        if {"0", "1"} <= set(present) and not negative and named and OPPOSITE.isdisjoint(words):
            positive = {"1"}
        elif len(hateful) == 1 and not HARMLESS.isdisjoint(present) and not negative:
            positive = set(hateful)
        else:
            raise InputError(
                f"{source}: which labels of {values.name!r} are hateful? Set positive to some of {everything}, "
                "or to a cut such as >=0.5."
            )
    rest = [key for key in present if key not in positive]
    if not rest:
        raise InputError(f"{source} has one class only: every label ({everything}) is named positive.")
    negative = negative or {next((key for key in rest if key == "0" or key in HARMLESS), rest[0])}
    if third := [key for key in rest if key not in negative]:
        raise InputError(
            f"{places[keys == third[0]].iloc[0]}: the label {shown[third[0]][:60]!r} is a third one that nobody "
            f"named. Put each of {everything} in positive, negative or ignore, or set positive to a cut such as >=0.5."
        )
    said = [_listed(shown[key] for key in present if key in side) for side in (positive, negative)]
    return keys.map(dict.fromkeys(positive, 1) | dict.fromkeys(negative, 0)), "Positive: {}. Negative: {}.".format(
        *said
    )


def _among(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    return [column for column in table if plain(column) in names]


def _only(found: list[str], table: pd.DataFrame, parameter: str, source: str) -> str:
    if len(found) != 1:
        raise InputError(
            f"{source}: set {parameter}, since no single column is the obvious one. "
            f"Its header names {_listed(table.columns)}."
        )
    return found[0]


def _listed(names: Iterable[object]) -> str:
    names = list(names)
    return ", ".join(repr(str(name)[:40]) for name in names[:12]) + (", ..." if len(names) > 12 else "")
