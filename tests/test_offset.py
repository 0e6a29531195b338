"""Our method: its arithmetic by hand, and what it promises."""

import math

import numpy as np
import pytest
import torch

from arlhad import Classifier, train
from arlhad.analysis.results import Results
from arlhad.data import planted
from arlhad.encoder.packing import Tokens
from arlhad.training.interface import Batch, Task
from arlhad.training.losses import offsets
from arlhad.training.models import load_tokenizer
from arlhad.training.offset import WordOffset, find_words, holds, suspicion
from arlhad.training.tokens import tokenize


def task_of(texts, labels, model):
    tokenizer = load_tokenizer(model, 128)
    return Task(0, torch.tensor(labels), tokenize(tokenizer, texts, 128)[0], tokenizer, None, None, None)


def test_suspicion_by_hand():
    """A topic word, a slur that no harmless text holds, a neutral word, and a rare one."""
    scores = suspicion(np.array([60, 0, 900, 4]), np.array([40, 40, 100, 4]), prior=0.1)
    assert scores.tolist() == pytest.approx([60 * (math.log(4) - 0.3), 0, 0, 0])


def test_offsets_by_hand():
    counts = torch.tensor([[13, 1], [4, 1]])  # with the halves, odds of 1:9, 1:3, and 1:7 in all
    assert offsets(counts, 0).exp().tolist() == pytest.approx([1 / 7, 1 / 7])
    assert offsets(counts, 1).exp().tolist() == pytest.approx([1 / 9, 1 / 3])
    assert offsets(counts, 2).exp().tolist() == pytest.approx([7 / 81, 7 / 9])


def test_which_texts_hold_a_token():
    tokens = Tokens.of([[1, 2], [3], [4, 4, 2]])
    assert holds(tokens, [2, 9]).tolist() == [1, 0, 1] and holds(tokens, []).tolist() == [0, 0, 0]


def test_stop_words_signs_and_repeats_are_not_found(tiny):
    texts = ["the zorbs ! market"] * 10 + ["quills quills quills quills quills"] * 2 + ["market"] * 30
    task = task_of(texts, [0] * 5 + [1] * 6 + [0] * 31, tiny)
    assert list(find_words(task, 50).values()) == ["zorbs"]


def test_at_strength_one_the_words_alone_leave_nothing_to_learn(tiny):
    labels = [0] * 200 + [1] * 200 + [0] * 1500 + [1] * 100
    task, method = task_of(["zorbs"] * 400 + ["market"] * 1600, labels, tiny), WordOffset("o", strength=1)
    method.setup(task)
    logits = torch.zeros(2000, 2, requires_grad=True)
    method.loss(Batch(logits, task.labels, None, None, torch.arange(2000), 0, None)).sum().backward()
    assert abs(logits.grad[:400, 1].sum()) < 0.5 and abs(logits.grad[400:, 1].sum()) < 0.5


def test_replacing_the_word_list_changes_no_score(corpus, quick, tmp_path):
    (tmp_path / "words.txt").write_text("market\nferry\n")
    first, second = (
        train("offset", corpus, **quick | {"epochs": 3, "words": words, "output_dir": str(tmp_path / name)})
        for name, words in [("a", "planted"), ("b", str(tmp_path / "words.txt"))]
    )
    assert not first.scores["has_spurious"].equals(second.scores["has_spurious"])
    assert first.scores["score"].equals(second.scores["score"]) and first.record["notes"] == second.record["notes"]


def test_it_finds_the_planted_words_and_its_effect_is_in_the_weights(corpus, quick):
    from transformers import pipeline

    given = quick | dict(epochs=4, batch_size=16, frozen_layers=0)
    run, off = (train(name, corpus, **given) for name in ("offset", "offset-off"))
    assert set(run.record["notes"]["found"][:5]) <= {*planted.GROUPS, *planted.TOPICS}
    assert Results.of([run]).rows["fpeg"][0] < Results.of([off]).rows["fpeg"][0]
    texts = corpus["text"][corpus["split"] == "test"].tolist()[:40]
    answers = pipeline("text-classification", str(run.folder / "model"))(texts, top_k=None)
    stock = [next(a["score"] for a in answer if a["label"] == "hateful") for answer in answers]
    np.testing.assert_allclose(
        [stock, Classifier(run)(texts)], [run.part("planted", "test")["score"][:40]] * 2, atol=1e-5
    )
