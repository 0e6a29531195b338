"""The tables of results in the docs are those of the stored runs. `python tests/test_docs.py` rewrites them."""

import functools
import re
from pathlib import Path

import pytest

from arlhad.analysis import portability, tables
from arlhad.analysis.report import markdown
from arlhad.analysis.results import Results
from arlhad.config import RetrainSettings, Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/results.md", ROOT / "docs/speed.md"]
BLOCK = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


@functools.cache
def generated():
    arlhad, hatebert = (
        Results.read(ROOT / "outputs/reference" / name) for name in ("arlhad", "hatebert-small")
    )
    (study,) = arlhad.studies()
    rows, by = study.rows, {"label": "Method"}
    first = rows[(rows["seed"] == 0) & (rows["method"] != "arlhad-fast")]
    quality = {
        "validation_f1": "Validation macro-F1",
        "validation_fpeg_at_recall": "Validation FPEG at recall 0.70",
    }
    quality |= {"macro_f1": "Test macro-F1", "fpeg_at_recall": "Test FPEG at that threshold"}
    headline = {key: tables.METRICS[key] for key in ("macro_f1", "fpr", "fnr", "fpeg")}
    return {
        "headline": tables.summary(first, by, headline | {"fpeg_at_recall": "FPEG at equal recall"}).drop(
            columns="Runs"
        ),
        "table-2": tables.table_2(study),
        "equal-recall": tables.at_equal_recall(study),
        "fast": tables.summary(rows[rows["method"].str.startswith("arlhad")], by, quality),
        "hatebert-1": portability.in_dataset(hatebert),
        "hatebert-2": portability.cross_dataset(hatebert),
    }


def refreshed(text):
    return BLOCK.sub(lambda block: f"{block[1]}{markdown(generated()[block[2]])}\n{block[3]}", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_stored_runs(page):
    text = page.read_text(encoding="utf-8")
    assert BLOCK.search(text) and text == refreshed(text)


def test_every_parameter_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    assert not [
        name for name in Settings.model_fields | RetrainSettings.model_fields if f"`{name}`" not in manual
    ]


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
