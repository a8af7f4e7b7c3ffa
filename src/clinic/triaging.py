"""The functions behind `clinic triage` and `clinic reduce`, for a source that fails to build and for a recording."""

import os
from pathlib import Path
from typing import Unpack

from clinic.errors import ClinicError
from clinic.findings.model import Report
from clinic.findings.outputs import PathLike
from clinic.recording.layout import is_recording
from clinic.triager.bundle.bundle import Bundle
from clinic.triager.request import TriageKeywords, TriageRequest
from clinic.triager.triage import triage_source


def _recording_in(path: PathLike) -> PathLike | None:
    if not os.path.isdir(path):
        return path if os.fspath(path).endswith(".clinic") or is_recording(path) else None
    if not Bundle(path).stored().launch:
        return None
    from clinic.miscompiles.bundle.folder import RECORDING

    if (reduced := Path(path, RECORDING)).is_symlink() or not reduced.is_file():
        raise ClinicError(f"`{path}` is a miscompile's bundle without `{RECORDING}`; give the original recording")
    return reduced


def _triage_or_reduce(path: PathLike, request: TriageRequest, *, is_whole: bool) -> Report:
    if recording := _recording_in(path):
        from clinic.miscompiles.triage import triage_recording  # a crash's triage need not load all that

        is_bundle = os.path.isdir(path)
        if is_bundle and request.bundle and Path(request.bundle).resolve() == Path(path).resolve():
            raise ClinicError(f"to go on with `{path}`, give its original recording; or name another `--bundle`")
        report = triage_recording(recording, request, is_whole=is_whole)
        if is_bundle and is_whole and report.bundle:
            report.summary += "; this is the reduced kernel, and a workaround for your own needs the original recording"
        return report
    if request.kernels or request.launches:
        raise ClinicError(f"`--kernel` and `--launch` choose among the launches of a recording, and `{path}` is none")
    return triage_source(path, request, is_whole=is_whole)


def triage(path: PathLike, **options: Unpack[TriageKeywords]) -> Report:
    """Says whether a failing build or a wrong result is a driver's bug. If so, reduces it and finds a workaround.

    `path` is a kernel file, a recording or a bundle. The keywords are `target`, `command`, `options`, `kernels`,
    `launches`, `bundle`, `budget`, `timeout`, `memory`, `trust`, `scheduler`, `select`, `ignore` and `fail_on` as on
    the command line, `env`, and `on_progress`, which is given a line of text now and then. See the report's
    `reduction`, `workaround` and `bundle`. Without a `budget` it ends within five minutes.

    Raises `ClinicError` if the file, the bundle or the target cannot be used.
    """
    return _triage_or_reduce(path, TriageRequest(**options), is_whole=True)


def reduce(path: PathLike, **options: Unpack[TriageKeywords]) -> Report:
    """Works as `triage` does, but looks for no workaround, and has no budget by default.

    For a source it tries no other target, and raises `ClinicError` if that builds.
    """
    return _triage_or_reduce(path, TriageRequest(**options), is_whole=False)
