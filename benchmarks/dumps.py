"""Building RAL-E from generated dumps: real comments in Pushshift's fields, one in 200 from a banned community."""

import bz2
import io
import json
import lzma
import random
import tempfile
from collections.abc import Iterator
from compression import zstd
from functools import partial
from pathlib import Path

from harness import cost
from isal import igzip

from arlhad.data import reddit_dumps

WRITERS = {
    "zst": partial(zstd.open, options={zstd.CompressionParameter.window_log: 27}),
    "gz": igzip.open,
    "xz": partial(lzma.open, preset=0),
    "bz2": bz2.open,
}


def lines(megabytes: int) -> Iterator[bytes]:
    from arlhad import load_corpus

    draw, banned, texts = (
        random.Random(0),
        list(reddit_dumps.read_communities()),
        load_corpus("reddit")["text"].tolist(),
    )
    written = 0
    while written < megabytes * 10**6:
        name = f"{draw.getrandbits(32):x}"
        comment = {
            "archived": True, "author": f"user_{name[:5]}", "author_flair_css_class": None, "author_flair_text": None,
            "body": draw.choice(texts), "controversiality": 0, "created_utc": str(1420070400 + written // 1000),
            "distinguished": None, "downs": 0, "edited": False, "gilded": 0, "id": name, "link_id": f"t3_{name[2:]}",
            "name": f"t1_{name}", "parent_id": f"t1_{name[::-1]}", "retrieved_on": 1425124282, "score": written % 50,
            "score_hidden": False, "subreddit": draw.choice(banned) if draw.random() < 0.005 else f"topic{name[:3]}",
            "subreddit_id": f"t5_{name[:5]}", "ups": written % 50,
        }  # fmt: skip
        line = json.dumps(comment, separators=(",", ":")).encode() + b"\n"
        written += len(line)
        yield line


def ours(dump: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        reddit_dumps.build(dump, folder, jobs=1)


def json_loop(dump: Path) -> None:
    wanted = {name.lower() for name in reddit_dumps.read_communities()}
    with io.TextIOWrapper(reddit_dumps.OPENERS[dump.suffix](dump), encoding="utf-8") as file:
        kept = [row["body"] for row in map(json.loads, file) if row["subreddit"].lower() in wanted]
    assert kept


def unpack(dump: Path) -> None:
    with reddit_dumps.OPENERS[dump.suffix](dump) as file:
        while file.read(reddit_dumps.BLOCK):
            pass


def main() -> None:
    print("\nBuilding RAL-E, in CPU seconds\n")
    print("| Dump | Ours | json.loads on each line | Over ours | Unpacking alone | Our peak MB | Unpacking's |")
    print("|---" * 7 + "|")
    for kind, megabytes in [("zst", 100), ("zst", 1000), ("gz", 100), ("xz", 50), ("bz2", 50)]:
        with tempfile.TemporaryDirectory() as folder:
            dump = Path(folder, f"RC_2015-01.{kind}")
            with WRITERS[kind](dump, "wb") as file, io.BufferedWriter(file, 2**20) as buffered:
                buffered.writelines(lines(megabytes))
            built, loop, alone = (cost(partial(work, dump)) for work in (ours, json_loop, unpack))
        print(
            f"| .{kind}, {megabytes} MB | {built.cpu_seconds:.2f} | {loop.cpu_seconds:.2f} "
            f"| {loop.cpu_seconds / built.cpu_seconds:.1f} | {alone.cpu_seconds:.2f} "
            f"| {built.peak_bytes / 1e6:.0f} | {alone.peak_bytes / 1e6:.0f} |",
            flush=True,
        )
