"""`run --profile` on real drivers. These tests read counts and places; `test_profile_remarks.py` has made-up times."""

import json
import sys
from pathlib import Path

import pytest
from support import CLINIC, assert_clean, notes, text_at

import clinic
from clinic.guard.layout.profile import RowFlag
from clinic.runner import profiling

LAUNCH = "clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){256}, NULL, 0, NULL, NULL);"


@pytest.fixture
def measured(monkeypatch):
    """Gives the kinds of call that the last run had, with their sums and their lines' texts."""
    seen = []
    monkeypatch.setattr(profiling, "remarks", lambda *given: seen.append(given) or [])

    def read():
        measurements, locate = seen[-1]
        return measurements, lambda place: text_at(locate(place).location)

    return read


def flagged(measurements, flag, line):
    return {line(kind.place): sums.calls for kind, sums in measurements.calls.items() if kind.flags & flag}


def test_counts_and_bytes(any_bench):
    report = any_bench.c(
        f"""
        size_t origin[3] = {{0}}, region[3] = {{4, 2, 1}};
        cl_mem other = clCreateBuffer(context, 0, sizeof data, NULL, &err);
        for (int i = 0; i < 3; i++) clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 512, data, 0, NULL, NULL);
        for (int i = 0; i < 700; i++) {LAUNCH}
        clEnqueueCopyBuffer(queue, buffer, other, 0, 0, 100, 0, NULL, NULL);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 1024, data, 0, NULL, NULL);
        clEnqueueWriteImage(queue, image, CL_TRUE, origin, region, 0, 0, data, 0, NULL, NULL);
        clEnqueueReadBufferRect(queue, buffer, CL_TRUE, origin, origin, region, 0, 0, 0, 0, data, 0, NULL, NULL);
        """,
        profile=True,
    )
    assert_clean(report)
    profile = report.profile
    assert [(each.direction, each.count, each.bytes) for each in profile.transfers] == [
        ("host to device", 4, 3 * 512 + 32),
        ("host to new object", 1, 1024),
        ("device to host", 2, 1024 + 8),
        ("device to device", 1, 100),
    ]
    [kernel] = profile.kernels
    assert (kernel.name, kernel.launches) == ("scale", 700)
    assert sum(each.calls for each in profile.host) == report.calls
    if kernel.timed:
        [device] = profile.devices
        assert (kernel.timed, device.name) == (700, kernel.device)
        commands = [kernel, *(each for each in profile.transfers if each.direction != "host to new object")]
        assert device.busy_seconds <= sum(each.seconds for each in commands) + 1e-9
    else:  # Rusticl 22.3
        assert (kernel.seconds, profile.devices) == (None, [])
    assert json.loads(clinic.render(report, "json"))["profile"]["kernels"][0]["launches"] == 700
    assert "<td>scale</td><td>700</td>" in clinic.render(report, "html")


def test_the_guard_tells_costly_patterns_from_their_look_alikes(bench, measured):
    bench.c(
        f"""
        static char big[8192];
        cl_mem large = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof big, big, &err);
        for (int i = 0; i < 10; i++) {{
            clEnqueueReadBuffer(queue, large, CL_TRUE, 0, sizeof big, big, 0, NULL, NULL); /* down */
            clEnqueueWriteBuffer(queue, large, CL_TRUE, 0, sizeof big, big, 0, NULL, NULL); /* same */
            clEnqueueReadBuffer(queue, large, CL_TRUE, 0, sizeof big, big, 0, NULL, NULL);
            big[8191 - 700 * i]++;
            clEnqueueWriteBuffer(queue, large, CL_TRUE, 0, sizeof big, big, 0, NULL, NULL);
            clEnqueueWriteBuffer(queue, large, CL_TRUE, 0, 4096, big, 0, NULL, NULL); /* tiny */
        }}
        cl_kernel idle = kernel_from("kernel void idle(void) {{}}");
        size_t one = 1, two = 2, few = 1000, many = 1024;
        clEnqueueNDRangeKernel(queue, idle, 1, NULL, &many, &one, 0, NULL, NULL); /* ones */
        clEnqueueNDRangeKernel(queue, idle, 1, NULL, &few, &one, 0, NULL, NULL);
        clEnqueueNDRangeKernel(queue, idle, 1, NULL, &many, &two, 0, NULL, NULL);
        for (int i = 0; i < 50; i++) {{
            {LAUNCH} {LAUNCH}
            clFinish(queue);
        }}
        for (int i = 0; i < 50; i++) {{
            {LAUNCH}
            clFinish(queue);
            clEnqueueReadBuffer(queue, large, CL_TRUE, 0, sizeof big, big, 0, NULL, NULL);
        }}
        for (int i = 0; i < 500; i++) {{
            {LAUNCH}
            clFinish(queue); /* needless */
        }}
        kernel_from(SOURCE); kernel_with(SOURCE, "-DOTHER");
        """,
        profile=True,
    )
    measurements, line = measured()

    def comment(place):
        return line(place).partition("/* ")[2].removesuffix(" */")

    assert flagged(measurements, RowFlag.UNCHANGED, comment) == {"same": 10}
    assert flagged(measurements, RowFlag.TINY, comment) == {"tiny": 10}
    assert flagged(measurements, RowFlag.GROUPS_OF_ONE, comment) == {"ones": 1}
    others = {comment(kind.other) for kind in measurements.calls if kind.other}
    assert others - {"needless"} == {"down"}  # whether a launch is small depends on its time
    assert [each.count for each in measurements.rebuilds.values()] == [1]


