"""The fast path against the stock model."""

import copy

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from arlhad.training import packed
from arlhad.training.encoder import Encoder
from arlhad.training.hardware import Hardware
from arlhad.training.models import new_classifier
from arlhad.training.packed import Layout
from arlhad.training.tokens import Tokens
from arlhad.training.trainer import score

CPU = torch.device("cpu")
LENGTHS = st.lists(st.integers(1, 120), min_size=1, max_size=24)
quickly = settings(max_examples=12, deadline=None, derandomize=True)


def random_tokens(lengths):
    draw = np.random.default_rng(sum(lengths))
    return Tokens.of([draw.integers(5, 100, n) for n in lengths])


def stock_logits(model, tokens):
    rows = [torch.tensor(text, dtype=torch.long) for text in tokens]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=model.config.pad_token_id)
    return model(input_ids=ids, attention_mask=(ids != model.config.pad_token_id).long()).logits


def gradients(model, logits):
    model.zero_grad()
    torch.nn.functional.cross_entropy(logits, torch.arange(len(logits)) % 2).backward()
    return {name: weight.grad.clone() for name, weight in model.named_parameters() if weight.grad is not None}


@pytest.fixture(scope="module")
def model(tiny):
    return new_classifier(tiny)


@quickly
@given(LENGTHS)
def test_logits_and_gradients_are_the_stock_models(model, lengths):
    tokens = random_tokens(lengths)
    ours, theirs = Encoder(model).eval()(tokens)[0], stock_logits(model, tokens)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    torch.testing.assert_close(gradients(model, ours), gradients(model, theirs), atol=1e-5, rtol=0)


def test_the_attention_used_in_training_is_the_stock_one_when_nothing_drops(model, monkeypatch):
    monkeypatch.setattr(Layout, "noise", lambda self, p, size, skip: torch.ones(size))
    tokens = random_tokens([90, 3, 40, 41, 7, 7, 15] * 3)
    ours = Encoder(model).train()(tokens)[0]
    theirs = stock_logits(model.eval(), tokens)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    torch.testing.assert_close(gradients(model, ours), gradients(model, theirs), atol=1e-5, rtol=0)


def text_by_text(query, key, value, query_edges, key_edges, longest_query, longest_key, p, causal, debug):
    """What FlashAttention's operator computes, after the checks that it makes."""
    assert query_edges.dtype == key_edges.dtype == torch.int32 and not (p or causal or debug)
    asking, asked = query_edges.diff().tolist(), key_edges.diff().tolist()
    assert (max(asking), max(asked)) == (longest_query, longest_key)
    texts = zip(query.split(asking), key.split(asked), value.split(asked), strict=True)
    attend = torch.nn.functional.scaled_dot_product_attention
    return [torch.cat([attend(*(x.transpose(0, 1) for x in text)).transpose(0, 1) for text in texts])]


@pytest.mark.parametrize("lengths", [[90, 3, 40, 1, 7, 7], [1, 1]])
def test_the_call_to_flash_attention_describes_the_batch(model, lengths, monkeypatch):
    monkeypatch.setattr(packed, "has_flash", lambda *_: True)
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", text_by_text)
    tokens = random_tokens(lengths)
    ours, theirs = Encoder(model).eval()(tokens)[0], stock_logits(model, tokens)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    torch.testing.assert_close(gradients(model, ours), gradients(model, theirs), atol=1e-5, rtol=0)


def test_torchs_own_operator_takes_that_call_and_has_a_gradient():
    layout = Layout(np.array([5, 3]), torch.device("cpu"))
    layout.device, layout.edges = torch.device("meta"), layout.edges.to("meta")
    for rows in (8, 2):
        query, key = (
            torch.empty(n, 2, 16, device="meta", dtype=torch.bfloat16).requires_grad_() for n in (rows, 8)
        )
        output = packed.flash(query, key, key, layout, 0.1)
        assert output.shape == query.shape and "FlashAttention" in output.grad_fn.name()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu_half_precision_stays_near_the_cpus_result(model):
    tokens, on_gpu = random_tokens([90, 3, 40, 1, 7, 7]), copy.deepcopy(model).cuda()
    with Hardware.choose("cuda").autocast():
        ours = Encoder(on_gpu).eval()(tokens)[0].cpu()
    theirs = stock_logits(model.eval(), tokens)
    near = {"atol": 0.05, "rtol": 0.05, "check_device": False}
    torch.testing.assert_close((ours, gradients(on_gpu, ours)), (theirs, gradients(model, theirs)), **near)


