"""Lists the launches of a recording. It reads no other file, and starts no process."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable

from clinic.api import constants as cl
from clinic.api.images import IMAGE_TYPES
from clinic.api.queries import QUERIES
from clinic.findings.model import ListedDevice, ListedLaunch, ListedOmission, Listing
from clinic.findings.words import binary_size, by, counted
from clinic.launch.model import (
    BufferArgument,
    ImageArgument,
    LaunchArgument,
    LocalArgument,
    NullArgument,
    OpaqueArgument,
    SamplerArgument,
    SvmArgument,
    ValueArgument,
)
from clinic.launch.numbers import BY_NAME
from clinic.recording.inventory import held_things
from clinic.recording.model import Omission, RecordedDevice, RecordedLaunch, Recording
from clinic.recording.reader import launches_without_data
from clinic.targets.driver_compiler import description

_LONGEST_UNFOLDED = 40  # launches in a recording
_SHOWN_REPEATS = 2  # in a longer one, so many launches of a kernel from one call get a row each
_MOST_SHOWN_BYTES = 16  # of a value whose type is not known
_VARIES = "varies"
_ADDRESSING = dict(enumerate(("no addressing", "clamp to edge", "clamp", "repeat", "mirrored repeat"), cl.ADDRESS_NONE))
_CAUSES = {
    "not-selected": "`--kernel` or `--launch` left them out",
    "thinned": "they repeat launches that were recorded",
    "no-room": "there was no room for them",
    "unsupported": "they cannot be recorded",
}


def _value_text(data: bytes, type_name: str) -> str:
    found = re.fullmatch(r"([a-z]+)(2|3|4|8|16)?", type_name.replace("unsigned ", "u"))
    scalar, lanes = (BY_NAME.get(found[1]), int(found[2] or 1)) if found else (None, 0)
    if not scalar or len(data) != scalar.size * (4 if lanes == 3 else lanes):
        more = "…" if len(data) > _MOST_SHOWN_BYTES else ""
        return f"{counted(len(data), 'byte')} ({data[:_MOST_SHOWN_BYTES].hex(' ', -4)}{more})"
    bits = (int.from_bytes(data[lane * scalar.size :][: scalar.size], "little") for lane in range(lanes))
    numbers = ", ".join(scalar.shown(scalar.from_bits(each)) for each in bits)
    return numbers if lanes == 1 else f"({numbers})"


def _sampler_text(sampler: SamplerArgument) -> str:
    parts = ["normalised"] if sampler.has_normalised_coordinates else []
    parts.append(_ADDRESSING.get(sampler.addressing_mode, f"{sampler.addressing_mode:#x}"))
    parts.append("nearest" if sampler.filter_mode == cl.FILTER_NEAREST else "linear")
    return f"sampler ({', '.join(parts)})"


class _Rows:
    """Makes the rows of a listing. Storages are numbered by their first use, so that one can follow the data."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}  # by the storage's id

    def _storage(self, launch: RecordedLaunch, index: int) -> str:
        return f"#{self._numbers.setdefault(launch.storage_ids[index], len(self._numbers) + 1)}"

    def _argument_text(self, launch: RecordedLaunch, argument: LaunchArgument, type_name: str) -> str:
        match argument:
            case ValueArgument():
                return _value_text(argument.data, type_name)
            case LocalArgument():
                return f"local memory ({binary_size(argument.size)})"
            case BufferArgument():
                start = "" if argument.sub_buffer_flags is None else f" from byte {argument.offset}"
                return f"buffer {self._storage(launch, argument.storage)} ({binary_size(argument.size)}{start})"
            case SvmArgument():
                if argument.storage is None:
                    return "shared memory of unknown size"
                size = binary_size(launch.spec.storages[argument.storage].size)
                start = f", at byte {argument.offset}" if argument.offset else ""
                return f"shared memory {self._storage(launch, argument.storage)} ({size}{start})"
            case NullArgument():
                return "NULL"
            case ImageArgument():
                pixels = f"{by(argument.sides)}, {argument.format.order_name}, {argument.format.type_name}"
                return f"{IMAGE_TYPES[argument.image_type].noun} {self._storage(launch, argument.storage)} ({pixels})"
            case SamplerArgument():
                return _sampler_text(argument)
            case OpaqueArgument():
                return argument.noun

    def row(self, launch: RecordedLaunch) -> ListedLaunch:
        spec, types = launch.spec, launch.parameter_types or [""] * len(launch.spec.arguments)
        arguments = {
            name: self._argument_text(launch, argument, type_name)
            for (name, argument), type_name in zip(spec.arguments.items(), types, strict=True)
        }
        sizes = spec.global_size, spec.local_size, spec.offset
        where = launch.device.target, launch.location
        return ListedLaunch(launch.number, launch.number, 1, spec.kernel, *sizes, arguments, *where, _problem(launch))


def _problem(launch: RecordedLaunch) -> str | None:
    if not (result := launch.result):
        return "did not finish"
    if result.failure:
        return f"ended with {result.failure.how}"
    return f"failed with {result.error}" if result.error else result.refusal or None


def _fold_into(folded: ListedLaunch, row: ListedLaunch) -> None:
    folded.last, folded.count = row.last, folded.count + 1
    if (folded.global_size, folded.local_size, folded.offset) != (row.global_size, row.local_size, row.offset):
        folded.global_size = folded.local_size = folded.offset = None
    for name, text in row.arguments.items():
        if folded.arguments[name] != text:
            folded.arguments[name] = _VARIES


def _folded(rows: Iterable[ListedLaunch]) -> list[ListedLaunch]:
    """Gives one row to all later launches of a kernel from one call, even if other launches come between them."""
    kept: list[ListedLaunch] = []
    repeats: Counter[Hashable] = Counter()
    folds: dict[Hashable, ListedLaunch] = {}
    for row in rows:
        key = row.kernel, row.location, row.target, row.problem, tuple(row.arguments)
        if key in folds:
            _fold_into(folds[key], row)
            continue
        kept.append(row)
        repeats[key] += 1
        if repeats[key] > _SHOWN_REPEATS:
            folds[key] = row
    return kept


def _listed_device(device: RecordedDevice) -> ListedDevice:
    answers = {name: answer for name, answer in device.properties.items() if name in QUERIES}
    return ListedDevice(device.target, description(answers))


def _listed_omission(omission: Omission) -> ListedOmission:
    return ListedOmission(
        omission.kernel, omission.cause, omission.launches, omission.reason or _CAUSES[omission.cause]
    )


def listing_of(recording: Recording, *, is_folded: bool) -> Listing:
    rows = map(_Rows().row, launches_without_data(recording))
    return Listing(
        path=recording.path,
        size=recording.inventory.file_size,
        holds=f"{binary_size(recording.inventory.file_size)}: {held_things(recording.inventory)}",
        program=recording.program_name,
        program_status=recording.program_status,
        is_own=recording.is_own,
        is_complete=recording.is_complete,
        is_sanitized=recording.is_sanitized,
        devices=list(dict.fromkeys(map(_listed_device, recording.devices))),
        launches=_folded(rows) if is_folded and len(recording.launches) > _LONGEST_UNFOLDED else list(rows),
        omissions=list(map(_listed_omission, recording.omissions)),
    )


def listed_launch(recording: Recording, number: int) -> ListedLaunch:
    """Returns a recorded launch's row, in which memory has the same numbers as in the whole listing."""
    return next(row for row in map(_Rows().row, launches_without_data(recording)) if row.first == number)
