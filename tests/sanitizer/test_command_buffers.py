"""Launches in a command buffer are checked, however it is enqueued or changed, and give the results that they would."""

import re

import pytest
from support import alarms, assert_clean, notes, only, text_at

import clinic
from clinic.host.sanitize import executor

KERNELS = r"""
#include "command_buffers.h"
static const char *KERNELS =
    "kernel void add(global int *to, global const int *from, int count) {\n"
    "    if (get_global_id(0) < count) to[get_global_id(0)] += from[get_global_id(0)]; }\n"
    "kernel void scatter(global int *to, global const int *from, int shift) {\n"
    "    local int tile[64]; int lane = get_local_id(0);\n"
    "    tile[lane] = from[get_global_id(0)]; barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    to[(from[get_global_id(0)] * shift) % 64] = tile[get_local_size(0) - 1 - lane]; }\n"
    "kernel void turn(global int *values) { values[get_global_id(0)] = (values[get_global_id(0)] + 1) % 64; }\n";
static cl_kernel add, scatter, turn;
static int numbers[64], one = 1;

static void build(void) {
    program = program_from(KERNELS);
    EXPECT(!clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    add = clCreateKernel(program, "add", &err);
    scatter = clCreateKernel(program, "scatter", &err);
    turn = clCreateKernel(program, "turn", &err);
    for (int i = 0; i < 64; i++) numbers[i] = i;
}
#define BLANK(count) clCreateBuffer(context, 0, 4 * (count), NULL, &err)
#define COUNTING(count) clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * (count), numbers, &err)
#define GIVE(kernel, to, from, number) (SET(kernel, 0, to), SET(kernel, 1, from), SET(kernel, 2, (int){number}))

static void show(cl_mem shown, int count) {
    int values[64];
    EXPECT(!clEnqueueReadBuffer(queue, shown, CL_TRUE, 0, 4 * count, values, 0, NULL, NULL));
    for (int i = 0; i < count; i++) printf("%d ", values[i]);
    puts("");
}
"""


def run(bench, body, **options):
    return bench.c(f"build();\n{body}", before=KERNELS, sanitize=True, **options)


def assert_as_without_clinic(bench, report):
    assert_clean(report)
    assert report.sanitized.fully == report.sanitized.kernels > 0
    assert (report.program_status, bench.output) == (0, bench.shell("./case").stdout)


def labelled(finding, words):
    return [text_at(each.location) for each in finding.related if words in each.message]


WRITES = """
    cl_mem filled = BLANK(64), copied = BLANK(64), rows = BLANK(64), late = BLANK(64), source = COUNTING(64);
    void *commands = NEW_COMMANDS(queue, 0);
    RECORD(clCommandFillBufferKHR, commands, filled, &one, 4L, 0L, 128L);
    RECORD(clCommandCopyBufferKHR, commands, source, copied, 0L, 0L, 256L);
    size_t corner[3] = {0}, sides[] = {32, 4, 1};
    RECORD(clCommandCopyBufferRectKHR, commands, source, rows, corner, corner, sides, 0L, 0L, 0L, 0L);
    cl_mem inputs[] = {filled, rows, late};
    for (int i = 0; i < 3; i++) {
        cl_kernel own = clCreateKernel(program, "add", &err);
        GIVE(own, copied, inputs[i], 32);
        EXPECT(!RECORD_LAUNCH(commands, own, SIZE(64), NULL));
        if (!takes_properties()) clReleaseKernel(own);
    }
    FINALIZE(commands);
    if (!takes_properties()) /* Intel's driver does not keep them alive, though the spec says that it should */
        clReleaseMemObject(source), clReleaseProgram(program);
    clEnqueueWriteBuffer(queue, late, CL_TRUE, 0, 128, numbers, 0, NULL, NULL);
    for (int round = 0; round < 2; round++) {
        ENQUEUE(commands);
        show(copied, 64);
        clEnqueueWriteBuffer(queue, late, CL_TRUE, 0, 256, numbers, 0, NULL, NULL);
    }
    RELEASE(commands);
"""


@pytest.mark.parametrize("driver", ["intel-cpu", "pocl"])
def test_recorded_and_later_writes_count_even_once_the_program_has_released_its_objects(bench, driver):
    bench = bench.on(driver)
    assert_as_without_clinic(bench, run(bench, WRITES))


