"""When a run counts as done, and what a broken model, folder or disk does."""

import errno
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import transformers
from safetensors.torch import load_file, save_file

from arlhad import InputError, fingerprint, load_corpus, train
from arlhad.analysis.results import Results
from arlhad.runs import Run, find_runs
from arlhad.training import trainer
from arlhad.training.methods import Ldam, Method
from arlhad.training.models import new_classifier


@pytest.fixture
def fits(monkeypatch):
    """Counts the trainings."""
    calls, fit = [], trainer.fit
    monkeypatch.setattr(trainer, "fit", lambda *args: calls.append(1) or fit(*args))
    return calls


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
    again = train(
        "rw", corpus, **quick | {"model": str(tmp_path / "moved"), "device": "cpu", "micro_batch": 8}
    )
    assert again.folder == first.folder and len(fits) == 1


def test_each_real_change_trains_anew_says_why_and_keeps_the_old(
    corpus, quick, tiny, tmp_path, capsys, monkeypatch
):
    shutil.copytree(tiny, tmp_path / "model")
    quick["model"] = str(tmp_path / "model")
    made = [train(Ldam("ldam"), corpus, **quick)]

    def changed(reason, method=None, data=corpus, **more):
        made.append(train(method or Ldam("ldam"), data, **quick | more))
        assert f"which is kept: {reason}." in capsys.readouterr().out

    changed("batch_size was 64", batch_size=100)
    changed("margin was 0.5", Ldam("ldam", margin=0.3))
    changed("the data changed", data=corpus[1:])
    with monkeypatch.context() as patch:
        patch.setattr(fingerprint, "TRAINER", fingerprint.TRAINER[1:])
        changed("the training code changed")
    weights = load_file(tmp_path / "model/model.safetensors")
    save_file({name: 0.9 * weight for name, weight in weights.items()}, tmp_path / "model/model.safetensors")
    changed("the model changed")
    assert len({Run.read(run.folder).folder for run in made}) == 6


def test_another_word_list_retrains_only_the_methods_that_read_it(corpus, quick, fits, tmp_path):
    (tmp_path / "words.txt").write_text("market\n")
    quick["save_model"] = False
    first, second = (
        train("arlhad", corpus, **quick, words=words) for words in (None, str(tmp_path / "words.txt"))
    )
    assert len(fits) == 1 and first.scores["score"].equals(second.scores["score"])
    held_out = corpus.set_index("id")["text"][second.scores["id"]]
    assert second.scores["has_spurious"].tolist() == held_out.str.contains("market").tolist()
    for words in (None, str(tmp_path / "words.txt")):
        train("rw-mask", corpus, **quick, words=words)
    assert len(fits) == 3


def test_a_saved_model_is_scored_on_another_corpus_without_training(corpus, quick, fits, tmp_path):
    corpus.assign(text=corpus["text"] + " today").to_csv(tmp_path / "other.csv", index=False)
    train("rw", corpus, **quick)
    later = train("rw", corpus, **quick, evaluate_on=str(tmp_path / "other.csv"))
    assert len(fits) == 1 and later.has_model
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
    assert (
        sorted(table.loc["rw"].index) == ["North", "east", "south"]
        and table["Non-hateful texts"].sum() == 360
    )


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
    assert len(fits) == 1


def test_two_corpora_of_one_name_are_refused(corpus, quick, tmp_path):
    files = [tmp_path / folder / "posts.csv" for folder in "ab"]
    for file in files:
        file.parent.mkdir()
        corpus.to_csv(file, index=False)
    with pytest.raises(InputError, match="Two corpora of this run are called posts.csv"):
        train("rw", load_corpus(files[0]), **quick, evaluate_on=files[1])


def in_a_cell(source, **variables):
    """The fingerprint of `method`, defined as a notebook would define it."""
    import linecache

    name = f"<cell {hash(source)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    namespace = {"__name__": "__main__", "Method": Method, "dataclass": dataclass, **variables}
    exec(compile(source, name, "exec"), namespace)
    return fingerprint.of_method(namespace["method"])


CELL = """
def focus(p):
    return (1 - p) ** gamma

table = {"a": lambda x: x + 1, "b": None}

class Focal(Method):
    power = 1
    def loss(self, batch):
        return table["a"](focus(batch.logits)) ** self.power

method = Focal("focal")
"""


def test_a_method_in_a_cell_is_known_by_all_that_it_reaches():
    code, options = in_a_cell(CELL, gamma=2)
    assert options == {"name": "focal", "edit": None, "average": False, "gamma": 2}
    assert in_a_cell(CELL, gamma=3) == (code, options | {"gamma": 3})
    prose = (
        CELL.replace("def focus(p):", '# a remark\ndef focus( p ):\n    """Says more."""') + "unused = 1\n"
    )
    assert in_a_cell(prose, gamma=2)[0] == code
    for old, new in [
        ("1 - p", "2 - p"),
        ("x + 1", "x + 2"),
        ("power = 1", "power = 2"),
        ("** self", "* self"),
    ]:
        assert in_a_cell(CELL.replace(old, new), gamma=2)[0] != code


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
    (run.folder / "run.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="run format 2.*Upgrade"):
        train("rw", corpus, **quick)
    train("ldam", corpus, **quick)
    assert "Upgrade" in Results.read(quick["output_dir"]).warnings[0]
    assert (run.folder / "run.json").read_text() == '{"format": 2}'


def test_a_full_disk_leaves_no_run(corpus, quick, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_parquet", full)
    with pytest.raises(InputError, match="The disk is full"):
        train("rw", corpus, **quick)
    assert [path.name for path in Path(quick["output_dir"]).iterdir()] == [".locks"]
