"""Loading a pretrained model, and refusing the broken ones that transformers would load in silence."""

import signal
import threading
from pathlib import Path
from typing import Any

import transformers
from torch import nn

from arlhad.encoder.model import head_of
from arlhad.errors import InputError

LABELS = ("not_hateful", "hateful")


def load_tokenizer(folder: Path, max_length: int) -> Any:
    """The tokenizer, set so that it cuts texts and reads "[SEP]" as we do once it is saved."""
    config = _load("AutoConfig", folder)
    if config.is_encoder_decoder or type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        raise InputError(f"The model in {folder} is a {config.model_type}, and an encoder such as BERT is needed.")
    tokenizer = _load("AutoTokenizer", folder, split_special_tokens=True)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"The vocabulary in {folder} is empty: every word would be unknown.")
    if len(tokenizer) > config.vocab_size:
        raise InputError(
            f"The tokenizer in {folder} has {len(tokenizer)} tokens, but the model only {config.vocab_size}."
        )
    if max_length > (limit := longest_input(config)):
        raise InputError(f"max_length is {max_length}, but the model in {folder} takes {limit} tokens at most.")
    tokenizer.model_max_length = max_length
    return tokenizer


def longest_input(config: Any) -> int:
    spare = 2 if "roberta" in config.model_type or config.model_type in ("camembert", "mpnet") else 0
    return getattr(config, "max_position_embeddings", 2**20) - spare


def longest_text(folder: Path) -> int:
    """The tokens that a saved classifier reads at once."""
    return min(longest_input(_load("AutoConfig", folder)), _load("AutoTokenizer", folder).model_max_length, 8192)


def new_classifier(folder: Path, outputs: int = 2) -> Any:
    """The pretrained encoder under a linear head. That is new, unless the folder holds one that we trained."""
    names, config = dict(enumerate(LABELS[:outputs])), _load("AutoConfig", folder)
    model, report = _load(
        "AutoModelForSequenceClassification",
        folder,
        id2label=names,
        label2id={name: i for i, name in names.items()},
        problem_type=None,
        ignore_mismatched_sizes=True,
        dtype="float32",
        output_loading_info=True,
    )
    absent = {*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])}
    encoder = {key for key in absent if key.startswith(f"{model.base_model_prefix}.")}
    _refuse_missing(folder, {key for key in encoder if ".pooler." not in key})
    if encoder:
        print(f"{folder.name} has no pooler, as is usual after masked-LM training. A new one is trained.")
    # Another task's head may hold its classes in the other order.
    name, head = head_of(model)
    if f"{name}.weight" not in absent and config.id2label != names:
        nn.init.normal_(head.weight, std=getattr(model.config, "initializer_range", 0.02))
        if head.bias is not None:
            nn.init.zeros_(head.bias)
    return model


def saved_classifier(folder: Path) -> Any:
    """A fine-tuned model, head and all."""
    kind = "AutoModelForSequenceClassification"
    model, report = _load(kind, folder, dtype="float32", output_loading_info=True)
    _refuse_missing(folder, set(report["missing_keys"]))
    return model


def masked_lm(folder: Path) -> Any:
    """A model with its pretrained masked-LM head, and with its pooler if it has one."""
    model, report = _load("AutoModelForMaskedLM", folder, dtype="float32", output_loading_info=True)
    _refuse_missing(folder, {k for k in report["missing_keys"] if k.startswith(f"{model.base_model_prefix}.")})
    if report["missing_keys"]:
        raise InputError(
            f"The model in {folder} has no masked-LM head, and a random one would damage the encoder. "
            "Retrain a model that has one, such as google-bert/bert-base-uncased."
        )
    if any("pooler." in key for key in report["unexpected_keys"]):
        model.original_pooler = {
            f"{model.base_model_prefix}.pooler.{key}": value
            for key, value in _load("AutoModel", folder).pooler.state_dict().items()
        }
    return model


def _refuse_missing(folder: Path, keys: set[str]) -> None:
    if keys:
        raise InputError(
            f"The weights in {folder} do not fit its config.json: {len(keys)} tensors, such as "
            f"{min(keys)}, are missing or of another shape, and would be random."
        )


def _load(kind: str, folder: Path, **options: Any) -> Any:
    """Ctrl-C waits until it has loaded: an import of transformers that is cut short cannot be tried again."""
    waiting, on_main = list[Any](), threading.current_thread() is threading.main_thread()
    usual = signal.signal(signal.SIGINT, lambda *_: waiting.append(1)) if on_main else None
    try:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        return getattr(transformers, kind).from_pretrained(folder, trust_remote_code=False, **options)
    except ImportError as error:
        raise InputError(f"A library did not import ({error}). If it is installed, restart the kernel.") from None
    except Exception as error:
        cause = (
            "it needs code of its own, which we never run"
            if "remote_code" in str(error)
            else str(error).strip().partition("\n")[0]
        )
        raise InputError(f"The model in {folder} does not load ({type(error).__name__}: {cause}).") from None
    finally:
        if usual is not None:
            signal.signal(signal.SIGINT, usual)
        if waiting:
            signal.raise_signal(signal.SIGINT)
