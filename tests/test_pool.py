"""Several corpora in one run, and the figures of a detector on others."""

import numpy as np
import pandas as pd
import pytest
from conftest import REAL_DATA
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from arlhad import Classifier, InputError, load_corpus, train
from arlhad.analysis import travel
from arlhad.data import pool, published
from arlhad.data.identities import ADJECTIVES, with_a_name


def part(name, rows):
    table = pd.DataFrame(rows, columns=["text", "label", "split"]).assign(id=lambda own: own.index.astype(str))
    table.attrs = {"name": name, "cleaning": "emoji"}
    return table


ROWS = st.lists(st.tuples(st.sampled_from("aAbcdef"), st.integers(0, 1), st.sampled_from(published.SPLITS)), min_size=1)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(ROWS, ROWS)
def test_no_corpus_trains_on_what_another_holds_out(first, second):
    pooled = pool.pool([part("one", first), part("two", second)])
    held = {text.lower() for text, _, split in first + second if split != "train"}
    trained = pooled["text"][pooled["split"] == "train"].str.lower()
    assert held.isdisjoint(trained) and trained.is_unique and pooled["id"].is_unique
    assert (pooled["split"] == "test").sum() == sum(split == "test" for *_, split in first + second)


def test_a_case_of_a_suite_is_never_trained_on():
    case = published.lookalikes()["text"][0].upper().rstrip(".")
    pooled = pool.pool([part("one", [(case, 0, "train"), ("kept", 1, "train")]), part("two", [("too", 0, "train")])])
    assert pooled[["id", "source", "text"]].values.tolist() == [["one:1", "one", "kept"], ["two:0", "two", "too"]]


@pytest.mark.skipif(not REAL_DATA, reason="needs the corpora")
def test_the_stored_keys_are_those_of_the_suites(monkeypatch):
    monkeypatch.setenv("ARLHAD_DATA", REAL_DATA)
    keys = pd.concat(pool.case_keys(load_corpus(name)["text"]) for name in pool.SUITES)
    assert set(keys) == set(np.load(pool.SUITE_KEYS).tolist())


def test_a_corpus_twice_is_refused():
    with pytest.raises(InputError, match="Two corpora of this pool are called planted"):
        load_corpus("planted,planted")


def test_a_name_goes_before_the_first_person_alone():
    changed, same = with_a_name(["I met a friend and a doctor.", "It rains."])
    *start, article, name, rest = changed.split(" ", 4)
    assert (start, rest, same) == (["I", "met"], "friend and a doctor.", "It rains.")
    assert name.lower() in ADJECTIVES and article in ("a", "an")


def test_a_users_file_beside_ours_with_a_threshold_from_a_third(corpus, quick, tmp_path):
    for name in ("mine", "third"):
        rows = corpus.assign(text=f"{name} " + corpus["text"])
        rows.rename(columns={"text": "body"} if name == "mine" else {}).to_csv(tmp_path / f"{name}.csv", index=False)
    pooled = load_corpus(["planted", tmp_path / "mine.csv"], text_column="body")
    assert pooled.attrs["cleaning"] == "emoji" and set(pooled["source"]) == {"planted", "mine.csv"}
    run = train("rw", pooled, threshold="recall=0.7", threshold_on=str(tmp_path / "third.csv"), **quick)

    hateful = np.sort(run.part("third.csv", "validation").query("label == 1")["score"])[::-1]
    cut = run.parameters["threshold"]
    assert (hateful >= cut).sum() == np.ceil(round(0.7 * len(hateful), 9))
    assert Classifier(run, threshold="recall=0.7").threshold == cut

    test = run.part("planted+mine.csv", "test")
    mine, table = test[test["source"] == "mine.csv"], travel.by_source(test, cut)
    assert table.loc["mine.csv", "AUC"] == pytest.approx(roc_auc_score(mine["label"], mine["score"]))
    assert table.loc["mine.csv", "FPR"] == pytest.approx((mine.query("label == 0")["score"] >= cut).mean())
    card = (run.folder / "model/README.md").read_text()
    assert all(f"| {name} |" in card for name in ("planted", "mine.csv", "third.csv, not trained on"))
