"""The metrics against scikit-learn and by hand, and what the analysis will and will not average."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from stored import LABELS, LISTED, RIGHT, SOME, only_study, store

from arlhad.analysis import figures, mistakes, portability, tables
from arlhad.analysis.metrics import evaluate, threshold_at_recall
from arlhad.analysis.report import Report
from arlhad.analysis.results import RECALL, Results
from arlhad.io.storage import write_json


def test_every_metric_by_hand():
    expected = {
        "f1_negative": 8 / 11, "f1_positive": 2 / 5, "macro_f1": (8 / 11 + 2 / 5) / 2,
        "fpr": 2 / 6, "fpr_count": 2, "fpr_of": 6, "fnr": 1 / 2, "fnr_count": 1, "fnr_of": 2,
        "fpr_with": 2 / 4, "fpr_with_count": 2, "fpr_with_of": 4,
        "fpr_without": 0, "fpr_without_count": 0, "fpr_without_of": 2, "fpeg": 1 / 2, "gap": 1 / 2, "texts": 8,
        "precision": 1 / 3, "recall": 1 / 2, "balanced_accuracy": 7 / 12, "worst": 1 / 2,
    }  # fmt: skip
    assert evaluate(LABELS, SOME, LISTED) == pytest.approx(expected)


def test_a_rate_over_no_texts_is_missing():
    result = evaluate(LABELS, SOME, [0] * 8)
    assert math.isnan(result["fpr_with"]) and math.isnan(result["fpeg"]) and result["fpr_without"] == 2 / 6


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 1), st.floats(0, 1), st.booleans()), max_size=40))
def test_metrics_are_scikit_learns(rows):
    labels, scores, listed = map(np.array, zip(*rows, (0, 0.1, True), (0, 0.7, False), (1, 0.6, True), strict=True))
    ours, flagged = evaluate(labels, scores, listed), scores >= 0.5
    fpr = [1 - metrics.recall_score(labels[rows], flagged[rows], pos_label=0) for rows in (..., listed, ~listed)]
    assert ours["macro_f1"] == pytest.approx(metrics.f1_score(labels, flagged, average="macro"))
    assert ours["fnr"] == pytest.approx(1 - metrics.recall_score(labels, flagged))
    assert [ours["fpr"], ours["fpr_with"], ours["fpr_without"], ours["fpeg"]] == pytest.approx(
        [*fpr, abs(fpr[1] - fpr[2])]
    )
    _, recalls, thresholds = metrics.roc_curve(labels, scores, drop_intermediate=False)
    assert threshold_at_recall(labels, scores, 0.7) == thresholds[np.argmax(recalls >= 0.7)]


def test_fpeg_keeps_its_sign_and_the_deviation_is_the_samples(tmp_path):
    store(tmp_path, seed=0)  # FPR with 1/2, without 0
    store(tmp_path, seed=1, test=[0, 0, 0, 0, 1, 0, 1, 1])  # with 0, without 1/2
    row = tables.table_2(only_study(tmp_path)).loc["rw"]
    assert row[["Runs", "FPR with", "FPR without", "FPEG"]].tolist() == [
        2,
        "0.250 ± 0.354",
        "0.250 ± 0.354",
        "0.000 ± 0.707",
    ]
    assert tables.counts(only_study(tmp_path)).loc["rw", "FPR"] == "1.5 of 6"


def test_equal_recall_takes_its_threshold_from_validation(tmp_path):
    store(tmp_path, validation=[0] * 6 + [0.9, 0.15])
    assert tables.at_equal_recall(only_study(tmp_path)).loc["rw", ["Test recall", "FPEG"]].tolist() == [
        "1.000",
        "0.250",
    ]


@pytest.mark.parametrize("change", ["model", "data", "groups"])
def test_another_corpus_model_or_list_is_another_study(change, tmp_path):
    store(tmp_path)
    store(tmp_path, seed=1, **{change: "other"})
    studies = Results.read(tmp_path).studies()
    assert [len(study.rows) for study in studies] == [1, 1] and studies[0].title != studies[1].title


def test_another_version_of_the_code_is_another_line_and_the_newer_is_named_with_its_folder(tmp_path):
    old, new = store(tmp_path), store(tmp_path, seed=1, code="edited")
    table = tables.table_2(only_study(tmp_path))
    assert table["Runs"].to_dict() == {"rw (older code)": 1, "rw (newer code)": 1}
    notes = Results.read(tmp_path).warnings
    assert {f"rw (older code) is in {old.folder}.", f"rw (newer code) is in {new.folder}."} <= set(notes)
    assert len(set(map(figures.colour, table.index))) == 2 and only_study(tmp_path).label_of("rw") == "rw (newer code)"


def test_a_mix_of_precisions_is_averaged_and_named(tmp_path):
    for seed, precision in enumerate(["fp32", "bf16", "bf16"]):
        store(tmp_path, seed=seed, precision=precision)
    assert tables.table_2(only_study(tmp_path))["Runs"].tolist() == [3]
    assert Results.read(tmp_path).warnings == ["rw on mine averages runs in bf16 (2) and fp32 (1)."]


def test_the_two_readings_of_the_paper_are_labelled_and_never_chosen_between(tmp_path):
    store(tmp_path, "ldam", options={"class_weights": False}, validation=RIGHT)
    assert only_study(tmp_path).label_of("ldam") == "ldam (no class weights)"
    store(tmp_path, "ldam", options={"class_weights": True})
    study = only_study(tmp_path)
    assert sorted(study.chosen["short"]) == ["ldam", "ldam (no class weights)"] and study.label_of("ldam") == "ldam"


def test_equal_recall_is_seven_in_ten_and_figure_1_shows_means(tmp_path):
    store(tmp_path)
    store(tmp_path, seed=1, test=RIGHT)
    bars = [axis.patches[0].get_width() for axis in figures.error_rates(only_study(tmp_path)).axes]
    assert bars == [0, 25, 25] and threshold_at_recall([1] * 20, range(20), RECALL) == 6


def test_the_worst_errors_come_first():
    rows = pd.DataFrame({"id": list("abcd"), "text": "", "label": [0, 0, 1, 1], "score": [0.6, 0.9, 0.4, 0.1]})
    rows["flagged"] = rows["score"] >= 0.5
    assert [mistakes.worst_errors(rows, label).index.tolist() for label in (0, 1)] == [["b", "a"], ["d", "c"]]


def test_latex_marks_the_best_of_ours(tmp_path):
    store(tmp_path, "rw", dataset="stormfront", test=[0, 0, 0, 0, 1, 0, 1, 1])
    store(tmp_path, "ldam", dataset="stormfront")
    Report(tmp_path / "report").table(tables.table_2(only_study(tmp_path)), "t")
    lines = (tmp_path / "report/t.tex").read_text().splitlines()
    assert lines[4].startswith(r"rw & ours & 1 & \textbf{0.855} & \textbf{0.167}") and "textbf" not in lines[5]
    assert lines[6].count("textbf") == 2  # the FPR without, and an FPEG of the same size


def test_settings_are_chosen_on_validation_and_the_rest_is_an_ablation(tmp_path):
    store(tmp_path, "ldam", options={"margin": 0.3}, validation=RIGHT)
    store(tmp_path, "ldam", options={"margin": 0.5}, test=RIGHT)
    store(tmp_path, "rw", epochs=9)
    store(tmp_path, "ce")
    study = only_study(tmp_path)
    assert tables.table_2(study).index.tolist() == ["ce", "rw (epochs=9)", "ldam (margin=0.3)"]
    assert sorted(tables.ablation(study).index) == [("ldam (margin=0.3)", "yes"), ("ldam (margin=0.5)", "")]


def test_folds_are_averaged_and_copies_count_once(tmp_path):
    for machine, fold in [("a", 0), ("a", 1), ("b", 1), ("b", 2)]:
        store(tmp_path / machine, folds=3, fold=fold, data=f"split {fold}")
    assert tables.table_2(only_study(tmp_path))["Runs"].tolist() == [3]


def test_a_seed_among_the_options_is_not_a_setting_to_choose(tmp_path):
    for seed in (0, 1):
        store(tmp_path, seed=seed, options={"seed": seed})
    assert tables.table_2(only_study(tmp_path))["Runs"].tolist() == [2]


def test_missing_seeds_are_named(tmp_path):
    for method, seed in [("rw", 0), ("rw", 1), ("ldam", 1)]:
        store(tmp_path, method, seed)
    write_json(tmp_path / "executed/x/a.json", {"job": "03_arlhad seed=4", "results": None})
    write_json(tmp_path / "executed/x/b.json", {"job": "03_arlhad seed=5", "results": ["done"]})
    assert Results.read(tmp_path).warnings == [
        "Missing: 03_arlhad seed=4.",
        "Missing: ldam on mine, seed 0.",
    ]


def test_the_papers_numbers_stand_only_beside_its_corpora(tmp_path):
    store(tmp_path / "a", dataset="stormfront")
    store(tmp_path / "b", dataset="planted")
    assert tables.table_2(only_study(tmp_path / "a")).loc[("rw", "paper"), "FPEG"] == "0.153 ± 0.02"
    assert tables.table_2(only_study(tmp_path / "b")).index.tolist() == ["rw"]


def test_portability_has_training_in_rows_and_testing_in_columns(tmp_path):
    store(tmp_path, "ce", dataset="offenseval", other={"hateval": RIGHT})
    store(tmp_path, "ce", dataset="hateval", data="e", other={"offenseval": SOME})
    results = Results.read(tmp_path)
    table = portability.cross_dataset(results)
    assert table.loc[("offenseval", "m")].tolist() == ["–", "1.000"]
    assert table.loc[("hateval", "paper: HateBERT")].tolist() == ["0.562", "–"]
    assert portability.in_dataset(results).loc[("hateval", "m")].tolist() == [1, "0.564", "0.727", "0.400"]
    assert portability.matrices(results)["m"].loc["offenseval", "hateval"] == 1


def test_names_stay_text_in_every_format(tmp_path):
    name = r"=<script>$\bad_{$ 5% [SEP]|"
    store(tmp_path, name, dataset=name, model="$\\worse$")
    study, report = only_study(tmp_path), Report(tmp_path / "report")
    report.table(tables.table_2(study), "t")
    assert pd.read_csv(report.folder / "t.csv")["Method"][0] == "'" + name
    assert r"| =\<script\>\$\\bad\_{\$ 5% \[SEP\]\| |" in (report.folder / "t.md").read_text()
    latex = (report.folder / "t.tex").read_text()
    assert r"=\textless{}script\textgreater{}\$\textbackslash{}bad\_\{\$ 5\% {[}SEP{]}\textbar{} & 1" in latex
    assert r"\toprule" in latex and "<script>" not in tables.table_2(study)._repr_html_()
    for figure in (
        figures.error_rates(study),
        figures.heat_maps(portability.matrices(Results.read(tmp_path))),
    ):
        figure.savefig(io.BytesIO())  # read as mathematics, these names would raise


def test_methods_from_two_versions_of_the_trainer_are_named(tmp_path):
    store(tmp_path, "rw")
    store(tmp_path, "ldam", trainer="new")
    assert Results.read(tmp_path).warnings == ["The trainer's code differs on mine: t for rw; new for ldam."]
