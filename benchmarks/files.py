"""A user's file at two sizes, loaded and scored. The model is tiny, so that the rest shows."""

import contextlib
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from harness import cost

from arlhad import load_corpus, train
from arlhad.config import Parameters
from arlhad.scoring.predict import predict_file

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def load(file: Path) -> None:
    with contextlib.redirect_stdout(None):
        load_corpus(file)


def main() -> None:
    from tiny import build_model

    with tempfile.TemporaryDirectory() as name:
        folder, planted = Path(name), load_corpus("planted")
        run = train("ce", planted, model=str(build_model(folder / "tiny")), epochs=1, output_dir=name).folder
        print("\n| File | load_corpus, seconds | predict, seconds | predict, peak MB |\n|---|---|---|---|")
        for rows, longest in [(1_000, 0), (100_000, 0), (1_000_000, 0), (1_000, 10**7)]:
            frame = planted[["text", "label"]].sample(rows, replace=True, random_state=0).reset_index(drop=True)
            frame["text"] += " " + pd.Series(range(rows)).astype("str")
            if longest:
                frame.loc[0, "text"] = "word " * (longest // 5)
            frame.to_csv(file := folder / "rows.csv", index=False)
            loading = cost(partial(load, file))
            scoring = cost(partial(predict_file, run, file, folder / "scored.csv", Parameters()))
            title = f"{rows:,} rows" + ", one of 10 MB" * bool(longest)
            print(
                f"| {title} | {loading.seconds:.2f} | {scoring.seconds:.1f} | {scoring.peak_bytes / 1e6:.0f} |",
                flush=True,
            )
