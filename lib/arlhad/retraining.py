"""One masked-LM retraining, from unlabelled texts to a standard model folder."""

import json
import re
import time
import zlib
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from arlhad import fingerprint, hub, runs
from arlhad.config import RetrainSettings
from arlhad.data.unlabelled import stream_texts, texts_digest
from arlhad.errors import InputError
from arlhad.mailbox import report_result
from arlhad.storage import atomic, digest, lock, remove, remove_drafts

if TYPE_CHECKING:
    from arlhad.training.tokens import Tokens

SHAPING = {
    "seed",
    "epochs",
    "max_length",
    "precision",
    "learning_rate",
    "batch_size",
    "max_steps",
    "mask_probability",
    "held_out",
}
CODE = ("training/masked_lm.py", "training/packed.py", "training/tokens.py", "training/models.py")
MAX_HELD_OUT = 5000


def retrain(settings: RetrainSettings | None = None, **changes: Any) -> Path:
    """Returns the retrained model's folder. It resumes from a checkpoint, and skips what is finished."""
    settings = RetrainSettings.check((settings or RetrainSettings()).model_dump() | changes)
    source, home = hub.model_folder(settings.model), Path(settings.output_dir) / "retrained"
    identity = {
        "settings": settings.model_dump(include=SHAPING),
        "training_code": fingerprint.of_library(*CODE),
        "model": hub.model_digest(source),
        "data": digest(texts_digest(settings)),
    }
    key = digest(identity)[:10]
    with lock(home, key):
        if done := [found.parent for found in sorted(home.glob(f"[!.]*_{key}*/config.json"))]:
            folder = done[0]
            print(f"Already retrained: {folder}")
        else:
            name = f"{runs.slug(Path(settings.model).name)}+{runs.slug(Path(settings.texts).name)}_{key}"
            folder, work = runs.free_folder(home, name), home / f".work_{key}"
            remove_drafts(work, "*")
            _retrain(settings, source, work, folder, identity)
            remove(work)
            print(f"Stored in {folder}")
    report_result(folder)
    return folder


def read_retraining(folder: Path) -> dict[str, Any]:
    return json.loads((folder / hub.RETRAINING).read_bytes())


def _retrain(settings: RetrainSettings, source: Path, work: Path, folder: Path, identity: dict) -> None:
    from arlhad.training.hardware import Hardware
    from arlhad.training.masked_lm import Retrainer, perplexity
    from arlhad.training.models import load_tokenizer, masked_lm

    began, hardware = time.perf_counter(), Hardware.choose(settings.device, settings.precision)
    model, tokenizer = masked_lm(source), load_tokenizer(source, settings.max_length)
    train, held_out = _tokenized(settings, tokenizer, work / "tokens")
    original = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    retrainer = Retrainer(model, tokenizer, train, settings, hardware)
    before = perplexity(model, held_out, tokenizer, settings.mask_probability)
    retrainer.fit(work / "checkpoint.pt")
    after = perplexity(model, held_out, tokenizer, settings.mask_probability)
    record = {
        "format": runs.FORMAT,
        "parameters": settings.model_dump(mode="json"),
        "identity": identity,
        **runs.versions(),
        **hardware.describe(),
        "data": {"texts": len(train), "tokens": len(train.ids), "held_out_texts": len(held_out)},
        "perplexity": {"before": before, "after": after},
        "history": retrainer.history,
        "change": _change(original, dict(model.cpu().named_parameters())),
        "seconds": round(time.perf_counter() - began, 1),
    }
    # A classifier reads the pooler, which a masked-LM model lacks: without it, a fair comparison is lost.
    weights = model.state_dict() | getattr(model, "original_pooler", {})
    # Whoever loads this model decides its length, and needs "[MASK]" to be the mask.
    tokenizer.model_max_length, tokenizer.split_special_tokens = (
        max(settings.max_length, min(512, hub.shape(source)[2])),
        False,
    )
    tokenizer.init_kwargs["split_special_tokens"] = False
    with atomic(folder) as draft:
        model.save_pretrained(draft, state_dict=weights)
        tokenizer.save_pretrained(draft)
        (draft / hub.RETRAINING).write_text(json.dumps(record, indent=1) + "\n")


def _tokenized(settings: RetrainSettings, tokenizer: Any, folder: Path) -> tuple["Tokens", "Tokens"]:
    """The training and the held-out texts, tokenised once and mapped from disk.

    A text's checksum decides its side, so its copies are never on both. Past `MAX_HELD_OUT` distinct
    texts, new ones all train.
    """
    from arlhad.training.tokens import Tokens, tokenize

    sides = ("train", "held_out")
    if not folder.exists():
        with atomic(folder) as draft, ExitStack() as stack:
            draft.mkdir()
            files = {
                (s, p): stack.enter_context((draft / f"{s}.{p}").open("wb"))
                for s in sides
                for p in ("ids", "lengths")
            }
            held = set[str]()
            for texts in stream_texts(settings):
                parts: dict[str, list[str]] = {side: [] for side in sides}
                for text in texts:
                    if text in held:
                        continue
                    if len(held) < MAX_HELD_OUT and zlib.crc32(text.encode()) < settings.held_out * 2**32:
                        held.add(text)
                    parts["held_out" if text in held else "train"].append(text)
                for side, part in parts.items():
                    tokens, _ = tokenize(tokenizer, part, settings.max_length)
                    files[side, "ids"].write(tokens.ids.tobytes())
                    files[side, "lengths"].write(tokens.lengths.tobytes())
            if not all(file.tell() for file in files.values()):
                raise InputError(
                    f"{settings.texts} has too few texts to both train on and hold out {settings.held_out:.0%}."
                )
    train, held_out = (
        Tokens(
            np.memmap(folder / f"{side}.ids", np.int32, "r"),
            np.fromfile(folder / f"{side}.lengths", np.int64),
        )
        for side in sides
    )
    return train, held_out


def _change(before: dict[str, Any], after: dict[str, Any]) -> dict[str, float]:
    """‖after − before‖ / ‖before‖ for the embeddings, each layer and the head."""
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for name, old in before.items():
        layer = re.search(r"\.(\d+)\.", name)
        part = f"layer {int(layer[1]) + 1}" if layer else "embeddings" if "embeddings" in name else "head"
        sums[part] += [(after[name].detach() - old).square().sum().item(), old.square().sum().item()]
    return {part: round(float(np.sqrt(moved / size)), 5) for part, (moved, size) in sums.items()}
