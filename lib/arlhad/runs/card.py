"""What makes `model/` stand alone: how it reads a text, in config.json, and a card with its data, metrics and limits.

Neither holds a value from the user's data.
"""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from arlhad.data.published import TERMS
from arlhad.io.markup import for_markdown
from arlhad.training.confusion import Confusion

NONE = "– | – | –"  # these figures need hateful texts


def describe_model(folder: Path, record: dict[str, Any], scores: pd.DataFrame) -> None:
    given = record["parameters"]
    reading = {name: given[name] for name in ("cleaning", "threshold", "max_length")} | {"window": record["window"]}
    config = json.loads((folder / "config.json").read_bytes()) | {"arlhad": reading}
    (folder / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")

    test = scores[(scores["corpus"] == given["dataset"]) & (scores["split"] == "test")]
    sides = {"all": test, "without": test[~test["has_spurious"]], "with": test[test["has_spurious"]]}
    sources = record["data"].get("sources", [given["dataset"]])
    sides |= {name: test[test["source"] == name] for name in sources if len(sources) > 1}
    others = scores[(scores["corpus"] != given["dataset"]) & (scores["split"] == "test")]
    sides |= {f"{name}, not trained on": rows for name, rows in others.groupby("corpus", sort=False)}
    terms = "\n".join(f"| {' | '.join([for_markdown(name), *TERMS.get(name, ['–'] * 3)])} |" for name in sources)
    counts = {name: Confusion.at(rows["label"], rows["score"], given["threshold"]) for name, rows in sides.items()}
    rates = "\n".join(
        f"| {for_markdown(name)} | "
        + (f"{c.macro_f1:.3f} | {c.precision:.3f} | {c.recall:.3f} ({c.tp} of {c.tp + c.fn})" if c.tp + c.fn else NONE)
        + f" | {c.fpr:.3f} ({c.fp} of {c.fp + c.tn}) |"
        for name, c in counts.items()
    )
    sizes = "\n".join(f"| {split} | {n['texts']} | {n['positive']} |" for split, n in record["data"]["splits"].items())
    method, dataset, base = map(for_markdown, (given["method"], Path(given["dataset"]).name, Path(given["model"]).name))
    by_words = record["data"]["reference_group"] is None
    synthetic = " The corpus is synthetic: the model is of no use on real text." * (
        given["dataset"] in ("planted", "planted-shifted")
    )
    (folder / "README.md").write_text(
        f"""---
library_name: transformers
pipeline_tag: text-classification
---
# {method} on {dataset}

A binary classifier, fine-tuned from {base} with the method {method} (seed {given["seed"]}, epoch {record["epoch"]}).

```python
arlhad.Classifier("path/to/this/folder")(["a text"])
```

That applies the cleaning `{given["cleaning"]}` and a threshold of {given["threshold"]:.4g}. A text of over
{given["max_length"]} tokens is {f"read in windows of {record['window']}" if record["window"] else "cut"}.
`transformers.pipeline` takes the folder too, and leaves all three to you.

## Data

The labels are the work of each corpus's makers, and its licence may bind this model.{synthetic}

| Corpus | Makers | Licence | Hateful means |
|---|---|---|---|
{terms}

| Split | Texts | Positive |
|---|---|---|
{sizes}

## Metrics

On the test split, from one seed.
"With" is {"the texts with a spurious word" if by_words else "every group but the reference"}.

| Texts | Macro-F1 | Precision | Recall | False positive rate |
|---|---|---|---|---|
{rates}
{_worst_cases(others, given["threshold"])}
## Limits

This is a research model, not a moderator. It misses hate, and it flags harmless texts, above all those that
name a group of people. It knows its corpus's language, time and definition of the positive class, and was not
tested against anyone trying to evade it. Its scores are not calibrated probabilities.
""",
        encoding="utf-8",
    )


def _worst_cases(others: pd.DataFrame, threshold: float) -> str:
    """The kinds of case in the test suites that it gets wrong most often, if it was scored on any."""
    if "functionality" not in others or (cases := others.dropna(subset="functionality")).empty:
        return ""
    wrong = (cases["score"] >= threshold) != cases["label"]
    kinds = wrong.groupby([cases["label"], cases["corpus"], cases["functionality"]]).agg(["mean", "sum", "size"])
    worst = kinds.query("size >= 20").sort_values("mean", ascending=False).groupby("label").head(5)
    lines = (
        f"| {for_markdown(corpus)} | {for_markdown(kind)} | {('flagged', 'missed')[label]} {n} of {of} |"
        for (label, corpus, kind), _, n, of in worst.itertuples()
    )
    return "\n".join(["", "## What it gets wrong most", "", "| Suite | Cases | Errors |", "|---|---|---|", *lines, ""])
