"""Train, validation and test, with no text on two sides. The split never depends on a run's seed."""

import random
import unicodedata

import numpy as np
import pandas as pd
import regex

SPLITS = ("train", "validation", "test")
SEED = 42
INVISIBLE = r"\p{Default_Ignorable_Code_Point}\p{Cf}\x00-\x08\x0e-\x1b\x7f"
_INVISIBLE = regex.compile(f"[{INVISIBLE}]")


def drop(frame: pd.DataFrame, rows: pd.Series, reason: str) -> pd.DataFrame:
    """`frame` without `rows`, which are counted under `reason` in `attrs["dropped"]`."""
    kept, dropped = frame[~rows], dict(frame.attrs.get("dropped", {}))
    kept.attrs = frame.attrs
    if rows.any():
        dropped[reason] = dropped.get(reason, 0) + int(rows.sum())
        # One string, since pandas copies `attrs` at every step.
        kept.attrs["dropped_ids"] = "\n".join([frame.attrs.get("dropped_ids", ""), *frame.get("id", rows[:0])[rows]])
    kept.attrs["dropped"] = dropped
    return kept


def visible(text: str) -> str:
    """One spelling for all that look alike."""
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))


def text_keys(texts: pd.Series, exact: bool = False) -> pd.Series:
    """A number for each text, whatever its letter case and spacing and, unless `exact`, its invisible differences."""
    plain = [" ".join((text if exact else visible(text)).lower().split()) for text in texts.tolist()]
    return pd.Series(pd.util.hash_array(np.array(plain, dtype=object), categorize=False), index=texts.index)


def deduplicate(frame: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """The published corpora's rule: the first of equal texts, and none of a text whose copies disagree."""
    frame = drop(frame, frame["label"].groupby(keys).transform("nunique") > 1, "copies with conflicting labels")
    return drop(frame, keys[frame.index].duplicated(), "duplicate text")


def vote(frame: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """The rows of one text are votes on its label. The first is kept, with the majority's."""
    share = frame["label"].groupby(keys).transform("mean")
    frame = drop(frame.assign(label=(share > 0.5).astype("int64")), share == 0.5, "a tie between the labels of a text")
    return drop(frame, keys[frame.index].duplicated(), "a repeat of a text, counted as a vote")


def separate(frame: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """For splits that are given: a text stays in the latest split that holds it, so the test set is whole."""
    rank = frame["split"].map({name: i for i, name in enumerate(SPLITS)})
    return drop(frame, rank < rank.groupby(keys).transform("max"), "text also in a later split")


def ramponi_split(frame: pd.DataFrame) -> pd.DataFrame:
    """Ramponi and Tonelli's split, to the row: eight stratified tenths, the ninth and the last."""
    from sklearn.model_selection import StratifiedKFold

    frame = _shuffled(frame)
    tenths = [rows for _, rows in StratifiedKFold(10).split(frame, frame["label"])]
    parts = np.concatenate(tenths[:8]), tenths[8], tenths[9]
    return pd.concat(_shuffled(frame.iloc[rows]).assign(split=s) for s, rows in zip(SPLITS, parts, strict=True))


def fold_numbers(labels: pd.Series, groups: pd.Series, folds: int) -> pd.Series:
    """A fold for each row, with a group's rows together and each class spread evenly.

    Groups are shuffled, laid end to end and cut into equal lengths: first those that hold the rarer
    class, by their count of it, then the rest. scikit-learn's StratifiedGroupKFold takes minutes on
    a million groups.
    """
    codes, _ = pd.factorize(groups)
    sizes, rare = np.bincount(codes), np.bincount(codes, weights=labels == int(labels.mean() <= 0.5))
    fold, order = np.empty(len(sizes), np.int64), np.random.RandomState(SEED).permutation(len(sizes))
    for members, weight in ((order[rare[order] > 0], rare), (order[rare[order] == 0], sizes)):
        middles = np.cumsum(weight[members]) - weight[members] / 2
        fold[members] = middles * folds // max(weight[members].sum(), 1)
    return pd.Series(fold[codes], index=labels.index)


def hold_out(frame: pd.DataFrame, groups: pd.Series, split: str, folds: int, fold: int = 0) -> pd.DataFrame:
    """Moves one of `folds` parts of the training rows to `split`."""
    train = frame["split"] == "train"
    chosen = fold_numbers(frame["label"][train], groups[frame.index][train], folds) == fold
    return frame.assign(split=frame["split"].mask(chosen.reindex(frame.index, fill_value=False), split))


def _shuffled(frame: pd.DataFrame) -> pd.DataFrame:
    order = list(range(len(frame)))
    random.Random(SEED).shuffle(order)
    return frame.iloc[order]
