"""The library still gives the scores that its stored runs were made with.

`runs/arithmetic.json` maps today's checksums of the code to those of the stored runs, so that the two are averaged.
After an edit to `lib/`, `python tests/test_arithmetic.py` writes it again, for the code whose scores here still hold.
"""

import json
import tempfile
from pathlib import Path

import pytest
from tiny import build_model

from arlhad import load_corpus, retrain, train
from arlhad.retraining import read_retraining, retraining_code
from arlhad.runs import code
from arlhad.runs.experiment import training_code
from arlhad.training.methods import METHODS, choose

GOLDEN, TABLE = Path(__file__).with_name("golden.json"), Path(code.__file__).with_name("arithmetic.json")
CASES = {method.name: (method.name, {}) for method in METHODS} | {
    "linear": ("rw", {"schedule": "linear", "select": "last", "train_on_validation": True}),
    "cut": ("rw", {"max_length": 8, "long_texts": "cut"}),
    "windows": ("rw", {"max_length": 8, "window": 4}),
}


def outcome(case, model, folder):
    given = {
        "model": str(model),
        "learning_rate": 3e-3,
        "precision": "fp32",
        "device": "cpu",
        "output_dir": str(folder),
    }
    if case == "retraining":
        perplexity = read_retraining(retrain(**given, texts="planted", max_steps=12))["perplexity"]
        return [perplexity["before"] / 100, perplexity["after"] / 100]
    method, changes = CASES[case]
    run = train(method, load_corpus("planted"), **given, **changes, epochs=2, batch_size=128, save_model=False)
    return run.scores["score"].tolist()[-6:]


def checksums():
    library = {"trainer": training_code(), "estimator": training_code(False), "retrainer": retraining_code()}
    return library | {name: code.Reach().of_method(choose(name)) for name in [method.name for method in METHODS]}


def table(golden):
    return {checksum: golden["checksums"][name] for name, checksum in checksums().items()}


@pytest.mark.parametrize("case", [*CASES, "retraining"])
def test_the_scores_are_the_golden_ones(case, tiny, tmp_path):
    assert outcome(case, tiny, tmp_path) == pytest.approx(json.loads(GOLDEN.read_bytes())["scores"][case], abs=3e-4)


def test_the_table_names_todays_code():
    assert json.loads(TABLE.read_bytes()) == table(json.loads(GOLDEN.read_bytes())), (
        "run python tests/test_arithmetic.py"
    )


if __name__ == "__main__":
    golden, today = json.loads(GOLDEN.read_bytes()), checksums()
    with tempfile.TemporaryDirectory() as folder:
        tiny = build_model(Path(folder, "tiny"))
        for case in [*CASES, "retraining"]:
            scores = outcome(case, tiny, folder)
            if scores != pytest.approx(golden["scores"].setdefault(case, scores), abs=3e-4):
                # A new method's scores are its own. Plain cross-entropy's are the trainer's.
                name = {"retraining": "retrainer", "ce": "trainer"}.get(case, case if case in today else "trainer")
                print(f"CHANGED: {case}. Runs of {name} will no longer be averaged with the stored ones.")
                golden["scores"][case], golden["checksums"][name] = scores, today[name]
    golden["checksums"] = today | golden["checksums"]
    GOLDEN.write_text(json.dumps(golden, indent=1) + "\n")
    TABLE.write_text(json.dumps(table(golden), indent=1) + "\n")
