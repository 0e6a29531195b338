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
MAIN, BERT = ["rw", "arlhad", "offset"], "Stormfront, BERT-base"
BLOCK = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


@functools.cache
def stored(name):
    return Results.read(ROOT / "outputs/reference" / name)


@functools.cache
def studies():
    """Those that compare the ARLHAD paper's methods, under the names that the docs give them."""
    found = {tuple(study.title.split(", ")[:2]): study for study in stored("arlhad").studies()}
    return {
        BERT: found["stormfront", "bert-base-uncased"],
        **{
            f"{name}, MiniLM": found[name.lower(), "all-MiniLM-L6-v2"]
            for name in ("Stormfront", "GAB", "REDDIT")
        },
    }


def only(study, methods):
    return replace(study, rows=study.of_methods(methods))


def stacked(make, names=None):
    return pd.concat({name: make(studies()[name]) for name in names or studies()}, names=["Study"])


@functools.cache
def generated():
    hatebert, bert, minilm = stored("hatebert-small"), studies()[BERT], studies()["Stormfront, MiniLM"]
    by, cheap = {"short": "Method"}, [name for name in studies() if name != BERT]
    bootstraps = {study.title: Bootstrap(study.chosen) for study in studies().values()}
    ours = stacked(
        lambda study: (
            comparison.differences(only(study, MAIN), bootstraps[study.title], MAIN[:2])
            .xs("offset", level="Method")
            .drop(columns="Seeds")
        )
    )

    def evidence(study):
        return claims.evidence(study, bootstraps[study.title]).rename(
            lambda c: c.partition(".")[0], level="Claim"
        )

    def in_one_cell(study):
        table = evidence(study)
        return (table["Ours"] + " " + table["Verdict"]).str.removesuffix(" undecided")

    def kinds_of_word(study):
        table = probes.kinds_of_word(only(study, MAIN)).drop(columns="Runs")
        return table.rename(columns=lambda title: title.partition(" (")[0])

    offenseval = Results(stored("arlhad").rows.query("dataset == 'offenseval'"), [])
    small = stored("arlhad").rows.query("model.str.startswith('bert_uncased_L-2')")
    small = small.assign(
        model=["retrained" if "+" in name else "original" for name in small["model"]]
    ).sort_values("model")
    quality = {
        "validation_f1": "Validation macro-F1",
        "validation_fpeg_at_recall": "Validation FPEG at recall 0.70",
    }
    quality |= {"macro_f1": "Test macro-F1", "fpeg_at_recall": "Test FPEG at that threshold"}
    headline = titled("macro_f1", "fnr", "fpeg", "macro_f1_at_recall", "fpeg_at_recall")
    gains = ["macro_f1", "fpeg", "macro_f1_at_recall", "fpeg_at_recall"]
    return {
        "headline": tables.summary(bert.of_methods(MAIN), by, headline),
        "verdicts": claims.verdicts(studies().values(), bootstraps).set_axis(list(studies()), axis=1),
        "claims": evidence(bert),
        "claims-minilm": pd.concat({name: in_one_cell(studies()[name]) for name in cheap}, axis=1).fillna(
            "–"
        ),
        "table-2": tables.table_2(only(bert, PAPER)),
        "table-2-minilm": stacked(lambda study: tables.table_2(only(study, PAPER)), cheap).query(
            "From == 'ours' or Study != 'Stormfront, MiniLM'"
        ),
        "equal-recall": stacked(lambda study: tables.at_equal_recall(only(study, [*PAPER, "offset"]))),
        "peers": tables.at_equal_recall(only(minilm, set(minilm.rows["method"]) - {*PAPER, "offset"})),
        "gain-left": comparison.gain_left(bert, bootstraps[bert.title]),
        "controls": stacked(comparison.controls, [BERT, "Stormfront, MiniLM"]),
        "offset-rw": ours.xs("rw", level=1).T.rename_axis("Offset less RW"),
        "offset-arlhad": ours.xs("arlhad", level=1).T.rename_axis("Offset less ARLHAD"),
        "kinds-of-word": stacked(kinds_of_word),
        "hatecheck": stacked(lambda study: probes.hatecheck(only(study, MAIN))),
        "evasion": stacked(lambda study: probes.evasion(only(study, MAIN))),
        "fast": tables.summary(minilm.of_methods(["arlhad", "arlhad-fast"]), by, quality),
        "offenseval": portability.in_dataset(offenseval).droplevel("Corpus"),
        "offenseval-2": portability.cross_dataset(offenseval)
        .droplevel("Trained on")
        .drop(columns="offenseval"),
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
    figures.fpeg_against_recall(studies()[BERT], MAIN).savefig(ROOT / "docs/fpeg-against-recall.png", dpi=110)
    for page in PAGES:
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
