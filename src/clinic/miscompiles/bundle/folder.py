"""Starts the bundle of a miscompile, and keeps the reduced launch in it so that the work can go on later."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from clinic.errors import ClinicError
from clinic.findings.files import reason
from clinic.findings.outputs import PathLike
from clinic.kernel.source.edits import decoded, encoded
from clinic.launch.contents import chunks
from clinic.launch.model import LaunchResult, LaunchSpec, ProgramSpec
from clinic.miscompiles.model import Miscompile
from clinic.recording.model import RecordedDevice, RecordedLaunch, RecordedProgram, RecordedSource
from clinic.recording.reader import open_recording
from clinic.recording.writer import RecordingWriter
from clinic.targets.model import without_host
from clinic.triager.bundle.bundle import Bundle, LaunchKey, anonymous, bundle_for, shareable
from clinic.triager.case import Case
from clinic.triager.reduce.pool import Candidate

RECORDING = "reduced.clinic"
_MOST_KEPT = 1 << 20  # bytes of data that are recorded after each step


def _key(miscompile: Miscompile) -> LaunchKey:
    spec = miscompile.launch.spec
    digest = hashlib.sha256(repr((spec.global_size, spec.local_size, spec.offset, dict(spec.arguments))).encode())
    for storage in spec.storages:
        for chunk in chunks(storage.content or b""):
            digest.update(chunk)
    return LaunchKey(anonymous(spec.kernel), miscompile.launch.recorded.number, digest.hexdigest())


def begin(wanted: PathLike | None, case: Case, miscompile: Miscompile) -> Bundle:
    """Writes the case into a folder. Raises `ClinicError` if `wanted` holds anything else than this case."""
    faulty, key = miscompile.disagreement.sides[0], _key(miscompile)
    bundle = bundle_for(wanted, case.name, case.program, faulty.about.compiler, key)
    bundle.begin(case.program, faulty.about.compiler, key, target=without_host(faulty.name), local_size=[])
    return bundle


def is_miscompile(folder: PathLike) -> bool:
    try:
        return Bundle(folder).stored().launch is not None
    except ClinicError:
        return False


def program_of(spec: LaunchSpec) -> Candidate:
    """Returns a reduced launch's program, without the options that name folders."""
    assert spec.program
    return shareable(Candidate(decoded(spec.program.source), spec.program.options))


def record(bundle: Bundle, spec: LaunchSpec, miscompile: Miscompile, result: LaunchResult | None = None) -> None:
    """Replaces the recording in one step. `result` is what the faulty driver gives."""
    faulty, program = miscompile.disagreement.sides[0], program_of(spec)
    launch = RecordedLaunch(
        1,
        spec._replace(program=None, state=None),
        RecordedProgram((RecordedSource(encoded(program.text), program.options),)),
        RecordedDevice(without_host(faulty.name), faulty.about.properties),
        tuple(range(len(spec.storages))),
        result,
    )
    try:
        with tempfile.TemporaryDirectory(dir=bundle.folder, prefix=".clinic-") as scratch:
            writer = RecordingWriter(Path(scratch, RECORDING))
            try:
                writer.add_launch(launch)
            finally:
                writer.close(0)
            os.replace(writer.path, bundle.folder / RECORDING)
    except OSError as error:
        raise ClinicError(f"cannot write in `{bundle.folder}`: {reason(error)}") from error


def keep(bundle: Bundle, spec: LaunchSpec, miscompile: Miscompile) -> None:
    """Writes the smallest launch so far. While its data is large, only its kernel is written."""
    bundle.keep(program_of(spec))
    if sum(each.size for each in spec.storages) <= _MOST_KEPT:
        record(bundle, spec, miscompile)
    else:
        bundle.remove(RECORDING)


def earlier(bundle: Bundle, trust: bool) -> LaunchSpec | None:
    """Returns the launch that an earlier run has kept, with its program. Someone else's needs `trust`."""
    path = bundle.folder / RECORDING
    if path.is_symlink() or not path.is_file():
        return None
    with suppress(ClinicError):
        recording = open_recording(path)
        if (recording.is_own or trust) and len(recording.launches) == 1:
            launch = recording.launches[0]
            source = launch.program.sources[0]
            storages = (each._replace(content=each.content and each.content[:]) for each in launch.spec.storages)
            return launch.spec._replace(storages=tuple(storages), program=ProgramSpec(source.text, source.options))
    return None
