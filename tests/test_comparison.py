"""The fair comparison: ranking metrics against scikit-learn, the tables by hand, the intervals by simulation."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm, ttest_1samp
from sklearn import metrics as sk
from stored import LABELS, LISTED, RIGHT, SOME, only_study, store

from arlhad import InputError
from arlhad.analysis import answer, comparison, figures, metrics, probes, tables
from arlhad.analysis.intervals import Bootstrap
from arlhad.runs import Run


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
    f1 = {t: metrics.Confusion.at(labels, scores, t).macro_f1 for t in set(scores)}
    assert f1[metrics.threshold_at_best_f1(labels, scores)] == pytest.approx(max(f1.values()))


def test_the_curve_by_hand(tmp_path):
    store(tmp_path)  # the hateful texts score 0.8 and 0.4, above which are one and two of the four listed ones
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
    assert comparison.differences(study, bootstrap, ["rw"]).columns.tolist() == [
        "Seeds",
        *tables.HEADLINE.values(),
        "Macro-F1",
        "FPEG",
    ]
    assert comparison.gain_left(study, bootstrap) == "" and probes.kinds_of_word(study).empty
    assert comparison.controls(study).index.tolist() == ["rw", "arlhad"]
    figures.fpeg_against_recall(study, ["rw"]).savefig(io.BytesIO())


def test_the_bootstraps_estimates_are_the_tables(tmp_path):
    for fold in (0, 1):
        for method, scores in [("rw", SOME), ("ldam", RIGHT if fold else SOME[::-1])]:
            store(tmp_path, method, test=scores, folds=3, fold=fold, data=f"split {fold}")
    rows = only_study(tmp_path).chosen
    for metric in (*tables.CLASSES, *tables.HEADLINE, "fpr", "fnr", "fpeg", "macro_f1_at_recall", "fpeg_at_recall"):
        means = rows.groupby("label")[metric].mean()
        assert Bootstrap(rows).difference("ldam", "rw", metric).value == pytest.approx(means["ldam"] - means["rw"])


@pytest.mark.parametrize(("seeds", "word"), [(1, ")"), (2, "better")])
def test_a_winner_needs_an_interval_and_more_than_one_seed(seeds, word, tmp_path):
    for seed in range(seeds):
        store(tmp_path, "rw", seed, test=[1 - label for label in LABELS])
        store(tmp_path, "ldam", seed, test=RIGHT)
    study = only_study(tmp_path)
    table = comparison.differences(study, Bootstrap(study.chosen), ["rw", "ldam"])
    assert table.index.tolist() == [("rw", "ldam")] and table["Macro-F1"].iloc[0].endswith(word)


def test_the_headline_by_hand():
    """Recall 0.5 takes the hateful 0.8, and the sixteen others 0.4 too. Above those are one and two of four."""
    f1 = [(10 / 12 + 2 / 4) / 2, (8 / 10 + 4 / 6) / 2]
    expected = {"worst_fpr": (1 / 4 + 16 * 2 / 4) / 17, "mean_f1": (f1[0] + 16 * f1[1]) / 17}
    assert metrics.headline(LABELS, SOME, LISTED) == pytest.approx(expected)
    assert metrics.headline(LABELS, SOME, np.logical_not(LISTED)) == pytest.approx(expected)


@pytest.mark.parametrize("side", [False, True])
def test_flagging_three_in_a_hundred_of_a_group_at_random_gains_nothing(side):
    runs = sorted((ROOT / "outputs/reference/arlhad").glob("[sgr]*_rw_seed[0-2]_*"))
    draw, gains = np.random.default_rng(0), []
    for run in (Run.read(folder) for folder in runs):
        labels, scores, listed = comparison.columns(run.part(run.parameters["dataset"], "test"))
        for _ in range(10):
            gamed = np.where((listed == side) & (draw.random(len(scores)) < 0.03), 2, scores)
            gains.append(np.subtract(*(metrics.headline(labels, s, listed)["worst_fpr"] for s in (scores, gamed))))
    assert len(runs) >= 9 and np.mean(gains) < 0.005


def test_a_metric_of_the_users_gets_the_intervals_of_ours(tmp_path):
    for seed, scores in enumerate([SOME, SOME[::-1]]):
        store(tmp_path, "rw", seed, test=scores)
        store(tmp_path, "ldam", seed, test=RIGHT)
    study = only_study(tmp_path)
    bootstrap = Bootstrap(study.chosen)

    def mine(labels, scores, groups):
        return (scores[labels == 0] >= 0.5).mean()

    assert comparison.of_function(study, bootstrap, mine).loc["ldam", "Less rw"] == str(
        bootstrap.difference("ldam", "rw", "fpr")
    )


def test_folds_are_paired_replicates(tmp_path):
    theirs = [SOME, SOME[::-1], [1] * 8]  # their false positive rates are 2, 1 and 6 in 6
    for fold, scores in enumerate(theirs):
        for method, test in [("rw", scores), ("ldam", RIGHT)]:
            store(tmp_path, method, test=test, folds=3, fold=fold, data=f"split {fold}")
    found = Bootstrap(only_study(tmp_path).chosen).difference("rw", "ldam", "fpr")
    assert (found.low, found.high) == pytest.approx(
        tuple(ttest_1samp([2 / 6, 1 / 6, 1], 0).confidence_interval())
    ) and found.seeds == 3


@pytest.mark.parametrize(
    ("seeds", "scores", "start"),
    [
        (2, RIGHT, "Use ldam."),
        (1, RIGHT, "One seed decides nothing"),
        (2, [1, 1, 1, 1, 0, 0, 1, 1], "Nothing clearly beats rw"),
    ],
)
def test_the_answer_advises_only_on_a_clear_lead(seeds, scores, start, tmp_path):
    for seed in range(seeds):
        store(tmp_path, "rw", seed, test=[1, 1, 1, 1, 0, 0, 1, 1])
        store(tmp_path, "ldam", seed, test=scores)
    study = only_study(tmp_path)
    assert answer.advice(study, Bootstrap(study.chosen)).startswith(start)
    with pytest.raises(InputError, match="Did you mean 'rw'"):
        comparison.differences(study, Bootstrap(study.chosen), ["rww"])


def test_a_winner_is_chosen_on_validation_by_both_figures():
    figures = {"validation_worst_fpr": [0.3, 0.2, 0.1], "validation_mean_f1": [0.8, 0.79, 0.7], "worst_fpr": [0, 1, 0]}
    assert answer.on_validation(pd.DataFrame(figures | {"method": list("abc")}))[0]["method"] == "b"


# A score is the mean of its cell, plus noise of the text that all runs share, plus noise of the text that a method's
# runs share, plus noise of the run: variance 1. The cells are hateful, harmless with a word, and harmless without,
# in the sizes of Stormfront's test split.
SIZES, WITH = [119, 377, 548], {"a": 0.55, "b": 0.35}


def simulated(draw, seeds, folds, spread):
    """Runs of two methods. A seed moves the mean of the harmless texts with a word by `spread`."""
    cell, rows = np.repeat([0, 1, 2], SIZES), []
    texts = pd.DataFrame({"label": cell == 0, "has_spurious": cell == 1, "has_identity": cell == 1})
    for fold in range(folds):
        shared = 0.8 * draw.normal(size=len(cell))
        for label, with_ in WITH.items():
            own = shared + 0.36 * draw.normal(size=len(cell))
            for seed in range(seeds):
                means = np.array([2.0, with_ + spread * draw.normal(), -0.3])[cell]
                test = texts.assign(score=means + own + 0.48 * draw.normal(size=len(cell)))
                run = SimpleNamespace(part=lambda c, s, test=test: test if (c, s) == ("d", "test") else test.iloc[:0])
                rows.append(
                    dict(
                        short=label, seed=seed, fold=fold, dataset="d", corpus="d", run=run, threshold=1.0, scored_on={}
                    )
                )
    return pd.DataFrame(rows)


def coverage(trials, seeds, folds, spread, resamples):
    """How often the interval holds the true difference in the headline, and how often it excludes 0."""
    thresholds, draw = 2 - norm.ppf(metrics.RECALLS), np.random.default_rng([seeds, folds, trials])
    a, b = (norm.sf(thresholds, with_, np.hypot(1, spread)).mean() for with_ in WITH.values())
    found = [
        Bootstrap(simulated(draw, seeds, folds, spread), resamples).difference("b", "a", "worst_fpr")
        for _ in range(trials)
    ]
    return np.mean([d.low <= b - a <= d.high for d in found]), np.mean([d.is_clear for d in found])


def test_the_interval_covers_the_truth_and_is_not_idly_wide():
    covered, clear = coverage(trials=40, seeds=3, folds=1, spread=0.03, resamples=100)
    assert covered >= 0.875 and 0.4 <= clear <= 0.8


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0.03, 0.1])
@pytest.mark.parametrize(("seeds", "folds"), [(2, 1), (3, 1), (5, 1), (1, 10)])
def test_coverage_at_length(seeds, folds, spread):
    covered, clear = coverage(
        trials=2000 if (seeds, spread) == (2, 0.1) else 500, seeds=seeds, folds=folds, spread=spread, resamples=100
    )
    print(f"{seeds} seeds, {folds} folds, spread {spread}: covers {covered:.1%}, excludes 0 in {clear:.1%}")
    assert 0.93 <= covered <= 0.97
