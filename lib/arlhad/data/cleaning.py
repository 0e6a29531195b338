"""The papers' text cleaning. A run records the name of its own, and `predict` applies it again."""

import functools
import html
import re
from collections.abc import Callable, Iterable

from arlhad.errors import unknown

# The cut bounds the time and memory of every later step.
MAX_CHARACTERS = 100_000

# The lookbehind starts a match at the head of a word only, which keeps long words linear.
EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]*\w")
MENTION = re.compile(r"@\w+")
URL = re.compile(r"http[^\s)\]]+")
ADDRESS = re.compile(r"(?:https?://|\bwww\.)[^\s)\]]+")
MARKDOWN_LINK = re.compile(r"\[([^\[\]]*)\]\((?:http|/)[^\s()]*\)")
REDDIT_NAME = re.compile(r"/[ur]/[\w-]+")
HASHTAG = re.compile(r"#([a-z0-9]+)")
BREAK = re.compile(r"\[linebreak\]|[\n\r\t\u00a0\u200d]")


def ramponi(text: str, site: str = "") -> str:
    """Ramponi and Tonelli's (2022) cleaning, which the ARLHAD paper uses."""
    text = html.unescape(text).lower()
    if site == "stormfront":  # the corpus is tokenised, addresses included
        text = text.replace("http : //", "http://").replace("https : //", "https://")
        for mark in ("_", "=", "&", "?", "%", "(", ")", "..."):
            text = text.replace(f" {mark} ", mark)
    text = EMAIL.sub("[EMAIL]", text)
    if site == "reddit":
        text = REDDIT_NAME.sub("[USER]", ADDRESS.sub("[URL]", MARKDOWN_LINK.sub(r"\1", text)))
    else:
        text = URL.sub("[URL]", MENTION.sub("[USER]", text))
    text = HASHTAG.sub(lambda match: _hashtag_words(match[1]), text)
    return BREAK.sub(" ", text).strip()


def hatebert(text: str) -> str:
    """The cleaning in the appendix of the HateBERT paper."""
    import emoji

    text = MENTION.sub("@USER", ADDRESS.sub("URL", text))
    if not text.isascii():
        text = emoji.demojize(text)
    return " ".join(re.sub(r"#(?=\w)", "", text).split())


def name_emoji(text: str) -> str:
    """Each emoji as its English name, since most vocabularies hold none. Nothing else changes."""
    import emoji

    if text.isascii():
        return text
    return emoji.replace_emoji(text, lambda _, data: f" {data.get('en', '').strip(':').replace('_', ' ')} ")


@functools.lru_cache(maxsize=2**16)
def _hashtag_words(tag: str) -> str:
    import wordsegment

    if len(tag) > 140:  # no hashtag, and the search is slow
        return tag
    if not wordsegment.UNIGRAMS:
        wordsegment.load()
    return " ".join(wordsegment.segment(tag))


CLEANINGS: dict[str, Callable[[str], str]] = {
    "none": str,
    "emoji": name_emoji,
    "ramponi": ramponi,
    "stormfront": functools.partial(ramponi, site="stormfront"),
    "reddit": functools.partial(ramponi, site="reddit"),
    "hatebert": hatebert,
}


def clean(texts: Iterable[str], cleaning: str) -> list[str]:
    if cleaning not in CLEANINGS:
        raise unknown("cleaning", cleaning, CLEANINGS)
    return [CLEANINGS[cleaning](text[:MAX_CHARACTERS]) for text in texts]