def test_dropout_spreads_the_logits_as_the_stock_models_does(model):
    tokens = Tokens.of([list(range(5, 17))] * 3000)
    torch.manual_seed(0)
    with torch.no_grad():
        ours, theirs = Encoder(model).train()(tokens)[0], stock_logits(model.train(), tokens)
    torch.testing.assert_close(ours.std(0), theirs.std(0), rtol=0.06, atol=0)
    torch.testing.assert_close(ours.mean(0), theirs.mean(0), atol=0.1 * theirs.std(0).max().item(), rtol=0)


def test_dropout_noise_has_the_right_rate_and_mean():
    noise = Layout(np.array([1]), CPU, seed=1).noise(0.1, 10**6, 0)
    assert (noise == 0).float().mean() == pytest.approx(0.1, abs=1e-3)
    assert noise.mean() == pytest.approx(1, abs=1e-3)


@quickly
@given(LENGTHS)
def test_a_score_does_not_depend_on_the_batch(model, lengths):
    tokens, encoder = random_tokens(lengths), Encoder(model)
    alone = [score(encoder, tokens[i : i + 1])[0] for i in range(len(tokens))]
    np.testing.assert_allclose(score(encoder, tokens), alone, atol=1e-5)


@quickly
@given(LENGTHS, st.integers(1, 7))
def test_splitting_a_batch_changes_nothing_even_with_dropout(model, lengths, size):
    results = []
    for micro_batch in (None, size):
        torch.manual_seed(0)
        logits, _ = Encoder(model, micro_batch=micro_batch).train()(random_tokens(lengths))
        results.append((logits, gradients(model, logits)))
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)


def test_training_only_the_seen_words_ends_on_the_same_weights(model):
    batches = [random_tokens([4, 9, 2]), random_tokens([5, 6]), random_tokens([4, 9, 2])]
    ends = []
    for vocabulary in (None, np.unique(np.concatenate([batch.ids for batch in batches]))):
        encoder = Encoder(copy.deepcopy(model), vocabulary=vocabulary).eval()
        optimizer = torch.optim.Adam([w for w in encoder.parameters() if w.requires_grad], 1e-3)
        for batch in batches:
            optimizer.zero_grad()
            encoder(batch)[0].square().sum().backward()
            optimizer.step()
        ends.append((score(encoder, random_tokens([60, 50])), encoder.stock_model().state_dict()))
    torch.testing.assert_close(*ends, atol=1e-6, rtol=0)


def test_frozen_layers_get_no_gradient_and_their_kept_states_are_right(model):
    frozen, tokens = copy.deepcopy(model), random_tokens([30, 4, 11, 4])
    encoder = Encoder(frozen, frozen_layers=1).train()
    trained = gradients(frozen, encoder(tokens[:2])[0])
    assert len(encoder.frozen_states) == 2
    assert not any("embeddings" in name or "layer.0" in name for name in trained)
    assert any("layer.1" in name for name in trained)
    torch.testing.assert_close(
        encoder.eval()(tokens)[0], stock_logits(model.eval(), tokens), atol=1e-5, rtol=0
    )


def test_bf16_stays_near_fp32(model):
    tokens, encoder = random_tokens([50, 9, 3]), Encoder(model).train()
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16):
        half, _ = encoder(tokens)
    assert all(g.isfinite().all() for g in gradients(model, half).values())
    torch.manual_seed(0)
    torch.testing.assert_close(half, encoder(tokens)[0], atol=0.05, rtol=0)


@pytest.mark.parametrize("kind", ["roberta", "distilbert", "modernbert"])
def test_other_architectures_take_the_stock_path(kind):
    sizes = dict(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=100, pad_token_id=1, initializer_range=0.2, **sizes
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    tokens = random_tokens([100, 3, 17, 4, 4, 9])
    encoder = Encoder(model, frozen_layers=1, micro_batch=2).eval()
    ours, theirs = encoder(tokens)[0], stock_logits(model, tokens)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    torch.testing.assert_close(gradients(model, ours), gradients(model, theirs), atol=1e-4, rtol=0)
