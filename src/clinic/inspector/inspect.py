"""`clinic inspect`: lists a recording, shows a launch or an argument, and exports data and sources."""

import os
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from clinic.errors import ClinicError
from clinic.findings.files import reason
from clinic.findings.model import Export, FailOn, InspectedLaunch, Report
from clinic.findings.outputs import PathLike, check_output, write_parts
from clinic.findings.rules import check_rule_names
from clinic.findings.text import printable
from clinic.findings.verdict import checked_fail_on
from clinic.findings.words import launch_count
from clinic.recording.listing import listing_of
from clinic.recording.model import Recording
from clinic.recording.reader import open_recording

if TYPE_CHECKING:  # a listing starts faster without NumPy
    from clinic.inspector.launches import LaunchReader

_MOST_VALUES, _MOST_VALUES_OF_ALL = 256, 100_000  # rows


class _Request(NamedTuple):
    """What is asked about one argument."""

    argument: str
    type: str | None
    width: int | None
    before: bool
    npy: PathLike | None
    png: PathLike | None
    all: bool


def _write(path: PathLike, parts: Iterable[bytes]) -> None:
    try:
        write_parts(path, parts)
    except OSError as error:
        raise ClinicError(f"cannot write `{path}`: {reason(error)}") from error


def _inspect_argument(reader: "LaunchReader", found: InspectedLaunch, request: _Request) -> None:
    """Adds the argument and its exports to `found`. Nothing is written unless all exports are possible."""
    from clinic.inspector.arrays import array_type, npy_file
    from clinic.inspector.pictures import Picture
    from clinic.inspector.selection import selected, split_name

    name, steps = split_name(request.argument)
    name = reader.find(name)
    description = found.launch.arguments[name]
    if not (data := reader.data(name, request.type)):
        raise ClinicError(printable(f"the recording has no data for `{name}`, which is: {description}"))
    if request.width and data.image:
        raise ClinicError(f"`{printable(name)}` is an image, which has its own width")
    view = selected(data, steps, request.width)
    width = request.width or (data.natural_width if view.shape == data.view.shape else None)
    exports: list[tuple[Export, Iterator[bytes]]] = []
    if request.npy or request.png:
        what = f"`{name}{steps}` {'before' if request.before else 'after'} the launch"
        if (content := data.before if request.before else data.after) is None:
            hint = "" if request.before else f": it {found.launch.problem}; `--before` exports its input"
            raise ClinicError(printable(f"the recording lacks {what}{hint}"))
        if request.npy:
            dtype, shape = array_type(view, request.width, is_image=bool(data.image))
            holds = f"{what}, with the shape {shape} and {'a structured type' if dtype.names else f'the type {dtype}'}"
            exports.append((Export("npy", os.fspath(request.npy), holds), npy_file(view, content, dtype, shape)))
        if request.png:
            picture = Picture(data, view, content, width)
            exports.append((Export("png", os.fspath(request.png), f"{what}; {picture.key}"), picture.png()))
    most = _MOST_VALUES_OF_ALL if request.all else _MOST_VALUES
    is_chosen = request.all or (view.shape != data.view.shape and not exports)
    found.arguments = [reader.describe_view(description, data, view, width, most, is_chosen=is_chosen)]
    found.is_one_argument = True
    for export, parts in exports:
        _write(export.path, parts)
        found.exports.append(export)


def _inspect_launch(
    recording: Recording, number: int | None, request: _Request | None, sources: PathLike | None
) -> InspectedLaunch:
    from clinic.inspector.launches import LaunchReader, launch_position
    from clinic.inspector.source_folder import check_folder, source_files, write_folder

    if number is None and len(recording.launches) != 1:
        raise ClinicError(
            f"`{recording.path}` has {launch_count(len(recording.launches))}; choose one with `--launch`, "
            "by the number that `clinic inspect` lists"
        )
    if sources:
        check_folder(sources)
    reader = LaunchReader(recording, recording.launches[0 if number is None else launch_position(recording, number)])
    found, files = reader.describe_launch(), source_files(reader.launch) if sources else {}
    if request:
        _inspect_argument(reader, found, request)
    else:
        described = found.launch.arguments.items()
        found.arguments = [reader.describe_argument(name, text, reader.data(name)) for name, text in described]
    if sources:
        write_folder(sources, files)
        holds = f"the sources, headers and options as they were built; `clinic check {sources}` checks them"
        found.exports.append(Export("sources", os.fspath(sources), holds))
    return found


def inspect(
    path: PathLike,
    *,
    all: bool = False,
    launch: int | None = None,
    argument: str | None = None,
    type: str | None = None,
    width: int | None = None,
    before: bool = False,
    npy: PathLike | None = None,
    png: PathLike | None = None,
    sources: PathLike | None = None,
    select: Collection[str] = (),
    ignore: Collection[str] = (),
    fail_on: FailOn = "error",
) -> Report:
    """Lists a recording in the report's `recording`, or shows one `launch` or one `argument` in its `inspection`.

    `argument` is a name, perhaps with indices and members, as in `boxes[2:5].width`. It is read as elements of `type`,
    in rows of `width`. `npy` and `png` name files for it, as it was after the launch or else `before`. `sources` names
    a new folder for the program. `all` lists every launch, or every value. No kernel is run and no file that the
    recording names is read, so it may be anybody's. No rule applies. Raises `ClinicError`.
    """
    level = checked_fail_on(fail_on)
    check_rule_names((*select, *ignore))
    for option, value in {"type": type, "width": width, "npy": npy, "png": png}.items():
        if value is not None and argument is None:
            raise ClinicError(f"`--{option}` applies to one argument; name it with `--argument`")
    if before and not (npy or png):
        raise ClinicError("`--before` chooses what `--npy` and `--png` write; the report always shows both")
    if width is not None and width < 1:
        raise ClinicError("`--width` must be 1 or more")
    for option, file, other in (("--npy", npy, png), ("--png", png, npy)):
        if file:
            check_output(file, option, [path, other, sources])
    recording = open_recording(path)
    if launch is not None or argument is not None or sources:
        request = None if argument is None else _Request(argument, type, width, before, npy, png, all)
        found = _inspect_launch(recording, launch, request, sources)
        summary = f"launch {found.launch.first} shown; `clinic replay` and `clinic compare` check it"
        return Report("unknown", summary, [], inspection=found, fail_on=level)
    summary = f"{launch_count(len(recording.launches))} listed"
    if omitted := sum(omission.launches for omission in recording.omissions):
        summary += f" and {omitted} not recorded"
    summary += (
        "; `--launch N` shows one, and `clinic replay` and `clinic compare` check them" if recording.launches else ""
    )
    return Report("unknown", summary, [], recording=listing_of(recording, is_folded=not all), fail_on=level)
