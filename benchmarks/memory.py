"""Whether memory grows with the epochs: MiniLM on Stormfront, in each precision."""

from functools import partial

from harness import MINILM, precision, race
from whole_run import ours

from arlhad import load_corpus

EPOCHS = 5


def main(dataset: str = "stormfront") -> None:
    print(f"\nPeak GB up to the end of each epoch of {dataset}\n")
    for bits in dict.fromkeys(["fp32", precision()]):
        timing = race({"ours": partial(ours, "rw", MINILM, load_corpus(dataset), EPOCHS, precision=bits)}, EPOCHS)
        print(f"{bits}: {(timing['ours'].peak_bytes / 1e9).round(2)}", flush=True)
