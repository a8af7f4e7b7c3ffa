"""Where the bytes of a kernel source stand in the user's files."""

import bisect
import re
from functools import cached_property
from pathlib import Path

from clinic.findings.model import Location
from clinic.findings.sources import shown_path

LARGEST = 16 << 20


def with_line_feeds(content: bytes) -> bytes:
    """Compilers end a line at a CR alone too. This makes each an LF, so offsets stay."""
    return re.sub(rb"\r(?!\n)", b"\n", content)


class File:
    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content

    @classmethod
    def read(cls, path: str) -> "File":
        """Empty if it is no file that could hold a source."""
        try:
            is_fit = Path(path).is_file() and Path(path).stat().st_size <= LARGEST
            return cls(path, Path(path).read_bytes() if is_fit else b"")
        except OSError:
            return cls(path, b"")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer(rb"\r\n?|\n", self.content))]

    def line_at(self, offset: int) -> int:
        return bisect.bisect(self._line_starts, offset)

    def line_start(self, number: int) -> int:
        return self._line_starts[number - 1]

    def line(self, number: int) -> bytes:
        starts = [*self._line_starts[number - 1 : number + 1], len(self.content)]
        return self.content[starts[0] : starts[1]] if 0 < number <= len(self._line_starts) else b""

    def location(self, start: int, end: int) -> Location:
        """A span that runs over several lines is cut at the end of its first."""
        number = self.line_at(start)
        first, text = self._line_starts[number - 1], self.line(number).rstrip(b"\r\n")
        column, last = (len(text[: at - first].decode("utf-8-sig", errors="replace")) + 1 for at in (start, end))
        return Location(shown_path(self.path), number, column, max(last, column + 1))


class Source:
    """A whole file, or the value of a string in one."""

    def __init__(self, file: File, pieces: list[tuple[int, bytes]] | None = None) -> None:
        """`pieces` are runs of the value, each with the offset in the file at which it is written."""
        self.file = file
        self.is_embedded = pieces is not None
        self._pieces = pieces or [(0, file.content)]
        self._starts, length = [], 0
        for _, value in self._pieces:
            self._starts.append(length)
            length += len(value)
        self.text = b"".join(value for _, value in self._pieces)

    def offset(self, position: int) -> int:
        """In the file."""
        index = max(bisect.bisect(self._starts, position) - 1, 0)
        return self._pieces[index][0] + position - self._starts[index]

    def extent(self, start: int, end: int) -> tuple[int, int]:
        return self.offset(start), self.offset(end - 1) + 1 if end > start else self.offset(start)

    def location(self, start: int, end: int) -> Location:
        return self.file.location(*self.extent(start, end))

    @property
    def surroundings(self) -> bytes | None:
        """The rest of the host file."""
        start, end = self.extent(0, len(self.text))
        return self.file.content[:start] + self.file.content[end:] if self.is_embedded else None
