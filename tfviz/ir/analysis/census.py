"""Caches a module's op counts for longer than the parsed module, so long logs are cheap to summarize."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache

from tfviz.ir.parsing.parser import parse


@dataclass(frozen=True)
class Census:
    counts: Counter[str]
    dialects: Counter[str]


@dataclass(unsafe_hash=True)
class TextKey:
    """A cache key for a text. `take` drops the text from the key, so the cache does not keep it alive."""

    digest: tuple[int, int]
    text: str = field(compare=False)

    @staticmethod
    def of(text: str) -> "TextKey":
        return TextKey((len(text), hash(text)), text)

    def take(self) -> str:
        """Returns the text, once."""
        text, self.text = self.text, ""
        return text


def census(text: str) -> Census:
    return _cached_census(TextKey.of(text))


@lru_cache(maxsize=4096)
def _cached_census(key: TextKey) -> Census:
    module = parse(key.take())
    return Census(module.counts(), module.dialect_counts())
