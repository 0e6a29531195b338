"""The figures. A method has one colour in all of them, from Paul Tol's colour-blind-safe palettes."""

import math
import re
import textwrap
import zlib
from collections.abc import Iterable, Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from arlhad.analysis.comparison import curves
from arlhad.analysis.results import RECALL, Study
from arlhad.io.markup import for_figure
from arlhad.runs import Run

COLOURS = {
    "ce": "#BBBBBB",
    "rw": "#332288",
    "rw-mask": "#88CCEE",
    "rw-remove": "#44AA99",
    "ldam": "#117733",
    "ldam-mask": "#999933",
    "ldam-remove": "#DDCC77",
    "arlhad": "#CC6677",
    "arlhad-fast": "#882255",
    "ldam-weighted": "#AACC77",
    "arlhad-ce": "#FFAABB",
    "arlhad-shuffled": "#EE8866",
    "tfidf": "#888888",
    "jtt": "#77AADD",
    "ear": "#CCBB44",
    "groupdro": "#009988",
    "dfr": "#004488",
    "swap": "#BB5566",
    "arlhad-turns": "#994455",
    "offset-off": "#997700",
    "offset": "#EE9900",
}
SPARE = ["#AA4499", "#EE7733", "#0077BB", "#555555"]
CLASSES = {0: ("not hateful", "#0077BB"), 1: ("hateful", "#EE7733")}
plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "font.size": 9})


def colour(label: str) -> str:
    """That of the method with which a label starts. Its older code gets a spare one."""
    return (
        COLOURS.get(label if re.search("old(er|est)", label) else label.partition(" (")[0])
        or SPARE[zlib.crc32(label.encode()) % len(SPARE)]
    )


def panels(count: int, across: int = 3, size: tuple[float, float] = (3.3, 2.6), **options: bool) -> tuple[Figure, list]:
    """A figure that shows once: as the value of a cell, or through `display`."""
    columns, rows = min(count, across), math.ceil(count / across)
    figure, axes = plt.subplots(
        rows, columns, figsize=(size[0] * columns, size[1] * rows), layout="constrained", squeeze=False, **options
    )
    for spare in axes.flat[count:]:
        spare.set_visible(False)
    plt.close(figure)
    return figure, list(axes.flat[:count])


def error_rates(study: Study) -> Figure:
    """The paper's Figure 1, for every method: who is misclassified."""
    titles = {
        "fpr_without": f"Not hateful,\n{'in the reference group' if study.has_groups else 'without spurious words'}",
        "fpr_with": f"Not hateful,\n{'in other groups' if study.has_groups else 'with spurious words'}",
        "fnr": "Hateful",
    }
    groups = study.chosen.groupby("short", sort=False)
    labels = [for_figure(textwrap.fill(label, 30)) for label in groups.size().index]
    figure, axes = panels(3, size=(3.3, 1.3 + 0.32 * len(labels)), sharey=True, sharex=True)
    for axis, (key, title) in zip(axes, titles.items(), strict=True):
        means, deviations = 100 * groups[key].mean(), 100 * groups[key].std().fillna(0)
        bars = axis.barh(labels, means.fillna(0), xerr=deviations, color=list(map(colour, means.index)))
        counted = zip(means, groups[f"{key}_count"].mean(), groups[f"{key}_of"].mean(), strict=True)
        axis.bar_label(
            bars,
            [f"{m:.1f}% ({n:.0f} of {of:.0f})" if of else "no texts" for m, n, of in counted],
            padding=3,
            fontsize=8,
        )
        axis.set(title=title, xlabel="Error rate on the test split (%)")
    axes[0].set_xlim(0, 1.75 * max(100 * study.chosen[list(titles)].max().max(), 1))
    axes[0].set_xticks([tick for tick in axes[0].get_xticks() if tick <= min(100, axes[0].get_xlim()[1])])
    axes[0].invert_yaxis()
    figure.suptitle(for_figure(study.title))
    return figure


def fpeg_against_recall(study: Study, methods: Iterable[str]) -> Figure:
    """A curve is a method at every threshold, and a dot a run at its own. The bars compare two thresholds."""
    runs = study.of_methods(methods)
    runs = runs if len(runs) else study.chosen
    lines, (figure, (left, right)) = curves(runs), panels(2, size=(4.9, 3.5))
    ticks = []
    for place, (label, own) in enumerate(runs.groupby("short", sort=False)):
        name, shade = for_figure(textwrap.fill(label, 22)), colour(str(label))
        curve = lines[lines["label"] == label].groupby("recall")["fpeg"].agg(["mean", "std"])
        left.plot(curve["mean"], color=shade, label=f"{for_figure(label)}, {len(own)} run{'s' * (len(own) > 1)}")
        band = (curve["mean"] + sign * curve["std"] for sign in (-1, 1))
        left.fill_between(curve.index, *band, color=shade, alpha=0.12, linewidth=0)
        left.scatter(1 - own["fnr"], own["fpeg"], color=shade, s=16, zorder=3)
        for shift, key, face in [(-0.2, "fpeg", "white"), (0.2, "fpeg_at_recall", shade)]:
            mean, recall = own[key].mean(), (1 - own["fnr"] if key == "fpeg" else own["recall_at_recall"]).mean()
            bar = right.bar(place + shift, mean, 0.36, yerr=np.nan_to_num(own[key].std()), color=face, edgecolor=shade)
            right.bar_label(bar, [f"{mean:.3f}\n({recall:.0%})"], padding=2, fontsize=8)
        ticks.append(name)
    left.set(xlabel="Recall on the test split", ylabel="FPEG", ylim=(0, None))
    left.set_title("Lines: every threshold. Dots: each run's own", fontsize=9)
    left.legend(loc="upper left")
    right.set(xticks=range(len(ticks)), xticklabels=ticks, ylabel="FPEG (and test recall)")
    right.set_title(f"Open: own threshold. Filled: validation recall of {RECALL:.2f}", fontsize=9)
    right.margins(y=0.18)
    figure.suptitle(for_figure(study.title))
    return figure


