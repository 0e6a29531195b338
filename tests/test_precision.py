"""Scoring in bf16 and in eight bits."""

import numpy as np
import pytest
import torch

from arlhad import Classifier, InputError, train
from arlhad.scoring import precision

CHIP = torch.cpu.get_capabilities()
NEEDS = {"bf16": "avx512_bf16", "int8": "avx2"}


@pytest.mark.skipif(not CHIP.get("avx2"), reason="needs AVX2")
def test_eight_bits_by_hand():
    weight, bias = torch.tensor([[2.0, -2.0], [0.0, 0.5]]), torch.tensor([1.0, 0.0])
    x = torch.tensor([[[127.0, 3.4], [-0.6, -127.0], [0.0, 0.0]]])  # one step is 1: 3.4 is read as 3, and -0.6 as -1
    expected = torch.tensor([[[249.0, 1.5], [253.0, -63.5], [1.0, 0.0]]])
    torch.testing.assert_close(precision._eight_bits(*precision._packed(weight), bias, x), expected)


@pytest.mark.parametrize("name", NEEDS)
def test_the_scores_move_a_little_and_are_not_stored_as_the_runs(name, corpus, quick):
    run, texts = train("rw", corpus, **quick), corpus["text"][:200]
    if not CHIP.get(NEEDS[name]):
        with pytest.raises(InputError, match=name):
            Classifier(run, "cpu", precision=name)
        return
    exact, coarse = Classifier(run)(texts), Classifier(run, "cpu", precision=name)
    assert 0 < np.abs(coarse(texts) - exact).max() < 0.02
    with pytest.raises(InputError, match="fp32"):
        coarse.evaluate("planted")
    with pytest.raises(InputError, match="Unknown precision 'int4'"):
        Classifier(run, precision="int4")
