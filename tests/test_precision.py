"""Scoring in bf16 and in eight bits."""

import numpy as np
import pytest
import torch

from arlhad import Classifier, InputError, train
from arlhad.scoring import precision

CHIP = torch.cpu.get_capabilities()
NEEDS = {"bf16": "avx512_bf16", "int8": "avx2"}
needs_avx2 = pytest.mark.skipif(not CHIP.get("avx2"), reason="needs AVX2")


def layer(weight):
    made = torch.nn.Linear(*weight.shape[::-1]).requires_grad_(False)
    made.weight.copy_(weight), made.bias.fill_(1)
    return made


@needs_avx2
def test_eight_bits_by_hand():
    sample = torch.tensor([[-127.0, 128.0], [0.0, 0.0], [128.0, -127.0]])  # centred already, with 0 at step 127
    coarse = precision.EightBits(layer(torch.tensor([[2.0, -2.0], [0.0, 0.5]])), sample + 10)
    x = torch.tensor([[[128.0, 3.4], [-0.6, -127.0], [0.0, 0.0]]])  # one step is 1: 3.4 is read as 3, and -0.6 as -1
    torch.testing.assert_close(coarse(x + 10), torch.tensor([[[251.0, 7.5], [253.0, -57.5], [1.0, 6.0]]]))


@needs_avx2
@pytest.mark.parametrize("seed", range(5))
def test_eight_bits_do_not_overflow_when_every_input_is_at_its_highest(seed):
    torch.manual_seed(seed)
    exact, x = layer(torch.randn(64, 96).sign() * torch.tensor([1.0, 1.0, 0.0, 1.0] * 24)), torch.ones(1, 40, 96)
    torch.testing.assert_close(precision.EightBits(exact, torch.randn(999, 96))(9 * x), exact(9 * x), atol=2, rtol=0.02)


@needs_avx2
def test_one_huge_input_does_not_drown_the_rest():
    torch.manual_seed(0)
    exact, (sample, x) = layer(torch.randn(64, 256)), torch.randn(2, 300, 256)
    sample[:, 7], x[:, 7] = 100 + 9 * sample[:, 7], 100 + 9 * x[:, 7]
    error = precision.EightBits(exact, sample)(x) - exact(x)
    assert error.std() < 0.02 * exact(x).std(0).mean()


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
