"""Saving tables and figures, for a spreadsheet, a README and a paper."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from arlhad.markup import for_csv, for_latex, for_markdown
from arlhad.runs import slug
from arlhad.storage import digest

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report:
    """Each method saves what it is given and returns it, so that a cell shows it too."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def table(self, table: pd.DataFrame, name: str, study: str = "") -> pd.DataFrame:
        """As CSV, Markdown and booktabs LaTeX."""
        cells = table.reset_index().astype(str)
        rows = [cells.columns.tolist(), *cells.to_numpy().tolist()]
        # With its BOM, a spreadsheet reads the ± right.
        cells.map(for_csv).rename(columns=for_csv).to_csv(
            self._file(name, study, "csv"), index=False, encoding="utf-8-sig"
        )
        self._file(name, study, "md").write_text(markdown(table) + "\n", encoding="utf-8")
        head, *body = (
            " & ".join(for_latex(cell).replace("–", "--") for cell in row) + r" \\" for row in rows
        )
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

    def figure(self, figure: "Figure", name: str, study: str = "") -> "Figure":
        """As PNG and PDF."""
        figure.savefig(self._file(name, study, "png"), dpi=150)
        figure.savefig(self._file(name, study, "pdf"))
        return figure

    def _file(self, name: str, study: str, suffix: str) -> Path:
        return self.folder / f"{name}{f'_{slug(study)}_{digest(study)[:4]}' if study else ''}.{suffix}"


def markdown(table: pd.DataFrame) -> str:
    cells = table.reset_index().astype(str).map(for_markdown).rename(columns=for_markdown)
    head, *body = (
        "| " + " | ".join(row) + " |" for row in [cells.columns.tolist(), *cells.to_numpy().tolist()]
    )
    return "\n".join([head, "|---" * len(cells.columns) + "|", *body])
