"""When a run counts as done, and what a broken model, folder or disk does."""

import errno
import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from arlhad import Classifier, InputError, load_corpus, train
from arlhad.analysis.results import Results
from arlhad.runs import Run, find_runs
from arlhad.training.methods import Ldam, Method
from arlhad.training.models import new_classifier


@pytest.fixture
def fits(capsys):
    """Counts the trainings so far."""
    said = []

    def count():
        said.append(capsys.readouterr().out)
        return "".join(said).count("Stored in") - "".join(said).count("only the scoring is new")

    return count


@pytest.mark.parametrize(("threshold", "said"), [(1e-9, "all"), (1 - 1e-9, "none"), (0.5, None)])
def test_a_model_with_one_answer_is_pointed_out(threshold, said, corpus, tmp_path, capsys):
    train("tfidf", corpus, threshold=threshold, output_dir=tmp_path)
    assert re.findall(r"flags (\w+) of the 150 validation", capsys.readouterr().out) == [said] * bool(said)


def test_a_run_records_what_made_it(corpus, quick):
    run = train("rw", corpus, **quick | {"seed": 3, "learning_rate": None})
    expected = {
        "dataset": "planted",
        "method": "rw",
        "seed": 3,
        "model": quick["model"],
        "learning_rate": 1e-4,
    }
    assert expected.items() <= run.parameters.items()
    assert {
        "format",
        "data",
        "code_version",
        "libraries",
        "device",
        "precision",
        "history",
        "seconds",
    } <= set(run.record)
    assert list(run.scores) == [
        "corpus",
        "id",
        "split",
        "label",
        "score",
        "has_spurious",
        "has_identity",
        "words",
    ]


def test_another_path_or_device_retrains_nothing(corpus, quick, fits, tiny, tmp_path):
    first = train("rw", corpus, **quick)
    shutil.copytree(tiny, tmp_path / "moved")
    again = train("rw", corpus, **quick | {"model": str(tmp_path / "moved"), "device": "cpu", "micro_batch": 8})
    assert again.folder == first.folder and fits() == 1


def test_each_real_change_trains_anew_says_why_and_keeps_the_old(corpus, quick, tiny, tmp_path, capsys, monkeypatch):
    shutil.copytree(tiny, tmp_path / "model")
    quick["model"] = str(tmp_path / "model")
    made = [train(Ldam("ldam"), corpus, **quick)]

    def changed(reason, method=None, data=corpus, **more):
        made.append(train(method or Ldam("ldam"), data, **quick | more))
        assert f"since {reason} (beside planted_ldam" in capsys.readouterr().out

    changed("batch_size was 64", batch_size=100)
    changed("margin was 0.5", Ldam("ldam", margin=0.3))
    changed("the data changed", data=corpus[1:])
    with monkeypatch.context() as patch:
        patch.setattr(torch.optim, "Adam", lambda weights, rate, fused: torch.optim.SGD(weights, rate))
        changed("the training code changed")
    weights = load_file(tmp_path / "model/model.safetensors")
    save_file({name: 0.9 * weight for name, weight in weights.items()}, tmp_path / "model/model.safetensors")
    changed("the model changed")
    assert len({Run.read(run.folder).folder for run in made}) == 6


def test_another_word_list_retrains_only_the_methods_that_read_it(corpus, quick, fits, tmp_path):
    (tmp_path / "words.txt").write_text("market\n")
    quick["save_model"] = False
    first, second = (train("arlhad", corpus, **quick, words=words) for words in (None, str(tmp_path / "words.txt")))
    assert fits() == 1 and first.scores["score"].equals(second.scores["score"])
    held_out = corpus.set_index("id")["text"][second.scores["id"]]
    assert second.scores["has_spurious"].tolist() == held_out.str.contains("market").tolist()
    for words in (None, str(tmp_path / "words.txt")):
        train("rw-mask", corpus, **quick, words=words)
    assert fits() == 3


