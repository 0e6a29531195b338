"""How a detector does on corpora that it never saw, at the threshold that it was stored with."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from arlhad.analysis import metrics
from arlhad.analysis.figures import colour, panels
from arlhad.analysis.tables import summary
from arlhad.io.markup import for_figure
from arlhad.runs.folder import Run
from arlhad.training.confusion import Confusion

PROTECTED = ["race_ethnicity", "religion", "nationality", "gender_and_sex", "sexual_orientation"]  # of HolisticBias
UNSEEN = {"stormfront": "Stormfront", "hateval": "HatEval", "abuseval": "AbusEval"}
SUITES = {"hatecheck": "HateCheck", "hatemoji-check": "HatemojiCheck"}
CURVED = ["Worst-group FPR", "Macro-F1"]


def ranking(rows: pd.DataFrame) -> dict[str, float]:
    """The figures that need no threshold."""
    found = metrics.headline(rows["label"], rows["score"], rows["has_spurious"])
    area = metrics.auc(*(rows["score"][rows["label"] == label].to_numpy() for label in (1, 0)))
    return {"AUC": area, "Worst-group FPR": found["worst_fpr"], "Macro-F1": found["mean_f1"]}


def leads(runs: Iterable[Run], corpus: str = "stormfront") -> pd.DataFrame:
    """Each lead's mean over its seeds on the validation split of `corpus`, the lowest worst-group FPR first."""
    scored = [(run, rows) for run in runs if len(rows := run.part(corpus, "validation"))]
    names = pd.Index([run.parameters["method"] for run, _ in scored], name="Lead")
    each = pd.DataFrame([ranking(rows) for _, rows in scored], names).groupby("Lead")
    return pd.concat([each.size().rename("Runs"), each.mean()], axis=1).sort_values("Worst-group FPR")


def by_source(rows: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """The scored `rows` of a pool, for each of its corpora."""
    lines = {}
    for source, own in rows.groupby("source", sort=False):
        counts = Confusion.at(own["label"], own["score"], threshold)
        lines[source] = {"Texts": len(own), **ranking(own), "Recall": counts.recall, "FPR": counts.fpr}
    return pd.DataFrame(lines.values(), pd.Index(lines, name="Source"))


def beside(runs: Iterable[Run]) -> pd.DataFrame:
    """A column for each run, and a line for each test that all of them took."""
    return pd.DataFrame({run.parameters["method"]: _elsewhere(run) for run in runs}).dropna().rename_axis("Test")


def _elsewhere(run: Run) -> dict[str, str]:
    found, threshold = {}, run.parameters["threshold"]
    for name, title in UNSEEN.items():
        if len(rows := run.part(name, "test")):
            found[f"AUC on {title}"] = f"{ranking(rows)['AUC']:.3f}"
    if len(rows := run.part("stormfront", "test")):
        found["Worst-group FPR on Stormfront"] = f"{ranking(rows)['Worst-group FPR']:.3f}"
    found |= {f"Balanced accuracy on {title}": f"{value:.3f}" for title, value in _accuracies(run, SUITES).items()}
    for title, rows in {"HolisticBias": _named(run), "Lookalikes": run.part("lookalikes", "test")}.items():
        if len(flags := rows["score"] >= threshold):
            found[f"{title} flagged"] = f"{flags.mean():.1%} ({flags.sum():,} of {len(flags):,})"
    return found


def _named(run: Run) -> pd.DataFrame:
    rows = run.part("holisticbias", "test")
    return rows[rows["functionality"].isin(PROTECTED)] if len(rows) else rows


def picture(runs: list[Run]) -> Figure:
    """The harmless sentences that each flags for naming someone, and how well each tells hate from the rest."""
    figure, (named, right) = panels(2, size=(5, 3.2))
    height = 0.8 / len(runs)

    def bars(axis: Any, number: int, values: pd.Series, labels: Iterable[str]) -> None:
        places, name = np.arange(len(values)), for_figure(runs[number].parameters["method"])
        shade = ["#0077BB", "#EE7733", "#BBBBBB"][number % 3]
        drawn = axis.barh(places + number * height, values, height, color=shade, label=name)
        axis.bar_label(drawn, list(labels), padding=3, fontsize=7)
        axis.set(yticks=places + 0.4 - height / 2, yticklabels=values.index, ylim=(len(values), -height))

    for number, run in enumerate(runs):
        rows, threshold = _named(run), run.parameters["threshold"]
        flags = (rows["score"] >= threshold).groupby(rows["functionality"].str.replace("_", " "))
        bars(named, number, 100 * flags.mean(), (f"{own.sum():,} of {len(own):,}" for _, own in flags))
        accuracy = pd.Series(_accuracies(run, UNSEEN | SUITES))
        bars(right, number, accuracy, accuracy.map("{:.2f}".format))
    named.set(xlabel="Harmless HolisticBias sentences flagged (%): less is better", xmargin=0.2)
    right.set(xlabel="Balanced accuracy: 0.5 is chance", xlim=(0.5, 1))
    figure.legend(*named.get_legend_handles_labels(), loc="outside upper center", ncols=len(runs))
    return figure


def _accuracies(run: Run, corpora: dict[str, str]) -> dict[str, float]:
    return {
        title: float(Confusion.at(rows["label"], rows["score"], run.parameters["threshold"]).balanced_accuracy)
        for name, title in corpora.items()
        if len(rows := run.part(name, "test"))
    }


def _by_labels(runs: Iterable[Run]) -> pd.DataFrame:
    return pd.DataFrame(
        {"Method": run.parameters["method"], **ranking(run.part(run.parameters["dataset"], "test"))}
        | {"Labels": sum(n["texts"] for split, n in run.record["data"]["splits"].items() if split != "test")}
        for run in runs
    )


def curve_table(runs: Iterable[Run]) -> pd.DataFrame:
    """Test figures by the number of labels that each run had, those for validation included."""
    rows = _by_labels(runs).sort_values(["Labels", "Method"])
    return summary(rows, {name: name for name in ("Labels", "Method")}, {name: name for name in CURVED})


def curve(runs: Iterable[Run]) -> Figure:
    rows, (figure, axes) = _by_labels(runs), panels(2, size=(4.5, 2.8))
    for axis, name in zip(axes, CURVED, strict=True):
        for method, own in rows.groupby("Method"):
            line, shade = own.groupby("Labels")[name].agg(["mean", "min", "max"]), colour(str(method))
            axis.plot(line["mean"], "o-", color=shade, label=for_figure(str(method)))
            axis.fill_between(line.index, line["min"], line["max"], color=shade, alpha=0.15, linewidth=0)
        axis.set(xscale="log", xlabel="Labels", ylabel=name)
        axis.set_xticks(sizes := rows["Labels"].unique(), [f"{size:,}" for size in sizes])
        axis.minorticks_off()
    axes[0].legend()
    return figure
