"""`clinic.open_recording`: a recording's launches as Python objects, with their data as NumPy arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, overload

from numpy.typing import NDArray

from clinic.findings.model import Location
from clinic.findings.outputs import PathLike
from clinic.findings.words import launch_count
from clinic.inspector.arrays import array_of, array_type
from clinic.inspector.launches import LaunchReader, launch_position
from clinic.inspector.selection import selected
from clinic.launch import model
from clinic.recording import reader
from clinic.recording.model import Recording as StoredRecording

ArgumentKind = Literal["value", "buffer", "svm", "image", "local", "sampler", "null", "opaque"]
_KINDS: dict[type, ArgumentKind] = {
    model.ValueArgument: "value",
    model.BufferArgument: "buffer",
    model.SvmArgument: "svm",
    model.ImageArgument: "image",
    model.LocalArgument: "local",
    model.SamplerArgument: "sampler",
    model.NullArgument: "null",
    model.OpaqueArgument: "opaque",
}


@dataclass(frozen=True)
class ProgramSource:
    """One source as the driver's compiler was given it. Bytes that are not UTF-8 are kept as surrogate escapes."""

    text: str
    options: str
    headers: Mapping[str, str]  # by the recorded path, or by the name that `clCompileProgram` was given


class Argument:
    """One argument of a launch. Its arrays are read from the file on first use, and are the caller's to change.

    A buffer has one axis, a value none, and an image has `(layer or z, y, x)`, as far as its type has them. Lanes and
    channels add a last axis, and a struct has a structured type.
    """

    def __init__(self, launch: LaunchReader, name: str) -> None:
        self._launch = launch
        self.name: str = name
        self.type: str = launch.declared_type(name)  # such as `global float4 *`; empty if it is not known
        self.kind: ArgumentKind = _KINDS[type(launch.launch.spec.arguments[name])]

    @cached_property
    def before(self) -> NDArray[Any] | None:
        """The data that the launch was given, or None if the argument has none, as local memory has not."""
        return self.read(before=True)

    @cached_property
    def after(self) -> NDArray[Any] | None:
        """The data that the launch left. It is also None for the memory of a launch that did not finish."""
        return self.read()

    def read(self, part: str = "", *, type: str | None = None, before: bool = False) -> NDArray[Any] | None:
        """Reads only a `part`, such as `[100:120]` or `.width`, or as another `type`. Raises `ClinicError`."""
        data = self._launch.data(self.name, type)
        if not data or (content := data.before if before else data.after) is None:
            return None
        view = selected(data, part, None)
        return array_of(view, content, *array_type(view, is_image=bool(data.image)))

    def __repr__(self) -> str:
        return f"<{self.kind} argument {self.name!r}>"


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


class Launch:
    """One recorded launch."""

    def __init__(self, source: LaunchReader) -> None:
        launch = self._launch = source.launch
        self.number: int = launch.number  # from 1; launches that were not recorded count too
        self.kernel: str = launch.spec.kernel
        self.global_size: tuple[int, ...] = launch.spec.global_size
        self.local_size: tuple[int, ...] | None = launch.spec.local_size  # None if the driver chose it
        self.offset: tuple[int, ...] | None = launch.spec.offset
        self.target: str = launch.device.target
        self.location: Location | None = launch.location  # of the host's call
        self.is_finished: bool = launch.outputs is not None
        self.printed: str = _text(launch.result.printed) if launch.result else ""
        self.link_options: str | None = launch.program.link_options  # None if it was built with `clBuildProgram`
        self.arguments: Mapping[str, Argument] = {name: Argument(source, name) for name in launch.spec.arguments}

    @cached_property
    def sources(self) -> Sequence[ProgramSource]:
        """The program's source, or its several sources if they were linked."""
        return [
            ProgramSource(
                _text(each.text),
                each.options,
                {name: _text(text) for name, text in (*each.input_headers, *each.header_files)},
            )
            for each in self._launch.program.sources
        ]

    def __repr__(self) -> str:
        return f"<launch {self.number} of {self.kernel!r}>"


class _Launches(Sequence[Launch]):
    def __init__(self, recording: StoredRecording) -> None:
        self._recording = recording

    def __len__(self) -> int:
        return len(self._recording.launches)

    @overload
    def __getitem__(self, at: int) -> Launch: ...

    @overload
    def __getitem__(self, at: slice) -> list[Launch]: ...

    def __getitem__(self, at: int | slice) -> Launch | list[Launch]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        return Launch(LaunchReader(self._recording, self._recording.launches[at]))


class Recording:
    """An open recording. Its file stays open for as long as it, or one of its launches, is referred to."""

    def __init__(self, recording: StoredRecording) -> None:
        self._recording = recording
        self.path: str = recording.path
        self.program: str = recording.program_name
        self.launches: Sequence[Launch] = _Launches(recording)  # in their order, from index 0

    def launch(self, number: int) -> Launch:
        """Returns the launch that `--launch` would. Raises `ClinicError` if it was not recorded."""
        return self.launches[launch_position(self._recording, number)]

    def __repr__(self) -> str:
        return f"<recording {self.path!r} of {launch_count(len(self.launches))}>"


def open_recording(path: PathLike) -> Recording:
    """Opens anybody's recording: no kernel is run, and no file that it names is read.

    Raises `ClinicError` if the file is no sound recording, and so does reading data that turns out to be damaged.
    """
    return Recording(reader.open_recording(path))
