"""Formats the counts, articles, lists and sizes in messages."""

from collections.abc import Iterable, Sequence


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def launch_count(count: int) -> str:
    return counted(count, "launch", "launches")


def binary_size(count: int) -> str:
    """Returns a size in the largest binary unit that suits it."""
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def listed(items: Iterable[str], last: str = "and") -> str:
    """Joins one or more items as in `a, b and c`."""
    *others, final = items
    return f"{', '.join(others)} {last} {final}" if others else final


def quoted(items: Iterable[str], last: str = "and") -> str:
    """Joins items like `listed`, with each in backticks."""
    return listed((f"`{item}`" for item in items), last)


def some_of(items: Sequence[str], most: int = 8) -> str:
    return quoted(items[:most]) + (", among others" if len(items) > most else "")


def by(sizes: Iterable[int]) -> str:
    """Joins sizes as in `16 × 16`."""
    return " × ".join(map(str, sizes))


def duration(seconds: float) -> str:
    """Returns a time with three digits, in the largest unit that suits it."""
    for unit, length in (("µs", 1e-6), ("ms", 1e-3), ("s", 1.0)):
        if seconds < 999.5 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.0f} s"
