"""Other papers' answers to spurious words. `08_peers` writes these same classes out, and explains them."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from arlhad.training.interface import Batch, Classical, Method, Task
from arlhad.training.losses import attention_entropy, balanced_weights, cross_entropy


@dataclass
class Jtt(Method):
    """Just Train Twice (Liu et al., 2021), with weights in place of copies of the first model's errors."""

    upweight: float = 6.0
    first_epochs: int = 1

    def setup(self, task: Task) -> None:
        wrong = (task.first_pass(Method("ce"), self.first_epochs) >= 0.5) != task.labels.bool()
        weights = torch.where(wrong, float(self.upweight), 1.0)
        self.weights = weights / weights.mean()

    def loss(self, batch: Batch) -> Tensor:
        return self.weights[batch.indices] * cross_entropy(batch.logits, batch.labels)


@dataclass
class GroupDro(Method):
    """GroupDRO (Sagawa et al., 2020) over class and spurious words, with weights in place of balanced sampling."""

    step: float = 0.01
    reads_word_list = True

    def setup(self, task: Task) -> None:
        assert task.has_spurious is not None
        self.groups = 2 * task.labels + task.has_spurious
        self.shares = torch.bincount(self.groups, minlength=4) / len(self.groups)
        self.log_q = torch.where(self.shares > 0, 0.0, -torch.inf)

    def loss(self, batch: Batch) -> Tensor:
        groups = self.groups[batch.indices]
        loss = cross_entropy(batch.logits, batch.labels) / self.shares[groups]
        self.log_q.index_add_(0, groups, self.step * loss.detach() / len(loss))
        return self.log_q.softmax(0)[groups] * loss


@dataclass
class Ear(Method):
    """Entropy-based attention regularisation (Attanasio et al., 2022), with class weights."""

    alpha: float = 0.01
    from_attention = staticmethod(attention_entropy)

    def loss(self, batch: Batch) -> Tensor:
        assert batch.attention is not None
        loss = balanced_weights(batch.counts)[batch.labels] * cross_entropy(batch.logits, batch.labels)
        return loss - self.alpha * batch.attention


@dataclass
class TfIdf(Classical):
    """Logistic regression on the TF-IDF of words and pairs of words, with class weights."""

    c: float = 3.0

    def estimator(self) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        return make_pipeline(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
            LogisticRegression(C=self.c, class_weight="balanced", max_iter=1000),
        )
