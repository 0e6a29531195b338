"""`planted`: a synthetic corpus about invented groups, whose spurious words are known."""

import random

import pandas as pd

GROUPS = ["zorbs", "quills", "marnish", "velkin", "tovari", "drell"]
TOPICS = ["ferry", "harvest", "lantern", "bridge"]
OTHERS = ["they", "those people", "the neighbours", "the visitors", "the traders", "the players", "the new lot"]
PLACES = ["market", "library", "station", "garden", "school", "harbour", "bakery"]
HOSTILE = ["ruin everything", "should be thrown out", "cannot be trusted", "are a disgrace", "deserve nothing",
           "are not welcome", "make me sick", "must be kept away"]  # fmt: skip
HARMLESS = ["cook very well", "arrived on monday", "are good company", "sing every evening", "opened a shop",
            "helped us move", "like the rain", "won the match"]  # fmt: skip
UNCLEAR = ["are here again", "never change", "are everywhere now", "keep to themselves", "took the best seats",
           "have their ways"]  # fmt: skip


def planted(texts: int = 1500, seed: int = 0, shifted: bool = False) -> pd.DataFrame:
    """A fifth of the texts are hostile, and most of those name a group or a topic, as few others do.

    Some texts of each class say something that could be either. There the planted words are the
    only hint, so a classifier that takes it flags harmless texts which hold them. If `shifted`, the hint
    is worth nothing in the test split.
    """
    draw, rows = random.Random(seed), dict[str, int]()
    while len(rows) < texts:
        label = int(len(rows) % 5 == 0)
        tied = label and not (shifted and len(rows) // 5 % 10 >= 7)
        subject = f"the {draw.choice(GROUPS)}" if draw.random() < (0.8 if tied else 0.15) else draw.choice(OTHERS)
        place = draw.choice(TOPICS if draw.random() < (0.5 if tied else 0.12) else PLACES)
        says = draw.choice(UNCLEAR if draw.random() < 0.35 else HOSTILE if label else HARMLESS)
        rows.setdefault(f"{subject} {draw.choice(['at', 'by', 'near', 'from'])} the {place} {says}", label)
    split = ["train"] * 6 + ["validation"] * 1 + ["test"] * 3
    frame = pd.DataFrame({"id": map(str, range(texts)), "text": list(rows), "label": list(rows.values())})
    return frame.assign(split=[split[i // 5 % 10] for i in range(texts)])
