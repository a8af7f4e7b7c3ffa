"""Which launches `--record` keeps, and what it says of the others."""

import errno
import os
import stat

import pytest
from recorded_runs import FILE, assert_bumps_are_right, expected_by, left_out, messages, record, snippet
from recordings import write_sample
from support import CLINIC, assert_clean, detail

import clinic
from clinic.guard.layout.capture import WHOLE_LAUNCHES
from clinic.recording import record_log
from clinic.recording.reader import open_recording

# Makes as many launches of `bump` as its argument says, and then one of `scale`.
LOOP = """
    cl_mem values = clCreateBuffer(context, 0, 2 * BYTES, NULL, NULL);
    overwrite(queue, values, 1, NULL, NULL);
    cl_kernel own = clCreateKernel(bumping, "bump", NULL);
    SET(own, 0, values);
    for (int i = 1; i <= atoi(argv[1]); i++) clRetainKernel(own), launch_bump(queue, own, i, NULL, NULL);
    OK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
"""
# The data of each launch of `noise` is new, and cannot be compressed.
NOISE = """
    static int noise[4096];
    cl_mem values = clCreateBuffer(context, 0, sizeof noise, NULL, NULL);
    SET(kernel, 0, values);
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 4096; i++) noise[i] = rand();
        OK(clEnqueueWriteBuffer(queue, values, CL_TRUE, 0, sizeof noise, noise, 0, NULL, NULL));
        OK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
    }
    bump(queue, buffer_of(1, 0), 1, NULL, NULL);
    OK(clFinish(queue));
    puts("done");
"""


def test_repeats_are_thinned_out_without_asking_the_supervisor(bench, monkeypatch):
    monkeypatch.setenv("CLINIC_DEBUG", "debug.log")
    report, recording = record(bench, snippet(bench, LOOP), "1100")
    assert_clean(report)
    launches = assert_bumps_are_right(recording)
    kept = [*range(1, WHOLE_LAUNCHES + 1), 512, 768, 1024]
    assert [each.number for each in launches] == list(map(expected_by, launches)) == kept
    assert recording.launches[-1].number == 1101
    assert left_out(recording) == {("bump", "thinned", ""): 1100 - len(kept)}
    assert messages(report) == ["the recording leaves out 597 launches of `bump`, which repeat launches that it has"]
    # A launch that is not recorded may have written the second half too.
    written = [each.spec.storages[0].initialised for each in launches[WHOLE_LAUNCHES - 1 : WHOLE_LAUNCHES + 1]]
    assert written == [((0, 256),), ((0, 512),)]
    assert len((bench.folder / "debug.log").read_text().splitlines()) < 2 * len(kept)


def test_launches_are_numbered_across_processes_and_chosen_from_the_command_line(bench):
    program = snippet(bench, LOOP)
    options = ["--record", FILE, "--kernel", "b*", "--kernel", "absent", "--launch", "2,4-6", "--launch", "8-,20"]
    done = bench.shell(*CLINIC, "run", *options, "sh", "-c", f"{program} 3 && {program} 4")
    assert done.returncode == 0, done.stderr
    recording = open_recording(bench.folder / FILE)
    launches = assert_bumps_are_right(recording)
    assert [(each.number, expected_by(each)) for each in launches] == [(2, 2), (5, 1), (6, 2), (8, 4)]
    assert launches[0].storage_ids != launches[1].storage_ids == launches[2].storage_ids
    assert left_out(recording) == {("bump", "not-selected", ""): 3, ("scale", "not-selected", ""): 2}
    assert "`--kernel` matched no kernel with `absent`" in done.stderr and "holds 4 launches" in done.stderr
    assert stat.S_IMODE(os.stat(FILE).st_mode) == 0o600


def test_a_number_that_matches_nothing_and_an_unchecked_process_are_named(bench):
    program = snippet(bench, LOOP)
    report, recording = record(bench, "sh", "-c", f"{program} 1 && env -u LD_PRELOAD {program} 1", launches=[1, "7-9"])
    assert messages(report) == [
        "`--launch` matched nothing with `7-9`, since the program made 2 launches",
        "the recording lacks any launches that were made in calls or processes that ran unchecked",
    ]
    assert [each.kernel for each in recording.omissions if each.cause == "unsupported"] == ["?"]


