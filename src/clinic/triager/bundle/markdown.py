"""Writes Markdown in which text from a user or a driver stays text."""

import re
from collections.abc import Iterable, Sequence

from clinic.findings.redaction import redacted_message
from clinic.findings.text import printable


def _fence(text: str, least: int) -> str:
    """Returns a run of backticks that is longer than any in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    """Returns text as inline Markdown code, which is safe in a table's cell too."""
    text = printable(text).replace("|", "¦") or " "
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}" if "`" in text else f"`{text}`"


def prose(text: str) -> str:
    """Returns one of Clinic's messages as Markdown. Only its parts in backticks can come from elsewhere."""
    parts = printable(redacted_message(text)).split("`")
    return "".join(
        code(part) if index % 2 else re.sub(r"([\\*_<>\[\]#|&])", r"\\\1", part) for index, part in enumerate(parts)
    )


def block(text: str, language: str = "text") -> str:
    lines = "\n".join(map(printable, text.replace("\r\n", "\n").strip("\n").split("\n")))
    return f"{_fence(text, 3)}{language}\n{lines}\n{_fence(text, 3)}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Takes cells that are Markdown already."""
    head, *body = (f"| {' | '.join(cells)} |" for cells in (headings, *rows))
    return "\n".join([head, "|---" * len(headings) + "|", *body])
