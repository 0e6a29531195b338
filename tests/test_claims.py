"""The papers' claims, on runs whose verdicts can be worked by hand."""

import pytest
from scipy.stats import ttest_1samp
from stored import LABELS, RIGHT, SOME, only_study, store

from arlhad.analysis import claims
from arlhad.analysis.intervals import Bootstrap, Difference
from arlhad.analysis.results import Results

WRONG = [1 - label for label in LABELS]
LEANING = [1, 1, 1, 1, 0, 0, 1, 1]  # flags the hate, and every harmless text with a spurious word


def tables(folder):
    study = only_study(folder)
    bootstrap = Bootstrap(study.chosen)
    grid = claims.verdicts([study], {study.title: bootstrap})
    return claims.evidence(study, bootstrap), grid


def test_a_claim_holds_fails_or_is_undecided_by_its_interval(tmp_path):
    for seed in (0, 1):
        for method, scores in [("rw", LEANING), ("ldam", RIGHT), ("arlhad", RIGHT), ("rw-mask", WRONG)]:
            store(tmp_path, method, seed, test=scores, dataset="stormfront")
    evidence, grid = tables(tmp_path)
    lines = {(claim.partition(".")[0], pair): row.tolist() for (claim, pair), row in evidence.iterrows()}
    assert lines["1", "rw, with − without"] == ["+0.153", "+1.000 (+1.000 to +1.000)", "holds"]
    assert lines["4", "arlhad − rw"] == ["-0.034", "-1.000 (-1.000 to -1.000)", "holds"]
    assert lines["4", "arlhad − ldam"] == ["-0.071", "+0.000 (+0.000 to +0.000)", "within the margin"]
    assert lines["9", "rw-mask − rw"] == ["+0.235", "+1.000 (+1.000 to +1.000)", "holds"]
    assert grid.iloc[[0, 3, 5, 9], 0].tolist() == [
        "holds",
        "holds (1), within the margin (1)",
        "not run (3), holds (1)",
        "not run",
    ]


@pytest.mark.parametrize(("seeds", "word"), [(1, "one seed"), (2, "fails")])
def test_one_seed_decides_nothing(seeds, word, tmp_path):
    for seed in range(seeds):
        store(tmp_path, "rw", seed, test=RIGHT, dataset="gab")
        store(tmp_path, "arlhad", seed, test=LEANING, dataset="gab")
    evidence, grid = tables(tmp_path)
    assert evidence.loc[("4. ARLHAD lowers the FPEG", "arlhad − rw"), "Verdict"] == word
    assert grid.iloc[1, 0] == "not claimed"


def test_the_adversarys_weight_is_a_mean_over_texts_with_students_interval(tmp_path):
    for seed, weight in enumerate([2.0, 2.1, 2.5]):
        means = [(0, True, weight, 10), (0, False, 1.0, 10), (1, True, 7.0, 3), (1, False, 3.0, 1)]
        keys = ("label", "has_spurious", "mean", "texts")
        recorded = [dict(zip(keys, row, strict=True), name="weight") for row in means]
        store(tmp_path, "arlhad", seed, dataset="reddit", recorded=recorded)
    low, high = ttest_1samp([1.0, 1.1, 1.5], 0).confidence_interval()
    assert tables(tmp_path)[0][["Ours", "Verdict"]].to_numpy().tolist() == [
        [f"+1.200 ({low:+.3f} to {high:+.3f})", "holds"],
        [f"-3.800 ({low - 5:+.3f} to {high - 5:+.3f})", "fails"],
    ]


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [(-0.05, -0.01, "holds holds"), (-0.01, 0.015, "within holds"), (-0.05, 0.015, "undecided holds"),
     (-0.01, 0.03, "undecided undecided"), (0.01, 0.05, "fails fails")],
)  # fmt: skip
def test_lower_needs_an_interval_below_zero_and_no_worse_one_below_the_margin(low, high, words):
    found = Difference((low + high) / 2, low, high, 3)
    assert [claims.verdict(found, claims.ARLHAD[n]).split()[0] for n in (3, 7)] == words.split()


def test_other_corpora_never_stand_beside_the_paper(tmp_path):
    for method in ("rw", "arlhad"):
        store(tmp_path, method, dataset="planted")
    assert all(table.empty for table in tables(tmp_path))


@pytest.mark.parametrize(
    ("original", "retrained"),
    [("a/small.v2", "runs/small-v2+posts_1"), ("google-bert/bert-base-uncased", "GroNLP/hateBERT")],
)
def test_a_retrained_model_is_compared_with_its_own_original_on_each_corpus(original, retrained, tmp_path):
    for seed in (0, 1):
        for model, own, other in [(original, WRONG, SOME), (retrained, RIGHT, SOME), ("third", SOME, RIGHT)]:
            store(tmp_path, "ce", seed, own, other={"hateval": other}, dataset="abuseval", model=model)
    store(tmp_path, "ce", 0, dataset="abuseval", model=retrained, epochs=9)  # its original has no such run
    table = claims.retraining(Results.read(tmp_path), ["macro_f1"])
    assert table.index.get_level_values("Tested on").tolist() == ["abuseval", "hateval"]
    assert table.to_numpy().tolist() == [
        [2, "+1.000 (+1.000 to +1.000) better", "+0.018"],
        [2, "+0.000 (+0.000 to +0.000)", "+0.008"],
    ]