def test_a_saved_model_is_scored_on_another_corpus_without_training(corpus, quick, fits, tmp_path):
    corpus.assign(text=corpus["text"] + " today").to_csv(tmp_path / "other.csv", index=False)
    train("rw", corpus, **quick)
    later = train("rw", corpus, **quick, evaluate_on=str(tmp_path / "other.csv"))
    assert fits() == 1 and later.has_model
    at_once = train(
        "rw", corpus, **quick | {"output_dir": str(tmp_path / "b")}, evaluate_on=str(tmp_path / "other.csv")
    )
    pd.testing.assert_frame_equal(later.scores, at_once.scores, atol=1e-5)


def test_a_column_stands_in_for_the_word_list(corpus, quick):
    from arlhad.analysis.tables import by_group

    dialects = np.array(["North", "north ", "south", "north", "east", "north", "south"])[corpus.index % 7]
    run = train("rw", load_corpus(corpus.assign(dialect=dialects), group_column="dialect"), **quick)
    assert run.scores["has_spurious"].tolist() == (run.scores["group"] != "North").tolist()
    table = by_group(Results.of([run]).studies()[0])
    assert sorted(table.loc["rw"].index) == ["North", "east", "south"] and table["Non-hateful texts"].sum() == 360


def test_folds_from_python_are_averaged_and_paths_may_be_paths(quick, tiny):
    folds = [load_corpus("planted", folds=3, fold=fold) for fold in (0, 1)]
    made = [train("rw", fold, **quick | {"model": tiny}, words="found") for fold in folds]
    (study,) = Results.of(made).studies()
    assert study.chosen["fold"].tolist() == [0, 1]
    with pytest.raises(InputError, match="pass it to load_corpus"):
        train("rw", folds[0], **quick, folds=3)


STEPS = []


class Counts(Method):
    def loss(self, batch):
        STEPS.append(1)
        return super().loss(batch)


def test_a_method_that_changes_a_variable_is_stored_as_it_began(corpus, quick, fits):
    for _ in range(2):
        STEPS.clear()
        train(Counts("counts"), corpus, **quick)
    assert fits() == 1


def test_two_corpora_of_one_name_are_refused(corpus, quick, tmp_path):
    files = [tmp_path / folder / "posts.csv" for folder in "ab"]
    for file in files:
        file.parent.mkdir()
        corpus.to_csv(file, index=False)
    with pytest.raises(InputError, match="Two corpora of this run are called posts.csv"):
        train("rw", load_corpus(files[0]), **quick, evaluate_on=files[1])


def test_the_resolved_precision_is_what_counts(corpus, quick):
    auto = train("rw", corpus, **quick | {"precision": "auto"})
    assert train("rw", corpus, **quick | {"precision": auto.record["precision"]}).folder == auto.folder


def test_a_new_threshold_or_list_trains_nothing_and_the_model_says_its_own(corpus, quick, fits):
    first, second = (
        train("rw", corpus, **quick, **more)
        for more in ({}, {"threshold": "recall=0.9", "words": ["market", "school"]})
    )
    held = second.part("planted", "validation").query("label == 1")["score"]
    assert fits() == 1 and Classifier(second.folder / "model").threshold == sorted(held)[3]
    for run in (first, second):
        row = Results.of([run]).rows.iloc[0]
        assert f"({row.fpr_with_count:.0f} of {row.fpr_with_of:.0f})" in (run.folder / "model/README.md").read_text()


