"""How many flags bf16 and int8 change, for trained models: the general detector, a RoBERTa, and Detoxify, a BERT."""

from harness import device, precision

from arlhad import Classifier, load_corpus
from arlhad.training.thresholds import resolve

MODELS, TEXTS = {"outputs/detector": None, "unitary/toxic-bert": "toxic"}, 1_000


def main(*corpora: str) -> None:
    coarser = ["bf16"] * (precision() == "bf16") + ["int8"] * (device() == "cpu")
    print(f"\nFlags changed of {TEXTS:,}, at the threshold that finds 70% of their hate in fp32\n")
    for model, label in MODELS.items():
        classifiers = {bits: Classifier(model, label=label, precision=bits) for bits in ["fp32", *coarser]}
        for corpus in corpora or ("stormfront", "hateval"):
            rows = load_corpus(corpus, cleaning="none").query("split == 'validation'")[:TEXTS]
            scores = {bits: classifier(rows["text"]) for bits, classifier in classifiers.items()}
            threshold = resolve("recall=0.7", rows["label"], scores["fp32"])
            changed = {
                bits: int(((scores[bits] >= threshold) != (scores["fp32"] >= threshold)).sum()) for bits in coarser
            }
            print(f"{model} on {len(rows):,} texts of {corpus}: {changed}", flush=True)
