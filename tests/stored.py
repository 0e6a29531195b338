"""Run folders of eight made-up texts, whose metrics can be worked by hand."""

import json
from itertools import count

import pandas as pd

from arlhad.analysis.results import Results
from arlhad.runs.folder import Run, write_scores

CLOCK = count()
LABELS, LISTED = [0, 0, 0, 0, 0, 0, 1, 1], [1, 1, 1, 1, 0, 0, 1, 0]
SOME, RIGHT = [0.9, 0.5, 0.2, 0.1, 0.3, 0.1, 0.8, 0.4], LABELS
WORDS = [["a", "b"], ["b"], ["b"], ["b"], [], [], ["a"], []]  # "a" is an identity word
TEXTS = pd.DataFrame({"id": list("stuvwxyz"), "label": LABELS, "has_spurious": map(bool, LISTED), "words": WORDS})
TEXTS = TEXTS.assign(has_identity=["a" in words for words in WORDS], functionality=["even", "odd"] * 4)


def store(
    folder,
    method="rw",
    seed=0,
    test=SOME,
    validation=SOME,
    options=None,
    other=None,
    found=(),
    recorded=(),
    **changes,
):
    """A run folder with these scores, as the trainer would write it."""
    given = {
        "dataset": "mine",
        "model": "m",
        "data": "d",
        "code": "c",
        "trainer": "t",
        "groups": "g",
        "epochs": 3,
        "folds": None,
        "fold": 0,
        "precision": "fp32",
    }
    given |= changes | {"method": method, "seed": seed, "threshold": 0.5}
    parts = [(given["dataset"], "validation", validation), (given["dataset"], "test", test)]
    parts += [(name, "test", scores) for name, scores in (other or {}).items()]
    scores = pd.concat(TEXTS.tail(len(v)).assign(corpus=c, split=s, score=v) for c, s, v in parts if v)
    identity = {
        "settings": {name: given[name] for name in ("seed", "epochs", "precision", "folds", "fold")},
        "options": {"name": method} | (options or {}),
        "training_code": given["trainer"],
        "method_code": given["code"],
        "model": given["model"],
        "data": given["data"],
    }
    record = {
        "parameters": given,
        "identity": identity,
        "evaluation": {"groups": given["groups"], "others": dict.fromkeys(other or {}, "x"), "threshold": 0.5},
        "data": {"checksum": "whole", "reference_group": None},
        "word_list": {"name": "list", "identity": ["a"]},
        "recorded": list(recorded),
        "notes": {"found": list(found)},
    }
    (folder := folder / f"run{next(CLOCK)}").mkdir(parents=True)
    record |= {"format": 2, "made": f"{next(CLOCK):09}", "precision": given["precision"]} | write_scores(folder, scores)
    (folder / "run.json").write_text(json.dumps(record))
    return Run.read(folder)


def only_study(folder):
    (study,) = Results.read(folder).studies()
    return study
