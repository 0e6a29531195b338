"""Train, validation and test, with no text on two sides. The split never depends on a run's seed."""

import random

import numpy as np
import pandas as pd

SPLITS = ("train", "validation", "test")
SEED = 42


def drop(frame: pd.DataFrame, rows: pd.Series, reason: str) -> pd.DataFrame:
    """`frame` without `rows`, which are counted under `reason` in `attrs["dropped"]`."""
    kept, dropped = frame[~rows], dict(frame.attrs.get("dropped", {}))
    if rows.any():
        dropped[reason] = dropped.get(reason, 0) + int(rows.sum())
    kept.attrs = frame.attrs | {"dropped": dropped}
    return kept


def note(frame: pd.DataFrame, sentence: str) -> None:
    frame.attrs["notes"] = [*frame.attrs.get("notes", []), sentence]


def text_keys(texts: pd.Series) -> pd.Series:
    """A number for each text, equal for texts that differ in letter case or spacing alone."""
    plain = np.array([" ".join(text.lower().split()) for text in texts.tolist()], dtype=object)
    return pd.Series(pd.util.hash_array(plain, categorize=False), index=texts.index)


def deduplicate(frame: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """Keeps the first of equal texts, and none of a text whose copies disagree on the label."""
    conflicting = frame["label"].groupby(keys).transform("nunique") > 1
    frame = drop(frame, conflicting, "copies with conflicting labels")
    return drop(frame, keys[frame.index].duplicated(), "duplicate text")


def separate(frame: pd.DataFrame) -> pd.DataFrame:
    """For splits that are given: a text stays in the latest split that holds it, so the test set is whole."""
    keys, rank = text_keys(frame["text"]), frame["split"].map({name: i for i, name in enumerate(SPLITS)})
    frame = drop(frame, rank < rank.groupby(keys).transform("max"), "text also in a later split")
    keys = keys[frame.index]
    if repeats := int(keys.duplicated().sum()):
        conflicts = int((frame["label"].groupby(keys).nunique() > 1).sum())
        note(
            frame, f"{repeats} rows repeat a text of their split ({conflicts} texts with conflicting labels)."
        )
    return frame


def ramponi_split(frame: pd.DataFrame) -> pd.DataFrame:
    """Ramponi and Tonelli's split, to the row: eight stratified tenths, the ninth and the last."""
    from sklearn.model_selection import StratifiedKFold

    frame = _shuffled(frame)
    tenths = [rows for _, rows in StratifiedKFold(10).split(frame, frame["label"])]
    parts = np.concatenate(tenths[:8]), tenths[8], tenths[9]
    return pd.concat(
        _shuffled(frame.iloc[rows]).assign(split=s) for s, rows in zip(SPLITS, parts, strict=True)
    )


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


def linked(groups: pd.Series, keys: pd.Series) -> pd.Series:
    """`groups`, with any two that share a text made one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n, group, text = len(groups), pd.factorize(groups)[0], pd.factorize(keys)[0]
    _, component = connected_components(coo_array((np.ones(n), (group, n + text)), shape=(2 * n, 2 * n)))
    return pd.Series(component[group], index=groups.index)


def hold_out(frame: pd.DataFrame, groups: pd.Series, split: str, folds: int, fold: int = 0) -> pd.DataFrame:
    """Moves one of `folds` parts of the training rows to `split`."""
    train = frame["split"] == "train"
    chosen = fold_numbers(frame["label"][train], groups[frame.index][train], folds) == fold
    return frame.assign(split=frame["split"].mask(chosen.reindex(frame.index, fill_value=False), split))


def _shuffled(frame: pd.DataFrame) -> pd.DataFrame:
    order = list(range(len(frame)))
    random.Random(SEED).shuffle(order)
    return frame.iloc[order]
