"""A saved model, taken away."""

import csv
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import transformers
from typer.testing import CliRunner

from arlhad import Classifier, InputError, import_scores, load_corpus, train
from arlhad.analysis import mistakes, tables
from arlhad.analysis.results import Results
from arlhad.cli import app
from arlhad.data import files

HOSTILE = [
    "=HYPERLINK(1)",
    "+1+1",
    "-2",
    "@sam",
    "<script>alert(1)</script>",
    "a\rb",
    "$x_1$ [SEP]",
    "NA",
    "",
]


@pytest.fixture(scope="module")
def raw(corpus):
    return corpus.assign(text=corpus["text"] + " @Someone http://x.y")


@pytest.fixture(scope="module")
def run(raw, tiny, tmp_path_factory):
    options = dict(model=str(tiny), epochs=3, learning_rate=5e-3, threshold=0.3, max_length=24)
    return train(
        "rw", load_corpus(raw, cleaning="ramponi"), **options, output_dir=str(tmp_path_factory.mktemp("runs"))
    )


def predict(*arguments):
    result = CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)
    return list(csv.reader(io.StringIO(result.stdout_bytes.decode(), newline="")))


def test_predict_gives_the_stored_scores_with_the_runs_cleaning_and_threshold(
    run, raw, tmp_path, monkeypatch
):
    monkeypatch.setattr(files, "CHUNK", 100)
    test, stored = raw.query("split == 'test'"), run.scores.query("split == 'test'")["score"].to_numpy()
    test.to_csv(tmp_path / "in.csv", index=False)
    header, *rows = predict(run.folder, tmp_path / "in.csv")
    assert header == [*test.columns, "score", "flagged"]
    assert [row[:4] for row in rows] == test.astype(str).values.tolist()
    np.testing.assert_allclose([float(row[4]) for row in rows], stored, atol=1e-5)
    assert [row[5] == "1" for row in rows] == (stored >= 0.3).tolist() != (stored >= 0.5).tolist()


def test_plain_transformers_gives_the_same_scores(run):
    texts = ["the zorbs ruin everything", "a [SEP] typed in", "the market " * 50]
    pipeline = transformers.pipeline(
        "text-classification", str(run.folder / "model"), truncation=True, top_k=None
    )
    theirs = [{label["label"]: label["score"] for label in labels}["hateful"] for labels in pipeline(texts)]
    np.testing.assert_allclose(Classifier(run.folder).score_cleaned(texts), theirs, atol=1e-5)
    card = (run.folder / "model" / "README.md").read_text()
    assert all(
        part in card for part in ("| train | 900 | 180 |", "Macro-F1", "## Limits", "cleaning `ramponi`")
    )


def test_texts_stay_text(run, tmp_path):
    frame = pd.DataFrame(
        {"=id": pd.array([2**62 + 1, None] + [1] * 7, "Int64"), "text": HOSTILE, "score": "theirs"}
    )
    frame.to_parquet(tmp_path / "in.parquet")
    header, *rows = predict(run.folder, tmp_path / "in.parquet")
    assert header == ["'=id", "text", "input_score", "score", "flagged"]
    assert [row[1] for row in rows] == ["'=HYPERLINK(1)", "'+1+1", "-2", "'@sam", *HOSTILE[4:]]
    assert [rows[0][0], rows[1][0], *rows[-1][-2:]] == [str(2**62 + 1), "", "", ""]
    predict(run.folder, tmp_path / "in.parquet", "--output", tmp_path / "out.parquet")
    back = pd.read_parquet(tmp_path / "out.parquet", dtype_backend="pyarrow")
    assert back["text"].tolist() == HOSTILE and back["=id"][0] == 2**62 + 1


def test_a_text_file_and_a_huge_text(run, tmp_path):
    (tmp_path / "in.txt").write_text("first, with a comma\n\n" + "zorbs " * 2_000_000 + "\n")
    csv.field_size_limit(files.MAX_CELL)
    rows = predict(run.folder, tmp_path / "in.txt")[1:]
    assert [bool(row[1]) for row in rows] == [True, False, True] and len(rows[2][0]) == 12_000_000


