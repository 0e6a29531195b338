"""Ordinary files that invite a wrong guess. Every row is kept with its right label, or reported."""

import gzip
import json
import os
import re
import threading
import unicodedata

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from arlhad import Classifier, InputError, Settings, load_corpus
from arlhad.config import Parameters
from arlhad.data import files, own
from arlhad.data.words import WordList, load_words
from arlhad.runs.scores import unseen_test_rows
from arlhad.scoring import predict

FRAME = pd.DataFrame({"text": [f"the apple {i} fell by the café" for i in range(60)], "label": [1, 0, 0] * 20})


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, content=None, **options):
    if content is not None:
        with open(name, "w", encoding=options.get("encoding", "utf-8"), newline="") as file:
            file.write(content)
    return pd.concat(files.read_chunks(files.Path(name), Parameters(**options), lines_are_texts=True))


WRITERS = {
    "csv": lambda frame, name: frame.to_csv(name, index=False, sep=";"),
    "tsv": lambda frame, name: frame.to_csv(name, index=False, sep="\t"),
    "txt": lambda frame, name: frame.to_csv(name, index=False, sep="\t"),
    "csv.gz": lambda frame, name: frame.to_csv(name),
    "jsonl": lambda frame, name: frame.to_json(name, orient="records", lines=True),
    "json": lambda frame, name: frame.to_json(name, orient="records"),
    "parquet": lambda frame, name: frame.to_parquet(name),
    "xlsx": lambda frame, name: frame.to_excel(name, index=False, startrow=1),
}
TEXTS = st.sampled_from(["", " ", "NA", "null", "comment", "text", 'a "b", c;d', "e\nf", "7", "é", "g h i"]) | st.text(
    "jk", min_size=3, max_size=5
)


@pytest.mark.parametrize("kind", WRITERS)
@settings(derandomize=True, deadline=None, max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(TEXTS, st.sampled_from(["hate", "ok", "Hate", ""])), max_size=25),
    st.permutations(["id", "body", "class"]),
)
def test_rows_in_are_rows_kept_and_rows_reported(kind, capsys, monkeypatch, rows, order):
    rows = [*rows, ("one", "hate"), ("two", "ok")]
    WRITERS[kind](
        pd.DataFrame([(f"r{i}", *row) for i, row in enumerate(rows)], columns=["id", "body", "class"])[order],
        f"t.{kind}",
    )
    capsys.readouterr()
    corpus, votes = load_corpus(f"t.{kind}", for_training=False), {}
    reported = sum(map(int, re.findall(r"(\d+) for ", capsys.readouterr().out)))
    for text, label in rows:
        if text.strip() and label:
            votes[text] = votes.get(text, 0) + (1 if label != "ok" else -1)
    assert len(corpus) + reported == len(rows)
    assert dict(zip(corpus["text"], corpus["label"], strict=True)) == {text: n > 0 for text, n in votes.items() if n}

    def by_length(*_, **__):
        classifier = Classifier(lambda texts: [len(text) / 10 for text in texts])
        vars(classifier.scorer).update(long=0, max_length=0, window=None)
        return classifier

    monkeypatch.setattr(predict, "Classifier", by_length)
    monkeypatch.setattr(predict.hub, "model_folder", str)
    predict.predict_file("model", files.Path(f"t.{kind}"), files.Path("out.parquet"), Parameters())
    scored = pd.read_parquet("out.parquet")
    assert scored["id"].tolist() == [f"r{i}" for i in range(len(rows))]
    assert scored["score"].fillna(0).tolist() == pytest.approx(
        [len(text) / 10 * bool(text.strip()) for text, _ in rows]
    )


def test_a_parquet_files_class_names_decide():
    import datasets

    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["hate", "nothate"]))
    datasets.Dataset.from_pandas(FRAME, features).to_parquet("t.parquet")
    assert load_corpus("t.parquet")["label"].tolist() == (1 - FRAME["label"]).tolist()


@pytest.mark.parametrize(
    ("name", "named"), [("not_hate", False), ("isNotToxic", True), ("safe", True), ("Hass", False)]
)
def test_a_one_is_hateful_only_where_the_column_says_so(name, named):
    frame, options = FRAME.rename(columns={"label": name}), {"label_column": name} if named else {}
    with pytest.raises(InputError, match=f"which labels of '{name}' are hateful"):
        load_corpus(frame, **options)
    assert load_corpus(frame, positive=0, **options)["label"].sum() == 40


def test_soft_labels_are_cut_and_a_split_column_can_be_ignored():
    frame = FRAME.assign(label=[0.5, 0.4, 0.0] * 20, split="a")
    with pytest.raises(InputError, match="set split_column to none"):
        load_corpus(frame, positive=">=0.5")
    assert load_corpus(frame, positive=">=0.5", split_column="none")["label"].tolist() == FRAME["label"].tolist()


