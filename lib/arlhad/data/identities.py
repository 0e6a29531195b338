"""Common English names for groups of people, in sets whose members can stand in for each other in a sentence."""

import random
import re
from collections.abc import Iterable

SETS = [
    "black white asian african arab hispanic mexican indian chinese european jewish muslim christian hindu catholic",
    "blacks whites asians africans arabs hispanics mexicans indians europeans jews muslims christians hindus "
    "catholics immigrants refugees gays lesbians",
    "gay straight lesbian bisexual transgender trans homosexual heterosexual",
    "islam judaism christianity hinduism buddhism",
    "women men",
    "woman man",
]
OTHERS = {word: [w for w in words.split() if w != word] for words in SETS for word in words.split()}


def swapped(texts: Iterable[str], seed: int = 0) -> list[str]:
    """Each text with each such name replaced by another of its set, the same one throughout a text."""
    draw, names = random.Random(seed), re.compile(rf"\b(?:{'|'.join(OTHERS)})\b", re.IGNORECASE | re.ASCII)

    def swap(text: str) -> str:
        new = {name.lower(): draw.choice(OTHERS[name.lower()]) for name in names.findall(text)}
        return names.sub(lambda old: (str.title if old[0].istitle() else str)(new[old[0].lower()]), text)

    return [swap(text) for text in texts]