def test_a_failure_leaves_the_output_as_it_was(run, tmp_path):
    (tmp_path / "in.csv").write_text('text,n\nfine,1\n"stray,2\n')
    (tmp_path / "out.csv").write_text("precious")
    with pytest.raises(InputError, match="line 3"):
        predict(run.folder, tmp_path / "in.csv", "--output", tmp_path / "out.csv")
    with pytest.raises(InputError, match="is the input"):
        predict(run.folder, tmp_path / "in.csv", "--output", tmp_path / "in.csv")
    assert (tmp_path / "out.csv").read_text() == "precious"


def test_a_run_with_no_model_says_so(run, tmp_path):
    shutil.copytree(run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("model"))
    with pytest.raises(InputError, match="no model. Run it again with save_model"):
        Classifier(tmp_path / "run")


def test_evaluating_on_another_corpus_leaves_out_what_was_trained_on(run, raw, tmp_path):
    raw.drop(columns="split").to_csv(tmp_path / "other.csv", index=False)
    stored = Classifier(run).evaluate(tmp_path / "other.csv")
    table = tables.run_table(stored)
    assert table["other.csv"].tolist() == table["own-planted"].tolist()
    assert Classifier(run).evaluate(tmp_path / "other.csv").folder == stored.folder
    results = Results.read(run.folder.parent)
    (study,) = results.studies()
    assert len(study.rows) == len(tables.other_corpora(results, study)) == 1


def test_imported_scores_stand_beside_ours(corpus, quick, tmp_path):
    train("rw", corpus, **quick)
    theirs = corpus.assign(score=corpus["label"] * 0.9)[["score", "id"]].iloc[::-1]
    theirs.to_csv(tmp_path / "oracle.csv", index=False)
    import_scores(tmp_path / "oracle.csv", corpus, output_dir=quick["output_dir"])
    (study,) = Results.read(quick["output_dir"]).studies()
    assert tables.table_2(study).index.tolist() == ["rw", "oracle"]
    assert tables.table_2(study)["Macro-F1"]["oracle"] == "1.000"
    for broken, message in [
        (theirs[5:], "no score for 5 held-out texts"),
        (theirs.assign(score=3), "line 2: the score '3' is not from 0 to 1"),
        (theirs.assign(score=0.2), "holds other scores"),
    ]:
        broken.to_csv(tmp_path / "oracle.csv", index=False)
        with pytest.raises(InputError, match=message):
            import_scores(tmp_path / "oracle.csv", corpus, output_dir=quick["output_dir"])


def test_imported_scores_take_their_fold_from_the_corpus_and_read_the_list_in_its_encoding(tmp_path):
    corpus = load_corpus("planted", folds=3, fold=2)
    corpus.assign(score=0.5)[["id", "score"]].to_csv(tmp_path / "flat.csv", index=False)
    (tmp_path / "words.txt").write_text("café\n", encoding="cp1252")
    options = {"words": tmp_path / "words.txt", "encoding": "cp1252", "output_dir": tmp_path}
    run = import_scores(tmp_path / "flat.csv", corpus, **options)
    assert (run.parameters["folds"], run.parameters["fold"]) == (3, 2)
    assert run.record["word_list"]["entries"] == ["café"]


def test_the_page_of_mistakes_escapes_texts_and_hides_from_git(run, corpus, tmp_path):
    page = mistakes.write_page(run, corpus.assign(text="<script>x</script> " + corpus["text"]), tmp_path)
    assert "&lt;script&gt;" in page.read_text() and "<script>" not in page.read_text()
    assert (tmp_path / ".gitignore").read_text() == "*\n"


def test_words_behind_false_positives_by_hand():
    rows = pd.DataFrame(
        {"text": ["zorb rain", "zorb sun", "zorb", "rain", "sun", "zorb"], "label": [0] * 5 + [1]}
    )
    table = mistakes.false_positive_words(rows.assign(flagged=[True, True, False, False, False, True]))
    assert table.to_dict("index") == {"zorb": {"false positives": 2, "of texts": 3, "rate": 0.67}}


def test_a_run_holds_no_text(run, corpus):
    stored = json.dumps(run.record) + run.scores.to_csv()
    assert "text" not in run.scores and not any(text in stored for text in corpus["text"])
