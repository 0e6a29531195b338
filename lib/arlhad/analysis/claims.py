"""The two papers' claims, each as differences whose intervals decide it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from arlhad.analysis import papers
from arlhad.analysis.comparison import judged
from arlhad.analysis.intervals import MARGIN, UNKNOWN, Bootstrap, Difference, students
from arlhad.analysis.metrics import TITLES
from arlhad.analysis.results import PAPER, UNWEIGHTED, Results, Study
from arlhad.analysis.tables import MISSING
from arlhad.runs.folder import Run, slug

Pair = tuple[str, str]
CORPORA = ("stormfront", "gab", "reddit")


@dataclass(frozen=True)
class Claim:
    """In each pair, the first has the higher `metric` if `sign` is 1, and the lower if it is -1."""

    words: str
    metric: str
    sign: int
    pairs: list[Pair]
    corpora: tuple[str, ...] = CORPORA  # those that the paper claims it for
    or_equal: bool = False  # it claims only "no worse", which holds if the margin rules the opposite out


def _arlhad_against(*methods: str) -> list[Pair]:
    return [("arlhad", method) for method in methods]


PLAIN = _arlhad_against("rw", "ldam")
EDITS = [(f"{loss}-{edit}", loss) for loss in ("rw", "ldam") for edit in ("mask", "remove")]
ARLHAD = [
    Claim("Spurious words raise the FPR", "gap", 1, [("rw, with", "without")]),
    Claim("ARLHAD has the best macro-F1", "macro_f1", 1, _arlhad_against(*PAPER[:6]), ("stormfront", "reddit")),
    Claim("ARLHAD lowers the FPR", "fpr", -1, PLAIN),
    Claim("ARLHAD lowers the FPEG", "fpeg", -1, PLAIN),
    Claim("It does so at equal recall too", "fpeg_at_recall", -1, PLAIN),
    Claim("Mask and Remove lower the FPEG", "fpeg", -1, EDITS),
    Claim("Mask and Remove do not raise macro-F1", "macro_f1", -1, EDITS, or_equal=True),
    Claim(
        "ARLHAD's FPEG is as low as theirs", "fpeg", -1, _arlhad_against(*(edit for edit, _ in EDITS)), or_equal=True
    ),
    Claim("Mitigation raises the FNR", "fnr", 1, PLAIN + EDITS),
    Claim(
        "The adversary singles out harmless texts with spurious words",
        "weight",
        1,
        [("harmless with", "harmless without"), ("harmless with", "hateful")],
    ),
]


def verdict(difference: Difference, claim: Claim) -> str:
    sign = claim.sign
    if claim.or_equal and difference.seeds > 1 and min(sign * difference.low, sign * difference.high) >= -MARGIN:
        return "holds"
    if difference.is_clear:
        return "holds" if sign * difference.value > 0 else "fails"
    if difference.is_within_margin:
        return "within the margin"
    return {0: "not run", 1: "one seed"}.get(difference.seeds, "undecided")


def evidence(study: Study, bootstrap: Bootstrap) -> pd.DataFrame:
    """A line for each pair of the ARLHAD paper's claims that was run. Empty on any other corpus than its three."""
    lines = {
        (f"{number}. {claim.words}", " − ".join(pair)): [
            _printed(study.dataset, claim.metric, *pair),
            str(found),
            verdict(found, claim),
        ]
        for number, claim in enumerate(ARLHAD, 1)
        for pair, found in _measured(claim, study, bootstrap)
        if found.seeds
    }
    if not lines:
        return pd.DataFrame()
    index = pd.MultiIndex.from_tuples(lines, names=["Claim", "Difference"])
    return pd.DataFrame(lines.values(), index, ["Paper", "Ours", "Verdict"])


def verdicts(studies: Iterable[Study], bootstraps: Mapping[str, Bootstrap]) -> pd.DataFrame:
    """Each claim in each study of the paper's methods: one word if its pairs agree, and else their counts."""

    def cell(claim: Claim, study: Study) -> str:
        found = _measured(claim, study, bootstraps[study.title])
        counts = Counter(verdict(each, claim) for _, each in found)
        if len(counts) > 1:
            return ", ".join(f"{word} ({count})" for word, count in counts.most_common())
        return next(iter(counts), "not claimed")

    cells = {
        study.title + _reading(study): [cell(claim, study) for claim in ARLHAD]
        for study in studies
        if study.dataset in CORPORA and len(study.of_methods(PAPER))
    }
    if not cells:
        return pd.DataFrame()
    return pd.DataFrame(cells, pd.Index([f"{n}. {c.words}" for n, c in enumerate(ARLHAD, 1)], name="Claim"))


