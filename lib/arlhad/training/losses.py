"""The papers' losses. `logits` is [n, 2], `labels` [n], `counts` [2] the training texts of each class."""

import torch.nn.functional as F
from torch import Tensor


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """L_i = -log softmax(f_i)[y_i], for each example."""
    return F.cross_entropy(logits, labels, reduction="none")


def balanced_weights(counts: Tensor) -> Tensor:
    """w_y = n / (2 n_y), for each class. Over the training set they average 1."""
    return counts.sum() / (2 * counts)


def margins(counts: Tensor, margin: float = 0.5) -> Tensor:
    """Δ_y = C / n_y^¼, for each class, with C such that the rarer class has `margin`."""
    return margin * (counts.min() / counts) ** 0.25


def ldam(logits: Tensor, labels: Tensor, deltas: Tensor, scale: float = 1.0) -> Tensor:
    """L_i = -log(e^(f_y - Δ_y) / (e^(f_y - Δ_y) + e^(f_(1-y)))), with each exponent times `scale`."""
    return cross_entropy(scale * (logits - F.one_hot(labels, 2) * deltas), labels)


def adversary_weights(g: Tensor, floor: float = 1e-4) -> Tensor:
    """λ_i = 1 + n · g_i / Σ g, for `g` [n] in [0, 1]. They average 2 while the mean of g is above `floor`."""
    return 1 + g / g.mean().clamp(min=floor)


def offsets(counts: Tensor, strength: float = 1.0) -> Tensor:
    """b_g = b + strength · (ln(n_g1 / n_g0) - b), where b = ln(n_1 / n_0), for `counts` [groups, 2] by class.

    Half a text is added to each count, so that an empty one has a logarithm.
    """
    each, overall = ((n + 0.5).log().diff()[..., 0] for n in (counts, counts.sum(0)))
    return overall + strength * (each - overall)


def attention_entropy(attention: Tensor, mask: Tensor) -> Tensor:
    """Σ_layers mean_i H(softmax_j(mean_heads a_ij)), for each text, over the tokens i and j in `mask` [n, tokens].

    `attention` [n, layers, heads, tokens, tokens] holds probabilities already. EAR takes the softmax again.
    """
    log_p = attention.float().mean(2).masked_fill(~mask[:, None, None], -1e4).log_softmax(-1)
    entropy = -(log_p.exp() * log_p).sum((1, 3))
    return (entropy * mask).sum(1) / mask.sum(1)
