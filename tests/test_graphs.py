"""CUDA graphs, which need an Ampere or later card. `test_fast_path.py` has their shapes on a CPU."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import transformers
from test_fast_path import random_tokens, stock_logits
from tiny import build_model

from arlhad import InputError, Method, train
from arlhad.encoder import graphs
from arlhad.encoder.hardware import Hardware
from arlhad.encoder.model import Encoder
from arlhad.training.methods import Arlhad

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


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
    stock, hardware = transformers.AutoModelForSequenceClassification.from_config(config), Hardware.choose("cuda")
    encoder = Encoder(copy.deepcopy(stock), frozen).cuda().train()
    encoder.graphs = graphs.Graphs(encoder, hardware)
    for lengths in ([90, 40, 9], [20, 3, 5], [70, 60, 7], [100, 100, 99], [9, 9, 10], [90, 40, 9]):
        tokens, encoder.graphs.in_use = random_tokens(lengths), False
        with hardware.autocast():
            ours = encoder(tokens)[0]
        theirs = stock_logits(stock, tokens)
        torch.testing.assert_close(ours.cpu(), theirs, atol=0.03, rtol=0.03)
        found, expected = gradient(encoder.model, ours), gradient(stock, theirs)
        a, b = (torch.cat([each[name].flatten() for name in found]) for each in (found, expected))
        assert (a - b).norm() < 0.05 * b.norm() and (frozen or len(found) == len(expected))
    assert len(encoder.graphs.captured) == 3


@dataclass
class TwoPasses(Arlhad):
    def g(self, batch):
        return (self.adversary(batch.tokens)[0] + self.adversary(batch.tokens[::-1])[0].flip(0))[:, 0].sigmoid()


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("method", ["rw", "arlhad", "arlhad-turns", "offset", "jtt", TwoPasses("twice")], ids=str)
def test_without_dropout_a_run_ends_where_the_eager_one_does(method, precision, corpus, quick, tmp_path, capsys):
    quick |= {"model": str(build_model(tmp_path / "still", dropout=0.0)), "precision": precision, "learning_rate": 3e-4}
    replayed, eager = (
        train(method, corpus, **quick | {"cuda_graphs": on, "output_dir": tmp_path / str(on)}).scores["score"]
        for on in (True, False)
    )
    np.testing.assert_allclose(replayed, eager, atol=0.01)
    assert "differs" not in str(capsys.readouterr())


def test_each_replay_draws_new_dropout(tiny):
    hardware, tokens = Hardware.choose("cuda"), random_tokens([30, 20])
    encoder = Encoder(transformers.AutoModelForSequenceClassification.from_pretrained(tiny)).cuda().train()
    encoder.graphs, seen = graphs.Graphs(encoder, hardware), []
    for seed in (0, None, 0):
        encoder.graphs.in_use = False
        if seed is not None:
            torch.manual_seed(seed)
        with hardware.autocast():
            seen.append(encoder(tokens)[1].tolist())
    assert seen[0] == seen[2] != seen[1]


@pytest.mark.parametrize("change", ["hook", "freeze", "copy"])
def test_an_encoder_that_a_method_has_changed_runs_as_it_was_changed(change, tiny):
    hardware, tokens, calls = Hardware.choose("cuda"), random_tokens([30, 20]), []
    encoder = Encoder(transformers.AutoModelForSequenceClassification.from_pretrained(tiny)).cuda().train()
    encoder.graphs = graphs.Graphs(encoder, hardware)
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
    run = train("rw", corpus, **quick | {"precision": "bf16", "cuda_graphs": True})
    assert "goes on without them" in str(capsys.readouterr()) and run.scores["score"].notna().all()


def test_a_second_backward_is_refused(corpus, quick):
    class Twice(Method):
        def loss(self, batch):
            batch.logits.sum().backward(retain_graph=True)
            return batch.logits

    with pytest.raises(InputError, match="cuda_graphs"):
        train(Twice("twice"), corpus, **quick | {"precision": "bf16", "cuda_graphs": True})