def test_a_write_that_is_recorded_too_late_or_too_short(bench):
    body = """
        cl_mem sums = COUNTING(64), late = BLANK(64);
        void *commands = NEW_COMMANDS(queue, 0);
        RECORD(clCommandFillBufferKHR, commands, late, &one, 4L, 0L, 128L); // short
        GIVE(add, sums, late, 64);
        EXPECT(!RECORD_LAUNCH(commands, add, SIZE(64), NULL));
        RECORD(clCommandFillBufferKHR, commands, late, &one, 4L, 0L, 256L);
        FINALIZE(commands);
        ENQUEUE(commands);
    """
    found = only(run(bench.on("intel-cpu"), body))
    assert found.rule == "unwritten-read" and "reads element 32 of `from`" in found.message
    assert any(text_at(each.location).endswith("// short") for each in found.related)


ROUNDS = """
    cl_command_queue other = clCreateCommandQueue(context, device, 0, &err);
    cl_mem places = COUNTING(64), results = BLANK(64);
    void *commands = NEW_COMMANDS(queue, SIMULTANEOUS);
    cl_uint turned;
    SET(turn, 0, places);
    EXPECT(!RECORD_LAUNCH_WITH(commands, turn, SIZE(64), NULL, 0L, NULL, &turned, NULL));
    GIVE(scatter, results, places, 1);
    for (int i = 0; i < 2; i++)
        EXPECT(!RECORD_LAUNCH_WITH(commands, scatter, SIZE(64), SIZE(16), 1L, &turned, NULL, NULL)); // recorded
    FINALIZE(commands);
    for (int round = 0; round < atoi(argv[1]); round++) {
        cl_event done;
        ENQUEUE(commands);
        clFinish(queue);
        ENQUEUE_ON(other, commands, 0L, NULL, &done);
        clWaitForEvents(1, &done);
        clReleaseEvent(done);
    }
    show(results, 64);
    if (argc > 2) {
        clEnqueueFillBuffer(queue, places, &one, 4, 0, 4, 0, NULL, NULL);
        ENQUEUE(commands); // races
        clFinish(queue);
    }
    RELEASE(commands);
"""


def test_many_enqueues_on_two_queues_send_no_message_and_a_finding_names_its_own(bench, monkeypatch):
    bench = bench.on("intel-cpu")
    program, messages = bench.program(f"build();\n{ROUNDS}", before=KERNELS), []
    for rounds in ("3", "200"):
        monkeypatch.setenv("CLINIC_DEBUG", f"{rounds}.log")
        report = bench.run(program, rounds, sanitize=True)
        assert_clean(report)
        assert bench.output == bench.shell(program, rounds).stdout
        messages.append(len(re.findall("clEnqueueCommandBufferKHR", (bench.folder / f"{rounds}.log").read_text())))
    assert 0 < messages[0] == messages[1]
    race = only(bench.run(program, "3", "race", sanitize=True))
    assert race.rule == "data-race"
    assert [each.endswith("// recorded") for each in labelled(race, "is recorded here")] == [True]
    assert labelled(race, "is enqueued here") == ["ENQUEUE(commands); // races"]


@pytest.mark.parametrize("driver", ["intel-cpu", "pocl"])
def test_arguments_that_change_after_the_recording_do_what_the_driver_makes_them_do(bench, driver):
    """The spec keeps those that were recorded, and PoCL 3.1 takes the latest."""
    body = """
        cl_mem small = COUNTING(16), large = COUNTING(64), input = COUNTING(64);
        void *commands = NEW_COMMANDS(queue, 0);
        GIVE(add, small, input, 16);
        EXPECT(!RECORD_LAUNCH(commands, add, SIZE(64), NULL));
        FINALIZE(commands);
        GIVE(add, large, large, 64);
        show(large, 1); /* PoCL would not give it memory on the device */
        ENQUEUE(commands);
        show(small, 16), show(large, 64);
    """
    bench = bench.on(driver)
    assert_as_without_clinic(bench, run(bench, body))


