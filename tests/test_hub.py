"""Models by name, from a Hub of the tests' own on the loopback address."""

import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading

import pytest
import transformers

from arlhad import hub
from arlhad.training.tokens import tokenize

COMMIT = "a" * 40
SCRIPT = """
import os
from arlhad import InputError, hub
for name in ["owner/model", "owner/model", "owner/gated"]:
    try:
        print("RESULT", *sorted(os.listdir(hub.model_folder(name))))
    except InputError as error:
        print("RESULT", error)
"""


def test_every_small_file_comes_and_a_cut_download_is_completed(tiny, tmp_path):
    shutil.copytree(tiny, served := tmp_path / "served", ignore=shutil.ignore_patterns("model.safetensors"))
    transformers.AutoModel.from_pretrained(tiny).save_pretrained(served, max_shard_size="100KB")
    for name in ("added_tokens.json", "bpe.codes", "pytorch_model.bin"):
        (served / name).write_text("{}")
    files = {file.name: file.read_bytes() for file in served.iterdir()}
    failing = [max(name for name in files if "-of-" in name)]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name, status = self.path.partition("?")[0].rpartition("/")[2], 200
            tree = [
                {"type": "file", "path": n, "rfilename": n, "size": len(b), "oid": hashlib.sha1(b).hexdigest()}
                for n, b in files.items()
            ]
            info = (
                tree
                if "/tree/" in self.path
                else {"id": "owner/model", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
            )
            body = files[name] if "/resolve/" in self.path else json.dumps(info).encode()
            if "gated" in self.path or (self.command == "GET" and name in failing and failing.pop()):
                status = 403
            self.send_response(status)
            headers = {
                "Content-Length": len(body),
                "ETag": f'"{hashlib.sha1(body).hexdigest()}"',
                "X-Repo-Commit": COMMIT,
            }
            for key, value in (headers | ({"X-Error-Code": "GatedRepo"} if "gated" in self.path else {})).items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        given = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "home")}
        given |= {"HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        given |= {k: v for k, v in os.environ.items() if not k.startswith("HF_") and k not in given}  # no user's cache
        result = subprocess.run([sys.executable, "-c", SCRIPT], env=given, capture_output=True, text=True)
        server.shutdown()
    cut, whole, gated = (line for line in result.stdout.splitlines() if line.startswith("RESULT"))
    assert "did not give it" in cut and "accept its terms" in gated
    assert set(whole.split()[1:]) == set(files) - {"pytorch_model.bin"}


def test_a_tokenizer_with_no_offsets_masks_too(tmp_path):
    (tmp_path / "vocab.txt").write_text("the 1\nzorbs 1\nrun 1\n")
    (tmp_path / "bpe.codes").write_text("t h 1\nth e</w> 1\nr u 1\nru n</w> 1\n")
    tokenizer = transformers.BertweetTokenizer(str(tmp_path / "vocab.txt"), str(tmp_path / "bpe.codes"))
    tokens, _ = tokenize(tokenizer, ["the zorbs run"], 16, "mask", [[(4, 9)]])
    assert tokenizer.convert_ids_to_tokens(tokens.ids.tolist()) == ["<s>", "the", "<mask>", "run", "</s>"]


def test_with_no_hub_a_dataset_is_looked_for_on_disk_at_once(monkeypatch):
    import datasets

    from arlhad.data.own import hub_dataset

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, revision, **__: (datasets.config.HF_HUB_OFFLINE, revision))
    assert not hub.dataset_revision("owner/name")[1] and hub_dataset("owner/name@v1", []) == (True, "v1")
    with pytest.raises(hub.InputError, match="does not exist"):
        hub_dataset("owner/name.csv", [])
