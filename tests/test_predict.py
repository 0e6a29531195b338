"""A saved model, taken away."""

import csv
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from arlhad import Classifier, InputError, import_scores, load_corpus, train
from arlhad.analysis import mistakes, tables
from arlhad.analysis.results import Results, scored
from arlhad.cli import app
from arlhad.data import files, planted
from arlhad.training.models import load_tokenizer
from arlhad.training.thresholds import resolve
from arlhad.training.tokens import windows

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
    options = dict(model=str(tiny), epochs=3, learning_rate=5e-3, threshold=0.01, max_length=24)
    return train("rw", load_corpus(raw, cleaning="ramponi"), **options, output_dir=str(tmp_path_factory.mktemp("runs")))


def predict(*arguments):
    result = CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)
    return list(csv.reader(io.StringIO(result.stdout_bytes.decode(), newline="")))


def test_predict_gives_the_stored_scores_with_the_runs_cleaning_and_threshold(run, raw, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 100)
    test, stored = raw.query("split == 'test'"), run.scores.query("split == 'test'")["score"].to_numpy()
    test.to_csv(tmp_path / "in.csv", index=False)
    header, *rows = predict(run.folder, tmp_path / "in.csv")
    assert header == [*test.columns, "score", "flagged"]
    assert [row[:4] for row in rows] == test.astype(str).values.tolist()
    np.testing.assert_allclose([float(row[4]) for row in rows], stored, atol=1e-5)
    assert [row[5] == "1" for row in rows] == (stored >= 0.01).tolist() != (stored >= 0.5).tolist()


def test_plain_transformers_gives_the_same_scores(run):
    texts = ["the zorbs ruin everything", "a [SEP] typed in", "the market " * 11]
    pipeline = transformers.pipeline("text-classification", str(run.folder / "model"), truncation=True, top_k=None)
    theirs = [{label["label"]: label["score"] for label in labels}["hateful"] for labels in pipeline(texts)]
    np.testing.assert_allclose(Classifier(run.folder).score_cleaned(texts), theirs, atol=1e-5)
    card = (run.folder / "model" / "README.md").read_text()
    assert all(part in card for part in ("| train | 900 | 180 |", "Macro-F1", "## Limits", "cleaning `ramponi`"))


def test_texts_stay_text(run, tmp_path):
    frame = pd.DataFrame({"=id": pd.array([2**62 + 1, None] + [1] * 7, "Int64"), "text": HOSTILE, "score": "theirs"})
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
        (theirs.assign(id=theirs["id"].astype(int) + 1), "the corpus has no id '1500'"),
    ]:
        broken.to_csv(tmp_path / "oracle.csv", index=False)
        with pytest.raises(InputError, match=message):
            import_scores(tmp_path / "oracle.csv", corpus, output_dir=quick["output_dir"])


def test_scores_imported_again_are_a_newer_line(corpus, tmp_path):
    for score in (0.2, 0.7, 0.7):
        corpus.assign(score=score)[["id", "score"]].to_csv(tmp_path / "theirs.csv", index=False)
        import_scores(tmp_path / "theirs.csv", corpus, output_dir=tmp_path)
    table = tables.table_2(Results.read(tmp_path).studies()[0])
    assert table["FNR"].to_dict() == {"theirs (older code)": "1.000", "theirs (newer code)": "0.000"}


def test_scores_for_a_file_with_no_splits_are_all_test_scores(corpus, tmp_path):
    corpus[["text", "label"]].to_csv(tmp_path / "mine.csv", index=False)
    pd.DataFrame({"id": corpus.index + 1, "score": corpus["label"], "note": "café"}).to_csv(
        tmp_path / "s.csv", index=False, encoding="cp1252"
    )
    given = [str(tmp_path / "s.csv"), str(tmp_path / "mine.csv"), "--set", "encoding=cp1252", "--set"]
    for folder, more, rows in [("a", [], 1500), ("b", ["--split"], 150)]:
        CliRunner().invoke(
            app, ["import-scores", *given, f"output_dir={tmp_path / folder}", *more], catch_exceptions=False
        )
        assert Results.read(tmp_path / folder).rows[["texts", "macro_f1"]].to_numpy().tolist() == [[rows, 1]]


def test_every_evaluation_of_a_model_is_kept_and_shown(run, raw, tmp_path):
    shutil.copytree(run.folder, tmp_path / "runs/run")
    other = raw.assign(text=raw["text"] + " too", site=["north", "south"] * 750)
    other.to_csv(tmp_path / "sites.csv", index=False)
    other.attrs = {"name": "hatecheck-like"}
    classifier = Classifier(tmp_path / "runs/run")
    classifier.evaluate(other)
    classifier.evaluate(tmp_path / "sites.csv", group_column="site")
    results = Results.read(tmp_path / "runs")
    (study,) = results.studies()
    assert [len(scored(next(study.chosen.itertuples()), name)) for name in ("hatecheck-like", "sites.csv")] == [
        450,
        450,
    ]
    assert len(tables.other_corpora(results, study)) == 2
    assert tables.by_group(study).loc["rw"].index.tolist() == ["north, in sites.csv", "south, in sites.csv"]