def training(run: Run) -> Figure:
    """The loss and the validation macro-F1 of each epoch."""
    history, (figure, axes) = pd.DataFrame(run.record["history"]), panels(2)
    for axis, key, title in zip(axes, ("loss", "validation_f1"), ("Training loss", "Validation macro-F1"), strict=True):
        axis.plot(history["epoch"], history[key].astype(float), "o-", color=colour(run.parameters["method"]))
        axis.axvline(run.record["epoch"], color="grey", linestyle=":", label="the epoch kept")
        axis.set(xlabel="Epoch", ylabel=title, xticks=history["epoch"][:: math.ceil(len(history) / 10)])
    axes[1].legend()
    return figure


def recorded(run: Run, name: str, title: str) -> Figure:
    """The mean of a value that the method recorded, over training, by class and spurious words."""
    rows, (figure, (axis,)) = (
        pd.DataFrame(run.record["recorded"], columns=["name", "epoch", "label", "has_spurious", "mean", "texts"]),
        panels(1, size=(8, 3)),
    )
    for (label, listed), line in rows[rows["name"] == name].groupby(["label", "has_spurious"]):
        texts = line["texts"].sum() // math.ceil(line["epoch"].max())
        legend = f"{CLASSES[label][0]}, {'with' if listed else 'without'} spurious words ({texts:,} texts)"
        axis.plot(
            line["epoch"], line["mean"], "o-" if listed else "o--", color=CLASSES[label][1], markersize=3, label=legend
        )
    axis.set(xlabel="Epoch", ylabel=title, xlim=(0, None))
    if axis.lines:
        figure.legend(loc="outside right center")
    return figure


def lengths(corpora: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = panels(len(corpora), across=4, size=(2.6, 2.2), sharex=True)
    for axis, (name, corpus) in zip(axes, corpora.items(), strict=True):
        words = corpus["text"].str.split().str.len().clip(upper=100)
        for label, (title, shade) in CLASSES.items():
            own = words[corpus["label"] == label]
            axis.hist(
                own, np.arange(0, 105, 4), density=True, histtype="step", color=shade, label=f"{title} ({len(own):,})"
            )
        axis.set(title=for_figure(name), xlabel="Words (100 or more at the end)", ylabel="Density")
        axis.legend(fontsize=7)
    return figure


def shares(table: pd.DataFrame, title: str) -> Figure:
    """Bars of `count` among `of`, for each row's `corpus` and `label`."""
    names, (figure, (axis,)) = list(table["corpus"].unique()), panels(1, size=(7, 1 + 0.28 * len(table)))
    for label, rows in table.groupby("label"):
        at, percent = rows["corpus"].map(names.index) + 0.4 * label - 0.2, 100 * rows["count"] / rows["of"]
        bars = axis.barh(at, percent, 0.38, color=CLASSES[label][1], label=CLASSES[label][0])
        counted = zip(percent, rows["count"], rows["of"], strict=True)
        axis.bar_label(bars, [f"{p:.0f}% ({n:,} of {of:,})" for p, n, of in counted], padding=3, fontsize=8)
    axis.set(
        yticks=range(len(names)),
        yticklabels=map(for_figure, names),
        xlabel=title,
        xlim=(0, 130),
        xticks=range(0, 101, 20),
    )
    axis.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def retraining(record: dict) -> Figure:
    """The masked-LM loss over training, and how far each part of the model moved."""
    history, (figure, (left, right)) = pd.DataFrame(record["history"]), panels(2, size=(4, 2.8))
    left.plot(history["step"], history["loss"], "o-", color=COLOURS["rw"], markersize=3)
    left.set(xlabel="Step", ylabel="Masked-LM training loss")
    right.barh(list(record["change"]), [100 * moved for moved in record["change"].values()], color=COLOURS["rw"])
    right.set(xlabel="Change in the weights (% of their norm)")
    right.invert_yaxis()
    return figure


def heat_maps(matrices: Mapping[str, pd.DataFrame]) -> Figure:
    import seaborn as sns

    figure, axes = panels(len(matrices), across=2, size=(4.2, 2.9))
    values = pd.concat(matrices.values())
    for axis, (name, matrix) in zip(axes, matrices.items(), strict=True):
        shown = matrix.rename(index=for_figure, columns=for_figure)
        sns.heatmap(
            shown,
            vmin=values.min(axis=None),
            vmax=values.max(axis=None),
            annot=True,
            fmt=".3f",
            cmap="cividis",
            cbar=False,
            ax=axis,
        )
        axis.set_title(for_figure(textwrap.fill(name, 42)), fontsize=9)
        axis.set(xlabel="Tested on", ylabel="Trained on")
        axis.tick_params(rotation=0)
    figure.suptitle("Macro-F1, mean over seeds")
    return figure
