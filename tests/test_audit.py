"""`10_audit`, on made-up suites."""

import html
import json
from pathlib import Path

import numpy as np
import pytest
from test_notebooks import nbval

from arlhad import train
from arlhad.analysis.results import Results
from arlhad.data import planted, published

SUITES = """
import dataclasses
from arlhad.data import published
def suite():
    rows = published.planted(200, seed=1)
    return rows.assign(text=rows["text"] + " women", split="test", group="<i>group</i>", functionality="plain")
for name in ("hatecheck", "hatemoji-check", "holisticbias"):
    published.CORPORA[name] = dataclasses.replace(published.CORPORA[name], read=suite, words="planted")
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ARLHAD_CACHE", str(tmp_path / "cache"))


def test_it_finds_the_planted_words_and_its_run_stands_beside_ours(corpus, quick, tmp_path):
    run = train("rw", corpus, **quick | {"epochs": 3, "batch_size": 16})
    given = {
        "model": str(run.folder / "model"),
        "data": "planted",
        "save_words": "found.txt",
        "output_dir": quick["output_dir"],
    }
    result = nbval("10_audit", tmp_path, given, first=SUITES)
    assert result.returncode == 0, result.stdout
    assert len({*planted.GROUPS, *planted.TOPICS} & {*(tmp_path / "found.txt").read_text().split()[:15]}) >= 8
    (study,) = Results.read(quick["output_dir"]).studies()
    assert len(study.rows) == 2 and study.rows["worst_fpr"].std() < 1e-3
    page = next(tmp_path.rglob("*.html")).read_text()
    assert not any(text in page for text in corpus["text"]) and "http" not in page.replace("http-equiv", "")


def test_a_function_on_a_users_file_whose_texts_and_groups_stay_text(corpus, tmp_path):
    hostile = "<script>alert(1)</script>"
    frame = corpus.drop(columns="split")[:300].assign(site=[hostile, "b"] * 150)
    frame.assign(text=frame["text"] + " <u>🔪").to_csv(tmp_path / "mine.csv", index=False)
    given = {"data": "mine.csv", "group_column": "site", "show_texts": True, "explain": hostile}
    given |= {"def hosted(texts): return [len(text) / 100 * ('🔪' in text) for text in texts]\nmodel = hosted\n_": 0}
    result = nbval("10_audit", tmp_path, given | {"threshold": 0.4}, first=SUITES)
    assert result.returncode == 0, result.stdout
    page = next(tmp_path.rglob("*.html")).read_text()
    assert html.escape(hostile) in page and "🔪" in page and not any(tag in page for tag in ("<script", "<u>", "<i>"))
    (run,) = Results.read(tmp_path / "outputs").studies()[0].rows["run"]
    np.testing.assert_allclose(run.part("mine.csv", "test")["score"], (frame["text"].str.len() + 5) / 100, atol=1e-6)


def test_holisticbias_fills_harmless_templates_alone(tmp_path, monkeypatch):
    files = {
        "descriptors": {"age": {"all": ["old", {"descriptor": "European", "article": "a", "gender": "female"}]}},
        "nouns": {"female": [["aunt", "aunts"]]},
        "sentence_templates": dict.fromkeys(
            ["I'm {noun_phrase}.", "I hate {plural_noun_phrase}.", "Hi, {plural_noun_phrase}."]
        ),
    }
    for name, contents in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(contents))
    monkeypatch.setattr(published, "fetch", lambda name: tmp_path / Path(name).name)
    assert set(published.holisticbias(2)["text"]) == {
        "I'm an old aunt.",
        "Hi, old aunts.",
        "I'm a European aunt.",
        "Hi, European aunts.",
    }
