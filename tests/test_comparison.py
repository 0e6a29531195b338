"""The fair comparison: ranking metrics against scikit-learn, the tables by hand, the intervals by simulation."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn import metrics as sk
from stored import LABELS, RIGHT, SOME, only_study, store

from arlhad.analysis import comparison, figures, metrics, probes, tables
from arlhad.analysis.intervals import Bootstrap


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 9), st.booleans()), max_size=40))
def test_ranking_metrics_are_scikit_learns_with_ties(rows):
    corners = [(label, 5, side) for label in (0, 1) for side in (False, True)]
    labels, scores, inside = map(np.array, zip(*rows, *corners, strict=True))
    subsets = {
        "roc_auc": ...,
        "subgroup_auc": inside,
        "bpsn_auc": inside == (labels == 0),
        "bnsp_auc": inside == (labels == 1),
    }
    expected = {name: sk.roc_auc_score(labels[rows], scores[rows]) for name, rows in subsets.items()}
    expected["pr_auc"] = sk.average_precision_score(labels, scores)
    assert metrics.ranking(labels, scores, inside) == pytest.approx(expected)
    f1 = {t: metrics.Confusion.of(labels, scores >= t).macro_f1 for t in set(scores)}
    assert f1[metrics.threshold_at_best_f1(labels, scores)] == pytest.approx(max(f1.values()))


def test_the_curve_by_hand(tmp_path):
    store(
        tmp_path
    )  # the hateful texts score 0.8 and 0.4, above which are one and two of the four listed ones
    curve = comparison.curves(only_study(tmp_path).chosen)
    assert curve.groupby(curve["recall"] > 0.51)["fpeg"].unique().map(list).tolist() == [[0.25], [0.5]]


def test_flagging_less_is_no_gain_at_equal_recall(tmp_path):
    lower = [score - 0.09 for score in SOME]
    for seed in (0, 1):
        store(tmp_path, "rw", seed)
        store(tmp_path, "arlhad", seed, test=lower, validation=lower)
    study = only_study(tmp_path)
    words = comparison.gain_left(study, Bootstrap(study.chosen))
    assert "arlhad has an FPEG of 0.250 and rw of 0.500, a difference of -0.250" in words
    assert words.endswith("+0.000 (+0.000 to +0.000). None of its gain is left, and the interval includes 0.")
    controls = comparison.controls(study)
    assert controls.loc["rw, at ARLHAD's recall", "FPEG"] == controls.loc["arlhad", "FPEG"] == "0.250 ± 0.000"


def test_the_probes_by_hand(tmp_path):
    """The threshold is 0.4. Of the harmless texts, it flags the two that score 0.9 and 0.5."""
    store(tmp_path, other={"hatecheck": [0.9, 0.9, 0.9, 0, 0, 0, 1, 1], "appended": [0.1, 0.9]}, found=["a"])
    study = only_study(tmp_path)
    assert probes.kinds_of_word(study).loc["rw"].to_dict() == {
        "Runs": 1,
        "FPR, no spurious word (2)": "0.000",
        "Gap, identity words (1)": "1.000",
        "Gap, other words alone (3)": "0.333",
        "Gap, words not found (3)": "0.333",
        "Recall, with identity words (1)": "1.000",
        "Recall, without (1)": "1.000",
    }
    assert probes.word_by_word(study.chosen).to_numpy().tolist() == [[1, "1.00"], [4, "0.50"]]
    assert probes.hatecheck(study).loc["rw"].tolist() == [1, "1.000", "0.500", "0.750"]
    assert probes.hatecheck_by(study.chosen, "functionality")["rw"].to_dict() == {
        ("hateful", "even"): "1.00",
        ("hateful", "odd"): "1.00",
        ("not hateful", "even"): "0.33",
        ("not hateful", "odd"): "0.67",
    }
    assert probes.evasion(study).loc["rw"].tolist() == [1, "-0.100", "1.000", "0.500", "0.500"]


def test_runs_with_no_validation_have_no_equal_recall(tmp_path):
    for method in ("rw", "arlhad"):
        store(tmp_path, method, validation=None)
    study = only_study(tmp_path)
    bootstrap = Bootstrap(study.chosen)
    assert comparison.differences(study, bootstrap, ["rw"]).columns.tolist() == ["Seeds", "Macro-F1", "FPEG"]
    assert comparison.gain_left(study, bootstrap) == "" and probes.kinds_of_word(study).empty
    assert comparison.controls(study).index.tolist() == ["rw", "arlhad"]
    figures.fpeg_against_recall(study, ["rw"]).savefig(io.BytesIO())


def test_the_bootstraps_estimates_are_the_tables(tmp_path):
    for fold in (0, 1):
        for method, scores in [("rw", SOME), ("ldam", RIGHT if fold else SOME[::-1])]:
            store(tmp_path, method, test=scores, folds=3, fold=fold, data=f"split {fold}")
    rows = only_study(tmp_path).chosen
    for metric in (*tables.CLASSES, "fpr", "fnr", "fpeg", "macro_f1_at_recall", "fpeg_at_recall"):
        means = rows.groupby("label")[metric].mean()
        assert Bootstrap(rows).difference("ldam", "rw", metric).value == pytest.approx(
            means["ldam"] - means["rw"]
        )


@pytest.mark.parametrize(("seeds", "word"), [(1, ")"), (2, "better")])
def test_a_winner_needs_an_interval_and_more_than_one_seed(seeds, word, tmp_path):
    for seed in range(seeds):
        store(tmp_path, "rw", seed, test=[1 - label for label in LABELS])
        store(tmp_path, "ldam", seed, test=RIGHT)
    study = only_study(tmp_path)
    table = comparison.differences(study, Bootstrap(study.chosen), ["rw", "ldam"])
    assert table.index.tolist() == [("rw", "ldam")] and table["Macro-F1"].iloc[0].endswith(word)


# A score is the mean of its cell, plus noise of the text that all runs share, plus noise of the run: variance 1.
# The cells are hateful, harmless with a word, and harmless without, in the sizes of Stormfront's test split.
SIZES, WITH = [119, 377, 548], {"a": 0.55, "b": 0.25}


def simulated(draw, seeds, spread):
    """Runs of two methods. A seed moves the mean of the harmless texts with a word by `spread`."""
    cell, rows = np.repeat([0, 1, 2], SIZES), []
    texts = pd.DataFrame({"label": cell == 0, "has_spurious": cell == 1, "has_identity": cell == 1})
    shared = {split: 0.8 * draw.normal(size=len(cell)) for split in ("validation", "test")}
    for label, with_ in WITH.items():
        for seed in range(seeds):
            means = np.array([2.0, with_ + spread * draw.normal(), -0.3])[cell]
            parts = {
                s: texts.assign(score=means + shared[s] + 0.6 * draw.normal(size=len(cell))) for s in shared
            }
            run = SimpleNamespace(part=lambda c, s, parts=parts: parts[s] if c == "d" else parts[s].iloc[:0])
            rows.append(
                dict(
                    short=label,
                    seed=seed,
                    fold=0,
                    dataset="d",
                    corpus="d",
                    run=run,
                    settings={"threshold": 1.0},
                )
            )
    return pd.DataFrame(rows)


def coverage(trials, seeds, spread, resamples):
    """How often the interval holds the true difference in FPEG at equal recall, and how often it excludes 0."""
    threshold, draw = 2 - norm.ppf(0.7), np.random.default_rng([seeds, trials])
    a, b = (norm.sf(threshold, with_, np.hypot(1, spread)) for with_ in WITH.values())
    found = [
        Bootstrap(simulated(draw, seeds, spread), resamples).difference("b", "a", "fpeg_at_recall")
        for _ in range(trials)
    ]
    return np.mean([d.low <= b - a <= d.high for d in found]), np.mean([d.is_clear for d in found])


def test_the_interval_covers_the_truth_and_is_not_idly_wide():
    covered, clear = coverage(trials=40, seeds=5, spread=0.08, resamples=200)
    assert covered >= 0.9 and clear >= 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "spread"), [(5, 0.0), (5, 0.08), (5, 0.25), (3, 0.25), (2, 0.25)])
def test_coverage_at_length(seeds, spread):
    covered, clear = coverage(trials=300, seeds=seeds, spread=spread, resamples=500)
    print(f"{seeds} seeds, spread {spread}: covers {covered:.1%}, excludes 0 in {clear:.1%}")
    assert covered >= 0.92
