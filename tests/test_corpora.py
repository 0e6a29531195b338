"""Cleaning, splitting, word lists, downloads, and the published corpora's formats."""

import hashlib
import http.server
import multiprocessing
import threading
import time
import zipfile

import numpy as np
import pandas as pd
import pytest
from conftest import REAL_DATA
from hypothesis import given, settings
from hypothesis import strategies as st

from arlhad import InputError, load_corpus
from arlhad.data import downloads, published, splits, words
from arlhad.data.cleaning import CLEANINGS, clean
from arlhad.data.words import WordList, load_words, suggest


@pytest.mark.parametrize(
    ("cleaning", "text", "expected"),
    [
        (
            "ramponi",
            "@Sam A&amp;B a.b@c.org (http://x.y/z) #GoodMorning\tend 🙏",
            "[USER] a&b [EMAIL] ([URL]) good morning end 🙏",
        ),
        ("stormfront", "See http : //x.y/a _ b ? c = 1 now ( ok ) .", "see [URL] now(ok)."),
        (
            "reddit",
            "[This](https://x.y) /u/Sam in /r/pics[linebreak]www.x.y @me",
            "this [USER] in [USER] [URL] @me",
        ),
        ("hatebert", "@Sam  Look https://t.co/x #MeToo 🙏 C#", "@USER Look URL MeToo :folded_hands: C#"),
        ("none", " As Is ", " As Is "),
    ],
)
def test_cleaning_by_hand(cleaning, text, expected):
    assert clean([text], cleaning) == [expected]


@pytest.mark.parametrize("cleaning", CLEANINGS)
def test_a_huge_text_is_cut(cleaning):
    assert all(
        len(text) <= 100_000 for text in clean([unit * 10**6 for unit in ("a", "[", "a.", "#a", "[a](")], cleaning)
    )


def test_duplicates_keep_the_first_and_conflicts_go():
    frame = pd.DataFrame({"text": ["a", "b", "A ", "b", "c"], "label": [0, 0, 0, 1, 1]})
    kept = splits.deduplicate(frame, splits.text_keys(frame["text"]))
    assert kept.index.tolist() == [0, 4]
    assert kept.attrs["dropped"] == {"copies with conflicting labels": 2, "duplicate text": 1}


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(10, 60), st.integers(60, 300), st.integers(3, 10))
def test_folds_spread_each_class_evenly(positive, negative, folds):
    labels = pd.Series([1] * positive + [0] * negative)
    sizes = pd.crosstab(splits.fold_numbers(labels, labels.index.to_series(), folds), labels)
    assert len(sizes) == folds and (sizes.max() - sizes.min() <= 1).all()


def test_planted_is_biased_as_it_says(corpus):
    listed = pd.Series([bool(found) for found in load_words(None, corpus).matches(corpus["text"].tolist())])
    assert corpus["text"].is_unique
    assert listed[corpus["label"] == 1].mean() > 0.8 > 0.35 > listed[corpus["label"] == 0].mean()


@pytest.mark.parametrize(
    ("entries", "text", "expected"),
    [
        (["cat"], "Cat, cats, concat, CAT", ["Cat", "CAT"]),
        (["new york", "new"], "New\n York is new", ["New\n York", "new"]),
        (["straße", "Кошка"], "STRASSE кошка кошками", ["STRASSE", "кошка"]),
        (["黑猫"], "这只黑猫很小", ["黑猫"]),
        (["बिल्ली"], "यह बिल्ली है बिल्लीयां", ["बिल्ली"]),
        (["c++", "a.b", "don't"], "c++ axb a.b don’t", ["c++", "a.b", "don’t"]),
        (["café"], "cafe\u0301", ["cafe\u0301"]),
    ],
)
def test_words_and_phrases_match_whole_in_any_script(entries, text, expected):
    assert [text[m.start : m.end] for m in WordList("w", entries).matches([text])[0]] == expected


