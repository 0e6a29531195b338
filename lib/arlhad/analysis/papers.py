"""The numbers that the two papers print. None of them is ours."""

from pathlib import Path

import pandas as pd

ARLHAD_TABLE_1 = pd.DataFrame(
    [[19881, 2466, 2591, "1:14", 24], [8360, 997, 1044, "1:8", 17], [17262, 2157, 2157, "1:12", 31]],
    index=["gab", "stormfront", "reddit"],
    columns=["Train", "Validation", "Test", "Class ratio", "Words per text"],
)
# BERT-base, ten epochs, five seeds. Each metric is followed by its deviation.
ARLHAD_TABLE_2 = pd.read_csv(Path(__file__).with_name("arlhad_table_2.csv"), index_col=["dataset", "method"])

# Macro-F1, then F1 of the negative and of the positive class. HateBERT's .494 on HatEval is as printed,
# though its two class scores give .484.
HATEBERT_TABLE_1 = {
    "offenseval": {"BERT": (0.803, 0.892, 0.715), "HateBERT": (0.805, 0.895, 0.715)},
    "abuseval": {"BERT": (0.724, 0.905, 0.542), "HateBERT": (0.742, 0.910, 0.574)},
    "hateval": {"BERT": (0.480, 0.328, 0.633), "HateBERT": (0.494, 0.352, 0.615)},
}
# Macro-F1 of a model trained on the first corpus and tested on the second.
HATEBERT_TABLE_2 = {
    ("offenseval", "abuseval"): {"BERT": 0.726, "HateBERT": 0.732},
    ("offenseval", "hateval"): {"BERT": 0.545, "HateBERT": 0.544},
    ("abuseval", "offenseval"): {"BERT": 0.710, "HateBERT": 0.722},
    ("abuseval", "hateval"): {"BERT": 0.611, "HateBERT": 0.619},
    ("hateval", "offenseval"): {"BERT": 0.572, "HateBERT": 0.562},
    ("hateval", "abuseval"): {"BERT": 0.590, "HateBERT": 0.582},
}
HATEBERT_MACRO_F1 = HATEBERT_TABLE_2 | {
    (name, name): {model: values[0] for model, values in models.items()} for name, models in HATEBERT_TABLE_1.items()
}

DIFFERENCES = {
    "gab": "Without its annotators' file, our GAB counts political targets as hate, and the paper's does not.",
    "reddit": "Without the full CAD file, our REDDIT holds posts labelled by their context, and the paper's does not.",
    "hateval": "Without its official files, our HatEval is TweetEval's, with 2,970 of the 3,000 test tweets.",
    "planted": "The corpus is synthetic: these numbers say nothing about real text.",
    "planted-shifted": "The corpus is synthetic. Its planted words give hate away in training, and not in the test.",
}
