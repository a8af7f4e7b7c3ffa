"""Makes the `Case` of a miscompile: the recorded source with its recorded headers, located in the user's files."""

import bisect
import os
from pathlib import Path

from clinic.comparer.comparison import Workspace
from clinic.kernel.model import Dialect, Span, Unit
from clinic.kernel.source.inline_includes import InlinedSource
from clinic.kernel.source.sources import File, Source
from clinic.miscompiles.model import Miscompile
from clinic.recording.conversion import rooted_path
from clinic.recording.model import RecordedSource
from clinic.replayer.local_files import LocalFiles
from clinic.replayer.model import PreparedLaunch
from clinic.triager.case import Case


def recorded_sources(launch: PreparedLaunch) -> list[RecordedSource]:
    """Returns them in the order of the prepared program's parts, so the first has the kernel."""
    sources = list(launch.recorded.program.sources)
    return [sources.pop(launch.source_index), *sources]


def inlined_source(source: RecordedSource, dialect: Dialect, file: File | None = None) -> InlinedSource:
    """Inlines the recorded headers. `file` holds the source, if a file does."""
    unit = Unit(source.text, source.options, rooted_path(source.directory), dialect, source.input_headers)
    snapshot = {rooted_path(path): text for path, text in source.header_files}
    file = file or File(os.path.join(unit.directory, "kernel.cl"), source.text)
    return InlinedSource(file, unit.search_options, unit.directory, snapshot)


def _own_file(source: RecordedSource, local_files: LocalFiles) -> File | None:
    """Returns the file of this machine whose whole content is the source."""
    for origin in {each.file: each for each in source.origins}.values():
        if (found := local_files.find(origin.file, origin.line)) and found.file.content == source.text:
            return found.file
    return None


def _in_users_file(source: RecordedSource, offset: int, local_files: LocalFiles) -> tuple[Source, int] | None:
    """Finds a position of the recorded source in a file of this machine, such as a host file with a string."""
    index = bisect.bisect(source.origins, offset, key=lambda each: each.start) - 1
    if index < 0 or offset >= (origin := source.origins[index]).end or not origin.column:
        return None
    if not (found := local_files.find(origin.file, origin.line)):
        return None
    return Source(found.file), found.file.line_start(found.number) + origin.column - 1 + offset - origin.start


def case_of(miscompile: Miscompile, workspace: Workspace) -> Case:
    return case_of_launch(miscompile.launch, workspace)


def case_of_launch(launch: PreparedLaunch, workspace: Workspace) -> Case:
    """Returns the source that has the kernel, with its recorded options.

    Its patches are for the user's files if the source is one whole file, and that and its headers are here unchanged.
    """
    local_files = LocalFiles(workspace.recording.line_marks)
    source, dialect = recorded_sources(launch)[0], launch.unit.dialect
    inlined, own = inlined_source(source, dialect), _own_file(source, local_files)
    name = f"{Path(own.path).stem if own else launch.spec.kernel}.bundle"
    headers = {piece.source.file for piece in inlined.pieces if piece.source} - {inlined.file}
    unchanged = {each for each in headers if File.read(each.path).content == each.content}
    if own and headers == unchanged:
        in_file = inlined_source(source, dialect, own)
        if in_file.text == inlined.text:  # the driver got a string, and so did not look for headers beside the file
            return Case(name, in_file, source.options)

    def locate(span: Span) -> tuple[Source, int] | None:
        found = inlined.locate(span)
        if found and found[0].file is inlined.file:
            return _in_users_file(source, found[1], local_files)
        return found if found and found[0].file in unchanged else None

    return Case(name, inlined, source.options, locate)
