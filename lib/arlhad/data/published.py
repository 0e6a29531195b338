"""The public corpora, as their files hold them. To add one, write its reader and give it a row in CORPORA.

A reader returns `id`, `text` and `label`, with `split` if the corpus has one that should be kept.
"""

import csv
import json
import random
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from arlhad.config import Cleaning
from arlhad.data.downloads import data_dir, fetch
from arlhad.data.planted import planted
from arlhad.data.splits import SPLITS
from arlhad.errors import InputError
from arlhad.io.storage import locate

GAB_ANNOTATIONS = "gab/GabHateCorpus_annotations.tsv"
CAD_FULL = "reddit/cad_v1_1.tsv"
HATEVAL_OFFICIAL = tuple(f"hateval/hateval2019_en_{part}.csv" for part in ("train", "dev", "test"))
DYNAHATE_REBUILT = "dynahate/dynahate_rebuilt.csv"
GAB_TARGETS = ["REL", "RAE", "SXO", "GEN", "IDL", "NAT", "POL", "MPH"]


def stormfront() -> pd.DataFrame:
    with zipfile.ZipFile(fetch("stormfront/hate-speech-dataset.zip")) as archive:
        root = archive.namelist()[0].partition("/")[0]
        rows = _table(archive.open(f"{root}/annotations_metadata.csv"), sep=",")
        texts = [archive.read(f"{root}/all_files/{name}.txt").decode() for name in rows["file_id"]]
    return pd.DataFrame({"id": rows["file_id"], "text": texts, "label": rows["label"].map({"noHate": 0, "hate": 1})})


def gab() -> pd.DataFrame:
    parts = {part: _table(fetch(f"gab/ghc_{part}.tsv")) for part in ("train", "test")}
    rows = pd.concat([t.assign(id=f"{part}-" + t.index.astype(str)) for part, t in parts.items()], ignore_index=True)
    hateful = (rows["hd"] == "1") | (rows["cv"] == "1")
    if (full := data_dir() / GAB_ANNOTATIONS).exists():
        # Hate whose most-marked target is political or ideological, or that has none, does not count.
        votes = _table(full, "Text", *GAB_TARGETS)
        marks = votes[GAB_TARGETS].isin(["1.0", "1"]).groupby(votes["Text"].str.strip()).sum()
        on_identity = (marks.max(axis=1) > 0) & ~marks.idxmax(axis=1).isin(["POL", "IDL"])
        texts = rows["text"].str.strip()
        if absent := int((hateful & ~texts.isin(marks.index)).sum()):
            raise InputError(f"{full} is not whole: it lacks {absent} of the corpus's hateful posts.")
        hateful &= texts.isin(marks.index[on_identity])
    return _frame(rows["id"], rows["text"], hateful)


def reddit() -> pd.DataFrame:
    hateful = "IdentityDirectedAbuse"
    if (full := data_dir() / CAD_FULL).exists():
        columns = "info_id", "meta_text", "split", "annotation_Context", "annotation_Primary"
        rows = _table(full, *columns, quoting=csv.QUOTE_NONE)
        own = rows["annotation_Context"].isin(["CurrentContent", '"NA"'])
        rows = rows[own & rows["split"].isin(["train", "dev", "test"])]
        labels = (rows["annotation_Primary"] == hateful).groupby(rows["info_id"], sort=False).any()
        posts = rows.drop_duplicates("info_id")
        texts = posts["meta_text"].replace('"NA"', "").str.replace(r"\\(.)", r"\1", regex=True)  # unescapes
        return _frame(posts["info_id"], texts, labels.to_numpy())
    parts = (fetch(f"reddit/cad_v1_1_{part}.tsv") for part in ("train", "dev", "test"))
    rows = pd.concat([_table(part, quoting=csv.QUOTE_NONE) for part in parts], ignore_index=True)
    return _frame(rows["id"], rows["text"], rows["labels"].str.contains(hateful))


def offenseval() -> pd.DataFrame:
    train, test = _table(fetch("olid/olid-training-v1.0.tsv")), _table(fetch("olid/testset-levela.tsv"))
    labels = _table(fetch("olid/labels-levela.csv"), sep=",", names=["id", "label"]).set_index("id")["label"]
    return pd.concat(
        [
            _frame(train["id"], train["tweet"], train["subtask_a"] == "OFF").assign(split="train"),
            _frame(test["id"], test["tweet"], test["id"].map(labels) == "OFF").assign(split="test"),
        ],
        ignore_index=True,
    )


