"""Finds where a source that a program built stands in the user's files: in a kernel file, or in a string."""

import bisect
import itertools
import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from clinic.kernel.embedded import KERNEL_SUFFIXES, is_host_file, strings
from clinic.kernel.model import Span
from clinic.kernel.reporting import Locator
from clinic.kernel.sources import File, Source

_MOST_FOLDERS = 300  # under each place that is searched
_MOST_FILES = 400
_ANCHOR, _ENOUGH, _REACH = 6, 32, 2000  # characters, not counting blanks
_NAMED = re.compile(rb"""["']([^"'\0\n]{1,200}\.(?:cl|ocl|opencl))["']""")


class _Squeezed:
    """A text without its blanks, so that line ends and indentation do not matter."""

    def __init__(self, text: bytes) -> None:
        words = list(re.finditer(rb"\S+", text))
        self.text = b"".join(word[0] for word in words)
        self._originals = [word.start() for word in words]
        self._starts = [0, *itertools.accumulate(len(word[0]) for word in words)][:-1]

    def inward(self, offset: int) -> int:
        index = max(bisect.bisect(self._originals, offset) - 1, 0)
        return self._starts[index] + max(offset - self._originals[index], 0) if self._starts else 0

    def outward(self, position: int) -> int:
        index = bisect.bisect(self._starts, position) - 1
        return self._originals[index] + position - self._starts[index]


def _agreement(ours: bytes, at: int, theirs: bytes, there: int) -> int:
    after = os.path.commonprefix([ours[at : at + _REACH], theirs[there : there + _REACH]])
    before = os.path.commonprefix([ours[max(at - _REACH, 0) : at][::-1], theirs[max(there - _REACH, 0) : there][::-1]])
    return len(before) + len(after)


def _kernel_files(folder: str) -> Iterable[str]:
    for parent, folders, names in itertools.islice(os.walk(folder), _MOST_FOLDERS):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (os.path.join(parent, name) for name in sorted(names) if name.endswith(KERNEL_SUFFIXES))


class Origins:
    """Looks in the host files on the stack, their headers, and the kernel files that they name or lie near."""

    def __init__(self, host_files: list[str], folders: list[str]) -> None:
        self._host_files = host_files
        self._folders = list(dict.fromkeys([*folders, *(os.path.dirname(os.path.abspath(f)) for f in host_files)]))

    @cached_property
    def _candidates(self) -> list[tuple[Source, _Squeezed]]:
        hosts = [File.read(path) for path in self._host_files]
        quoted = ((file, name) for file in hosts for name in re.findall(rb'#\s*include\s*"([^"\0]+)"', file.content))
        headers = [str(Path(file.path).parent / os.fsdecode(name)) for file, name in quoted]
        named = (os.fsdecode(name) for file in hosts for name in _NAMED.findall(file.content))
        loaded = [os.path.normpath(os.path.join(folder, name)) for name in named for folder in self._folders]
        nearby = dict.fromkeys(itertools.chain(headers, loaded, *map(_kernel_files, self._folders)))
        files = [*hosts, *map(File.read, itertools.islice(nearby, _MOST_FILES))]
        sources = (source for file in files for source in (strings(file) if is_host_file(file) else [Source(file)]))
        return [(source, _Squeezed(source.text)) for source in sources if len(source.text) >= _ENOUGH // 2]

    def locator(self, text: bytes) -> Locator:
        ours = _Squeezed(text)

        def locate(span: Span) -> tuple[Source, int] | None:
            at = ours.inward(span.start)
            anchor, best, found = re.escape(ours.text[at : at + _ANCHOR]), 0, None
            for source, theirs in self._candidates if anchor else ():
                for match in re.finditer(b"(?=%s)" % anchor, theirs.text):
                    length = _agreement(ours.text, at, theirs.text, match.start())
                    # A few lines in common may be chance, as between two versions of a kernel.
                    is_enough = length >= min(len(ours.text), len(theirs.text), 4 * _ENOUGH)
                    if is_enough and length > best:
                        best, found = length, (source, theirs.outward(match.start()))
            return found

        return locate