MUTABLE = """
    cl_mem small = COUNTING(16), large = COUNTING(64), input = COUNTING(64);
    void *commands = NEW_COMMANDS(queue, MUTABLE), *launch;
    GIVE(add, small, input, 64);
    EXPECT(!RECORD_LAUNCH_WITH(commands, add, SIZE(16), SIZE(16), 0L, NULL, NULL, &launch));
    FINALIZE(commands);
    cl_kernel recorded;
    EXPECT(!STATUS(clGetMutableCommandInfoKHR, launch, 0x12A3L, sizeof recorded, &recorded, NULL) && recorded == add);
    ENQUEUE(commands);
    show(small, 16);
    Change to_large = {0, sizeof large, &large}, to_small = {0, sizeof small, &small};
    EXPECT(!UPDATE(commands, launch, 1, .dimensions = 1, .arguments = &to_large, .items = SIZE(64), .group = SIZE(32)));
    ENQUEUE(commands);
    show(large, 64);
"""


def test_a_mutable_launch_gets_the_bounds_of_its_new_arguments_and_sizes(bench, monkeypatch):
    monkeypatch.setattr(executor, "may_work_in_place", lambda device: False)  # as on a GPU
    bench = bench.on("intel-cpu")
    assert_as_without_clinic(bench, run(bench, MUTABLE))
    overrun = (
        "EXPECT(!UPDATE(commands, launch, 1, .dimensions = 1, .arguments = &to_small));\nENQUEUE(commands); // over"
    )
    found = only(report := run(bench, MUTABLE + overrun))
    assert found.rule == "access-out-of-bounds" and "which has 16 elements" in found.message
    assert "(48 times)" in clinic.render(report)
    assert labelled(found, "is enqueued here") == ["ENQUEUE(commands); // over"]


def test_an_enqueue_that_waits_for_a_user_event_and_outlives_its_command_buffer(bench):
    body = """
        cl_mem small = COUNTING(16), input = COUNTING(64);
        cl_event gate = clCreateUserEvent(context, &err);
        void *commands = NEW_COMMANDS(queue, 0);
        GIVE(scatter, small, input, 1);
        EXPECT(!RECORD_LAUNCH(commands, scatter, SIZE(64), SIZE(16)));
        FINALIZE(commands);
        ENQUEUE_ON(queue, commands, 1L, &gate, NULL);
        RELEASE(commands);
        clSetUserEventStatus(gate, CL_COMPLETE);
    """
    report = run(bench.on("pocl"), body, checks=["bounds"])
    assert (only(report).rule, notes(report)) == ("access-out-of-bounds", [])


@pytest.mark.parametrize("driver", ["intel-cpu", "pocl"])
def test_an_upload_that_overtakes_an_enqueue_counts_as_written(bench, driver):
    body = """
        cl_command_queue other = clCreateCommandQueue(context, device, 0, &err);
        cl_mem output = BLANK(64), input = BLANK(64);
        cl_event gate = clCreateUserEvent(context, &err);
        void *commands = NEW_COMMANDS(queue, 0);
        GIVE(scatter, output, input, 1);
        EXPECT(!RECORD_LAUNCH(commands, scatter, SIZE(64), SIZE(16)));
        FINALIZE(commands);
        ENQUEUE_ON(queue, commands, 1L, &gate, NULL);
        EXPECT(!clEnqueueWriteBuffer(other, input, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL));
        clFinish(other), clSetUserEventStatus(gate, CL_COMPLETE), clFinish(queue);
    """
    assert_clean(run(bench.on(driver), body, checks=["uninitialised"]))


def test_a_kernel_that_runs_unchecked_has_its_reason_and_leaves_no_buffer_unwritten(bench):
    body = """
        const char *source = "global int n; kernel void k(global int *out) { out[get_global_id(0)] = n; n = 0; }";
        cl_kernel counter = kernel_with(source, "-cl-std=CL2.0");
        cl_mem sums = COUNTING(64), between = BLANK(64);
        void *commands = NEW_COMMANDS(queue, 0);
        SET(counter, 0, between);
        GIVE(add, sums, between, 64);
        EXPECT(!RECORD_LAUNCH(commands, counter, SIZE(64), NULL) && !RECORD_LAUNCH(commands, add, SIZE(64), NULL));
        FINALIZE(commands);
        ENQUEUE(commands);
    """
    report = run(bench.on("intel-cpu"), body)
    assert not [each for each in alarms(report) if each.kernel == "add"], clinic.render(report)
    assert "`k` ran unchecked, since it uses `n`" in "".join(each.message for each in report.findings)
    assert (report.sanitized.kernels, report.sanitized.fully) == (2, 1)
