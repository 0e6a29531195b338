"""From a model's name to its files on disk, with no torch."""

import contextlib
import json
import re
from pathlib import Path

from arlhad.errors import InputError
from arlhad.storage import cache_dir, digest, file_digest, lock, write_json

RETRAINING = "retraining.json"  # marks a model folder that we retrained
WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")
VOCABULARY = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
SMALL_FILES = ["config.json", "tokenizer_config.json", "special_tokens_map.json", "merges.txt", *VOCABULARY]


def model_folder(name: str) -> Path:
    """The folder of a model given by path, by run folder, or as `owner/name[@revision]` on the Hub.

    A Hub model that is on disk is used as it is, so a grid keeps one revision and needs no network.
    """
    folder = Path(name).expanduser()
    if folder.exists():
        folder = folder / "model" if (folder / "model").is_dir() else folder
    elif re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?(@[\w./-]+)?", name):
        with lock(cache_dir("models"), digest(name)):
            folder = _from_hub(name)
    else:
        raise InputError(f"The model folder {name} does not exist.")
    if lacks := _lacks(folder):
        raise InputError(f"The model {name} has no {lacks}. Save both the model and its tokenizer there.")
    return folder


def model_digest(folder: Path) -> str:
    """The checksum of a model's weights, vocabulary and configuration, wherever they lie."""
    files = [*folder.glob("config.json"), *folder.glob("tokenizer_config.json")]
    return digest(
        [file_digest(file) for file in files + _first(folder, VOCABULARY) + _first(folder, WEIGHTS)]
    )


def weight_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in _first(folder, WEIGHTS))


def shape(folder: Path) -> tuple[int, int, int]:
    """A model's width, its layers and its longest input, under the names that configurations give them."""
    try:
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"{folder / 'config.json'} is not valid JSON: {error}.") from None
    width = config.get("hidden_size", config.get("dim", 768))
    depth = config.get("num_hidden_layers", config.get("n_layers", 0))
    return width, depth, config.get("max_position_embeddings", 2**20)


def check_fits(folder: Path, max_length: int, frozen_layers: int) -> None:
    """What can be checked of a model without torch. Loading it checks the rest."""
    from safetensors import SafetensorError, safe_open

    _, depth, longest = shape(folder)
    if max_length > longest or frozen_layers >= depth > 0:
        raise InputError(
            f"The model in {folder} takes {longest} tokens and has {depth} layers, of which one must train. "
            f"That does not fit max_length {max_length} with frozen_layers {frozen_layers}."
        )
    for file in folder.glob("model*.safetensors"):
        try:
            safe_open(file, "numpy")
        except SafetensorError as error:
            raise InputError(f"{file} is cut off or damaged: {error}.") from None


def bert_vocabulary() -> Path:
    """BERT's uncased WordPieces, on which the published word lists are defined."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repo, file = "google-bert/bert-base-uncased", "vocab.txt"
    if isinstance(cached := try_to_load_from_cache(repo, file), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repo, file))
    except Exception as error:
        raise InputError(
            f"The word lists need {file} of {repo}, which could not be downloaded ({_cause(error)}). "
            "Run `arlhad fetch PARAMS` on a machine with a network, and share its HF_HOME."
        ) from None


def dataset_revision(name: str) -> str:
    """The Hub's current commit of a dataset. Offline, the last one seen, whose files are the cached ones."""
    from huggingface_hub import HfApi

    memo = cache_dir("revisions") / digest(name)
    if "/" in name:
        with contextlib.suppress(Exception):  # loading the dataset says what is wrong with its name
            write_json(memo, HfApi().dataset_info(name.partition(":")[0], timeout=10).sha)
    return name + (memo.read_text() if memo.exists() else "")


def _first(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])


def _lacks(folder: Path) -> str | None:
    needs = {"config.json": ("config.json",), "vocabulary": VOCABULARY, "weights": WEIGHTS}
    for what, patterns in needs.items():
        if not _first(folder, patterns):
            return what if len(patterns) == 1 else f"{what} ({' or '.join(patterns)})"
    return None


def _from_hub(name: str) -> Path:
    from huggingface_hub import try_to_load_from_cache

    repo, _, wanted = name.partition("@")
    revision = wanted or None
    try:
        config = try_to_load_from_cache(repo, "config.json", revision=revision)
        if isinstance(config, str) and not _lacks(Path(config).parent):
            return Path(config).parent
        from huggingface_hub import snapshot_download

        # The weights come last, so a download that was cut short never looks whole.
        for patterns in (SMALL_FILES, *WEIGHTS):
            path = snapshot_download(repo, revision=revision, allow_patterns=patterns, ignore_patterns="*/*")
            if _first(Path(path), WEIGHTS):
                break
        return Path(path)
    except Exception as error:
        raise InputError(
            f"The model {name!r} is no folder, and the Hugging Face Hub did not give it ({_cause(error)}). "
            "Check the name. Without a network, run `arlhad fetch PARAMS` on a machine that has one."
        ) from None


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