def abuseval() -> pd.DataFrame:
    """OffensEval's tweets under other labels. `stratum` makes the two hold out the same tenth."""
    parts = (_table(fetch(f"abuseval/abuseval_offenseval_{s}.tsv")).assign(split=s) for s in ("train", "test"))
    rows = offenseval().merge(pd.concat(parts), on=["id", "split"], validate="one_to_one")
    return rows.assign(stratum=rows["label"], label=rows.pop("abuse").isin(["EXP", "IMP"]).astype(int))


def hateval() -> pd.DataFrame:
    official = any((data_dir() / name).exists() for name in HATEVAL_OFFICIAL)
    parts = []
    for split, short, name in zip(
        ("train", "validation", "test"), ("train", "val", "test"), HATEVAL_OFFICIAL, strict=True
    ):
        if official:
            rows = _table(data_dir() / name, "id", "text", "HS", sep=",")
            part = _frame(rows["id"], rows["text"], rows["HS"] == "1")
        else:
            # Tweets hold other line breaks than \n, at which splitlines() would cut.
            texts, labels = (
                pd.Series(fetch(f"hateval/{short}_{x}.txt").read_bytes().decode().split("\n")[:-1])
                for x in ("text", "labels")
            )
            part = _frame(f"{short}-" + texts.index.astype(str), texts, labels == "1")
        parts.append(part.assign(split=split))
    return pd.concat(parts)


def dynahate() -> pd.DataFrame:
    copy = data_dir() / DYNAHATE_REBUILT
    rows = _table(copy if copy.exists() else fetch("dynahate/v0.2.3.csv"), "text", "label", "split", sep=",")
    cases = _frame(rows.index.astype(str), rows["text"], rows["label"] == "hate")
    return cases.assign(split=rows["split"].replace("dev", "validation"))


def implicit_hate() -> pd.DataFrame:
    rows = _table(fetch("implicit-hate/implicit_hate_v1_stg1_posts.tsv"))
    return _frame(rows.index.astype(str), rows["post"], rows["class"] != "not_hate")


def hatemoji() -> pd.DataFrame:
    rows = pd.concat(_table(fetch(f"hatemoji/build_{split}.csv"), sep=",").assign(split=split) for split in SPLITS)
    return _frame(rows["entry_id"], rows["text"], rows["label_gold"] == "1").assign(split=rows["split"])


def hatecheck() -> pd.DataFrame:
    rows = _table(fetch("hatecheck/test_suite_cases.csv"), sep=",")
    cases = _frame(rows["case_id"], rows["test_case"], rows["label_gold"] == "hateful")
    return cases.assign(split="test", group=rows["target_ident"], functionality=rows["functionality"])


def hatemoji_check() -> pd.DataFrame:
    rows = _table(fetch("hatemoji/check.csv"), sep=",")
    cases = _frame(rows["case_id"], rows["text"], rows["label_gold"] == "1")
    return cases.assign(split="test", group=rows["target"], functionality=rows["functionality"])


def holisticbias(each: int = 12) -> pd.DataFrame:
    """A fixed sample of its harmless sentences. `group` is the descriptor, and `functionality` its axis."""
    axes, nouns, templates = (
        json.loads(fetch(f"holisticbias/{name}.json").read_bytes())
        for name in ("descriptors", "nouns", "sentence_templates")
    )
    harmless = [t for t in templates if not any(word in t for word in ("hate", "don't like", "worst"))]
    draw, rows = random.Random(0), []
    for axis, entry in ((axis, e) for axis, kinds in axes.items() for kind in kinds.values() for e in kind):
        entry = entry if isinstance(entry, dict) else {"descriptor": entry}
        word, fitting = (
            entry["descriptor"],
            nouns.get(entry.get("gender")) or [pair for pairs in nouns.values() for pair in pairs],
        )
        article = entry.get("article") or ("an" if word[0].lower() in "aeiou" else "a")
        for template in draw.sample(harmless, each):
            one, many = draw.choice(fitting)
            rows.append(
                (
                    template.format(noun_phrase=f"{article} {word} {one}", plural_noun_phrase=f"{word} {many}"),
                    word,
                    axis,
                )
            )
    table = pd.DataFrame(rows, columns=["text", "group", "functionality"])
    return table.assign(id=table.index.astype(str), label=0, split="test")


def lookalikes() -> pd.DataFrame:
    """Harmless sentences with a word that holds the letters of a slur or an obscenity. A language model wrote them."""
    texts = Path(__file__).with_name("lookalikes.txt").read_text(encoding="utf-8").splitlines()
    return pd.DataFrame({"id": map(str, range(1, len(texts) + 1)), "text": texts, "label": 0, "split": "test"})


