"""Hate speech classifiers that do not lean on spurious words."""

import warnings
from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# transformers imports tqdm's notebook widget, which we never show.
warnings.filterwarnings("ignore", "IProgress not found")

# Imported on first use: `arlhad --help` and the analysis must not wait for torch.
_HOMES = {
    "load_corpus": "data.corpora",
    "train": "runs.experiment",
    "Method": "training.interface",
    "Batch": "training.interface",
    "Task": "training.interface",
    "retrain": "retraining",
    "Classifier": "scoring.classifier",
    "import_scores": "scoring.importing",
    "Settings": "config",
    "InputError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'arlhad' has no attribute {name!r}")
    return getattr(import_module(f"arlhad.{_HOMES[name]}"), name)
