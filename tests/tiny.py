"""A randomly initialised BERT of two small layers, whose vocabulary covers `planted`."""

import string
import sys
from pathlib import Path


def build_model(folder, dropout=0.1, layers=2):
    import numpy as np
    import torch
    from transformers import BertConfig, BertForPreTraining, BertTokenizer

    from arlhad.data.planted import planted

    torch.set_num_threads(1)
    letters = string.ascii_lowercase + string.digits
    words = sorted({word for text in planted()["text"] for word in text.split()})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *letters, *string.punctuation]
    pieces += [f"##{letter}" for letter in letters]
    vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=64,
        initializer_range=0.1,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    model, draw = BertForPreTraining(config), np.random.RandomState(0)
    for name, weight in sorted(model.named_parameters()):  # the same weights under any release of torch
        if "LayerNorm" not in name and "bias" not in name:
            weight.data = torch.tensor(draw.normal(0, 0.1, weight.shape), dtype=torch.float32)
    model.save_pretrained(folder)
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return Path(folder)


if __name__ == "__main__":
    build_model(sys.argv[1])
