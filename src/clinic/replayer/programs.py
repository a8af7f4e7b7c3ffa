"""Prepares the launches of a recording for this machine: restores their programs, and has the front end read them."""

from functools import lru_cache, partial
from typing import NamedTuple, Self

from clinic.findings.model import Location
from clinic.kernel.frontend import FrontEnd
from clinic.kernel.model import Dialect, Unit
from clinic.kernel.parameters import TypeLayout
from clinic.kernel.source.header_copies import HeaderCopies
from clinic.kernel.source.kernel_text import kernels_in_text
from clinic.launch.model import ProgramSpec
from clinic.recording.model import RecordedDevice, RecordedLaunch, RecordedProgram, Recording
from clinic.replayer.local_files import LocalFiles
from clinic.replayer.model import PreparedLaunch
from clinic.replayer.reporting import RecordedReporter
from clinic.replayer.restoring import RestoredSource, restored_source
from clinic.replayer.state import ProgramStates
from clinic.targets import quirks
from clinic.targets.driver_compiler import dialect_of
from clinic.targets.model import CompilerInfo

_KERNELS_IN_MEMORY = 256
_ARGUMENT_TYPES = "clinic.kernel.analysis.argument_types:argument_types"
_IGNORES_GROUPS = "clinic.replayer.group_use:ignores_groups"


class _Compiler(NamedTuple):
    """How the recorded device read a source."""

    dialect: Dialect
    language: str  # the option that stands for its default language, if that is not the spec's


class _PreparedKernel(NamedTuple):
    """What all launches of one kernel share."""

    program: ProgramSpec
    units: tuple[Unit, ...]  # of all the program's sources; the first has the kernel
    types: tuple[TypeLayout | None, ...]
    reporter: RecordedReporter
    source_index: int


def _compiler_of(device: RecordedDevice) -> _Compiler:
    dialect = dialect_of(dict(device.properties))._replace(directory_order=quirks.DIRECTORY_ORDER.get(device.family))
    return _Compiler(dialect, CompilerInfo("", dialect, device.properties).effective(""))


def _program_spec(source: RestoredSource) -> ProgramSpec:
    return ProgramSpec(source.unit.source, source.unit.options, source.unit.headers, source.unit.directory)


class LaunchPreparer:
    """Prepares launches, for any thread. Their headers exist until it is closed.

    It gives sources to the front end and reads the files that they name, so call `require_trust` first.
    """

    def __init__(self, recording: Recording, front_end: FrontEnd) -> None:
        self._front_end = front_end
        self._local_files = LocalFiles(recording.line_marks)
        self._headers = HeaderCopies()
        self._states = ProgramStates(recording, front_end)
        self._kernel = lru_cache(_KERNELS_IN_MEMORY)(self._prepare_kernel)
        self._location = lru_cache(_KERNELS_IN_MEMORY)(self._local_files.location)
        self._on_tree = lru_cache(_KERNELS_IN_MEMORY)(front_end.on_tree_later)
        self._compilers: list[tuple[RecordedDevice, _Compiler]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._kernel.cache_clear()
        self._headers.close()

    def location(self, recorded: Location | None) -> Location | None:
        """Returns a recorded location, such as a download's, so that a report quotes no line that has since changed."""
        return self._location(recorded)

    def prepare(self, launch: RecordedLaunch) -> PreparedLaunch:
        """`spec.program` has the kernel in its first source.

        Raises `ClinicError`, with a clause about the launch, if the program cannot be restored.
        """
        kernel = self._kernel(launch.program, self._compiler(launch.device), launch.spec.kernel)
        launch = launch._replace(location=self.location(launch.location))
        count = len(launch.spec.arguments)
        return PreparedLaunch(
            launch,
            launch.spec._replace(program=kernel.program, state=self._states.of(launch, kernel.units)),
            kernel.units[0],
            kernel.types if len(kernel.types) == count else (None,) * count,
            partial(kernel.reporter.launch_finding, launch),
            kernel.source_index,
        )

    def reporter(self, launch: RecordedLaunch) -> RecordedReporter:
        """Returns what finds the spans of a prepared launch's sources in the user's files."""
        return self._kernel(launch.program, self._compiler(launch.device), launch.spec.kernel).reporter

    def ignores_groups(self, unit: Unit, kernel: str) -> bool:
        """Whether a kernel is known to compute the same with any local size."""
        return bool(self._on_tree(_IGNORES_GROUPS, unit, kernel).result())

    def _compiler(self, device: RecordedDevice) -> _Compiler:
        for known, compiler in self._compilers:
            if known == device:
                return compiler
        self._compilers.append((device, compiler := _compiler_of(device)))
        return compiler

    def _prepare_kernel(self, program: RecordedProgram, compiler: _Compiler, kernel: str) -> _PreparedKernel:
        def unit_of(source: RestoredSource) -> Unit:
            return source.unit._replace(options=compiler.language + source.unit.options)

        is_whole = program.link_options is None
        sources = [
            restored_source(each, compiler.dialect, self._headers, is_whole=is_whole) for each in program.sources
        ]
        index = self._index_of_kernel(list(map(unit_of, sources)), kernel) if len(sources) > 1 else 0
        sources.insert(0, sources.pop(index))
        first, *linked = map(_program_spec, sources)
        units = tuple(map(unit_of, sources))
        return _PreparedKernel(
            first._replace(linked=tuple(linked), link_options=program.link_options),
            units,
            self._front_end.on_tree_later(_ARGUMENT_TYPES, units[0], kernel).result() or (),
            RecordedReporter(sources, self._local_files),
            index,
        )

    def _index_of_kernel(self, units: list[Unit], kernel: str) -> int:
        """Finds the source that defines a kernel: by the front end, or by its text if the front end cannot read it."""
        parsed = (kernel in (self._front_end.signatures(unit).result() or {}) for unit in units)
        written = [any(each.name == kernel for each in kernels_in_text(unit.source)) for unit in units]
        scores = list(zip(parsed, written, strict=True))
        return scores.index(max(scores))
