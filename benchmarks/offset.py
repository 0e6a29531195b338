"""What the word offset costs against a plain run, both in our trainer: time to a finished MiniLM."""

from functools import partial

from fast_arlhad import EPOCHS, ours, sample
from harness import race, show


def main(share: str = "0.2") -> None:
    corpus = sample(share)
    contenders = {"ours": partial(ours, "offset", corpus), "RW": partial(ours, "rw", corpus)}
    show(f"The offset, {EPOCHS} epochs on {len(corpus):,} texts of stormfront", race(contenders, EPOCHS), total=True)