def test_processes_threads_and_devices(bench):
    report = bench.c(
        """
        if (argc == 1 && !fork()) execl(argv[0], argv[0], "again", NULL);
        cl_device_id second = other_device();
        context = clCreateContext(NULL, 1, &second, NULL, NULL, &err);
        cl_kernel idle = kernel_from("kernel void idle(void) {}");
        pthread_t threads[2];
        for (int i = 0; i < 2; i++) pthread_create(threads + i, NULL, work, idle);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
        clEnqueueTask(queue, kernel, 0, NULL, NULL);
        wait(NULL);
        """,
        before="""static void *work(void *idle) {
            cl_command_queue own = clCreateCommandQueue(context, other_device(), 0, NULL);
            for (int i = 0; i < 1000; i++) clEnqueueTask(own, idle, 0, NULL, NULL);
            clFinish(own);
            return NULL;
        }""",
        profile=True,
        trace="trace.json",
        trace_limit=100,
        env=bench.on("pocl").environment | {"POCL_DEVICES": "pthread pthread"},
    )
    profile = report.profile
    assert {each.name: (each.launches, each.device[-2:]) for each in profile.kernels} == {
        "idle": (4000, "#2"),
        "scale": (2, "#1"),
    }
    assert (profile.processes, len(profile.devices), "trace-incomplete" in notes(report)) == (2, 4, True)


def test_memory_does_not_grow_and_the_program_sees_no_profiling(bench):
    program = bench.program(
        """
        cl_command_queue_properties flags;
        clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL);
        EXPECT(!flags);
        long before = 0;
        for (int i = 0; i < 200; i++) {
            for (int j = 0; j < 100; j++) clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL);
            clFinish(queue);
            if (i == 10) before = pages();
        }
        EXPECT((pages() - before) * getpagesize() < 4 << 20); /* an event for each call would take 19 MB */
        """,
        before="""static long pages(void) {
            long resident;
            fscanf(fopen("/proc/self/statm", "r"), "%*ld %ld", &resident);
            return resident;
        }""",
    )
    done = bench.shell(*CLINIC, "run", "--profile", program)
    assert (done.returncode, "without Clinic's own" in done.stderr) == (0, True), done.stderr


def test_a_sanitized_run_has_times_and_no_remarks(bench, monkeypatch):
    monkeypatch.delattr(profiling, "remarks")
    report = bench.c(LAUNCH, profile=True, checks=["bounds"])
    assert_clean(report)
    assert [(each.name, each.launches) for each in report.profile.kernels] == [("scale", 1)]
    assert "instrumented kernels" in report.profile.caveats[0]


def test_a_program_without_calls_has_an_empty_profile():
    report = clinic.run([sys.executable, "-c", ""], profile=True)
    assert (report.profile.processes, "total" in clinic.render(report)) == (0, False)


def test_the_trace_has_the_values_of_scalar_arguments(bench):
    bench.c(
        """
        cl_kernel typed = kernel_from("typedef uint count; typedef struct { short a; float b[2]; } Pair;"
            "kernel void typed(global float *out, char c, count n, float f, int3 v, Pair p, float16 w, long16 l,"
            "    local int *room) { *out = p.a + p.b[0]; }");
        struct { short a; float b[2]; } pair = {-3, {0.5f, 2}};
        clSetKernelArg(typed, 0, sizeof buffer, &buffer);
        clSetKernelArg(typed, 1, 1, &(char){-2});
        clSetKernelArg(typed, 2, 4, &(int){-1});
        clSetKernelArg(typed, 4, 16, (int[]){1, -2, 3, 4});
        clSetKernelArg(typed, 5, sizeof pair, &pair);
        clSetKernelArg(typed, 6, 64, (float[16]){[15] = 7});
        clSetKernelArg(typed, 7, 128, (long[16]){5});
        clSetKernelArg(typed, 8, 4, NULL);
        clSetKernelArg(typed, 3, 4, &(float){0.1f});
        cl_kernel clone = clCloneKernel(typed, &err);
        clSetKernelArg(typed, 3, 4, &(float){2.5f});
        clEnqueueTask(queue, clone, 0, NULL, NULL);
        clEnqueueTask(queue, typed, 0, NULL, NULL);
        """,
        trace="trace.json",
    )
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    first, second = (each["args"]["arguments"] for each in events if each["name"] == "typed")
    assert first == {
        "c": "-2",
        "n": "4294967295",
        "f": "0.1",
        "v": "(1, -2, 3)",
        "p": "{a = -3, b = {0.5, 2}}",
        "w": f"({'0, ' * 15}7)",
        "l": f"(5, {'0, ' * 8}…)",
    }
    assert second == first | {"f": "2.5"}
    assert "f = 2.5" in [each["args"].get("value") for each in events if each["name"] == "clSetKernelArg"]