def test_the_published_lists_match_wordpieces(tmp_path, monkeypatch):
    (tmp_path / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\ncat\n##s\ndog\n")
    monkeypatch.setattr(words, "bert_vocabulary", lambda: tmp_path / "vocab.txt")
    monkeypatch.setattr(words, "_wordpiece", words._wordpiece.__wrapped__)
    assert WordList("w", ["##s", "dog"], pieces=True).matches(["Cats dog", "cat"]) == [
        [(3, 4, "##s"), (5, 8, "dog")],
        [],
    ]


def test_suggested_words_by_hand():
    """p(positive) = 1/2. zorb scores 3·log₂(1/½) = 3, ferry 3·log₂(¾/½) = 1.75, and rain 0."""
    texts = [
        "zorb ferry rain the !",
        "zorb zorb ferry the !",
        "Zorb ferry rain the !",
        "ferry rain",
        "rain",
        "sun",
    ]
    assert suggest(texts, [1, 1, 1, 0, 0, 0], least=2) == ["zorb", "ferry"]


def test_found_words_come_from_the_training_split_alone(corpus):
    changed = corpus.assign(text=corpus["text"].where(corpus["split"] == "train", "leak"))
    assert load_words("found", changed) == load_words("found", corpus)
    assert "not curated" in load_words("found", corpus).name


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves /good slowly, /cut in part and /wrong with other bytes. It records each request."""
    body, asked = b"0123456789" * 100, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            time.sleep(0.2)
            self.wfile.write({"/cut": body[:10], "/wrong": body[::-1]}.get(self.path, body))

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("good", "cut", "wrong", "gone"):
            source = downloads.Source(f"http://127.0.0.1:{httpd.server_port}/{name}", hashlib.sha256(body).hexdigest())
            monkeypatch.setitem(downloads.SOURCES, f"corpus/{name}", source)
        monkeypatch.setenv("ARLHAD_DATA", str(tmp_path))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield asked
        httpd.shutdown()


def test_runs_that_start_together_download_once(server, tmp_path):
    with multiprocessing.get_context("fork").Pool(3) as pool:
        paths = pool.map(downloads.fetch, ["corpus/good"] * 3, chunksize=1)
    assert server == ["/good"] and {path.stat().st_size for path in paths} == {1000}
    paths[0].write_text("edited")
    with pytest.raises(InputError, match="not the published file"):
        downloads.fetch("corpus/good")


@pytest.mark.parametrize("name", ["cut", "wrong", "gone"])
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(name, server, tmp_path):
    with pytest.raises(InputError, match=f"/{name} .*Save that file as {tmp_path}/corpus/{name}"):
        downloads.fetch(f"corpus/{name}")
    assert not list((tmp_path / "corpus").iterdir())


def test_a_zip_is_checked_by_its_contents(tmp_path):
    sums = []
    for i, (text, packing) in enumerate([("a", zipfile.ZIP_STORED), ("a", zipfile.ZIP_DEFLATED), ("b", 0)]):
        with zipfile.ZipFile(tmp_path / f"{i}.zip", "w", packing) as archive:
            archive.writestr("root/all_files/1_1.txt", text)
        sums.append(downloads.zip_contents(tmp_path / f"{i}.zip"))
    assert sums[0] == sums[1] != sums[2]


@pytest.fixture
def raw(tmp_path, monkeypatch):
    """Writes made-up files where the corpora's own would lie."""
    monkeypatch.setenv("ARLHAD_DATA", str(tmp_path))
    monkeypatch.setenv("ARLHAD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(published, "fetch", lambda name: tmp_path / name)

    def write(name, *lines):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    return write


def test_gab_with_and_without_its_annotators_file(raw):
    raw("gab/ghc_train.tsv", "text\thd\tcv\tvo", '"a ""b"""\t1\t0\t0', "party\t0\t1\t0", "nobody\t1\t0\t0")
    raw("gab/ghc_test.tsv", "text\thd\tcv\tvo", "NA\t0\t0\t1")
    assert published.gab()[["text", "label"]].values.tolist() == [
        ['a "b"', 1],
        ["party", 1],
        ["nobody", 1],
        ["NA", 0],
    ]
    votes = [
        ('"a ""b"""', "RAE"),
        ('"a ""b"""', "RAE"),
        ('"a ""b"""', "POL"),
        ("party", "IDL"),
        ("nobody", ""),
    ]
    rows = ["\t".join([text, *("1.0" if t == target else "" for t in published.GAB_TARGETS)]) for text, target in votes]
    raw(published.GAB_ANNOTATIONS, "\t".join(["Text", *published.GAB_TARGETS]), *rows)
    assert published.gab()["label"].tolist() == [1, 0, 0, 0]


def test_the_full_reddit_file(raw):
    raw(
        published.CAD_FULL,
        "info_id\tmeta_text\tsplit\tannotation_Context\tannotation_Primary",
        'a\t"two\ttrain\tCurrentContent\tSlur',
        'a\t"two\ttrain\tCurrentContent\tIdentityDirectedAbuse',
        'b\tsay \\"hi\\"\tdev\t"NA"\tNeutral',
        "c\tcontext\ttest\tPreviousContent\tIdentityDirectedAbuse",
        'd\tleft out\texclude_bot\t"NA"\tNeutral',
    )
    assert published.reddit().values.tolist() == [["a", '"two', 1], ["b", 'say "hi"', 0]]


def test_hateval_in_both_forms(raw):
    for part in ("train", "val", "test"):
        raw(f"hateval/{part}_text.txt", "one\u2028line\x85still", "")
        raw(f"hateval/{part}_labels.txt", 1, 0)
    assert published.hateval()["text"].tolist() == ["one\u2028line\x85still", ""] * 3
    for i, name in enumerate(published.HATEVAL_OFFICIAL):
        if i == 1:
            with pytest.raises(InputError, match="dev.csv is missing"):
                published.hateval()
        raw(name, "id,text,HS,TR,AG", f'20{i},"a, b",1,0,0')
    assert published.hateval().values.tolist() == [[f"20{i}", "a, b", 1, s] for i, s in enumerate(splits.SPLITS)]


def test_offenseval_and_abuseval_split_their_tweets_alike(raw):
    ids = np.arange(200)
    rows = (f"{i}\ttweet {i}\t{'OFF' if i % 3 == 0 else 'NOT'}" for i in ids)
    raw("olid/olid-training-v1.0.tsv", "id\ttweet\tsubtask_a", *rows)
    raw("olid/testset-levela.tsv", "id\ttweet", "900\tTweet  7", "901\tnew")
    raw("olid/labels-levela.csv", "900,OFF", "901,NOT")
    raw(
        "abuseval/abuseval_offenseval_train.tsv",
        "id\tabuse",
        *(f"{i}\t{'IMP' if i % 6 == 0 else 'NOTABU'}" for i in ids[::-1]),
    )
    raw("abuseval/abuseval_offenseval_test.tsv", "id\tabuse", "900\tNOTABU", "901\tEXP")
    offence, abuse = load_corpus("offenseval"), load_corpus("abuseval")
    pd.testing.assert_frame_equal(offence.drop(columns="label"), abuse.drop(columns="label"))
    assert "7" not in set(offence["id"]) and offence.attrs["dropped"] == {"text also in a later split": 1}
    assert offence["split"].value_counts().to_dict() == {"train": 179, "validation": 20, "test": 2}
    assert abuse["label"].tolist()[:7] + abuse["label"].tolist()[-2:] == [1, 0, 0, 0, 0, 0, 1, 0, 1]


@pytest.mark.slow
@pytest.mark.skipif(not REAL_DATA, reason="set ARLHAD_DATA to the real corpora")
class TestRealCorpora:
    @pytest.fixture(autouse=True)
    def real(self, monkeypatch):
        monkeypatch.setenv("ARLHAD_DATA", REAL_DATA)

    @pytest.mark.parametrize(
        ("name", "rows", "positive"),
        [
            ("stormfront", 10944, 1196),
            ("gab", 22036 + 5510, 1941 + 509),
            ("reddit", 13584 + 4526 + 5307, 1357 + 434 + 514),
            ("offenseval", 13240 + 860, 4400 + 240),
            ("abuseval", 13240 + 860, 2749 + 178),
            ("hateval", 9000 + 1000 + 2970, 3783 + 427 + 1252),
            ("hatecheck", 3728, 2563),
        ],
    )
    def test_counts(self, name, rows, positive):
        read, corpus = published.CORPORA[name].read(), load_corpus(name)
        assert (len(read), read["label"].sum()) == (rows, positive)
        assert len(corpus) + sum(corpus.attrs["dropped"].values()) == rows

    def test_banned_reddit(self):
        assert len(published.banned_reddit()) == 20622

    @pytest.mark.parametrize(
        ("split", "checksum"),
        [
            ("train", "8a63df742cbdc89c0ba70d20c616fbab57308bfc0ea7c141879abaa60f9006c5"),
            ("validation", "5e8b879837140a6ababd1fba05fdf81bafc9c3d1ba09cb1c087ef0f9029e8a36"),
            ("test", "2807993ed2c9d03e788dfb2662ee5bdba77db14746bae51a7dffd98b8218480d"),
        ],
    )
    def test_stormfront_is_ramponi_and_tonellis(self, split, checksum):
        """The SHA-256 of what their own script writes: a label, a tab and a text on each line."""
        rows = load_corpus("stormfront").query("split == @split")
        lines = "".join(f"{label}\t{text}\n" for label, text in zip(rows["label"], rows["text"], strict=True))
        assert hashlib.sha256(lines.encode()).hexdigest() == checksum
