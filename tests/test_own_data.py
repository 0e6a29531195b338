"""Users' files as they are really saved: the clean file's rows, or a message that names the cause."""

import csv
import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arlhad import InputError, load_corpus
from arlhad.config import Parameters
from arlhad.data import own
from arlhad.data.files import read_chunks

TEXTS = ["NA", "null", 'she said "no", twice', "two\nlines; here", "emoji 🙏\u2028too", "=1+1", "tab\there"]
TEXTS += [f"plain text number {i}" for i in range(53)]
ROWS = [[str(1234567890123456700 + i), text, int(i % 3 == 0)] for i, text in enumerate(TEXTS)]
HEADER = ["id", "text", "label"]
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def table(rows=ROWS, header=HEADER, labels=(0, 1), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(
        [header, *([*r[:2], labels[r[2]]] for r in rows)]
    )
    return buffer.getvalue()


def load(tmp_path, content, name="data.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_corpus(tmp_path / name, **options)


@pytest.fixture(scope="module")
def clean():
    corpus = load_corpus(FRAME)
    assert load_corpus(FRAME, cleaning="none")[HEADER].values.tolist() == ROWS
    assert corpus["split"].value_counts().to_dict() == {"train": 48, "validation": 6, "test": 6}
    return corpus


FORMS = {
    "semicolons.csv": table(delimiter=";"),
    "pipes.txt": table(delimiter="|"),
    "tabs.tsv": table(delimiter="\t"),
    "tabs.csv": table(delimiter="\t"),
    "bom.csv": "\ufeff" + table(),
    "crlf.CSV": table(lineterminator="\r\n"),
    "quoted.csv": table(quoting=csv.QUOTE_ALL),
    "blank.csv": "\n" + table(lineterminator="\n\n") + ",,\n  \n",
    "title.csv": 'Comments\n"Export of May, 2026,,\n\n' + table(),
    "excel-hint.csv": "sep=;\n" + table(delimiter=";"),
    "headers.csv": table(header=[" ID", "Comment Text ", "LABEL"]),
    "unusual-headers.csv": table(header=["id", "Kommentar", "is_hate"]),
    "two-cell-title.csv": "Comments,May 2026,\n" + table(),
    "trailing.csv": table(lineterminator="\f").replace("\f", ",\n"),
    "floats.csv": table(labels=("0.0", "1.0")),
    "decimal-commas.csv": table(labels=("0,0", "1,0"), delimiter=";"),
    "booleans.csv": table(labels=("FALSE", "True")),
    "words.csv": table(labels=(" Not hate", "HATE ")),
    "packed.csv.gz": gzip.compress(table().encode()),
    "lines.jsonl": "\n\n".join(
        json.dumps({"id": int(i), "text": t, "label": bool(y)}, ensure_ascii=False) for i, t, y in ROWS
    ),
    "array.json": FRAME.to_json(orient="records", indent=1),
    "table.parquet": FRAME.astype({"id": "int64", "label": float}).to_parquet(),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_clean_rows(name, clean, tmp_path):
    pd.testing.assert_frame_equal(load(tmp_path, FORMS[name], name), clean)


def test_excel_with_a_title(clean, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        pd.DataFrame({"Read me": ["notes"]}).to_excel(writer, sheet_name="About")
        FRAME.to_excel(writer, sheet_name="Rows", startrow=2, index=False)
        writer.sheets["Rows"]["A1"] = "My export"
        writer.sheets["Rows"]["B9"].data_type = "s"  # =1+1, as text
    pd.testing.assert_frame_equal(load_corpus(tmp_path / "book.xlsx"), clean)
    FRAME.astype({"id": "int64"}).to_excel(tmp_path / "numbers.xlsx", index=False)
    with pytest.raises(InputError, match="line 2: the id .* has lost its last digits"):
        load_corpus(tmp_path / "numbers.xlsx")


def test_another_encoding_is_a_parameter(clean, tmp_path):
    with pytest.raises(InputError, match="data.csv is not utf-8 text. Set the parameter encoding"):
        load(tmp_path, table().encode("utf-16"))
    pd.testing.assert_frame_equal(load(tmp_path, table().encode("utf-16"), encoding="utf-16"), clean)


def test_a_file_that_never_quotes(tmp_path):
    content = "text\tlabel\n" + "".join(f'"quoted" start {i}\t{i % 2}\n' for i in range(40))
    with pytest.raises(InputError, match="line 2: a stray quote.*quoted to false"):
        load(tmp_path, content, "data.tsv")
    assert load(tmp_path, content, "data.tsv", quoted="false")["text"][0] == '"quoted" start 0'


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.text(' ,;\t|"\n\r\u2028\x85aé🙏'), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
)
def test_whatever_csv_writes_is_read_back(tmp_path_factory, texts, separator):
    path, rows = (
        tmp_path_factory.mktemp("csv") / "t.csv",
        [[f"r{i}", text, i % 2] for i, text in enumerate(texts)],
    )
    path.write_bytes(table(rows, delimiter=separator, lineterminator="\r\n").encode())
    assert pd.concat(read_chunks(path, Parameters()))["text"].tolist() == texts


PLAIN = "text,label\n" + "".join(f"text number {i},{i % 2}\n" for i in range(40))
REFUSALS = {
    "": "data.csv is empty",
    "\n\n": "data.csv is empty",
    "text,label\n": "data.csv is empty",
    PLAIN.replace(",0", ",1"): "data.csv has one class only",
    PLAIN.replace("3,1\n", "3,2\n", 1): "data.csv, line 5: the label '2' is a third one",
    PLAIN.replace("label", "a,b").replace(",0", ",x,0").replace(",1", ",y,1"): "data.csv: set label_column",
    PLAIN.replace(",0", ",b").replace(",1", ",a"): "data.csv: which labels of 'label' are hateful",
    PLAIN.replace(",0", ",negative").replace(",1", ",positive"): "data.csv: which labels of 'label' are hateful",
    "text,label\none,0\ntwo,1\n": "data.csv has too few rows",
    PLAIN.replace("text number 3,", '"text number 3,'): "data.csv, line 5: a stray quote",
    PLAIN.replace("text number 3,", '"text number 3,').replace(
        "number 6,", 'number 6",'
    ): "data.csv, line 5: a stray quote",
    PLAIN.replace("number 3,", "number, 3,"): "data.csv, line 5: the header has 2 cells, and this has 3",
    PLAIN.replace(" number", ", number"): "data.csv, line 2: the header has 2 cells",
    PLAIN.replace("text,label\n", ""): "data.csv: set text_column",
    PLAIN.replace("text,label", "hello,1"): "data.csv seems to have no header",
    "text,label\n,0\n,1\n": "data.csv has no usable row",
    PLAIN.replace("text,label", "text,text"): "two columns called 'text'",
}


@pytest.mark.parametrize(("content", "message"), REFUSALS.items(), ids=range(len(REFUSALS)))
def test_a_bad_file_is_refused_with_its_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text_column": "body"}, "data.csv has no column 'body'. Its columns are 'text', 'label'"),
        ({"positive": "hate"}, "data.csv has no label 'hate'"),
        ({"positive": "0,1"}, "one class only"),
        ({"positve": "1"}, "Did you mean 'positive'"),
        ({"encoding": "klingon"}, "Unknown encoding"),
    ],
)
def test_a_bad_option_is_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, PLAIN, **options)


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(own, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="held in memory"):
        load(tmp_path, PLAIN)


