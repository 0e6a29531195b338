"""Masked-LM retraining against the stock model, and its folder."""

import copy
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file

from arlhad import InputError, retrain, train
from arlhad.config import RetrainSettings
from arlhad.data.unlabelled import stream_texts
from arlhad.encoder.hardware import Hardware
from arlhad.encoder.unpadded import unpad
from arlhad.retraining import _tokenized, read_retraining
from arlhad.training.masked_lm import IGNORED, Retrainer, mask, masked_loss
from arlhad.training.models import load_tokenizer, masked_lm
from arlhad.training.tokens import tokenize


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return load_tokenizer(tiny, 128)


@pytest.fixture(scope="module")
def tokens(tokenizer, corpus):
    texts = [" ".join(corpus["text"][i : i + 1 + i % 7]) for i in range(1000)]
    return tokenize(tokenizer, texts, 128)[0]


@pytest.fixture
def small(quick):
    return quick | {"texts": "planted", "batch_size": 32, "max_length": 64}


def stock_loss(model, batch):
    def pad(values, filler):
        rows = torch.tensor(values).split(batch.tokens.lengths.tolist())
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=filler)

    ids = batch.tokens.ids
    return model(
        input_ids=pad(ids, 0), attention_mask=pad(np.ones_like(ids), 0), labels=pad(batch.labels, IGNORED)
    ).loss


def test_masks_follow_the_recipe(tokens, tokenizer):
    batch = mask(tokens, tokenizer, np.random.default_rng(0))
    original = tokens[np.argsort(-tokens.lengths, kind="stable")].ids
    picked, ordinary = batch.labels != IGNORED, ~np.isin(original, tokenizer.all_special_ids)
    assert not (picked & ~ordinary).any()
    assert picked.sum() / ordinary.sum() == pytest.approx(0.15, abs=0.01)
    assert (batch.labels[picked] == original[picked]).all()
    assert (batch.tokens.ids[~picked] == original[~picked]).all()
    assert (batch.tokens.ids[picked] == tokenizer.mask_token_id).mean() == pytest.approx(0.8, abs=0.02)
    assert (batch.tokens.ids[picked] == original[picked]).mean() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_loss_and_gradients_are_the_stock_models(kind, tiny, tokens, tokenizer):
    config = transformers.DistilBertConfig(vocab_size=len(tokenizer), dim=32, n_layers=1, n_heads=2, hidden_dim=64)
    model = (masked_lm(tiny) if kind == "bert" else transformers.DistilBertForMaskedLM(config)).eval()
    batch, results = mask(tokens[:40], tokenizer, np.random.default_rng(1)), []
    unpad(ours := copy.deepcopy(model))
    for compute, each in [(masked_loss, ours), (stock_loss, model)]:
        (loss := compute(each, batch)).backward()
        results.append((loss, {name: weight.grad for name, weight in each.named_parameters()}))
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)


def test_steps_are_those_of_the_stock_recipe(tiny, tokens, tokenizer):
    """AdamW without decay, clipping at 1 and transformers' linear schedule."""
    settings = RetrainSettings(learning_rate=1e-3, max_steps=4)
    ours, theirs = masked_lm(tiny).eval(), masked_lm(tiny).eval()
    retrainer = Retrainer(ours, tokenizer, tokens, settings, Hardware.choose("cpu", "fp32"))
    optimizer = torch.optim.AdamW(theirs.parameters(), 1e-3, weight_decay=0)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, 4)
    for step in range(4):
        rows = np.arange(8) + 8 * step
        retrainer.step(rows, step)
        draw = np.random.default_rng([0, 1, step])
        draw.integers(2**62)
        stock_loss(theirs, mask(tokens[rows], tokenizer, draw)).backward()
        assert torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0) > 1
        optimizer.step(), schedule.step(), optimizer.zero_grad()
    for (name, a), b in zip(ours.named_parameters(), theirs.parameters(), strict=True):
        if "key.bias" not in name:  # its gradient is rounding noise, which Adam magnifies
            torch.testing.assert_close(a, b, atol=2e-5, rtol=0)


