"""Writes recordings of launches that the tests make up, and debugs them."""

import functools
import os

from launches import front_end, prepared, runner_of
from recordings import write_recording
from support import environment_for

import clinic
from clinic.debugger.session import DebugTarget
from clinic.recording.model import RecordedSource
from clinic.replayer.local_files import LocalFiles
from clinic.replayer.reporting import RecordedReporter
from clinic.replayer.restoring import RestoredSource
from clinic.valuelog.launching import Launcher

DRIVER = os.environ.get("CLINIC_TEST_DRIVER", "intel-cpu")


def target_of(spec, driver=DRIVER):
    """It shares the driver's process and the front end with all other tests."""
    launch = prepared(spec, driver)
    source = RestoredSource(RecordedSource(spec.program.source), launch.unit, {})
    launcher = Launcher(spec, runner_of(driver), front_end())
    return DebugTarget(launch, launcher, RecordedReporter([source], LocalFiles({})), is_as_recorded=False)


def recording_of(folder, *specs):
    launches = [prepared(spec, DRIVER).recorded._replace(number=number) for number, spec in enumerate(specs, 1)]
    return write_recording(folder / "k.clinic", launches)


def debugger_of(folder, *specs):
    return functools.partial(clinic.debug, recording_of(folder, *specs), env=environment_for(DRIVER))


def assigned(trace):
    return [(step.name, step.value.data) for step in trace.steps if step.kind == "assignment"]


def texts(values):
    return {name: value.text for name, value in values}
