"""The tables of results in the docs are those of the stored runs. `python tests/test_docs.py` rewrites them."""

import functools
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from arlhad.analysis import answer, claims, comparison, papers, portability, probes, tables, travel
from arlhad.analysis.intervals import Bootstrap
from arlhad.analysis.metrics import evaluate, titled
from arlhad.analysis.report import markdown
from arlhad.analysis.results import PAPER, Results, scored
from arlhad.config import RetrainSettings, Settings
from arlhad.runs.folder import find_runs

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *(ROOT / f"docs/{name}.md" for name in ("results", "appendix", "general", "offset", "choices", "speed")),
]
MAIN, FOLDS = ["rw", "ldam", "arlhad", "offset"], "Stormfront in folds"
BERT, MINILM = "Stormfront, BERT-base", "Stormfront, MiniLM"
BLOCK = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


@functools.cache
def stored(name):
    return Results.read(ROOT / "outputs/reference" / name)


@functools.cache
def studies():
    """Those that compare the ARLHAD paper's methods, under the names that the docs give them."""
    found = {tuple(study.title.split(", ")[:2]): study for study in stored("arlhad").studies()}
    return {
        FOLDS: found["stormfront in 10 folds", "all-MiniLM-L6-v2"],
        BERT: found["stormfront", "bert-base-uncased"],
        **{f"{name}, MiniLM": found[name.lower(), "all-MiniLM-L6-v2"] for name in ("Stormfront", "GAB", "REDDIT")},
    }


def only(study, methods):
    return replace(study, rows=study.of_methods(methods))


def stacked(make, names=None):
    return pd.concat({name: make(studies()[name]) for name in names or studies()}, names=["Study"])


@functools.cache
def bootstraps():
    return {study.title: Bootstrap(study.chosen) for study in studies().values()}


def against_rw(study):
    table = comparison.differences(study, bootstraps()[study.title], ["rw"], tables.HEADLINE).droplevel("Against")
    levels = tables.summary(study.chosen, {"short": "Method"}, titled("worst_fpr", "worst_fpr_whole"))
    names = {"Worst-group FPR": "Less RW's", "Macro-F1 over those recalls": "Macro-F1, less RW's"}
    return levels.join(table[list(names)].rename(columns=names)).fillna("")


def readings():
    lines, shown = {}, titled("macro_f1", "fpr", "fnr")
    for label, runs in studies()[MINILM].of_methods(["ldam", "arlhad", "arlhad-turns"]).groupby("short"):
        theirs = papers.ARLHAD_TABLE_2.loc["stormfront", label.partition(" ")[0].removesuffix("-turns")][list(shown)]
        each = [evaluate(*comparison.columns(scored(row, split="validation"))) for row in runs.itertuples()]
        ours = pd.DataFrame(each)[list(shown)].mean()
        lines[f"paper: {theirs.name[1]}"] = lines.get(f"paper: {theirs.name[1]}", [5, *theirs.map("{:.3f}".format), ""])
        lines[label] = [len(runs), *ours.map("{:.3f}".format), f"{(ours - theirs).abs().sum():.3f}"]
    return pd.DataFrame(lines.values(), pd.Index(lines, name="Reading"), ["Runs", *shown.values(), "Distance"])


def evidence(study):
    table = claims.evidence(study, bootstraps()[study.title])
    return table.rename(lambda claim: claim.partition(".")[0], level="Claim")


def kinds_of_word(study):
    table = probes.kinds_of_word(only(study, ["rw", "offset-off", "offset"])).drop(columns="Runs")
    return table.rename(columns=lambda title: title.partition(" (")[0])


def runs_in(name):
    return sorted(find_runs(ROOT / "outputs/reference" / name)[0], key=lambda run: run.record.get("made", ""))


def detectors():
    """Ours, and then the rivals."""
    return sorted(runs_in("general"), key=lambda run: run.parameters["model"] == "imported")