def test_the_folder_is_a_standard_model_with_the_original_pooler(small, tiny, corpus, quick, capsys):
    folder = retrain(**small)
    perplexity = read_retraining(folder)["perplexity"]
    assert perplexity["after"] < perplexity["before"] / 2
    before, after = (transformers.AutoModel.from_pretrained(path) for path in (tiny, folder))
    torch.testing.assert_close(before.pooler.state_dict(), after.pooler.state_dict(), atol=0, rtol=0)
    assert not torch.equal(before.encoder.layer[0].output.dense.weight, after.encoder.layer[0].output.dense.weight)
    assert len(transformers.pipeline("fill-mask", str(folder))("the [MASK] at the market")) == 5
    assert retrain(**small) == folder and "Already retrained" in capsys.readouterr().out
    assert [path.name for path in folder.parent.iterdir() if path.name != ".locks"] == [folder.name]
    train("arlhad", corpus, **quick | {"model": str(folder)})
    assert "no pooler" not in capsys.readouterr().out


def test_a_model_with_no_head_is_refused(small, tiny, tmp_path):
    shutil.copytree(tiny, tmp_path / "bare")
    transformers.AutoModel.from_pretrained(tiny).save_pretrained(tmp_path / "bare")
    with pytest.raises(InputError, match="no masked-LM head"):
        retrain(**small | {"model": str(tmp_path / "bare")})


def test_a_killed_retraining_resumes_to_the_same_weights(small, tmp_path, capsys):
    options = small | {"epochs": 6, "checkpoint_every": 25}
    alone = retrain(**options | {"output_dir": str(tmp_path / "alone")})
    child = subprocess.Popen([sys.executable, "-c", f"import arlhad; arlhad.retrain(**{options!r})"])
    while not list(Path(options["output_dir"]).glob("retrained/.work*/checkpoint.pt")):
        assert child.poll() is None
        time.sleep(0.02)
    time.sleep(0.2)
    child.kill()
    child.wait()
    resumed = retrain(**options)
    assert "Resuming from step" in capsys.readouterr().out
    torch.testing.assert_close(*(load_file(f / "model.safetensors") for f in (alone, resumed)), atol=0, rtol=0)
    assert read_retraining(alone)["history"] == read_retraining(resumed)["history"]


def test_no_text_is_both_trained_on_and_held_out(tmp_path, corpus, tokenizer):
    (tmp_path / "posts.txt").write_text("\n".join(corpus["text"].tolist() * 2))
    sides = _tokenized(RetrainSettings(texts=str(tmp_path / "posts.txt")), tokenizer, tmp_path / "tokens")
    trained, held = ({text.tobytes() for text in side} for side in sides)
    assert not trained & held and len(trained | held) == len(corpus)
    assert len(held) == pytest.approx(0.05 * len(corpus), rel=0.3)


@pytest.mark.parametrize("form", ["txt", "csv", "dataset"])
def test_texts_come_from_any_source(form, tmp_path):
    texts, path = ['one, "two"', "three\u2028four"], tmp_path / f"posts.{form}"
    if form == "txt":
        path.write_text("\n\n".join(texts), encoding="utf-8")
    elif form == "csv":
        pd.DataFrame({"n": [1, 2], "Body": texts}).to_csv(path, index=False)
    else:
        import datasets

        datasets.Dataset.from_dict({"text": texts}).save_to_disk(path)
    assert sum(stream_texts(RetrainSettings(texts=str(path))), []) == texts


def test_too_few_texts_are_refused(small, tmp_path):
    (tmp_path / "one.txt").write_text("the market\n")
    with pytest.raises(InputError, match="too few texts"):
        retrain(**small | {"texts": str(tmp_path / "one.txt")})