def _reading(study: Study) -> str:
    return f" ({UNWEIGHTED})" * (UNWEIGHTED in (study.label_of("arlhad") or study.label_of("ldam") or ""))


def retraining(results: Results, metrics: Iterable[str]) -> pd.DataFrame:
    """Each retrained model less its original, where the two were fine-tuned alike. Empty if none was."""
    lines = {}
    for _, alike in results.rows.groupby(["texts_key", "variant", "corpus", "corpus_checksum"], sort=False):
        bootstrap, models = Bootstrap(alike.assign(short=alike["study"])), alike.drop_duplicates("study")
        for new in models.itertuples():
            for old in models[models["model"].map(slug) == _original(new.model)].itertuples():
                found = {metric: bootstrap.difference(new.study, old.study, metric) for metric in metrics}
                key = (new.dataset, new.corpus, new.method, new.model.rpartition("+")[2])
                lines[(new.study, new.variant), *key] = (
                    {"Seeds": max(each.seeds for each in found.values())}
                    | {TITLES[metric]: judged(each, metric) for metric, each in found.items()}
                    | {"Paper's macro-F1": _printed_gain(new.dataset, new.corpus)}
                )
    if not lines:
        return pd.DataFrame()
    index = pd.MultiIndex.from_tuples(lines, names=["", "Trained on", "Tested on", "Method", "Retrained"])
    table = pd.DataFrame(lines.values(), index.droplevel(0))
    return table.loc[:, (table != MISSING).any()]


def _original(model: str) -> str | None:
    """Our retrained models are named `original+corpus`."""
    if model.lower() == "hatebert":
        return "bert-base-uncased"
    return model.partition("+")[0] if "+" in model else None


def _measured(claim: Claim, study: Study, bootstrap: Bootstrap) -> Iterator[tuple[Pair, Difference]]:
    """Each pair of the claim with its difference, which has no seeds if the runs cannot give it."""
    rw, arlhad = study.label_of("rw"), study.chosen[study.chosen["short"] == study.label_of("arlhad")]
    for pair in claim.pairs if study.dataset in claim.corpora else ():
        if claim.metric == "weight":
            gaps = [mean_weight(run, pair[0]) - mean_weight(run, pair[1]) for run in arlhad["run"]]
            yield (pair, students(pd.Series(gaps, dtype=float).dropna()))
        elif claim.metric == "gap":
            yield pair, bootstrap.level(rw, "gap") if rw else UNKNOWN
        else:
            first, second = (study.label_of(method) for method in pair)
            if first and pair[0].startswith("ldam-") and UNWEIGHTED in first:  # set against its own reading
                second = f"{pair[1]} ({UNWEIGHTED})"
            yield pair, bootstrap.difference(first, second, claim.metric) if first and second else UNKNOWN


def mean_weight(run: Run, texts: str) -> float:
    """The mean λ of one kind of training text, over the whole of training."""
    kinds = {(0, True): "harmless with", (0, False): "harmless without"}
    rows = [
        row
        for row in run.record.get("recorded", [])
        if row["name"] == "weight" and kinds.get((row["label"], row["has_spurious"]), "hateful") == texts
    ]
    return np.average([row["mean"] for row in rows], weights=[row["texts"] for row in rows]) if rows else np.nan


def _printed(corpus: str, metric: str, first: str, second: str) -> str:
    """The same difference in the ARLHAD paper's Table 2."""
    table = papers.ARLHAD_TABLE_2.loc[corpus]
    if metric == "gap":
        return f"{table.at['rw', 'fpeg']:+.3f}"
    return f"{table.at[first, metric] - table.at[second, metric]:+.3f}" if metric in table else MISSING


def _printed_gain(trained: str, tested: str) -> str:
    """HateBERT's macro-F1 less BERT's, in the HateBERT paper's tables."""
    theirs = papers.HATEBERT_MACRO_F1.get((trained, tested))
    return f"{theirs['HateBERT'] - theirs['BERT']:+.3f}" if theirs else MISSING
