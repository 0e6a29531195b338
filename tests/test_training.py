"""The losses against values worked by hand, and what the one trainer promises."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from sklearn.utils.class_weight import compute_class_weight
from tiny import build_model

from arlhad import Classifier, InputError, Settings, load_corpus, train
from arlhad.data.words import WordList
from arlhad.encoder.hardware import Hardware
from arlhad.runs.scores import appended
from arlhad.training import trainer
from arlhad.training.averaging import Average
from arlhad.training.confusion import Confusion
from arlhad.training.losses import adversary_weights, balanced_weights, ldam, margins
from arlhad.training.methods import METHODS, Arlhad, Batch, Ldam, Method, choose
from arlhad.training.models import load_tokenizer
from arlhad.training.tokens import tokenize

COUNTS = torch.tensor([1600.0, 100.0])  # their ratio's fourth root is 2


def weights_of(run):
    return load_file(run.folder / "model" / "model.safetensors")


def test_ldam_by_hand():
    assert margins(COUNTS).tolist() == [0.25, 0.5]
    logits, labels = torch.tensor([[1.0, 0.0], [0.0, 0.5]]), torch.tensor([0, 1])
    assert ldam(logits, labels, margins(COUNTS)).tolist() == pytest.approx([math.log1p(math.exp(-0.75)), math.log(2)])
    assert ldam(logits, labels, margins(COUNTS), 2)[0] == pytest.approx(math.log1p(math.exp(-1.5)))


def test_class_weights_are_scikit_learns():
    expected = compute_class_weight("balanced", classes=np.array([0, 1]), y=[0] * 1600 + [1] * 100)
    assert balanced_weights(COUNTS).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (choose("rw"), [17 / 32 * math.log(2), 8.5 * math.log(2)]),
        (choose("ldam"), [17 / 32 * math.log1p(math.exp(0.25)), 8.5 * math.log1p(math.exp(0.5))]),
        (Ldam("ldam", class_weights="False"), [math.log1p(math.exp(0.25)), math.log1p(math.exp(0.5))]),
        (Ldam("ldam", margin="1", scale=2, class_weights=False), [math.log1p(math.e), math.log1p(math.exp(2))]),
    ],
)
def test_the_methods_losses_on_undecided_texts_by_hand(method, expected):
    batch = Batch(torch.zeros(2, 2), torch.tensor([0, 1]), COUNTS, None, None, 0, None)
    assert method.loss(batch).tolist() == pytest.approx(expected)


@dataclass
class Slides(Method):
    """Its own weight has a gradient of 1, so Adam moves it by the learning rate at each step."""

    def setup(self, task):
        self.weight, self.task = torch.nn.Parameter(torch.zeros(())), task
        task.notes |= {"rows": len(task.labels), "seen": []}

    def loss(self, batch):
        self.task.notes["seen"].append(-self.weight.item())
        return super().loss(batch), self.weight


@pytest.mark.parametrize(("schedule", "moved"), [("constant", [0, 1, 2, 3]), ("linear", [0, 1, 1.75, 2.25])])
def test_the_schedule_by_hand(schedule, moved, corpus, quick):
    run = train(Slides("slides"), corpus, **quick | {"epochs": 2, "batch_size": 450, "schedule": schedule})
    assert run.record["notes"] == {"rows": 900, "seen": pytest.approx(3e-3 * np.array(moved), abs=1e-6)}


def test_train_on_validation_trains_on_those_rows(corpus, quick):
    run = train(Slides("slides"), corpus, **quick, train_on_validation=True, select="last")
    assert run.record["notes"]["rows"] == 1050 and set(run.scores["split"]) == {"test"}


def test_a_method_changes_its_rows_and_reads_a_column(corpus, quick):
    class Doubles(Method):
        reads_columns = ("site",)

        def prepare(self, rows):
            return pd.concat([rows, rows[rows["site"] == "b"].assign(text="zorbs")])

        def setup(self, task):
            task.notes["last"] = [
                len(task.labels),
                task.rows["site"].iloc[-1],
                task.tokenizer.decode(task.tokens[-1:].ids),
            ]

    frame = corpus.assign(Site=["a", "b", "a"] * 500)
    assert train(Doubles("d"), load_corpus(frame, keep_columns="site"), **quick).record["notes"]["last"] == [
        1200,
        "b",
        "[CLS] zorbs [SEP]",
    ]
    with pytest.raises(InputError, match="column 'site'.*keep_columns"):
        train(Doubles("d"), corpus, **quick)


def test_lambda_by_hand():
    assert adversary_weights(torch.tensor([0.1, 0.1, 0.2, 0.4])).tolist() == pytest.approx([1.5, 1.5, 2, 3])
    assert adversary_weights(torch.zeros(3)).tolist() == [1, 1, 1]
    assert adversary_weights(torch.tensor([0.0, 0.1]), floor=0.2).tolist() == [1, 1.5]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0.001, 1), min_size=1, max_size=64))
def test_lambda_averages_two(g):
    assert adversary_weights(torch.tensor(g)).mean().item() == pytest.approx(2, abs=1e-5)


def test_both_players_gradients_by_hand():
    """g = (1/4, 3/4), so λ = (1.5, 2.5). After the margins, p(right class) = (1/2, 1/4) and L = (ln 2, ln 4)."""
    logits = torch.tensor([[0.25, 0.0], [math.log(3), 0.5]], requires_grad=True)
    a = torch.tensor([[-math.log(3)], [math.log(3)]], requires_grad=True)
    method = Arlhad("arlhad", class_weights=False)
    method.adversary = lambda tokens: (a, None)
    learner, adversary = method.loss(Batch(logits, torch.tensor([0, 1]), COUNTS, None, None, 0, None))
    (learner.mean() + adversary.mean()).backward()
    # λ (p - y) / n
    torch.testing.assert_close(logits.grad, torch.tensor([[-0.375, 0.375], [0.9375, -0.9375]]))
    # -g (1 - g) (L - Σ g L / Σ g) / Σ g, where Σ g L = 1.75 ln 2
    torch.testing.assert_close(a.grad[:, 0], torch.tensor([0.75, -0.25]) * 3 / 16 * math.log(2))


@pytest.mark.parametrize("name", ["arlhad", "arlhad-fast"])
@pytest.mark.parametrize(("still", "sign"), [("learner", 1), ("parts", -1)])
def test_the_adversary_raises_the_weighted_loss_and_the_learner_lowers_it(tiny, corpus, name, still, sign):
    tokens, _ = tokenize(load_tokenizer(tiny, 128), corpus["text"][:64].tolist(), 128)
    examples = trainer.Examples(tokens, corpus["label"][:64].to_numpy())
    game = trainer.Trainer(choose(name), tiny, examples, Settings(learning_rate=1e-4), Hardware.choose("cpu", "fp32"))
    game.players.eval()
    getattr(game, still).requires_grad_(False)
    before, after = (game.step(np.arange(64))[0] for _ in range(2))
    assert sign * (after - before) > 0


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_method_learns(method, corpus, quick):
    scores = train(method, corpus, **quick | dict(epochs=4, batch_size=32, learning_rate=5e-3)).scores
    assert scores["score"][scores["label"] == 1].mean() > scores["score"][scores["label"] == 0].mean() + 0.1


def test_mask_and_remove_by_hand(tiny):
    tokenizer, texts = load_tokenizer(tiny, 128), ["The ZORBS xyz at the market", "the quills"]
    spans = [[m[:2] for m in found] for found in WordList("w", ("zorbs", "xyz", "the market")).matches(texts)]
    edited = {
        edit: [tokenizer.decode(text) for text in tokenize(tokenizer, texts, 128, edit, spans)[0]]
        for edit in ("mask", "remove")
    }
    assert edited["mask"] == ["[CLS] the [MASK] [MASK] at [MASK] [SEP]", "[CLS] the quills [SEP]"]
    assert edited["remove"] == ["[CLS] the at [SEP]", "[CLS] the quills [SEP]"]
    fragment, cut = tokenize(tokenizer, ["xyz at the market"], 5, "mask", [[(1, 2)]])
    assert tokenizer.convert_ids_to_tokens(fragment.ids.tolist()) == ["[CLS]", "x", "[MASK]", "##z", "[SEP]"]
    assert cut == 1


def test_typed_special_tokens_stay_text(tiny):
    tokenizer = load_tokenizer(tiny, 128)
    tokens, _ = tokenize(tokenizer, ["[SEP] [MASK] [PAD]"], 128)
    assert tokenizer.convert_ids_to_tokens(tokens.ids[:6].tolist()) == ["[CLS]", "[", "s", "##e", "##p", "]"]
    assert not set(tokens.ids[1:-1].tolist()) & set(tokenizer.all_special_ids)


@pytest.mark.parametrize("name", ["rw-mask", "rw-remove"])
def test_mask_and_remove_leave_validation_and_test_untouched(name, corpus, quick):
    class Looks(Method):
        def setup(self, task):
            task.notes["words"] = sorted(set(task.tokenizer.convert_ids_to_tokens(task.tokens.ids.tolist())))

    run = train(Looks(name, choose(name).edit), corpus, **quick)
    assert {"zorbs", "market", "[MASK]"} & set(run.record["notes"]["words"]) == {
        "market",
        *["[MASK]"] * ("mask" in name),
    }
    np.testing.assert_allclose(
        Classifier(run)(corpus.set_index("id")["text"][run.scores["id"]]), run.scores["score"], atol=1e-5
    )


def test_changing_test_labels_changes_no_weight(corpus, quick):
    flipped = corpus.assign(label=corpus["label"].mask(corpus["split"] == "test", 1 - corpus["label"]))
    first, second = (train("arlhad", data, **quick | {"epochs": 2}) for data in (corpus, flipped))
    assert first.folder != second.folder
    torch.testing.assert_close(weights_of(first), weights_of(second), atol=0, rtol=0)


def test_one_seed_gives_the_same_scores_twice_and_another_does_not(corpus, quick, tmp_path):
    a, b, c = (
        train("arlhad", corpus, **quick | {"output_dir": str(tmp_path / name), "seed": seed}).scores
        for name, seed in [("a", 1), ("b", 1), ("c", 2)]
    )
    pd.testing.assert_frame_equal(a, b, check_exact=True)
    assert not np.allclose(a["score"], c["score"])


@pytest.fixture
def alike(quick, tmp_path):
    """A GPU draws other dropout for another precision or a split batch, so there the model has none."""
    on_gpu = torch.cuda.is_available()
    return quick | {"model": str(build_model(tmp_path / "still", dropout=0.0))} if on_gpu else quick


def test_a_split_batch_gives_the_same_scores_and_lambda(corpus, alike, tmp_path):
    whole = train("arlhad", corpus, **alike)
    split = train("arlhad", corpus, **alike | {"output_dir": str(tmp_path / "split"), "micro_batch": 24})
    np.testing.assert_allclose(whole.scores["score"], split.scores["score"], atol=1e-4)
    means = [[row["mean"] for row in run.record["recorded"]] for run in (whole, split)]
    np.testing.assert_allclose(*means, atol=1e-3)


@dataclass
class Unlearns(Method):
    def loss(self, batch):
        return super().loss(batch if batch.epoch < 2 else replace(batch, labels=1 - batch.labels))


def test_the_best_epoch_is_kept_and_patience_stops(corpus, quick):
    run = train(Unlearns("unlearns"), corpus, **quick | dict(epochs=9, patience=2, batch_size=16))
    history = [epoch["validation_f1"] for epoch in run.record["history"]]
    assert run.record["epoch"] == 1 + np.argmax(history) == len(history) - 2 <= 2
    for _, rows in run.scores.groupby("split"):
        assert Confusion.at(rows["label"], rows["score"], 0.5).macro_f1 > 0.6 > history[-1]


@dataclass
class Peeks(Method):
    def loss(self, batch):
        return super().loss(batch) * batch.has_spurious


@dataclass
class Declares(Peeks):
    reads_word_list = True


def test_only_a_method_that_says_so_sees_the_word_list(corpus, quick):
    with pytest.raises(TypeError, match="NoneType"):
        train(Peeks("peeks"), corpus, **quick)
    assert train(Declares("declares"), corpus, **quick).record["identity"]["word_list"]


@dataclass
class Diverges(Method):
    def loss(self, batch):
        return super().loss(batch) * math.nan


def test_a_loss_that_is_no_number_stores_nothing(corpus, quick, tmp_path):
    with pytest.raises(InputError, match="loss is nan in epoch 1"):
        train(Diverges("diverges"), corpus, **quick)
    assert not list(tmp_path.rglob("run.json"))


@pytest.mark.parametrize(("has_bf16", "expected"), [(True, "bf16"), (False, "fp32")])
def test_precision_follows_the_chip(monkeypatch, has_bf16, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    assert Hardware.choose("cpu").precision == expected


@pytest.mark.parametrize("name", ["arlhad", "arlhad-fast"])
def test_bf16_trains_to_about_the_fp32_scores(name, corpus, alike):
    half, full = (train(name, corpus, **alike | {"precision": p}).scores["score"] for p in ("bf16", "fp32"))
    assert 0 < (half - full).abs().mean() < 0.02


def test_the_average_weights_each_step_as_it_says():
    weight = torch.zeros(1)
    average = Average([weight])
    for value in (1.0, 2.0, 3.0):
        weight.fill_(value)
        average.update()
    average.swap()
    assert weight.item() == pytest.approx((6 * 1 + 24 * 2 + 60 * 3) / 90)
    average.swap()
    assert weight.item() == 3


@pytest.mark.parametrize("select", ["best", "last"])
def test_the_average_is_what_is_scored_and_saved_and_training_does_not_feel_it(select, corpus, quick):
    given = quick | dict(epochs=3, select=select, batch_size=16)
    plain, averaged = (train(Unlearns("unlearns", average=flag), corpus, **given) for flag in (False, True))
    assert [e["loss"] for e in plain.record["history"]] == [e["loss"] for e in averaged.record["history"]]
    assert not np.allclose(plain.scores["score"], averaged.scores["score"], atol=1e-3)
    saved = Classifier(averaged)(corpus["text"][corpus["split"] == "validation"])
    np.testing.assert_allclose(saved, averaged.part("planted", "validation")["score"], atol=1e-5)


def test_appended_words_take_turns_on_the_hateful_test_texts():
    corpus = pd.DataFrame(
        {"id": list("abcd"), "text": list("ABCD"), "label": [1, 1, 0, 1], "split": ["train"] + ["test"] * 3}
    )
    rows = appended(corpus, WordList("w", ["x", "y", "##s", "z", "other"], ["x", "y", "##s", "z"]), tries=2)
    assert rows["text"].tolist() == ["B x", "B y", "D z", "D x"] and rows["id"].tolist() == list("bbdd")
