"""One masked-LM retraining, from unlabelled texts to a standard model folder."""

import re
import time
import zlib
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from arlhad import hub
from arlhad.config import RetrainSettings
from arlhad.data.unlabelled import stream_texts, texts_digest
from arlhad.encoder.hardware import Hardware
from arlhad.encoder.packing import Tokens
from arlhad.errors import InputError
from arlhad.io.storage import atomic, digest, shown
from arlhad.runs.code import Reach, patches, same_arithmetic
from arlhad.runs.folder import RETRAINING, Run, slug
from arlhad.runs.store import find_or_make
from arlhad.training.masked_lm import Retrainer, perplexity
from arlhad.training.models import load_tokenizer, masked_lm
from arlhad.training.tokens import tokenize

# Every other setting is part of a retraining's identity. These count by the texts and the model that they name.
NO_PART = {"model", "texts", "dumps", "communities", "until", "device", "output_dir", "checkpoint_every"}
MAX_HELD_OUT = 5000


def retrain(settings: RetrainSettings | None = None, **changes: Any) -> Path:
    """Returns the retrained model's folder. It resumes from a checkpoint, and skips what is finished."""
    settings = RetrainSettings.check((settings or RetrainSettings()).model_dump() | changes)
    source, hardware = hub.model_folder(settings.model), Hardware.choose(settings.device, settings.precision)
    identity = {
        "settings": settings.model_dump(exclude=NO_PART) | {"precision": hardware.precision},
        "training_code": same_arithmetic(retraining_code()),
        "model": hub.model_digest(source),
        "tokenizer": hub.tokenizer_digest(source),
        "data": digest(texts_digest(settings)),
    }
    made, found = find_or_make(
        Path(settings.output_dir) / "retrained",
        f"{slug(Path(settings.model).name)}+{slug(Path(settings.texts).name)}",
        {"parameters": settings.model_dump(mode="json"), "identity": identity},
        lambda folder, work, _: _retrain(settings, source, hardware, work, folder),
        name=RETRAINING,
    )
    print(f"Already retrained: {shown(made.folder)}" if found else f"Stored in {shown(made.folder)}")
    return hub.model_folder(str(made.folder))


def retraining_code() -> str:
    """The checksum of all of the library that a retraining reaches."""
    return Reach(library=True).of(_retrain, patches())


def read_retraining(folder: Path) -> dict[str, Any]:
    return Run.read(folder, RETRAINING).record


def _retrain(settings: RetrainSettings, source: Path, hardware: Hardware, work: Path, folder: Path) -> dict[str, Any]:
    began = time.perf_counter()
    model, tokenizer = masked_lm(source), load_tokenizer(source, settings.max_length)
    train, held_out = _tokenized(settings, tokenizer, work / "tokens")
    original = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    retrainer = Retrainer(model, tokenizer, train, settings, hardware)
    before = perplexity(model, held_out, tokenizer, settings.mask_probability)
    retrainer.fit(work)
    after = perplexity(model, held_out, tokenizer, settings.mask_probability)
    record = {
        **hardware.describe(),
        "data": {"texts": len(train), "tokens": len(train.ids), "held_out_texts": len(held_out)},
        "perplexity": {"before": before, "after": after},
        "history": retrainer.log.history,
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
    model.save_pretrained(folder, state_dict=weights)
    tokenizer.save_pretrained(folder)
    return record


def _tokenized(settings: RetrainSettings, tokenizer: Any, folder: Path) -> tuple[Tokens, Tokens]:
    """The training and the held-out texts, tokenised once and mapped from disk.

    A text's checksum decides its side, so its copies are never on both. Past `MAX_HELD_OUT` distinct
    texts, new ones all train.
    """
    sides = ("train", "held_out")
    if not folder.exists():
        with atomic(folder) as draft, ExitStack() as stack:
            draft.mkdir()
            files = {
                (s, p): stack.enter_context((draft / f"{s}.{p}").open("wb")) for s in sides for p in ("ids", "lengths")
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
        Tokens(np.memmap(folder / f"{side}.ids", np.int32, "r"), np.fromfile(folder / f"{side}.lengths", np.int64))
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