def test_what_is_shared_holds_no_group_word_or_home_path(corpus, quick, tmp_path, tiny, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(tiny, tmp_path / "tiny")
    corpus.assign(author=["quentin", "quentin", "ursula"] * 500).to_csv(tmp_path / "posts.csv", index=False)
    umask = os.umask(0o022)
    run = train(
        "offset", load_corpus(tmp_path / "posts.csv", group_column="author"), **quick | {"model": tmp_path / "tiny"}
    )
    os.umask(umask)
    shared = "".join(
        (run.folder / "model" / name).read_text() for name in ("README.md", "config.json", "tokenizer_config.json")
    )
    assert not re.search(f"quentin|ursula|zorbs|{tmp_path}", shared + Results.of([run]).studies()[0].title)
    assert str(tmp_path) not in (run.folder / "run.json").read_text()
    assert {file.stat().st_mode & 0o777 for file in (run.folder / "model").iterdir()} == {0o644}


def test_what_would_fail_at_the_end_fails_first(corpus, quick, tmp_path):
    class Never(Method):
        def setup(self, task):
            raise AssertionError("it trains")

    (tmp_path / "file").touch()
    with pytest.raises(OSError):
        train(Never("never"), corpus, **quick | {"output_dir": tmp_path / "file/runs"})
    with pytest.raises(InputError, match="needs 1000 harmless texts.* has 120.*fpr=0.00833"):
        train(Never("never"), corpus, **quick, threshold="fpr=0.001")


@pytest.mark.parametrize(
    ("config", "message"),
    [({"model_type": "gpt2"}, "is a gpt2, and an encoder"), ({"model_type": "t5"}, "is a t5, and an encoder"),
     ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "needs code of its own")],
)  # fmt: skip
def test_a_model_of_another_kind_is_called_so(config, message, corpus, quick, tiny, tmp_path):
    shutil.copytree(tiny, tmp_path / "other")
    (tmp_path / "other/config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        train("rw", corpus, **quick | {"model": tmp_path / "other"})


def test_an_interrupt_waits_for_transformers_to_load(tiny, monkeypatch):
    loaded = []

    def load(*_, **__):
        signal.raise_signal(signal.SIGINT)
        loaded.append(True)

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", load)
    with pytest.raises(KeyboardInterrupt):
        new_classifier(tiny)
    assert loaded


def misname(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({f"x.{name}": weight for name, weight in weights.items()}, folder / "model.safetensors")


def resize(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"intermediate_size": 48}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "tokenizer.json").unlink(), "has no vocabulary"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no weights"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "does not load"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (misname, "would be random"),
        (resize, "would be random"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_broken_model_folder_is_refused(damage, message, corpus, quick, tiny, tmp_path):
    shutil.copytree(tiny, tmp_path / "broken")
    damage(tmp_path / "broken")
    with pytest.raises(InputError, match=message):
        train("rw", corpus, **quick | {"model": str(tmp_path / "broken")})


def test_another_tasks_head_is_not_reused(tiny, tmp_path):
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(tiny)
    theirs.classifier.bias.data += 5
    theirs.save_pretrained(tmp_path)
    assert not new_classifier(tmp_path).classifier.bias.any()


def test_a_cut_off_run_is_named_set_aside_and_made_again(corpus, quick, capsys):
    good, bad = (train("rw", corpus, **quick, seed=seed) for seed in (0, 1))
    scores = bad.scores
    (bad.folder / "scores.parquet").write_bytes((bad.folder / "scores.parquet").read_bytes()[:500])
    results = Results.read(quick["output_dir"])
    assert results.rows["folder"].tolist() == [good.folder] and "cut off" in results.warnings[0]
    pd.testing.assert_frame_equal(train("rw", corpus, **quick, seed=1).scores, scores)
    assert "It was moved to" in capsys.readouterr().out
    assert find_runs(quick["output_dir"])[1] == []


def test_a_run_of_a_newer_format_is_left_alone(corpus, quick):
    run = train("rw", corpus, **quick)
    (run.folder / "run.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match="run format 3.*Upgrade"):
        train("rw", corpus, **quick)
    train("ldam", corpus, **quick)
    assert "Upgrade" in Results.read(quick["output_dir"]).warnings[0]
    assert (run.folder / "run.json").read_text() == '{"format": 3}'


def test_a_full_disk_leaves_no_run(corpus, quick, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_parquet", full)
    with pytest.raises(InputError, match="The disk is full"):
        train("rw", corpus, **quick)
    assert [path.name for path in Path(quick["output_dir"]).iterdir()] == [".locks"]