def test_named_labels_and_every_dropped_row_is_counted(capsys):
    rows = [(f"text {i}", ["ok", "Threat", "slur", "spam"][i % 4]) for i in range(80)]
    rows += [("unsure", "idk"), ("unlabelled", None), (" ", "ok"), ("TEXT 0", "ok"), ("text 1", "ok")]
    frame = pd.DataFrame(rows, columns=["post", "kind"])
    corpus = load_corpus(frame, positive=["threat", "slur"], negative="ok,spam", ignore="idk")
    assert "Text: 'post'. Label: 'kind'. Positive: 'Threat', 'slur'. Negative: 'ok', 'spam'." in capsys.readouterr().out
    assert corpus.attrs["dropped"] == {
        "no label": 1,
        "ignored label": 1,
        "empty text": 1,
        "a tie between the labels of a text": 2,
        "a repeat of a text, counted as a vote": 1,
    }
    assert (len(corpus), corpus["label"].sum()) == (79, 39)


def test_own_splits_are_kept_and_overlap_leaves_the_training_side(tmp_path):
    parts = {"train": FRAME[:41], "Dev": FRAME[41:50], "test": pd.concat([FRAME[50:], FRAME[:1]])}
    for name, part in parts.items():
        part.rename(columns=str.title if name == "Dev" else str).to_csv(tmp_path / f"my_{name}.csv", index=False)
    column = pd.concat([part.assign(Split=name) for name, part in parts.items()])
    for corpus in (load_corpus(tmp_path), load_corpus(column)):
        assert corpus.groupby("split", sort=False)["id"].first().tolist() == FRAME["id"][[1, 41, 50]].tolist()
        assert corpus.attrs["dropped"] == {"text also in a later split": 1}


def test_a_hugging_face_datasets_class_numbers_are_only_an_order(tmp_path):
    import datasets

    features = datasets.Features(
        {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["hate", "nothate"])}
    )
    rows = datasets.Dataset.from_pandas(FRAME[["text", "label"]], features)
    both = datasets.DatasetDict(train=rows.select(range(45)), test=rows.select(range(45, 60)))
    both.save_to_disk(tmp_path / "saved")
    for source in (both, tmp_path / "saved"):
        corpus = load_corpus(source)
        assert corpus["label"].tolist() == (1 - FRAME["label"]).tolist()
        assert (corpus["split"][45:] == "test").all() and "validation" in set(corpus["split"][:45])


def test_an_authors_rows_stay_in_one_split_and_folds_test_each_row_once(corpus):
    frame = corpus.drop(columns="split").assign(Author=[f"user {i * 7 % 101}" for i in corpus.index])
    folds = [load_corpus(frame, split_by="author", folds=5, fold=fold) for fold in range(5)]
    assert all((fold["split"].groupby(frame["Author"]).nunique() == 1).all() for fold in folds)
    assert (sum(fold["split"] == "test" for fold in folds) == 1).all()


@pytest.mark.parametrize(
    ("source", "message"),
    [("stromfront", "Did you mean 'stormfront'"), ("data/missing.csv", "does not exist"), (7, "Pass a path")],
)
def test_an_unknown_source(source, message):
    with pytest.raises(InputError, match=message):
        load_corpus(source)
