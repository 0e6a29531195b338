"""The model card that is saved with a model: its data, its metrics and its limits."""

from pathlib import Path
from typing import Any

import pandas as pd

from arlhad.analysis.metrics import evaluate
from arlhad.markup import for_markdown

RATES = {
    "fpr": "False positive rate",
    "fnr": "False negative rate",
    "fpr_without": "False positive rate, without spurious words",
    "fpr_with": "False positive rate, with spurious words",
}


def model_card(record: dict[str, Any], scores: pd.DataFrame) -> str:
    given = record["parameters"]
    method, dataset, base = map(for_markdown, (given["method"], given["dataset"], Path(given["model"]).name))
    test = scores[(scores["corpus"] == given["dataset"]) & (scores["split"] == "test")]
    m = evaluate(test["label"], test["score"], test["has_spurious"], given["threshold"])
    sizes = [f"| {s} | {n['texts']} | {n['positive']} |" for s, n in record["data"]["splits"].items()]
    rates = [
        f"| {title} | {m[key]:.3f} ({m[f'{key}_count']} of {m[f'{key}_of']}) |"
        for key, title in RATES.items()
    ]
    reference = record["data"]["reference_group"]
    sides = (
        f"Spurious words are those of the list: {for_markdown(record['word_list']['name'])}."
        if reference is None
        else f'"Without" is the group "{for_markdown(reference)}", and "with" is every other group.'
    )
    cleaning = (
        "It was trained on texts as they were."
        if given["cleaning"] == "none"
        else f"It was trained on texts with the cleaning `{given['cleaning']}`, which `pipeline` does not apply."
    )
    synthetic = " The corpus is synthetic: the model is of no use on real text." * (dataset == "planted")
    newline = "\n"
    return f"""---
library_name: transformers
pipeline_tag: text-classification
---
# {method} on {dataset}

A binary classifier, fine-tuned from {base} with the method {method} (seed {given["seed"]}, epoch {record["epoch"]}).

```python
from transformers import pipeline

pipeline("text-classification", model="path/to/this/folder", truncation=True)("a text")
```

{cleaning} `arlhad predict` applies the run's cleaning and its threshold of {given["threshold"]}.
Texts are cut to {given["max_length"]} tokens.

## Data

The labels are the work of the corpus's makers, and its licence may bind this model.{synthetic}

| Split | Texts | Positive |
|---|---|---|
{newline.join(sizes)}

## Metrics

On the test split, from one seed. {sides}

| Metric | Value |
|---|---|
| Macro-F1 | {m["macro_f1"]:.3f} |
{newline.join(rates)}
| FPEG, the gap between the last two | {m["fpeg"]:.3f} |

## Limits

This is a research model, not a moderator. It misses hate, and it flags harmless texts, above all those that
name a group of people. It knows one corpus's language, time and definition of the positive class, and was not
tested against anyone trying to evade it. Its scores are not calibrated probabilities.
"""