def test_a_new_kernel_has_priority_within_the_limit(bench):
    program = snippet(bench, NOISE)
    report, recording = record(bench, program, record_limit=0.5)
    assert_clean(report)
    assert os.path.getsize(FILE) <= 1 << 19
    assert recording.launches[-1].spec.kernel == "bump" and all(each.result for each in recording.launches)
    assert list(left_out(recording)) == [("scale", "thinned", "")]

    report, recording = record(bench, program, record_limit=0.5, launches="1-")
    assert (bench.output, report.verdict) == ("done\n", "clean") and os.path.getsize(FILE) <= 1 << 19
    assert len(recording.launches) + sum(each.launches for each in recording.omissions) == 101
    assert "since it reached its limit of 0.5 MiB" in messages(report)[0]


def test_a_full_disk_ends_the_recording_and_not_the_program(bench, monkeypatch):
    class FullDisk:
        def __getattr__(self, name):
            found = getattr(os, name)

            def write(descriptor, *arguments):
                if os.fstat(descriptor).st_size > 200_000:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                return found(descriptor, *arguments)

            return write if name in ("write", "writev") else found

    monkeypatch.setattr(record_log, "os", FullDisk())
    report, recording = record(bench, snippet(bench, NOISE))
    assert (bench.output, report.verdict) == ("done\n", "clean")
    assert "no space left on device" in messages(report)[0]
    assert 3 < len(recording.launches) < 20 and not recording.is_complete


def test_the_default_limit_leaves_the_program_half_of_a_small_disk(bench, monkeypatch):
    monkeypatch.setattr(record_log.RecordLog, "room_on_disk", 2 << 20)
    report, recording = record(bench, snippet(bench, NOISE), launches="1-")
    assert (bench.output, report.verdict) == ("done\n", "clean")
    assert "its limit of 1 MiB (half of the disk's free space)" in messages(report)[0]
    assert recording.launches and os.path.getsize(FILE) <= 1 << 20


def test_only_a_recording_is_overwritten_and_only_by_a_program_that_starts(bench):
    (bench.folder / "notes.txt").write_text("mine")
    with pytest.raises(clinic.ClinicError, match="is no recording"):
        bench.run("true", record="notes.txt")
    earlier = write_sample(bench.folder / FILE).read_bytes()
    report = clinic.compare(["env", "./missing"], record=FILE, env=bench.environment)
    assert ((bench.folder / FILE).read_bytes(), report.summary.split(";")[0]) == (earlier, "no kernel was launched")
    assert "still holds the earlier recording" in messages(report, "recorded")[0]
    assert not record(bench, "false")[1].launches


UNSUPPORTED = r"""
    int *pointee = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    int **table = clSVMAlloc(context, CL_MEM_READ_WRITE, 8, 0);
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, table, &pointee, 8, 0, NULL, NULL));
    cl_program built = program_from("kernel void in_memory(global ulong *v) {} kernel void in_value(ulong v) {}"
        "kernel void indirect(global int *v) {} kernel void atomics(global int *v) {}"
        "kernel void system(global int *v) {} kernel void piped(write_only pipe int v) {}"
        "kernel void plain(global int *v) {}");
    OK(clBuildProgram(built, 0, NULL, "-cl-std=CL2.0", NULL, NULL));
    #define TASK(name, setting) \
        { cl_kernel own = clCreateKernel(built, name, NULL); setting; \
          OK(clEnqueueTask(queue, own, 0, NULL, NULL)); }
    #define POINTER(pointer) OK(clSetKernelArgSVMPointer(own, 0, pointer))
    cl_mem pipe = clCreatePipe(context, 0, 4, 4, NULL, NULL);
    OK(clEnqueueSVMMemFill(queue, pointee, &(int){0}, 4, BYTES, 0, NULL, NULL));
    TASK("in_memory", POINTER(table));
    TASK("in_value", SET(own, 0, pointee));
    TASK("indirect", POINTER(pointee); OK(clSetKernelExecInfo(own, CL_KERNEL_EXEC_INFO_SVM_PTRS, 8, &table)));
    TASK("atomics", POINTER(clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS, 4, 0)));
    TASK("system", POINTER(data));
    TASK("piped", SET(own, 0, pipe));
    TASK("plain", POINTER(pointee));
"""