def test_a_copy_of_the_model_alone_gives_the_runs_scores_and_flags(run, raw, tmp_path):
    shutil.copytree(run.folder / "model", tmp_path / "alone")
    long = raw.assign(text=raw["text"] * 3).query("split == 'test'")
    long.to_csv(tmp_path / "in.csv", index=False)
    assert predict(tmp_path / "alone", tmp_path / "in.csv") == predict(run.folder, tmp_path / "in.csv")
    alone = Classifier(tmp_path / "alone")
    np.testing.assert_allclose(
        alone(raw.query("split == 'test'")["text"]), run.scores.query("split == 'test'")["score"], atol=1e-5
    )
    assert alone.threshold == 0.01
    with pytest.raises(InputError, match="needs labelled texts"):
        Classifier(tmp_path / "alone", threshold="recall=0.7")
    assert Classifier(tmp_path / "alone", threshold="recall=0.7", data=raw).threshold == pytest.approx(
        Classifier(run, threshold="recall=0.7").threshold
    )


@pytest.mark.parametrize(
    ("target", "expected"),
    [("recall=0.7", 0.7), ("precision=0.8", 0.26), ("fpr=0.05", 0.4), ("precision=0.9", 0.34), (0.3, 0.3)],
)
def test_targets_by_hand(target, expected):
    """Ten harmless texts score from 0.26 up, between the hateful ones at 0.5 and those at 0.2."""
    hateful = [0.9] * 20 + [0.7] * 15 + [0.5] * 5 + [0.2] * 10
    harmless = [0.26, 0.27, 0.28, 0.29, 0.3, 0.32, 0.34, 0.35, 0.4, 0.45] + [0.21] * 30
    assert resolve(target, [1] * 50 + [0] * 40, hateful + harmless) == expected


def test_a_target_out_of_reach_names_the_best():
    with pytest.raises(InputError, match="The best is precision=0.800, at a threshold of 0.9000"):
        resolve("precision=0.9", [1] * 8 + [0] * 2 + [1, 0] * 10, [0.9] * 10 + [0.1] * 20)


@pytest.mark.parametrize("kind", ["multi_label_classification", None])
def test_anybodys_model_gives_plain_transformers_scores_for_the_label_that_is_named(kind, tiny, tmp_path):
    names = dict(enumerate(["spam", "toxic", "fine"]))
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(tiny, id2label=names, problem_type=kind)
    theirs.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tiny).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="Set label to one of: spam, toxic, fine"):
        Classifier(tmp_path)
    texts = ["the zorbs ruin everything 🔪", "the market " * 100]
    plain = transformers.pipeline("text-classification", str(tmp_path), top_k=None)(texts)
    expected = [{each["label"]: each["score"] for each in labels}["toxic"] for labels in plain]
    np.testing.assert_allclose(Classifier(tmp_path, label="toxic")(texts), expected, atol=1e-5)
    with pytest.raises(InputError, match="one number from 0 to 1"):
        Classifier(lambda texts: [2.0] * len(texts))(texts)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(0, 60), min_size=1, max_size=5), st.integers(4, 20))
def test_windows_cover_each_long_text_and_leave_short_ones_whole(tiny, lengths, size):
    texts = [" ".join(planted.PLACES[i % 7] for i in range(n)) for n in lengths]
    read = windows(tokenizer := load_tokenizer(tiny, 22), texts, 22, size)
    rows = iter(read.tokens)
    for text, count in zip(texts, read.counts, strict=True):
        whole, own = (
            tokenizer(text, verbose=False)["input_ids"][1:-1],
            [next(rows).tolist()[1:-1] for _ in range(count)],
        )
        assert own == [whole] if len(whole) <= 20 else own[0] == whole[:size] and own[-1] == whole[-size:]
        assert len(whole) <= 20 or (count - 1) * ((size + 1) // 2) + size >= len(whole)


def test_hate_is_found_anywhere_in_a_long_text_and_emoji_are_seen(corpus, quick, tmp_path, capsys):
    own = load_corpus(corpus)
    classifier = Classifier(train("rw", own, **quick | {"epochs": 4, "batch_size": 16}))
    test = corpus.query("split == 'test'")
    hateful = [text for text in test["text"] if text.endswith(tuple(planted.HOSTILE))][:20]
    calm = [text for text in test["text"] if text.endswith(tuple(planted.HARMLESS))]
    alone = (classifier(hateful) >= 0.5).mean()
    for at in (0, 28, 56):
        assert (
            (classifier([" ".join([*calm[:at], text, *calm[at:56]]) for text in hateful]) >= 0.5).mean()
            >= 0.8 * alone
            > 0.6
        )
    assert len(set(classifier(["I love them 💖", "I love them 🔪"]))) == 2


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
    rows = pd.DataFrame({"text": ["zorb rain", "zorb sun", "zorb", "rain", "sun", "zorb"], "label": [0] * 5 + [1]})
    table = mistakes.false_positive_words(rows.assign(flagged=[True, True, False, False, False, True]))
    assert table.to_dict("index") == {"zorb": {"false positives": 2, "of texts": 3, "rate": 0.67}}


def test_a_run_holds_no_text(run, corpus):
    stored = json.dumps(run.record) + run.scores.to_csv()
    assert "text" not in run.scores and not any(text in stored for text in corpus["text"])
