"""Which method to use, by how much it leads and how sure that is: in sentences, and in one figure."""

from collections.abc import Iterable, Mapping

import pandas as pd
from matplotlib.figure import Figure

from arlhad.analysis.figures import colour, panels
from arlhad.analysis.intervals import MARGIN, Bootstrap, Difference
from arlhad.analysis.results import Study
from arlhad.analysis.tables import HEADLINE
from arlhad.io.markup import for_figure


def against(study: Study, bootstrap: Bootstrap, baseline: str) -> tuple[str, dict[str, list[Difference]]]:
    """The baseline's line, and each other line's differences from it in the headline, the lowest first."""
    base = study.label_of(baseline) or study.chosen["short"].iloc[0]
    found = {
        label: [bootstrap.difference(label, base, name) for name in HEADLINE]
        for label in study.chosen["short"].unique()
    }
    return base, dict(
        sorted(((label, d) for label, d in found.items() if d[0].seeds), key=lambda item: item[1][0].value)
    )


def advice(study: Study, bootstrap: Bootstrap, baseline: str = "rw") -> str:
    """It advises a method with a clear lead in worst-group FPR, unless that clearly costs the margin in macro-F1."""
    base, lines = against(study, bootstrap, baseline)
    if not lines:
        return "There is no second method to compare, or one of the two groups has no harmless test text."
    repeated = {label: d for label, d in lines.items() if d[0].seeds > 1}
    leaders = [
        label for label, (fpr, f1) in repeated.items() if fpr.high < 0 and not (f1.is_clear and f1.value < -MARGIN)
    ]
    # Where the worst-group FPR cannot part a leader from the lowest, macro-F1 decides.
    tied = [name for name in leaders[1:] if not bootstrap.difference(name, leaders[0], "worst_fpr").is_clear]
    label = (
        max([leaders[0], *tied], key=lambda name: lines[name][1].value) if leaders else next(iter(repeated or lines))
    )
    (fpr, f1), level = lines[label], bootstrap.level(base, "worst_fpr").value
    if leaders:
        start = f"Use {label}."
    elif repeated:
        start = f"Nothing clearly beats {base}. The nearest is {label}."
    else:
        start = f"One seed decides nothing: run more. So far the nearest rival of {base} is {label}."
    replicates = f"{fpr.seeds} {'fold' if study.rows['fold'].nunique() > 1 else 'seed'}{'s' * (fpr.seeds > 1)}"
    text = f"{start} Its worst-group FPR is {level + fpr.value:.3f} against {level:.3f} for {base}, "
    text += f"a difference of {fpr} over {replicates}. Macro-F1 changes by {f1}."
    for other in [name for name in leaders if name != label][:1]:
        fpr, f1 = (bootstrap.difference(label, other, name) for name in HEADLINE)
        text += f" Against {other}, which also beats {base}, the two differences are {fpr} and {f1}."
    return text


def forest(
    studies: Iterable[Study], bootstraps: Mapping[str, Bootstrap], baseline: str, focus: Iterable[str]
) -> Figure:
    """Each method less the baseline: all of the first study's, and those of `focus` in the others."""
    lines: list[tuple[str, list[Difference]]] = []
    for study in studies:
        base, each = against(study, bootstraps[study.title], baseline)
        shown = [item for item in each.items() if not lines or item[0] in map(study.label_of, focus)]
        lines += [(f"{study.title.partition(', words')[0]}, less {base}", []), *shown] if shown else []
    figure, axes = panels(2, size=(5.2, 0.9 + 0.175 * len(lines)), sharey=True)
    for number, (axis, title) in enumerate(zip(axes, HEADLINE.values(), strict=True)):
        axis.axvspan(-MARGIN, MARGIN, color="#EEEEEE")
        axis.axvline(0, color="black", linewidth=0.8)
        for place, (label, found) in enumerate(lines):
            for d in found[number : number + 1]:
                axis.plot([d.low, d.high], [place] * 2, color=colour(label))
                axis.plot(
                    d.value,
                    place,
                    "o",
                    color=colour(label),
                    markersize=5,
                    markerfacecolor=None if d.is_clear else "white",
                )
        axis.set_xlabel(f"{title}: {('left', 'right')[number]} is better")
        axis.tick_params(left=False)
    axes[0].set(yticks=range(len(lines)), yticklabels=[for_figure(label) for label, _ in lines], ylim=(len(lines), -1))
    for tick, (_, found) in zip(axes[0].get_yticklabels(), lines, strict=True):
        tick.set_fontweight("normal" if found else "bold")
    return figure


def on_validation(rows: pd.DataFrame) -> tuple[pd.Series, str]:
    """The run with the lowest worst-group FPR among those whose macro-F1 is within the margin of the best, and why."""
    near = rows[~(rows["validation_mean_f1"] < rows["validation_mean_f1"].max() - MARGIN)]
    best = near.sort_values(["validation_worst_fpr", "validation_mean_f1"], ascending=[True, False]).iloc[0]
    return best, (
        f"{best['method']}: on validation, {len(near)} of {len(rows)} methods are within {MARGIN} of the best macro-F1 "
        f"({rows['validation_mean_f1'].max():.3f}), and of those it has the lowest "
        f"worst-group FPR ({best['validation_worst_fpr']:.3f})."
    )
