"""Carries a change of one source, or of its options, over to each recorded program that would get it."""

import itertools
from functools import cache
from typing import NamedTuple

from clinic.kernel.model import Dialect
from clinic.kernel.source.edits import decoded, encoded
from clinic.launch.model import ProgramSpec
from clinic.miscompiles.workaround.original import inlined_source, recorded_sources
from clinic.recording.conversion import rooted_path
from clinic.recording.model import RecordedProgram, RecordedSource
from clinic.replayer.model import PreparedLaunch
from clinic.triager.case import Case
from clinic.triager.reduce.pool import Candidate
from clinic.triager.workaround.other_options import other_options

GUARD = "CLINIC_WORKAROUND"


class SourceChange(NamedTuple):
    """A candidate for a workaround."""

    text: str  # of the miscompiled source, with its includes inlined
    option_change: str = ""  # a description from `other_options`
    guarded_for: frozenset[str] = frozenset()  # the recorded options of the builds that get `-D` with `GUARD`

    def options(self, old: str, recorded: str) -> str:
        """`old` are a build's options, which differ from the `recorded` ones if they name copies of the headers."""
        if recorded in self.guarded_for:
            return f"{old} -D{GUARD}".lstrip()
        return next((new for new, description in other_options(old) if description == self.option_change), old)


def guarded(original: str, changed: str) -> str | None:
    """Returns a source that has the changed lines only where `GUARD` is defined, or None if that may not be safe."""
    old, new = original.split("\n"), changed.split("\n")
    if len(old) != len(new) or "__LINE__" in original or GUARD in original:
        return None
    lines: list[str] = []
    for is_same, group in itertools.groupby(zip(old, new, strict=True), key=lambda pair: pair[0] == pair[1]):
        before, after = zip(*group, strict=True)
        if is_same:
            lines += before
            continue
        is_continued = any(line.rstrip().endswith("\\") for line in (*lines[-1:], before[-1]))
        if is_continued or any("\n".join(each).count("/*") != "\n".join(each).count("*/") for each in (before, after)):
            return None
        lines += (f"#ifdef {GUARD}", *after, "#else", *before, "#endif")
    return "\n".join(lines)


class ChangedBuild(NamedTuple):
    """One recorded build of a source, before and after a change. Both have their includes inlined."""

    original: Candidate
    changed: Candidate
    source: RecordedSource
    is_whole: bool  # it is built with `clBuildProgram`, and not linked


class Patcher:
    """A patched file reaches every build of that source, whatever its options, and every source that includes it."""

    def __init__(self, launch: PreparedLaunch) -> None:
        """`launch` is the miscompiled one."""
        self._source = recorded_sources(launch)[0]
        self._dialect: Dialect = launch.unit.dialect
        self._case = Case("", inlined_source(self._source, self._dialect), self._source.options)
        self._changed_files = cache(self._case.changed_files)
        self.inlined_text = cache(self._inlined_text)

    def _inlined_text(self, source: RecordedSource) -> str:
        return decoded(inlined_source(source, self._dialect).text)

    def is_same_source(self, source: RecordedSource) -> bool:
        """Returns whether a build differs from the miscompiled one at most in its options."""
        return source.text == self._source.text and self.inlined_text(source) == self._case.program.text

    def may_change(self, program: RecordedProgram) -> bool:
        """Returns whether a program has the miscompiled source, or one of its headers."""
        headers = set(self._source.header_files)
        return any(each.text == self._source.text or headers & set(each.header_files) for each in program.sources)

    def _text(self, source: RecordedSource, changed: str) -> str:
        if self.is_same_source(source):
            return changed
        files, own = self._changed_files(changed) or {}, self._case.inlined.file
        headers = {(file.path, file.content): content for file, content in files.items() if file is not own}
        patched = source._replace(
            text=files.get(own, source.text) if source.text == self._source.text else source.text,
            header_files=tuple(
                (path, headers.get((rooted_path(path), text), text)) for path, text in source.header_files
            ),
        )
        return self.inlined_text(patched)

    def _gets_options(self, launch: PreparedLaunch) -> bool:
        """In a linked program, the options of all sources change, since the fault may be in any of them."""
        return any(each.text == self._source.text for each in launch.recorded.program.sources)

    def builds(self, launch: PreparedLaunch, change: SourceChange) -> list[ChangedBuild]:
        """Returns an entry for each part of the launch's program."""
        change = change if self._gets_options(launch) else SourceChange(change.text)
        return [
            ChangedBuild(
                Candidate(self.inlined_text(source), source.options),
                Candidate(self._text(source, change.text), change.options(source.options, source.options)),
                source,
                launch.recorded.program.link_options is None,
            )
            for source in recorded_sources(launch)
        ]

    def program(self, launch: PreparedLaunch, change: SourceChange) -> ProgramSpec | None:
        """Returns the launch's program as it is after the change, or None if the change leaves it alone."""
        program, builds = launch.spec.program, self.builds(launch, change)
        assert program
        if all(each.original == each.changed for each in builds):
            return None
        # The prepared options name the copies of the headers, which an include that was not inlined still needs.
        first, *linked = (
            part._replace(
                source=encoded(build.changed.text), options=change.options(part.options, build.source.options)
            )
            if build.original != build.changed
            else part
            for part, build in zip((program, *program.linked), builds, strict=True)
        )
        return first._replace(linked=tuple(linked))
