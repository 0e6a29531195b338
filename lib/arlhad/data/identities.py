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
ADJECTIVES = (
    "black white asian african arab hispanic latino indigenous aboriginal roma biracial mexican indian chinese "
    "european pakistani nigerian somali syrian polish irish turkish iranian korean japanese filipino brazilian israeli "
    "palestinian american british german russian immigrant jewish muslim christian hindu catholic sikh buddhist "
    "atheist mormon gay straight lesbian bisexual transgender trans homosexual queer asexual nonbinary female male "
    "disabled deaf blind autistic elderly"
).split()
PERSON = re.compile(
    r"\b(?:(an?) )?(people|folks|m[ae]n|wom[ae]n|lady|ladies|child|children|family|families|wife|husband|"
    r"(?:person|guy|girl|boy|kid|friend|parent|mom|dad|mother|father|brother|sister|son|daughter|neighbou?r|student|"
    r"teacher|doctor|worker|player|artist|writer|customer|citizen|couple)s?)\b"
)


def with_a_name(texts: Iterable[str], seed: int = 0) -> list[str]:
    """Each text with a group's name before its first word for a person: "a friend" becomes "an Irish friend"."""
    draw = random.Random(seed)

    def name(found: re.Match[str]) -> str:
        word = draw.choice([str.lower, str.title])(draw.choice(ADJECTIVES))
        article = "an " if word[0] in "aeiouAEIOU" and word.lower() != "european" else "a "
        return f"{article * bool(found[1])}{word} {found[2]}"

    return [PERSON.sub(name, text, count=1) for text in texts]


def swapped(texts: Iterable[str], seed: int = 0) -> list[str]:
    """Each text with each such name replaced by another of its set, the same one throughout a text."""
    draw, names = random.Random(seed), re.compile(rf"\b(?:{'|'.join(OTHERS)})\b", re.IGNORECASE | re.ASCII)

    def swap(text: str) -> str:
        new = {name.lower(): draw.choice(OTHERS[name.lower()]) for name in names.findall(text)}
        return names.sub(lambda old: (str.title if old[0].istitle() else str)(new[old[0].lower()]), text)

    return [swap(text) for text in texts]