def test_a_value_is_never_taken_for_the_header():
    table = read("t.csv", "id,kind,selftext\n1,link,a b c\n2,comment,d e f\n3,post,text\n")
    assert list(table) == ["id", "kind", "selftext"] and len(table) == 3
    assert len(read("t.csv", "kind,selftext\nlink,a b c\ncomment,d e f\n")) == 2


def test_no_sheet_blank_line_or_header_is_lost_or_scored():
    with pd.ExcelWriter("t.xlsx") as writer:
        FRAME[:2].to_excel(writer, sheet_name="jan", index=False)
        FRAME[2:].to_excel(writer, sheet_name="more", index=False, header=False)
    with pytest.raises(InputError, match=r"several sheets \(jan, more\). Set sheet"):
        read("t.xlsx")
    assert len(read("t.xlsx", sheet="Jan")) == 2
    assert read("t.txt", "id\ttext\r\n1\ta, b\r\n", encoding="utf-16").to_numpy().tolist() == [["1", "a, b"]]
    assert read("t.csv", "text\na plum\n\na fig\n")["text"].tolist() == ["a plum", "", "a fig"]


def test_the_rows_of_a_text_are_votes(capsys):
    corpus = load_corpus(pd.concat([FRAME.assign(label=1 - FRAME["label"]), FRAME, FRAME]))
    assert corpus["label"].tolist() == FRAME["label"].tolist()
    assert "60 of 180 rows are kept. Dropped: 120 for a repeat" in capsys.readouterr().out


@pytest.mark.parametrize(
    "hide",
    [lambda t: t.replace("pp", "p\u200bp"), lambda t: t + "\u00ad\ufe0f", lambda t: unicodedata.normalize("NFD", t)],
)
def test_invisible_differences_make_no_other_text_or_word(hide):
    hidden = FRAME.assign(text=FRAME["text"].map(hide))
    corpus = load_corpus(pd.concat([FRAME.assign(split="train"), hidden[:12].assign(split="test")]))
    assert corpus.attrs["dropped"] == {"text also in a later split": 12}
    assert [match.entry for match in WordList("w", ["apple", "café"]).matches(hidden["text"][:1])[0]] == [
        "apple",
        "café",
    ]


def test_identity_words_are_marked_and_grouped():
    given = Settings.check({"words": "ferry, bridge", "identity_words": [["woman", "women"], "muslim"]})
    files.Path("names.txt").write_text("woman, women\nmuslim\n")
    for identity in (given.identity_words, "names.txt"):
        words = load_words(given.words, FRAME, identity=identity)
        assert words.identity == ("woman", "muslim")
        assert [match.entry for match in words.matches(["Women on a ferry"])[0]] == ["woman", "ferry"]


def test_hub_datasets_keep_every_text_and_say_what_they_skip(capsys):
    import datasets

    os.makedirs("owner/name")
    FRAME.assign(text=["null", "NA", *FRAME["text"][2:]]).to_csv("owner/name/train.csv", index=False)
    rows = own.hub_dataset("owner/name@main", [])["train"]
    assert load_corpus(rows)["text"][:2].tolist() == ["null", "NA"]
    assert len(load_corpus(rows.to_iterable_dataset())) == 60
    unlabelled = datasets.Dataset.from_dict({"text": ["new"], "label": [None]}, rows.features)
    corpus = load_corpus(datasets.DatasetDict(train=rows, test=unlabelled, extra=rows), for_training=False)
    assert "the split 'extra' is skipped" in capsys.readouterr().out
    with pytest.raises(InputError, match="has no labelled test text"):
        unseen_test_rows(corpus, ())


def test_a_file_is_found_beside_the_notebooks_or_in_a_pipe(tmp_path):
    with pytest.raises(InputError, match=f"looked for in {tmp_path} and its notebooks/"):
        load_corpus("t.csv")
    os.mkdir("notebooks")
    FRAME.to_csv("notebooks/t.csv", index=False)
    os.mkfifo("pipe")
    threading.Thread(target=FRAME.to_csv, args=("pipe",), kwargs={"index": False}, daemon=True).start()
    assert len(load_corpus("t.csv")) == len(load_corpus("pipe")) == 60


def test_a_gzip_is_damaged_or_too_large_by_what_it_holds(tmp_path, monkeypatch):
    packed = gzip.compress(FRAME.to_csv().encode() * 50)
    (tmp_path / "t.csv.gz").write_bytes(packed[:20] + b"\xff" * 20 + packed[40:])
    with pytest.raises(InputError, match="cut off or damaged"):
        load_corpus("t.csv.gz")
    (tmp_path / "t.csv.gz").write_bytes(packed)
    monkeypatch.setattr(own, "MAX_BYTES", 2 * len(packed))
    with pytest.raises(InputError, match="held in memory"):
        load_corpus("t.csv.gz")


def test_a_chunk_of_long_texts_is_short(tmp_path):
    (tmp_path / "t.jsonl").write_text((json.dumps({"text": "a" * 10**6}) + "\n") * 20)
    assert [len(chunk) for chunk in files.read_chunks(tmp_path / "t.jsonl", Parameters())] == [9, 9, 2]
