"""The tables of results in the docs are those of the stored runs. `python tests/test_docs.py` rewrites them."""

import functools
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from arlhad.analysis import comparison, figures, portability, probes, tables
from arlhad.analysis.intervals import Bootstrap
from arlhad.analysis.report import markdown
from arlhad.analysis.results import PAPER, Results
from arlhad.config import RetrainSettings, Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/results.md", ROOT / "docs/offset.md", ROOT / "docs/speed.md"]
MAIN = ["rw", "arlhad", "offset"]
BLOCK = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


@functools.cache
def generated():
    arlhad, hatebert = (
        Results.read(ROOT / "outputs/reference" / name) for name in ("arlhad", "hatebert-small")
    )
    studies = {study.dataset: study for study in arlhad.studies()}
    study, by = studies["stormfront"], {"short": "Method"}
    paper, main = (replace(study, rows=study.of_methods(names)) for names in (PAPER, MAIN))
    bootstraps = {name: Bootstrap(each.chosen) for name, each in studies.items()}
    ours = {
        name: comparison.differences(replace(each, rows=each.of_methods(MAIN)), bootstraps[name], MAIN[:2])
        .xs("offset", level="Method")
        .drop(columns="Seeds")
        for name, each in studies.items()
    }
    others = pd.concat([each.chosen for each in studies.values() if each is not study])
    quality = {
        "validation_f1": "Validation macro-F1",
        "validation_fpeg_at_recall": "Validation FPEG at recall 0.70",
    }
    quality |= {"macro_f1": "Test macro-F1", "fpeg_at_recall": "Test FPEG at that threshold"}
    headline = {"fnr": "FNR", "fpeg": "FPEG", "macro_f1_at_recall": "Macro-F1 at equal recall"}
    headline |= {"fpeg_at_recall": "FPEG at equal recall"}
    return {
        "headline": tables.summary(main.rows, by, headline),
        "table-2": tables.table_2(paper),
        "equal-recall": tables.at_equal_recall(study),
        "gain-left": comparison.gain_left(study, bootstraps["stormfront"]),
        "controls": comparison.controls(study),
        "offset": ours.pop("stormfront").T.rename_axis("Offset less"),
        "kinds-of-word": probes.kinds_of_word(main)
        .drop(columns="Runs")
        .T.rename_axis("At equal recall (texts)"),
        "hatecheck": probes.hatecheck(main),
        "evasion": probes.evasion(main),
        "transfer": tables.summary(others, {"dataset": "Corpus"} | by, tables.AT_RECALL),
        "transfer-differences": pd.concat(ours).droplevel(1).T.rename_axis("Offset less RW"),
        "fast": tables.summary(study.of_methods(["arlhad", "arlhad-fast"]), by, quality),
        "hatebert-1": portability.in_dataset(hatebert),
        "hatebert-2": portability.cross_dataset(hatebert),
    }


def refreshed(text):
    def shown(block):
        made = generated()[block[2]]
        return (
            f"{block[1]}{textwrap.fill(made, 116) if isinstance(made, str) else markdown(made)}\n{block[3]}"
        )

    return BLOCK.sub(shown, text)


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
    stormfront = next(
        s for s in Results.read(ROOT / "outputs/reference/arlhad").studies() if s.dataset == "stormfront"
    )
    figures.fpeg_against_recall(stormfront, MAIN).savefig(ROOT / "docs/fpeg-against-recall.png", dpi=110)
    for page in PAGES:
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
