"""Lines of the user's files, for excerpts."""

from functools import lru_cache
from pathlib import Path

_LARGEST = 32 << 20


@lru_cache(maxsize=64)
def _lines(path: Path, _modified: int) -> list[str]:
    return path.read_text(encoding="utf-8-sig", errors="replace").split("\n")


def source_line(file: str, line: int) -> str | None:
    try:
        path = Path(file).absolute()
        status = path.stat()
        lines = _lines(path, status.st_mtime_ns) if path.is_file() and status.st_size <= _LARGEST else []
    except (OSError, ValueError):
        return None
    return lines[line - 1] if 0 < line <= len(lines) else None
