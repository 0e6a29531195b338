"""The fast path against the stock model."""

import copy

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from arlhad.encoder import attention, packing
from arlhad.encoder.graphs import OfTensors, filled
from arlhad.encoder.hardware import Hardware
from arlhad.encoder.model import Encoder
from arlhad.encoder.packing import Layout, Tokens
from arlhad.training.models import new_classifier
from arlhad.training.scorer import score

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


def assert_stock(encoder, stock, tokens, atol=1e-5):
    ours, theirs = encoder(tokens)[0], stock_logits(stock.eval(), tokens)
    torch.testing.assert_close(ours, theirs, atol=atol, rtol=0)
    trained = gradients(encoder.model, ours)
    torch.testing.assert_close(
        trained, {k: g for k, g in gradients(stock, theirs).items() if k in trained}, atol=atol, rtol=0
    )
    return set(trained)


@pytest.fixture(scope="module")
def model(tiny):
    return new_classifier(tiny)


def fast(model, **options):
    return Encoder(copy.deepcopy(model), **options)


@pytest.fixture
def nothing_drops(monkeypatch):
    monkeypatch.setattr(Layout, "noise", lambda self, p, size, skip: torch.ones(size))


@quickly
@given(LENGTHS)
def test_logits_and_gradients_are_the_stock_models(model, lengths):
    assert len(assert_stock(fast(model).eval(), model, random_tokens(lengths))) == len(list(model.parameters()))


def test_the_attention_used_in_training_is_the_stock_one_when_nothing_drops(model, nothing_drops):
    assert_stock(fast(model).train(), model, random_tokens([90, 3, 40, 41, 7, 7, 15] * 3))


def text_by_text(query, key, value, query_edges, key_edges, longest_query, longest_key, p, causal, debug):
    """What FlashAttention's operator computes, after the checks that it makes."""
    assert query_edges.dtype == key_edges.dtype == torch.int32 and not (p or causal or debug)
    asking, asked = query_edges.diff().tolist(), key_edges.diff().tolist()
    assert max(asking) <= longest_query and max(asked) <= longest_key
    texts = zip(query.split(asking), key.split(asked), value.split(asked), strict=True)
    attend = torch.nn.functional.scaled_dot_product_attention
    return [torch.cat([attend(*(x.transpose(0, 1) for x in text)).transpose(0, 1) for text in texts])]


@pytest.mark.parametrize("lengths", [[90, 3, 40, 1, 7, 7], [1, 1]])
def test_the_call_to_flash_attention_describes_the_batch(model, lengths, monkeypatch):
    monkeypatch.setattr(attention, "has_flash", lambda *_: True)
    monkeypatch.setattr(packing, "budget", int)  # as on a GPU, with no spare rows
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", text_by_text)
    assert_stock(fast(model).eval(), model, random_tokens(lengths))


def test_a_graphs_step_takes_tensors_alone_and_fillers_change_nothing(model, monkeypatch):
    monkeypatch.setattr(attention, "has_flash", lambda *_: True)
    monkeypatch.setattr(torch.ops.aten, "_flash_attention_forward", text_by_text)
    captured, replayed = (Layout(filled(random_tokens(lengths)), CPU) for lengths in ([90, 40, 9], [70, 60, 7]))
    assert (captured.size, len(captured.batch)) == (replayed.size, len(replayed.batch))
    logits, _ = OfTensors(fast(model).eval(), captured)(replayed.ids, replayed.positions, replayed.edges)
    torch.testing.assert_close(logits[:3], stock_logits(model.eval(), random_tokens([70, 60, 7])), atol=1e-5, rtol=0)
    assert len({len(filled(random_tokens([n] * 64)).ids) for n in range(18, 30)}) <= 4


def test_torchs_own_operator_takes_that_call_and_has_a_gradient():
    layout = Layout(random_tokens([5, 3]), CPU)
    layout.device, layout.edges = torch.device("meta"), layout.edges.to("meta")
    for rows in (8, 2):
        query, key = (torch.empty(n, 2, 16, device="meta", dtype=torch.bfloat16).requires_grad_() for n in (rows, 8))
        output = attention.flash(query, key, key, layout, 0.1, None)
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
        ours, theirs = fast(model).train()(tokens)[0], stock_logits(model.train(), tokens)
    torch.testing.assert_close(ours.std(0), theirs.std(0), rtol=0.06, atol=0)
    torch.testing.assert_close(ours.mean(0), theirs.mean(0), atol=0.1 * theirs.std(0).max().item(), rtol=0)


def test_dropout_noise_has_the_right_rate_and_mean():
    noise = Layout(random_tokens([1]), CPU, seed=1).noise(0.1, 10**6, 0)
    assert (noise == 0).float().mean() == pytest.approx(0.1, abs=1e-3)
    assert noise.mean() == pytest.approx(1, abs=1e-3)


@quickly
@given(LENGTHS)
def test_a_score_does_not_depend_on_the_batch(model, lengths):
    tokens, encoder = random_tokens(lengths), fast(model)
    alone = [score(encoder, tokens[i : i + 1])[0] for i in range(len(tokens))]
    np.testing.assert_allclose(score(encoder, tokens), alone, atol=1e-5)


@quickly
@given(LENGTHS, st.integers(1, 7))
def test_splitting_a_batch_changes_nothing_even_with_dropout(model, lengths, size):
    results = []
    for micro_batch in (None, size):
        torch.manual_seed(0)
        logits, _ = (encoder := fast(model, micro_batch=micro_batch)).train()(random_tokens(lengths))
        results.append((logits, gradients(encoder, logits)))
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


def test_frozen_layers_get_no_gradient_and_their_kept_states_are_right(model, nothing_drops):
    encoder, tokens = fast(model, frozen_layers=1).train(), random_tokens([30, 4, 11, 4])
    encoder.keep_frozen_states(tokens[:2])
    trained = assert_stock(encoder, model, tokens)
    assert len(encoder.frozen_states) == 2 and any("layer.1" in name for name in trained)
    assert not any("embeddings" in name or "layer.0" in name for name in trained)


def test_bf16_stays_near_fp32(model):
    tokens, encoder = random_tokens([50, 9, 3]), fast(model).train()
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16):
        half, _ = encoder(tokens)
    assert all(g.isfinite().all() for g in gradients(encoder, half).values())
    torch.manual_seed(0)
    torch.testing.assert_close(half, encoder(tokens)[0], atol=0.05, rtol=0)


@pytest.mark.parametrize("frozen", [0, 1])
@pytest.mark.parametrize(
    ("kind", "more"),
    [("roberta", {}), ("xlm-roberta", {}), ("distilbert", {}), ("mpnet", {}), ("modernbert", {"local_attention": 8}),
     ("modernbert", {"local_attention": 8, "num_hidden_layers": 4, "classifier_pooling": "mean"})],
)  # fmt: skip
def test_other_architectures_give_the_stock_result(kind, more, frozen, nothing_drops):
    sizes = dict(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64) | more
    config = transformers.AutoConfig.for_model(kind, vocab_size=100, pad_token_id=1, initializer_range=0.1, **sizes)
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    encoder = fast(model, frozen_layers=frozen, micro_batch=4)
    assert encoder.fast == (kind != "mpnet")
    assert_stock(encoder.train(encoder.fast), model, random_tokens([100, 3, 17, 4, 4, 9]), atol=1e-4)
