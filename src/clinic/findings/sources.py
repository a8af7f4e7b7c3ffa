"""Lines of the user's files, for excerpts."""

import re
from functools import lru_cache
from pathlib import Path

_LARGEST = 32 << 20
_WITHOUT_FILE: dict[str, list[str]] = {}


@lru_cache(maxsize=64)
def _lines(path: Path, _modified: int) -> list[str]:
    return path.read_text(encoding="utf-8-sig", errors="replace").split("\n")


def remember(name: str, content: bytes) -> None:
    """Keeps a text that is in no file, such as standard input or what an editor has not saved."""
    _WITHOUT_FILE[name] = re.split(r"\r\n?|\n", content.decode("utf-8-sig", errors="replace"))


def forget(name: str) -> None:
    _WITHOUT_FILE.pop(name, None)


def shown_path(file: str) -> str:
    """Relative to the working directory, if it lies under it."""
    path = Path(file)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def source_lines(file: str) -> list[str]:
    """Empty if it cannot be read."""
    if file in _WITHOUT_FILE:
        return _WITHOUT_FILE[file]
    try:
        path = Path(file).absolute()
        status = path.stat()
        return _lines(path, status.st_mtime_ns) if path.is_file() and status.st_size <= _LARGEST else []
    except (OSError, ValueError):
        return []


def source_line(file: str, line: int) -> str | None:
    lines = source_lines(file)
    return lines[line - 1] if 0 < line <= len(lines) else None
