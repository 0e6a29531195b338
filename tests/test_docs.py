"""The tables of results in the docs are those of the stored runs. `python tests/test_docs.py` rewrites them."""

import functools
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from arlhad.analysis import claims, comparison, figures, portability, probes, tables
from arlhad.analysis.intervals import Bootstrap
from arlhad.analysis.metrics import titled
from arlhad.analysis.report import markdown
from arlhad.analysis.results import PAPER, Results
from arlhad.config import RetrainSettings, Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/results.md", ROOT / "docs/offset.md", ROOT / "docs/speed.md"]
MAIN = ["rw", "arlhad", "offset"]
BLOCK = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


@functools.cache
def stored(name):
    return Results.read(ROOT / "outputs/reference" / name)


def studies_of(model):
    """The largest first, by corpus."""
    found = [study for study in stored("arlhad").studies() if f", {model}, " in study.title]
    return {study.dataset: study for study in sorted(found, key=lambda study: -len(study.rows))}


def only(study, methods):
    return replace(study, rows=study.of_methods(methods))


@functools.cache
def generated():
    hatebert, studies = stored("hatebert-small"), studies_of("all-MiniLM-L6-v2")
    study, by = studies["stormfront"], {"short": "Method"}
    main, others = only(study, MAIN), {name: each for name, each in studies.items() if each is not study}
    bootstraps = {each.title: Bootstrap(each.chosen) for each in studies.values()}
    ours = {
        name: comparison.differences(only(each, MAIN), bootstraps[each.title], MAIN[:2])
        .xs("offset", level="Method")
        .drop(columns="Seeds")
        for name, each in studies.items()
    }
    evidence = {
        name: claims.evidence(each, bootstraps[each.title]).rename(
            lambda c: c.partition(".")[0], level="Claim"
        )
        for name, each in studies.items()
    }
    small = stored("arlhad").rows.query("model.str.startswith('bert_uncased_L-2')")
    small = small.assign(
        model=["retrained" if "+" in name else "original" for name in small["model"]]
    ).sort_values("model")
    quality = {
        "validation_f1": "Validation macro-F1",
        "validation_fpeg_at_recall": "Validation FPEG at recall 0.70",
    }
    quality |= {"macro_f1": "Test macro-F1", "fpeg_at_recall": "Test FPEG at that threshold"}
    headline = titled("fnr", "fpeg", "macro_f1_at_recall", "fpeg_at_recall")
    gains = ["macro_f1", "fpeg", "macro_f1_at_recall", "fpeg_at_recall"]
    return {
        "headline": tables.summary(main.rows, by, headline),
        "verdicts": claims.verdicts(studies.values(), bootstraps).set_axis(list(studies), axis=1),
        "claims": evidence.pop("stormfront"),
        "claims-others": pd.concat(evidence, names=["Corpus"]),
        "table-2": tables.table_2(only(study, PAPER)),
        "table-2-others": pd.concat(
            {name: tables.table_2(only(each, PAPER)) for name, each in others.items()}, names=["Corpus"]
        ),
        "equal-recall": tables.at_equal_recall(study),
        "gain-left": comparison.gain_left(study, bootstraps[study.title]),
        "controls": comparison.controls(study),
        "offset": ours.pop("stormfront").T.rename_axis("Offset less"),
        "kinds-of-word": probes.kinds_of_word(main)
        .drop(columns="Runs")
        .T.rename_axis("At equal recall (texts)"),
        "hatecheck": probes.hatecheck(main),
        "evasion": probes.evasion(main),
        "transfer": tables.summary(
            pd.concat(each.of_methods(MAIN) for each in others.values()),
            {"dataset": "Corpus"} | by,
            tables.AT_RECALL,
        ),
        "transfer-differences": pd.concat(ours).xs("rw", level=1).T.rename_axis("Offset less RW"),
        "fast": tables.summary(study.of_methods(["arlhad", "arlhad-fast"]), by, quality),
        "offset-retrained": tables.summary(small, {"model": "Encoder"}, titled(*gains)),
        "offset-retrained-difference": claims.retraining(stored("arlhad"), gains)
        .drop(columns="Seeds")
        .set_axis(["Retrained less original"])
        .T.rename_axis("Metric"),
        "hatebert-claims": claims.retraining(hatebert, tables.CLASSES)
        .droplevel(["Method", "Retrained"])
        .drop(columns="Seeds"),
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
    stormfront = studies_of("all-MiniLM-L6-v2")["stormfront"]
    figures.fpeg_against_recall(stormfront, MAIN).savefig(ROOT / "docs/fpeg-against-recall.png", dpi=110)
    for page in PAGES:
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
