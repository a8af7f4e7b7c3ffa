"""Host programs that write, order and release things in unusual ways keep their meaning under `--sanitize`."""

import pytest
from loops import LOOPS, quick_bench  # noqa: F401
from support import assert_clean, notes, only

import clinic
from clinic.host.state.saved_arguments import SavedArguments

# ruff: noqa: F811

TEST_INPUT = """
    cl_kernel k = kernel_from("kernel void k(global const int *in, global int *out) {"
                              "    int i = get_global_id(0); if (in[i] == 0) out[i] = 1; else out[i] = 2; }");
    cl_mem in = BLANK(N), out = BLANK(N);
    SET(k, 0, in), SET(k, 1, out);
"""


def test_an_upload_that_overtakes_a_launch_counts_as_written(any_bench):
    code = """
        cl_command_queue other = clCreateCommandQueue(context, device, 0, &err);
        cl_event gate = clCreateUserEvent(context, &err), written[2];
        RUN(queue, k, 1, &gate, NULL);
        for (int half = 0; half < (argv[1][0] == 'h' ? 1 : 2); half++)
            EXPECT(!clEnqueueWriteBuffer(argv[1][0] == 'l' ? queue : other, in, CL_FALSE, half * sizeof zeros / 2,
                                         sizeof zeros / 2, zeros, 0, NULL, NULL));
        clFinish(other), clSetUserEventStatus(gate, CL_COMPLETE), clFinish(queue);
    """
    program = any_bench.program(TEST_INPUT + code, before=LOOPS)
    assert_clean(any_bench.run(program, "overtaking", checks=["uninitialised"]))
    for mistake in ("half", "late"):
        assert only(any_bench.run(program, mistake, checks=["uninitialised"])).rule == "unwritten-read"


def test_a_native_kernel_writes_only_the_buffers_that_it_is_given(bench):
    bench = bench.on("intel-cpu")  # which has native kernels
    before = "static void clear(void *arguments) { memset(*(void **)arguments, 0, sizeof zeros); }"
    code = """
        cl_mem given = argc > 1 ? BLANK(N) : in;
        const void *place = &given;
        EXPECT(!clEnqueueNativeKernel(queue, clear, &given, sizeof given, 1, &given, &place, 0, NULL, NULL));
        RUN(queue, k, 0, NULL, NULL), clFinish(queue);
    """
    program = bench.program(TEST_INPUT + code, before=LOOPS + before)
    assert_clean(bench.run(program, checks=["uninitialised"]))
    assert only(bench.run(program, "other", checks=["uninitialised"])).rule == "unwritten-read"


def test_buffers_that_may_have_been_written_unseen_are_a_gap(quick_bench, monkeypatch):
    """The guard marks them once a vendor's own recording function is fetched, which none of these drivers has."""
    read = SavedArguments.at

    def marking(process, address):
        saved = read(process, address)
        saved.arguments[0].is_untracked = True
        return saved

    monkeypatch.setattr(SavedArguments, "at", marking)
    code = "SET(k, 0, ZEROS(N)), RUN(queue, k, 0, NULL, NULL), clFinish(queue);"
    report = quick_bench.c(TEST_INPUT + code, before=LOOPS, checks=["uninitialised"])
    assert notes(report) == ["kernel-unchecked"], clinic.render(report)
    assert "no check of reads of unwritten buffers, since" in clinic.render(report)


@pytest.mark.parametrize("driver", ["rusticl", "intel-cpu"])
def test_an_instrumented_kernel_does_not_hold_back_a_destructor_callback(bench, driver):
    before = "static _Atomic int destroyed; static void count(cl_mem memory, void *data) { destroyed++; }"
    code = """
        for (int round = 1; round <= 3; round++) {
            cl_mem temporary = ZEROS(N);
            SET(k, 0, temporary), RUN(queue, k, 0, NULL, NULL), SET(k, 0, buffer);
            if (round == 1) clFinish(queue);
            clSetMemObjectDestructorCallback(temporary, count, NULL), clReleaseMemObject(temporary), clFlush(queue);
            while (destroyed < round) usleep(1000);
        }
        clFinish(queue);
    """
    assert_clean(bench.on(driver).c(TEST_INPUT + code, before=LOOPS + before, checks=["bounds"], timeout=30))


def test_a_note_on_a_launch_is_not_the_cause_of_its_crash(bench):
    """Clinic waits for a first launch, so the program is still in that call. Only on a CPU does the fault end it."""
    code = """
        cl_kernel k = kernel_from("kernel void k(global int *v, long far) { v[far + get_global_id(1)] = 1; }");
        SET(k, 0, buffer), SET(k, 1, 1L << 44), RUN(queue, k, 0, NULL, NULL), clFinish(queue);
    """
    report = bench.on("intel-cpu").c(code, before=LOOPS, checks=["division"], ignore=["launch-overruns-buffer"])
    assert only(report).rule == "crash" and "too-few-dimensions" in notes(report)
