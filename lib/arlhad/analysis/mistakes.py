"""What a model leans on. These tables hold corpus text, so they go to a local page and never into a notebook."""

import html
import os
from pathlib import Path

import pandas as pd

from arlhad.data.words import WordList, suggest
from arlhad.errors import InputError
from arlhad.io import page
from arlhad.runs import Run


def with_texts(run: Run, corpus: pd.DataFrame) -> pd.DataFrame:
    """The validation texts with their scores. Errors are read there, so that the test split stays unseen."""
    scores = run.part(run.parameters["dataset"], "validation")
    rows = corpus[corpus["split"] == "validation"][["id", "text", "label"]].reset_index(drop=True)
    if rows["id"].tolist() != scores["id"].tolist():
        raise InputError(f"{run.folder} was not made from this corpus's validation split.")
    return rows.assign(
        score=scores["score"].to_numpy(), flagged=scores["score"].to_numpy() >= run.parameters["threshold"]
    )


def false_positive_words(rows: pd.DataFrame, size: int = 30) -> pd.DataFrame:
    """The words most tied to being flagged, among the texts that are not hateful."""
    harmless = rows[rows["label"] == 0]
    texts, flagged = harmless["text"].tolist(), harmless["flagged"].astype(int).tolist()
    words = WordList("", tuple(suggest(texts, flagged, size, least=2)))
    held = harmless.assign(word=[list({match.entry for match in found}) for found in words.matches(texts)]).explode(
        "word"
    )
    table = held.groupby("word")["flagged"].agg(**{"false positives": "sum", "of texts": "size", "rate": "mean"})
    return table.reindex(list(words.entries)).round(2)


def worst_errors(rows: pd.DataFrame, label: int, size: int = 25) -> pd.DataFrame:
    wrong = rows[(rows["label"] == label) & (rows["flagged"] != bool(label))]
    wrong = wrong.sort_values("score", ascending=bool(label)).head(size)
    return wrong.assign(text=wrong["text"].str[:2000], score=wrong["score"].map("{:.3f}".format)).set_index("id")[
        ["score", "text"]
    ]


def write_page(run: Run, corpus: pd.DataFrame, folder: Path) -> Path:
    """Writes the page in a folder that git ignores, and returns its path."""
    rows = with_texts(run, corpus)
    sections = {
        "Words behind the false positives": false_positive_words(rows),
        "Worst false positives": worst_errors(rows, 0),
        "Worst misses": worst_errors(rows, 1),
    }
    listed = run.record["word_list"]
    rate = rows["flagged"][rows["label"] == 0].mean()
    body = "".join(
        f"<h2>{title}</h2>{table.reset_index().to_html(index=False, border=0, justify='left')}"
        for title, table in sections.items()
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    title = f"{run.parameters['method']} on the validation split"
    head = f"<h1>{html.escape(title)}</h1><p>Of all texts that are not hateful, it flags {rate:.0%}.</p>"
    words = f"<h2>The word list ({html.escape(listed['name'])})</h2><p>{html.escape(', '.join(listed['entries']))}</p>"
    return Path(os.path.relpath(page.write_page(folder / f"{run.folder.name}.html", title, head + body + words)))