def few_labels():
    """With the main study's RW on all the labels."""
    same = {"dataset": "stormfront", "method": "rw", "model": Settings().model, "folds": None}
    return runs_in("few-labels") + [r for r in runs_in("arlhad") if all(r.parameters.get(k) == same[k] for k in same)]


def rounded(table):
    return table.map(lambda value: f"{value:.3f}" if isinstance(value, float) else f"{value:,}")


@functools.cache
def generated():
    general, *rivals = detectors()
    hatebert, folds, minilm = stored("hatebert-small"), studies()[FOLDS], studies()[MINILM]
    by_seed = [name for name in studies() if name != FOLDS]
    offenseval = Results(stored("arlhad").rows.query("dataset == 'offenseval'"), [])
    fast = {"validation_f1": "Validation macro-F1"} | tables.HEADLINE
    return {
        "headline": against_rw(folds).drop(columns=["Runs", "Worst-group FPR, whole words"]),
        "advice": answer.advice(folds, bootstraps()[folds.title]),
        "general": travel.beside([general, *rivals]),
        "general-sources": rounded(
            travel.by_source(general.part(general.parameters["dataset"], "test"), general.parameters["threshold"])
        ),
        "general-leads": rounded(travel.leads(runs_in("general-leads"))),
        "few-labels": travel.curve_table(few_labels()),
        "every-method": stacked(against_rw),
        "readings": readings(),
        "verdicts": claims.verdicts(studies().values(), bootstraps()).set_axis(list(studies()), axis=1),
        "claims": evidence(folds),
        "claims-bert": evidence(studies()[BERT]),
        "table-2": stacked(lambda study: tables.table_2(only(study, PAPER))).query(
            "From == 'ours' or Study not in [@FOLDS, @MINILM]"
        ),
        "offset-off": comparison.differences(
            only(folds, ["offset-off", "offset"]),
            bootstraps()[folds.title],
            ["offset-off"],
            [*tables.HEADLINE, "identity_gap"],
        )
        .droplevel("Against")
        .drop(columns="Seeds"),
        "kinds-of-word": stacked(kinds_of_word),
        "hatecheck": stacked(lambda study: probes.hatecheck(only(study, ["rw", "arlhad", "offset"])), by_seed),
        "evasion": stacked(lambda study: probes.evasion(only(study, ["rw", "offset"])), by_seed),
        "fast": tables.summary(
            minilm.of_methods(["arlhad", "arlhad-fast"]).query("unweighted"), {"short": "Method"}, fast
        ),
        "offenseval": portability.in_dataset(offenseval).droplevel("Corpus"),
        "offenseval-2": portability.cross_dataset(offenseval).droplevel("Trained on").drop(columns="offenseval"),
        "offset-retrained": claims.retraining(stored("arlhad"), tables.HEADLINE).droplevel(["Tested on", "Retrained"]),
        "hatebert-claims": claims.retraining(hatebert, tables.CLASSES)
        .droplevel(["Method", "Retrained"])
        .drop(columns="Seeds"),
        "hatebert-1": portability.in_dataset(hatebert),
        "hatebert-2": portability.cross_dataset(hatebert),
    }


def refreshed(text):
    def shown(block):
        made = generated()[block[2]]
        return f"{block[1]}{textwrap.fill(made, 116) if isinstance(made, str) else markdown(made)}\n{block[3]}"

    return BLOCK.sub(shown, text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_stored_runs(page):
    text = page.read_text(encoding="utf-8")
    assert BLOCK.search(text) and text == refreshed(text)


def test_every_parameter_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    assert not [name for name in Settings.model_fields | RetrainSettings.model_fields if f"`{name}`" not in manual]


if __name__ == "__main__":
    answer.forest(studies().values(), bootstraps(), "rw", MAIN).savefig(ROOT / "docs/answer.png", dpi=100)
    travel.picture(detectors()).savefig(ROOT / "docs/general.png", dpi=100)
    travel.curve(few_labels()).savefig(ROOT / "docs/few-labels.png", dpi=100)
    for page in PAGES:
        page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