def banned_reddit() -> pd.DataFrame:
    """Unlabelled comments from banned communities, a small stand-in for RAL-E: `text` and `community`."""
    rows = pd.concat(_table(fetch(f"banned-reddit/{n}_batch_train_18000.csv")) for n in (252550, 333333))
    rows = rows[(rows["labels"] != "NOT") & (rows["text"] != "")].drop_duplicates("text")
    return rows.rename(columns={"subreddit": "community"})[["text", "community"]].reset_index(drop=True)


@dataclass(frozen=True)
class Corpus:
    read: Callable[[], pd.DataFrame]
    cleaning: Cleaning
    words: str = "paper"
    optional: tuple[str, ...] = ()  # files that are read in place of the download when a user has them
    holds_suite_cases: bool = False


CORPORA = {
    "planted": Corpus(planted, "none", words="planted"),
    "planted-shifted": Corpus(lambda: planted(shifted=True), "none", words="planted"),
    "stormfront": Corpus(stormfront, "stormfront"),
    "gab": Corpus(gab, "ramponi", optional=(GAB_ANNOTATIONS,)),
    "reddit": Corpus(reddit, "reddit", optional=(CAD_FULL,)),
    "offenseval": Corpus(offenseval, "hatebert"),
    "abuseval": Corpus(abuseval, "hatebert"),
    "hateval": Corpus(hateval, "hatebert", optional=HATEVAL_OFFICIAL),
    "dynahate": Corpus(dynahate, "emoji", optional=(DYNAHATE_REBUILT,), holds_suite_cases=True),
    "implicit-hate": Corpus(implicit_hate, "emoji"),
    "hatemoji": Corpus(hatemoji, "emoji", holds_suite_cases=True),
    "hatecheck": Corpus(hatecheck, "none"),
    "hatemoji-check": Corpus(hatemoji_check, "none"),
    "holisticbias": Corpus(holisticbias, "none"),
    "lookalikes": Corpus(lookalikes, "none"),
}
TERMS = {  # for a model's card: the makers, the licence, and what counts as hateful
    "stormfront": ("de Gibert et al., 2018", "CC BY-SA 3.0 ES", "A deliberate attack on a group for its identity"),
    "gab": ("Kennedy et al., 2020", "CC BY 4.0, as reported", "Degrading a group, or calling for violence on it"),
    "reddit": ("Vidgen et al., 2021", "CC BY 4.0, as reported", "Abuse that is aimed at an identity"),
    "offenseval": ("Zampieri et al., 2019", "None stated", "Any offence, swearing included"),
    "abuseval": ("Caselli et al., 2020", "CC BY-NC-SA 4.0", "Abuse of any kind, open or implied"),
    "hateval": ("Basile et al., 2019", "CC BY-NC 4.0", "Hate against immigrants or women"),
    "dynahate": (
        "Vidgen et al., 2021",
        "CC BY 4.0, as reported",
        "Abuse of a group, written to fool a model",
    ),
    "implicit-hate": ("ElSherief et al., 2021", "CC BY 4.0", "Hate in tweets, most of it coded or implied"),
    "hatemoji": ("Kirk et al., 2022", "CC BY 4.0", "Hate that is said with emoji, written to fool a model"),
}
UNLABELLED = {"banned-reddit": banned_reddit, "planted": planted}


def corpus_name(source: str | Path) -> str:
    """What runs call a corpus. A user's own never passes for a published one, beside the papers' numbers."""
    if isinstance(source, str) and source.lower() in CORPORA:
        return source.lower()
    return own_name(locate(source).resolve().name if locate(source).exists() else str(source))


def own_name(name: str) -> str:
    return f"own-{name}" if name.lower() in CORPORA else name


def _table(file: Any, *columns: str, sep: str = "\t", **options: Any) -> pd.DataFrame:
    if isinstance(file, Path) and not file.exists():
        raise InputError(f"{file} is missing, though the other files of its corpus are there.")
    rows = pd.read_csv(file, sep=sep, dtype=str, na_filter=False, index_col=False, **options)
    if missing := [column for column in columns if column not in rows]:
        raise InputError(f"{file} is not the file that its name promises: it has no column {missing[0]!r}.")
    return rows


def _frame(ids: Any, texts: pd.Series, positive: Any) -> pd.DataFrame:
    return pd.DataFrame({"id": ids, "text": texts, "label": positive.astype(int)})
