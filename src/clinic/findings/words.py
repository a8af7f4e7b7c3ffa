"""Small pieces of English that messages share."""

from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def listed(items: Iterable[str], last: str = "and") -> str:
    *others, final = items
    return f"{', '.join(others)} {last} {final}" if others else final


def quoted(items: Iterable[str], last: str = "and") -> str:
    return listed((f"`{item}`" for item in items), last)


def some_of(items: Sequence[str], most: int = 8) -> str:
    return quoted(items[:most]) + ", among others" * (len(items) > most)


def by(sizes: Iterable[int]) -> str:
    return " × ".join(map(str, sizes))
