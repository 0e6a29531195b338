"""The controls and the other papers' methods, against values worked by hand."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

from arlhad import train
from arlhad.analysis.results import Results
from arlhad.encoder.model import Encoder
from arlhad.encoder.packing import Tokens
from arlhad.training.interface import Batch, Method, Task
from arlhad.training.losses import attention_entropy
from arlhad.training.methods import choose
from arlhad.training.models import new_classifier
from arlhad.training.peers import Dfr, Ear, GroupDro, Jtt, Swap, TfIdf

LN2 = math.log(2)


def task(labels, has_spurious=None, first_pass=None):
    return Task(0, torch.tensor(labels), None, None, has_spurious, None, first_pass)


def undecided(labels):
    """A batch in which each text's cross-entropy is ln 2."""
    n = len(labels)
    return Batch(torch.zeros(n, 2), torch.tensor(labels), torch.ones(2), None, torch.arange(n), 0, None)


def test_jtt_weights_the_first_models_errors_of_both_kinds():
    method = Jtt("jtt", upweight=3)
    method.setup(task([0, 0, 1, 1], first_pass=lambda *_: torch.tensor([0.1, 0.6, 0.9, 0.4])))
    assert (method.loss(undecided([0, 0, 1, 1])) / LN2).tolist() == pytest.approx([0.5, 1.5, 0.5, 1.5])


def test_the_first_pass_is_a_real_training_on_the_training_split(corpus, quick):
    @dataclass
    class Notes(Method):
        def setup(self, task):
            task.notes["right"] = ((task.first_pass(Method("ce"), 3) >= 0.5) == task.labels).float().mean().item()

    majority = 1 - corpus["label"][corpus["split"] == "train"].mean()
    assert train(Notes("notes"), corpus, **quick | {"batch_size": 16}).record["notes"]["right"] > majority + 0.03


def test_group_dro_by_hand():
    """Three groups are present. With a step of 1 / ln 2, one whose mean loss is 2 ln 2 gets e times the weight."""
    labels, method = [0, 0, 0, 1], GroupDro("groupdro", step=1 / LN2)
    method.setup(task(labels, torch.tensor([False, False, True, True])))
    batch = undecided(labels)
    batch.logits[2, 1] = math.log(3)
    q = np.array([1, math.e, 0, 1]) / (2 + math.e)
    assert method.loss(batch).mean().item() == pytest.approx(LN2 * (q[0] + 2 * q[1] + q[3]))
    assert method.log_q.softmax(0).tolist() == pytest.approx(q)


def test_shuffling_keeps_the_weights_and_the_adversarys_loss():
    results = {}
    for name in ("arlhad", "arlhad-shuffled"):
        method = type(choose(name))(name)
        method.adversary = lambda tokens: (torch.linspace(-2, 2, 30)[:, None], None)
        results[name] = method.loss(undecided([0] * 30))
    (plain, adversary), (shuffled, same) = results.values()
    assert torch.equal(adversary, same) and torch.equal(shuffled.sort()[0], plain) and not torch.equal(shuffled, plain)


@pytest.mark.parametrize("micro_batch", [None, 2])
def test_attention_entropy_is_scipys_on_each_text_alone(micro_batch, tmp_path):
    from tiny import build_model

    model = new_classifier(build_model(tmp_path, dropout=0.0))
    tokens = Tokens.of([range(5, 8), range(5, 60), range(20, 25), range(9, 11)])
    ours = Encoder(model, micro_batch=micro_batch, from_attention=attention_entropy).train()(tokens)[2]
    expected = []
    for ids in tokens:
        layers = model(torch.tensor(ids[None]), output_attentions=True).attentions
        expected.append(sum(entropy(softmax(a[0].detach().mean(0), 1), axis=1).mean() for a in layers))
    assert ours.requires_grad and ours.tolist() == pytest.approx(expected, abs=1e-5)


def test_ear_rewards_entropy_by_hand():
    batch = undecided([0, 1])
    batch.counts, batch.attention = torch.tensor([3.0, 1.0]), torch.tensor([1.0, 2.0])
    assert Ear("ear", alpha=0.1).loss(batch).tolist() == pytest.approx([2 / 3 * LN2 - 0.1, 2 * LN2 - 0.2])


def test_swap_adds_each_text_that_names_a_group_with_another_name():
    rows = pd.DataFrame({"text": ["Women and women", "a blackbird", "the man"], "label": [1, 0, 0]})
    assert Swap("swap").prepare(rows).to_numpy().tolist()[3:] == [["Men and men", 1], ["the woman", 0]]


def test_dfr_fits_the_head_on_a_fifth_that_the_encoder_never_learnt_from(corpus, quick):
    class Checks(Dfr):
        def adjust(self, learner, task):
            super().adjust(learner, task)
            held = slice(0, self.kept)
            errors = learner.logits(task.tokens[held]).softmax(1)[:, 1] - task.labels[held]
            groups = 2 * task.labels[held] + task.has_spurious[held]
            task.notes["balance"] = sum(errors[groups == group].mean() for group in groups.unique())
            task.notes["unlearnt"] = int((self.loss(undecided([0] * 900)) == 0).sum())

    # At the optimum of a weighted logistic regression, the weighted errors sum to 0.
    notes = train(Checks("checks"), corpus, **quick | {"batch_size": 16}).record["notes"]
    assert notes == {"balance": pytest.approx(0, abs=0.01), "unlearnt": 180}


def test_tfidf_is_scikit_learns_and_stands_beside_the_encoders(corpus, quick):
    run = train("tfidf", corpus, **quick | {"evaluate_on": "appended"})
    rows = dict(iter(corpus.groupby("split")))
    fitted = TfIdf("tfidf").estimator().fit(rows["train"]["text"], rows["train"]["label"])
    expected = fitted.predict_proba(rows["test"]["text"])[:, 1]
    np.testing.assert_allclose(run.part("planted", "test")["score"], expected, atol=1e-6)
    other_encoder = quick | {"model": "never/read", "epochs": 7, "evaluate_on": "appended"}
    assert train("tfidf", corpus, **other_encoder).folder == run.folder and not run.has_model
    (study,) = Results.of([run, train("rw", corpus, **quick)]).studies()
    assert study.rows["label"].tolist() == ["rw", "tfidf"] and "tiny" in study.title
