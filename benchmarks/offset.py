"""What the word offset costs against a plain run, both in our trainer: time to a finished MiniLM."""

from functools import partial

from fast_arlhad import EPOCHS, sample
from harness import MINILM, race, show
from whole_run import ours


def main(share: str = "0.2") -> None:
    corpus = sample(share)
    contenders = {
        title: partial(ours, method, MINILM, corpus, EPOCHS) for title, method in [("ours", "offset"), ("RW", "rw")]
    }
    show(f"The offset, {EPOCHS} epochs on {len(corpus):,} texts of stormfront", race(contenders, EPOCHS), total=True)
