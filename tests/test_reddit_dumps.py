"""The RAL-E builder, on generated dumps."""

import bz2
import gzip
import json
import lzma
from compression import zstd
from datetime import date

import pandas as pd
import pytest

from arlhad import InputError
from arlhad.config import RetrainSettings
from arlhad.data import reddit_dumps
from arlhad.data.reddit_dumps import build, read_communities
from arlhad.data.unlabelled import community_sizes, stream_texts

LAST_SECOND = 1491004799  # of March 2017, in UTC


def long_window_zst(data):
    """Streamed, so that the frame asks for the whole 2 GiB window, as Pushshift's do."""
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(data) + compressor.flush()


PACK = {"zst": long_window_zst, "gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}


def comment(body, subreddit="Zorbs", when=1400000000):
    return json.dumps({"author": "someone", "body": body, "subreddit": subreddit, "created_utc": when}).encode()


LINES = [
    comment("plain"),
    comment("other case", "ZORBS", str(LAST_SECOND)),
    comment("late", when=LAST_SECOND + 1),
    comment("[deleted]"),
    comment("[removed]", "quills"),
    comment('mentions "subreddit":"Zorbs"', "cooking"),
    comment("an advert", None),
    b'{"subreddit": "cooking", "body": "cut',
    b"\xff\xfe not json",
    b'{"subreddit": "Zorbs", "created_utc": 1}',
    b"",
    comment("half \ud83d emoji\nand a break", "quills", 1400000000.0),
]


@pytest.fixture
def folders(tmp_path):
    (tmp_path / "dumps").mkdir()
    (tmp_path / "names.txt").write_text("# mine\nr/Zorbs\n\nquills\n")
    return tmp_path / "dumps", tmp_path / "rale", tmp_path / "names.txt"


def write(folder, name, lines=LINES):
    (folder / name).write_bytes(PACK[name.rpartition(".")[2]](b"\n".join(lines)))


@pytest.mark.parametrize("block", [7, 200, 2**18])
@pytest.mark.parametrize("kind", PACK)
def test_every_compression_gives_the_same_comments(kind, block, folders, monkeypatch):
    monkeypatch.setattr(reddit_dumps, "BLOCK", block)
    write(folders[0], f"RC_2015-01.{kind}")
    counts = build(*folders)
    assert dict(counts.lines) == {"read": 11, "damaged": 3, "removed": 2, "too late": 1, "kept": 3}
    rows = pd.read_parquet(folders[1] / "RC_2015-01.parquet")
    assert list(rows) == ["text", "community", "time"]
    assert rows["text"].tolist() == ["plain", "other case", "half ? emoji\nand a break"]
    assert rows["time"][1] == pd.Timestamp("2017-03-31 23:59:59Z")
    assert (folders[1] / "counts.csv").read_text() == "community,comments\nZorbs,2\nquills,1\n"


def test_the_test_file_does_need_the_long_window():
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        zstd.ZstdDecompressor().decompress(long_window_zst(b"x" * 1000))


@pytest.mark.parametrize("kind", PACK)
def test_a_cut_off_file_is_an_error_and_the_others_are_kept(kind, folders):
    write(folders[0], "a.gz")
    write(folders[0], f"b.{kind}", [comment(str(i**3)) for i in range(20000)])
    whole = (folders[0] / f"b.{kind}").read_bytes()
    (folders[0] / f"b.{kind}").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=f"b.{kind} is cut off"):
        build(*folders, jobs=1)
    assert [path.name for path in folders[1].glob("*.parquet*")] == ["a.parquet"]


def test_files_run_in_parallel_and_a_restart_skips_the_finished(folders):
    write(folders[0], "a.zst")
    write(folders[0], "b.xz", [comment("elsewhere", "cooking")])
    build(*folders, jobs=2)
    stamp = (folders[1] / "a.parquet").stat().st_mtime_ns
    write(folders[0], "c.bz2")
    assert build(*folders).lines["kept"] == 6
    assert (folders[1] / "a.parquet").stat().st_mtime_ns == stamp
    settings = RetrainSettings(texts=str(folders[1]))
    assert len(sum(stream_texts(settings), [])) == 6
    assert community_sizes(settings) == {"zorbs": 4, "quills": 2}
    with pytest.raises(InputError, match="another list, date or authors"):
        build(*folders, until=date(2015, 1, 1))


def test_authors_only_when_asked_for(folders):
    write(folders[0], "a.gz")
    build(*folders, authors=True)
    assert set(pd.read_parquet(folders[1] / "a.parquet")["author"]) == {"someone"}


def test_an_endless_line_is_counted_and_skipped(folders, monkeypatch):
    monkeypatch.setattr(reddit_dumps, "BLOCK", 100)
    monkeypatch.setattr(reddit_dumps, "MAX_LINE", 1000)
    write(folders[0], "a.gz", [comment("one"), b"x" * 5000, comment("two")])
    assert +build(*folders).lines == {"read": 3, "damaged": 1, "kept": 2}


def test_a_month_in_two_compressions_and_a_file_of_something_else_are_refused(folders):
    write(folders[0], "a.gz", [b"name,age", b"x,1"])
    with pytest.raises(InputError, match="holds no Reddit comment"):
        build(*folders)
    write(folders[0], "a.xz")
    with pytest.raises(InputError, match="a in two files"):
        build(*folders)


def test_a_dump_with_no_suffix_is_read_unescaped_and_a_month_counts_once(folders, capsys):
    (folders[0] / "RC_2015-01").write_bytes(comment("a &gt; b &amp;lt; c"))
    (folders[0] / "sums.txt").touch()
    assert build(*folders).lines["kept"] == 1 and "as no dumps: sums.txt" in capsys.readouterr().out
    assert next(stream_texts(RetrainSettings(texts=str(folders[1])))) == ["a > b &lt; c"]
    write(folders[0], "RC_2015-01.json.gz", [comment("the same month")])
    with pytest.raises(InputError, match="RC_2015-01 in two files"):
        build(*folders)
    (folders[0] / "RC_2015-01").unlink()
    assert build(*folders).lines["kept"] == 1


def test_submissions_are_called_so(folders):
    write(folders[0], "RS_2015-01.gz", [b'{"subreddit": "Zorbs", "selftext": "plums", "created_utc": 1}'])
    with pytest.raises(InputError, match="holds submissions"):
        build(*folders)


def test_the_communities_add_up_to_the_papers_corpus():
    assert sum(read_communities().values()) == 6_955_084
