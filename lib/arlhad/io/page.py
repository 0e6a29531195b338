"""One HTML file that opens offline, and runs nothing."""

import html
from pathlib import Path

from arlhad.io.storage import atomic

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: white; max-width: 1120px; margin: 1em auto }
table { border-collapse: collapse; border: 0; font-size: 13px; margin: .6em 0 } img { max-width: 100% }
thead th { text-align: left !important } td, th { border: 0; border-bottom: 1px solid #ddd;
  padding: 3px 9px; text-align: left; vertical-align: top }
h1 { font-size: 1.5em } h2 { font-size: 1.2em; margin-top: 1.5em } pre { white-space: pre-wrap }
.anchor-link { display: none }
"""


def write_page(path: Path, title: str, body: str) -> Path:
    """`body` is HTML, in which the caller has escaped any text."""
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    head = f'<!doctype html><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
    with atomic(path) as draft:
        draft.write_text(f"{head}<title>{html.escape(title)}</title><style>{STYLE}</style>{body}", encoding="utf-8")
    return path


def notebook_as_page(notebook: Path) -> Path:
    """An executed notebook's prose and outputs, beside it. Cells tagged `notebook-only` are left out."""
    from nbconvert import HTMLExporter
    from traitlets.config import Config

    hidden = Config(TagRemovePreprocessor={"enabled": True, "remove_cell_tags": ["notebook-only"]})
    exporter = HTMLExporter(
        hidden, template_name="basic", exclude_input=True, exclude_input_prompt=True, exclude_output_prompt=True
    )
    return write_page(notebook.with_suffix(".html"), notebook.stem, exporter.from_filename(str(notebook))[0])
