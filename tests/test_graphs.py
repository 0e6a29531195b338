"""CUDA graphs, on an Ampere or later card. With none, `taped.py` stands in for it, with no dropout."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import taped
import torch
import transformers
from test_fast_path import random_tokens, stock_logits
from tiny import build_model

from arlhad import InputError, Method, train
from arlhad.encoder import graphs
from arlhad.encoder.hardware import Hardware
from arlhad.encoder.model import Encoder
from arlhad.training.methods import Arlhad
from arlhad.training.models import new_classifier

CARD = torch.cuda.is_available()
DEVICE, PRECISIONS = ("cuda", ["bf16", "fp16"]) if CARD else ("cpu", ["fp32"])


@pytest.fixture(autouse=True)
def card(monkeypatch):
    if not CARD:
        taped.install(monkeypatch)


@pytest.fixture
def quick(quick, tmp_path):
    still = str(build_model(tmp_path / "still", dropout=0.0))
    return quick | {"model": still, "precision": PRECISIONS[0], "learning_rate": 3e-4, "cuda_graphs": True}


def with_graphs(model, frozen=0):
    encoder, hardware = Encoder(model, frozen).to(DEVICE).train(), Hardware.choose(DEVICE, PRECISIONS[0])
    encoder.graphs = graphs.Graphs(encoder, hardware)
    return encoder, hardware


def gradient(model, logits):
    model.zero_grad()
    torch.nn.functional.cross_entropy(logits, torch.arange(len(logits), device=logits.device) % 2).backward()
    return {name: weight.grad.cpu() for name, weight in model.named_parameters() if weight.grad is not None}


@pytest.mark.parametrize("frozen", [0, 1])
@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "distilbert", "modernbert"])
def test_replays_in_any_order_give_the_stock_models_logits_and_gradients(kind, frozen):
    sizes = dict(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64, local_attention=8)
    config = transformers.AutoConfig.for_model(kind, vocab_size=100, pad_token_id=1, initializer_range=0.1, **sizes)
    config.update({name: 0.0 for name, value in config.to_dict().items() if "dropout" in name and value})
    torch.manual_seed(0)
    stock = transformers.AutoModelForSequenceClassification.from_config(config)
    encoder, hardware = with_graphs(copy.deepcopy(stock), frozen)
    for lengths in ([90, 40, 9], [20, 3, 5], [70, 60, 7], [100, 100, 99], [9, 9, 10], [90, 40, 9]):
        tokens, encoder.graphs.in_use = random_tokens(lengths), False
        with hardware.autocast():
            ours = encoder(tokens)[0]
        theirs = stock_logits(stock, tokens)
        torch.testing.assert_close(ours.cpu(), theirs, atol=0.03, rtol=0.03)
        found, expected = gradient(encoder.model, ours), gradient(stock, theirs)
        a, b = (torch.cat([each[name].flatten() for name in found]) for each in (found, expected))
        assert (a - b).norm() < (0.05 if CARD else 1e-4) * b.norm() and (frozen or len(found) == len(expected))
    assert len(encoder.graphs.captured) == 3


@dataclass
class TwoPasses(Arlhad):
    def g(self, batch):
        return (self.adversary(batch.tokens)[0] + self.adversary(batch.tokens[::-1])[0].flip(0))[:, 0].sigmoid()


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("method", ["rw", "arlhad", "arlhad-turns", "offset", "jtt", TwoPasses("twice")], ids=str)
def test_without_dropout_a_run_ends_where_the_eager_one_does(method, precision, corpus, quick, tmp_path, capsys):
    corpus, quick = corpus[:: 1 if CARD else 3], quick | {"precision": precision, "batch_size": 16}
    replayed, eager = (
        train(method, corpus, **quick | {"cuda_graphs": on, "output_dir": tmp_path / str(on)}).scores["score"]
        for on in (True, False)
    )
    np.testing.assert_allclose(replayed, eager, atol=0.01 if CARD else 1e-4)
    assert "differs" not in str(capsys.readouterr())


@pytest.mark.skipif(not CARD, reason="needs a GPU")
def test_each_replay_draws_new_dropout(tiny):
    (encoder, hardware), tokens, seen = with_graphs(new_classifier(tiny)), random_tokens([30, 20]), []
    for seed in (0, None, 0):
        encoder.graphs.in_use = False
        if seed is not None:
            torch.manual_seed(seed)
        with hardware.autocast():
            seen.append(encoder(tokens)[1].tolist())
    assert seen[0] == seen[2] != seen[1]


@pytest.mark.parametrize("change", ["hook", "freeze", "copy"])
def test_an_encoder_that_a_method_has_changed_runs_as_it_was_changed(change, quick):
    (encoder, hardware), tokens, calls = with_graphs(new_classifier(Path(quick["model"]))), random_tokens([30, 20]), []
    with hardware.autocast():
        encoder(tokens)
    encoder.graphs.in_use = False
    if change == "hook":
        encoder.head.register_forward_hook(lambda *_: calls.append(1))
    elif change == "freeze":
        encoder.head.requires_grad_(False)
    else:
        encoder = copy.deepcopy(encoder)
    with hardware.autocast():
        logits = encoder(tokens)[0]
    logits.sum().backward()
    assert len(calls) == (change == "hook") and (encoder.head.weight.grad is None) == (change == "freeze")


def test_a_wrong_graph_is_not_used(corpus, quick, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda _: None)
    monkeypatch.setattr(torch, "empty_like", torch.zeros_like)  # so that no chance leaves the right values there
    run = train("rw", corpus, **quick)
    assert "goes on without them" in str(capsys.readouterr()) and run.scores["score"].notna().all()


def test_a_second_backward_is_refused(corpus, quick):
    class Twice(Method):
        def loss(self, batch):
            batch.logits.sum().backward(retain_graph=True)
            return batch.logits

    with pytest.raises(InputError, match="cuda_graphs"):
        train(Twice("twice"), corpus, **quick)
