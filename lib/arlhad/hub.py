"""From a model's name to its files on disk, with no torch."""

import json
import re
from pathlib import Path

from arlhad.errors import InputError
from arlhad.io.storage import cache_dir, digest, file_digest, locate, lock, not_found, write_json

WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")
VOCABULARY = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
LARGE = ["*/*", *(f"*.{kind}" for kind in "safetensors bin h5 msgpack ot onnx pt pth ckpt gguf tflite zip gz".split())]


def model_folder(name: str) -> Path:
    """The folder of a model given by path, by run folder, or as `owner/name[@revision]` on the Hub.

    A Hub model that is on disk is used as it is, so a grid keeps one revision and needs no network.
    """
    folder = locate(name)
    if (folder / "run.json").exists() and not (folder / "model").is_dir():
        raise InputError(
            f"{name} holds scores but no model. Run it again with save_model true, and a method that has an encoder."
        )
    if folder.exists():
        folder = folder / "model" if (folder / "model").is_dir() else folder
    elif re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?(@[\w./-]+)?", name):
        with lock(cache_dir("models"), digest(name)):
            folder = _from_hub(name)
    else:
        raise not_found("model folder", name)
    for what, patterns in {"config.json": ("config.json",), "vocabulary": VOCABULARY, "weights": WEIGHTS}.items():
        if not _first(folder, patterns):
            raise InputError(f"The model {name} has no {what}. Save both the model and its tokenizer there.")
    return folder


def model_digest(folder: Path) -> str:
    """The checksum of a model's weights, vocabulary and configuration, wherever they lie."""
    files = [*folder.glob("config.json"), *folder.glob("tokenizer_config.json")]
    return digest([file_digest(file) for file in files + _first(folder, VOCABULARY) + _first(folder, WEIGHTS)])


def tokenizer_digest(folder: Path) -> str:
    """The checksum of whatever else a tokenizer may read there."""
    named = (file for file in sorted(folder.iterdir()) if re.search(r"token|vocab|merges|bpe|\.s?pm", file.name))
    return digest([file_digest(file) for file in named if file.is_file()])


def weight_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in _first(folder, WEIGHTS))


def read_config(folder: Path) -> dict:
    try:
        return json.loads((folder / "config.json").read_bytes())
    except ValueError as error:
        raise InputError(f"{folder / 'config.json'} is not valid JSON: {error}.") from None


def shape(folder: Path) -> tuple[int, int, int]:
    """A model's width, its layers and its longest input, under the names that configurations give them."""
    config = read_config(folder)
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
    try:
        cached = try_to_load_from_cache(repo, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repo, file))
    except Exception as error:
        raise refusal(f"The word lists need {file} of {repo}", error) from None


def dataset_revision(name: str) -> tuple[str, bool]:
    """A dataset's commit, or the last one seen, whose files are cached; and whether the Hub answered."""
    from huggingface_hub import HfApi

    memo, (repo, _, revision) = cache_dir("revisions") / digest(name), name.partition(":")[0].partition("@")
    try:
        write_json(memo, HfApi().dataset_info(repo, revision=revision or None, timeout=10).sha)
        answered = True
    except Exception as error:  # loading the dataset says what is wrong with its name
        answered = getattr(error, "response", None) is not None
    return name + (memo.read_text() if memo.exists() else ""), answered


def refusal(what: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    advice = (
        "It is gated: accept its terms on its page, and log in with `hf auth login`."
        if "gated" in f"{type(error).__name__} {error}".lower().replace("private or gated", "")
        else "Check the name. Without a network, run `arlhad fetch PARAMS` on a machine that has one."
    )
    return InputError(f"{what}, and the Hugging Face Hub did not give it ({type(error).__name__}: {cause}). {advice}")


def _first(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])


def _from_hub(name: str) -> Path:
    """Takes every small file, and one kind of weights. Only a download that ended is marked as whole."""
    from huggingface_hub import constants, snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils import disable_progress_bars

    repo, _, wanted = name.partition("@")
    config = try_to_load_from_cache(repo, "config.json", revision=wanted or None)
    folder = Path(config).parent if isinstance(config, str) else None
    if (
        folder
        and _has_every_shard(folder)
        and (constants.HF_HUB_OFFLINE or (cache_dir("models") / digest(folder)).exists())
    ):
        return folder
    disable_progress_bars()
    try:
        folder = Path(
            snapshot_download(repo, revision=folder.name if folder else wanted or None, ignore_patterns=LARGE)
        )
        for pattern in WEIGHTS:
            snapshot_download(repo, revision=folder.name, allow_patterns=pattern)
            if _first(folder, (pattern,)):
                break
    except Exception as error:
        if folder and _has_every_shard(folder):  # with no network, what is on disk has to do
            return folder
        raise refusal(f"The model {name!r} is no folder", error) from None
    (cache_dir("models") / digest(folder)).touch()
    return folder


def _has_every_shard(folder: Path) -> bool:
    names = [file.name for file in _first(folder, WEIGHTS)]
    shards = [int(found[1]) for name in names if (found := re.search(r"-of-(\d+)\.", name))]
    return len(names) > max(shards) if shards else any(not name.endswith(".json") for name in names)
