"""Other papers' answers to spurious words. `08_peers` writes these same classes out, and explains them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from arlhad.data.identities import swapped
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
class Dfr(Method):
    """Deep feature reweighting (Kirichenko et al., 2023): the last layer is fitted again, on balanced groups."""

    reads_word_list = True

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.sample(frac=1)

    def setup(self, task: Task) -> None:
        self.kept = len(task.labels) // 5  # the encoder learns nothing from these first rows

    def loss(self, batch: Batch) -> Tensor:
        loss = balanced_weights(batch.counts)[batch.labels] * cross_entropy(batch.logits, batch.labels)
        return loss * (batch.indices >= self.kept)

    def adjust(self, learner: Any, task: Task) -> None:
        from sklearn.linear_model import LogisticRegression

        assert task.has_spurious is not None
        groups = (2 * task.labels + task.has_spurious)[: self.kept].cpu().numpy()
        features, weights = learner.features(task.tokens[: self.kept]).cpu(), 1 / np.bincount(groups)[groups]
        fit = LogisticRegression(alpha=10, max_iter=1000).fit(features, groups // 2, weights / weights.mean())
        learner.head.weight.data[0], learner.head.weight.data[1] = 0, torch.tensor(fit.coef_[0])
        learner.head.bias.data[0], learner.head.bias.data[1] = 0, fit.intercept_[0]


@dataclass
class Swap(Method):
    """Counterfactual augmentation (Garg et al., 2019): a text that names a group is seen again, naming another."""

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        copies = rows.assign(text=swapped(rows["text"]))
        return pd.concat([rows, copies[copies["text"] != rows["text"]]])

    def loss(self, batch: Batch) -> Tensor:
        return balanced_weights(batch.counts)[batch.labels] * cross_entropy(batch.logits, batch.labels)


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
            LogisticRegression(alpha=1 / self.c, class_weight="balanced", max_iter=1000),
        )
