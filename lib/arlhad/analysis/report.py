"""Saving tables and figures, for a spreadsheet, a README and a paper."""

import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import pandas as pd

from arlhad.analysis.metrics import LOWER_IS_BETTER, TITLES
from arlhad.io.markup import for_csv, for_latex, for_markdown
from arlhad.io.storage import digest
from arlhad.mailbox import MAILBOX
from arlhad.runs.folder import slug

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report:
    """Each method saves what it is given and returns it, so that a cell shows it too."""

    def __init__(self, folder: str | Path) -> None:
        self.folder, self.saved = Path(folder), dict[str, dict[str, Path]]()
        self.folder.mkdir(parents=True, exist_ok=True)

    def table(self, table: pd.DataFrame, name: str, study: str = "") -> pd.DataFrame:
        """As CSV, Markdown and booktabs LaTeX, in which the best of our methods is bold."""
        cells = table.reset_index().astype(str)
        # With its BOM, a spreadsheet reads the ± right.
        cells.map(for_csv).rename(columns=for_csv).to_csv(
            self._file(name, study, "csv"), index=False, encoding="utf-8-sig"
        )
        self._file(name, study, "md").write_text(markdown(table) + "\n", encoding="utf-8")
        marked = cells.map(for_latex).replace("–", "--", regex=True)
        marked = marked.mask(_best(table, cells), r"\textbf{" + marked + "}")
        head, *body = (" & ".join(row) + r" \\" for row in [map(for_latex, cells.columns), *marked.to_numpy()])
        columns = "l" * table.index.nlevels + "r" * len(table.columns)
        lines = [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            head,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        self._file(name, study, "tex").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return table

    def figure(self, figure: Figure, name: str, study: str = "") -> Figure:
        """As PNG and PDF."""
        figure.savefig(self._file(name, study, "png"), dpi=150)
        figure.savefig(self._file(name, study, "pdf"))
        return figure

    def links(self) -> str:
        """A Markdown list of what was saved. The links start at this folder if the notebook is there, as in a batch."""
        start = self.folder if os.environ.get(MAILBOX) else "notebooks"
        return "\n".join(
            f"- {for_markdown(study or 'All studies')}: "
            + ", ".join(
                f"[{name.replace('_', ' ')}]({quote(os.path.relpath(file, start))})" for name, file in files.items()
            )
            for study, files in self.saved.items()
        )

    def _file(self, name: str, study: str, suffix: str) -> Path:
        file = self.folder / f"{name}{f'_{slug(study)}_{digest(study)[:4]}' if study else ''}.{suffix}"
        self.saved.setdefault(study, {}).setdefault(name, file)
        return file


def _best(table: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """In each column of a known metric, among our lines that differ in their method or model alone."""
    best, keys = pd.DataFrame(False, cells.index, cells.columns), cells.iloc[:, : table.index.nlevels]
    ours = ~keys.map(lambda cell: cell.startswith("paper")).any(axis=1)
    rivals = [keys[name] for name in keys if name not in ("Method", "Model", "From", "Chosen")] or [ours]
    for name, title in (item for item in TITLES.items() if item[1] in cells):
        values = pd.to_numeric(cells[title].str.extract(r"^(-?\d\.\d+)(?: ±|$)")[0]).abs().where(ours)
        groups = values.groupby(rivals)
        best[title] = (values == groups.transform("min" if name in LOWER_IS_BETTER else "max")) & (
            groups.transform("count") > 1
        )
    return best


def markdown(table: pd.DataFrame) -> str:
    cells = table.reset_index().astype(str).map(for_markdown).rename(columns=for_markdown)
    head, *body = ("| " + " | ".join(row) + " |" for row in [cells.columns.tolist(), *cells.to_numpy().tolist()])
    return "\n".join([head, "|---" * len(cells.columns) + "|", *body])