def test_an_address_that_was_left_in_unwritten_memory_is_no_pointer_but_a_stored_one_is(bench):
    """On a CPU the host can write device memory, which then stands for what an allocator has left there."""
    body = """
        cl_kernel own = kernel_from("kernel void k(global ulong *v, int is_pointer) { *v = is_pointer * (ulong)v; }");
        void **shared = (void **)EXTENSION(clDeviceMemAllocINTEL, context, device, NULL, 64L, 0L, &err);
        shared[0] = NULL, shared[4] = shared;
        OK((cl_int)EXTENSION(clSetKernelArgMemPointerINTEL, own, 0L, shared));
        for (int step = 0; step < 3; step++) {
            SET(own, 1, (int){step > 0});
            OK(clEnqueueTask(queue, own, 0, NULL, NULL) || clFinish(queue));
        }
    """
    _, recording = record(bench.on("intel-cpu"), snippet(bench, body), launches="1-")
    assert [(each.number, bool(each.result)) for each in recording.launches] == [(1, True), (2, False)]
    assert [each.reason for each in recording.omissions] == ["its argument `v` holds pointers"]


def test_what_cannot_be_recorded_is_named(bench):
    report, recording = record(bench.on("intel-cpu"), snippet(bench, UNSUPPORTED))
    assert report.program_status == 0
    assert [(each.number, each.spec.kernel) for each in recording.launches] == [(7, "plain")]
    reasons = {each.kernel: each.reason for each in recording.omissions}
    words = {"in_memory": "pointers", "in_value": "pointers", "indirect": "clSetKernelExecInfo", "atomics": "atomics"}
    words |= {"system": "host's own memory", "piped": "a pipe"}
    assert {kernel: word for kernel, word in words.items() if word in reasons[kernel]} == words
    (note,) = (each for each in report.findings if each.rule == "recording-incomplete")
    assert (note.message, detail(note, "piped")) == (
        "6 launches could not be recorded",
        f"1 launch: {reasons['piped']}",
    )


def test_a_command_buffer_is_named_and_counts_as_a_write(bench):
    body = """
        cl_mem values = clCreateBuffer(context, 0, 2 * BYTES, NULL, NULL);
        overwrite(queue, values, 1, NULL, NULL);
        void *commands = NEW_COMMANDS(queue, 0);
        EXPECT(!RECORD_LAUNCH(commands, kernel, SIZE(4), NULL));
        FINALIZE(commands), ENQUEUE(commands);
        bump(queue, values, 1, NULL, NULL);
    """
    _, recording = record(bench.on("pocl"), snippet(bench, body, '#include "command_buffers.h"'))
    (launch,) = assert_bumps_are_right(recording)
    assert (launch.number, launch.spec.storages[0].initialised) == (2, ((0, 512),))
    assert left_out(recording) == {("scale", "unsupported", "it is in a command buffer"): 1}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kernels": ["k"]}, "need `--record FILE`"),
        ({"record": "a.clinic", "launches": "3-1"}, "ends before it starts"),
        ({"record": "a.clinic", "launches": range(1, 5000, 2)}, "at most 1024"),
        ({"record": "a.clinic", "record_limit": float("nan")}, "above 0"),
        ({"record": "kernel.cl"}, "holds source code"),
        ({"record": "a.clinic", "trace": "a.clinic"}, "also uses"),
        ({"record": "absent/a.clinic"}, "cannot write"),
        ({"record": "."}, "is a folder"),
    ],
)
def test_bad_options_are_refused_before_the_program_starts(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kernel.cl").write_text("kernel void k() {}")
    with pytest.raises(clinic.ClinicError, match=words):
        clinic.run(["touch", "started"], **options)
    assert os.listdir() == ["kernel.cl"]
