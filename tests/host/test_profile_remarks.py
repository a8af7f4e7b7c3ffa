"""The remarks and the sums of `run --profile`, from made-up times."""

import pytest

import clinic
from clinic.findings.verdict import Evidence, decide
from clinic.guard.layout.profile import RowFlag
from clinic.guard.region import Frame, Stack
from clinic.host.profile.measurements import CallKind, DeviceSpan, Measurements, Place, Rebuilds, Sums
from clinic.host.profile.remarks import Origin, remarks
from clinic.host.profile.summary import profile_of

MS = 1_000_000
WRITE, READ, LAUNCH = "clEnqueueWriteBuffer", "clEnqueueReadBuffer", "clEnqueueNDRangeKernel"
TINY = RowFlag.TINY | RowFlag.BLOCKS


def at(function, line=1, file="app.c"):
    return Place(function, Stack((Frame(file, line, ""),)))


def locate(place):
    file, line, _ = place.stack.native[0]
    return Origin(clinic.Location(file, line), is_librarys_own=file != "app.c")


def run_with(*calls, host_code=500 * MS, rebuilds=()):
    measurements = Measurements(outside_time=host_code, processes=1)
    measurements.calls.update(calls)
    measurements.rebuilds.update(rebuilds)
    return measurements


def remark(measurements):
    [note] = remarks(measurements, locate)
    assert decide(Evidence([note], has_checked=True)) == "clean"
    return note


def tiny(count=1000, time=100 * MS, flags=TINY, line=7):
    return CallKind(at(WRITE, line), flags), Sums(count, 16 * count, time, count, MS)


def round_trip(time=100 * MS, flags=RowFlag.UNCHANGED | RowFlag.BLOCKS):
    return CallKind(at(WRITE, 8), flags, other=at(READ, 6)), Sums(4, 4 << 20, time, 4, MS)


def awaited(count=1000, time=100 * MS):
    return CallKind(at(LAUNCH, 3), 0, "step", other=at("clFinish", 4)), Sums(1000, 0, MS, 1000, MS, count, time)


def launches(time=100 * MS, flags=RowFlag.GROUPS_OF_ONE, file="app.c"):
    return CallKind(at(LAUNCH, 5, file), flags, "step"), Sums(2, 0, MS // 10, 2, time)


def spent(function, time):
    return CallKind(at(function, 2)), Sums(1, host_time=time)


def rebuilt(time, in_other_context=0):
    return run_with(
        spent("clBuildProgram", 500 * MS), rebuilds={at("clBuildProgram", 2): Rebuilds(9, time, in_other_context)}
    )


def small_job(work=MS // 10, wait=MS, host_code=0):
    calls = spent("clBuildProgram", 300 * MS), launches(work, flags=0), spent("clFinish", wait)
    return run_with(*calls, host_code=host_code)


@pytest.mark.parametrize(
    ("measurements", "rule", "lines", "words"),
    [
        (
            rebuilt(450 * MS),
            "repeated-build",
            [2],
            "9 builds repeat an earlier one's source, options and device, in 450 ms",
        ),
        (
            run_with(tiny()),
            "tiny-transfers",
            [7],
            "1000 transfers of 16 B on average took 100 ms of the profile's 600 ms",
        ),
        (run_with(tiny(time=30 * MS), tiny(time=40 * MS, line=9)), "tiny-transfers", [9, 7], "took 70 ms"),
        (run_with(round_trip()), "unchanged-round-trip", [8, 6], "4 uploads sent back 4 MiB"),
        (run_with(awaited()), "wait-after-each-launch", [4, 3], "the waits took 100 ms"),
        (
            run_with(launches()),
            "groups-of-one",
            [5],
            "`step` ran in work-groups of one work-item; 2 launches took 100 ms",
        ),
        (small_job(), "job-too-small", [2], "set-up and builds took 300 ms of the profile's 301 ms, for 1.1 ms"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_remark_has_its_lines_and_its_cost(measurements, rule, lines, words):
    note = remark(measurements)
    assert (note.rule, [note.location.line, *(each.location.line for each in note.related)]) == (rule, lines)
    assert words in note.message


LOOK_ALIKES = {
    "cheap rebuilds": rebuilt(40 * MS),
    "few tiny transfers": run_with(tiny(count=99)),
    "cheap tiny transfers": run_with(tiny(time=40 * MS)),
    "tiny transfers in a short run": run_with(tiny(time=9 * MS), host_code=0),
    "tiny transfers beside long builds": run_with(tiny(), spent("clBuildProgram", 20_000 * MS)),
    "tiny transfers that wait for a kernel": run_with(tiny(flags=TINY | RowFlag.BEHIND)),
    "large transfers": run_with(tiny(flags=RowFlag.BLOCKS)),
    "a cheap round trip": run_with(round_trip(20 * MS)),
    "changed data": run_with(round_trip(flags=RowFlag.BLOCKS)),
    "few waits": run_with(awaited(count=99)),
    "cheap waits": run_with(awaited(time=40 * MS)),
    "cheap groups of one": run_with(launches(40 * MS)),
    "a library's groups of one": run_with(launches(file="libother.so")),
    "larger groups": run_with(launches(flags=0)),
    "a job with long kernels": small_job(work=20 * MS),
    "a job that the driver does not time": small_job(work=0, wait=20 * MS),
    "a job that is mostly host code": small_job(host_code=400 * MS),
    "a program that only builds": run_with(spent("clBuildProgram", 300 * MS), host_code=0),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_is_silent(name):
    assert remarks(LOOK_ALIKES[name], locate) == []


def test_rebuilds_in_new_contexts_are_helped_by_keeping_one():
    assert "one context" in remark(rebuilt(450 * MS, in_other_context=9)).help
    assert "context" not in remark(rebuilt(450 * MS)).help


def test_a_small_job_is_located_in_what_took_longer():
    measurements = small_job()
    measurements.calls[CallKind(at("clBuildProgram", 3))] = Sums(1, host_time=200 * MS)
    measurements.calls[CallKind(at("clGetPlatformIDs"))] = Sums(1, host_time=400 * MS)
    assert remark(measurements).location.line == 2


def test_a_cache_of_binaries_is_not_proposed_to_a_program_that_has_one():
    measurements = small_job()
    assert "binaries" in remark(measurements).help
    measurements.calls.update([spent("clCreateProgramWithBinary", MS)])
    assert "binaries" not in remark(measurements).help


def test_nor_is_it_proposed_for_a_librarys_builds():
    measurements = small_job()
    measurements.calls[CallKind(at("clBuildProgram", file="libother.so"))] = Sums(1, host_time=900 * MS)
    assert "binaries" not in remark(measurements).help


def test_the_tables():
    read = CallKind(at(READ), RowFlag.BLOCKS | RowFlag.BEHIND), Sums(2, 1 << 30, 600 * MS, 2, 500 * MS)
    measurements = run_with(read, launches(flags=0), host_code=400 * MS)
    measurements.own_time = 7 * MS
    measurements.devices.append(DeviceSpan("cpu", 1, 800 * MS, 600 * MS, 7 * MS))
    text = clinic.render(clinic.Report("clean", "", [], profile=profile_of(measurements, [])))
    rows = {" ".join(line.split()) for line in text.splitlines()}
    assert rows >= {
        "transfers 2 500 ms 50%",
        "waits 100 ms 10%",
        "device to host 2 1 GiB 500 ms 2 GiB/s",
        "step 2 100 ms 50 ms 100%",
        "cpu 600 ms 200 ms (25%) up to 7 ms",
        "from the first OpenCL call to the last, without Clinic's own 7 ms",
    }
